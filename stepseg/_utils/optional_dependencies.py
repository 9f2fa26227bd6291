"""Check for the package's extras, and load pretrained models."""

from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from typing import Any, TypeVar

from stepseg.errors import InputError

T = TypeVar("T")


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Raise `InputError` unless all ``modules`` of ``extra`` are installed. Imports none."""
    if any(find_spec(module) is None for module in modules):
        raise InputError(
            f"{purpose} needs the {extra} extra; in stepseg's folder, run: pip install '.[{extra}]'"
        )


def load_pretrained(loader: Callable[..., T], model_name: str, *arguments: Any) -> T:
    """Call a Hugging Face ``loader``, with network access only if the files are not cached."""
    with suppress(OSError):
        return loader(model_name, *arguments, local_files_only=True)
    try:
        return loader(model_name, *arguments)
    except OSError as error:
        raise InputError(
            f"{model_name}: this model could not be loaded; its first use needs a network "
            "connection"
        ) from error

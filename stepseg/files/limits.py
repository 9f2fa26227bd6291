"""How much input one command takes."""

import os
from collections.abc import Sequence
from pathlib import Path

from stepseg.errors import InputError

MAX_RECORDINGS = 20_000
_REMEDY = "fit on a part of them, and apply the model to the rest in batches"


def check_count(n_recordings: int) -> None:
    if n_recordings > MAX_RECORDINGS:
        raise InputError(
            f"there are {n_recordings:,} recordings, and the limit is {MAX_RECORDINGS:,}; {_REMEDY}"
        )


def check_memory(paths: Sequence[Path]) -> None:
    """Tables and arrays are held in memory, so files that are larger than it cannot fit."""
    if not hasattr(os, "sysconf"):  # Windows
        return
    size = sum(path.stat().st_size for path in paths)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if size > memory:
        raise InputError(
            f"the recordings take {size / 1e9:,.1f} GB, and this computer has {memory / 1e9:,.1f} "
            f"GB of memory; {_REMEDY}"
        )

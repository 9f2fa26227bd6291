"""Compile with low latency, and at one precision on every device."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any, TypeVar

import jax
from jax.extend.backend import backends

T = TypeVar("T")

# On a CPU, LLVM's higher levels add half to the compilation time, and gain a few per cent.
_CPU_OPTIONS = {"xla_backend_optimization_level": 1}


@contextmanager
def enforce_float32() -> Iterator[None]:
    """Disable `jax_enable_x64` and, on accelerators, use the highest matmul precision.

    Reduced-precision matrix products make covariance estimates inaccurate.
    """
    precision = None if jax.default_backend() == "cpu" else "highest"
    with jax.enable_x64(False), jax.default_matmul_precision(precision):
        yield


def inherit_jax_config(function: Callable[..., T]) -> Callable[..., T]:
    """Wrap ``function`` for worker threads, which do not see JAX's thread-local configuration."""
    device = jax.config.values["jax_default_device"]

    def call(*args: Any) -> T:
        with enforce_float32(), jax.default_device(device):
            return function(*args)

    return call


def get_host_device() -> jax.Device:
    """The device for long sequential loops: the CPU, unless JAX_PLATFORMS excludes it."""
    return jax.local_devices(backend="cpu" if "cpu" in backends() else None)[0]


def jit_compile(*static_argnames: str) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """`jax.jit` with compiler options, which JAX accepts only on top-level functions."""

    def decorate(function: Callable[..., T]) -> Callable[..., T]:
        @cache  # Querying the backend initialises it, which an import must not do.
        def get_jitted() -> Any:
            options = _CPU_OPTIONS if jax.default_backend() == "cpu" else None
            return jax.jit(function, static_argnames=static_argnames, compiler_options=options)

        @wraps(function)
        def call(*args: Any, **kwargs: Any) -> T:
            return get_jitted()(*args, **kwargs)

        return call

    return decorate

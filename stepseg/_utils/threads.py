"""Thread pools for NumPy and JAX work, which releases the GIL."""

import math
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from threadpoolctl import threadpool_limits

T = TypeVar("T")
R = TypeVar("R")

MAX_THREADS = 8  # Bounds memory: each thread holds several copies of its input.


def count_usable_cores() -> int:
    """The size of this process's CPU affinity mask, which a container may restrict."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def _open_pool(n_threads: int) -> Iterator[ThreadPoolExecutor]:
    # Each core is busy with its own item, so BLAS must start no threads.
    with threadpool_limits(1), ThreadPoolExecutor(n_threads) as pool:
        yield pool


def map_in_threads(function: Callable[..., T], *arguments: Iterable) -> list[T]:
    with _open_pool(min(count_usable_cores(), MAX_THREADS)) as pool:
        return list(pool.map(function, *arguments))


def submit_in_threads(
    function: Callable[[T], R], items: Iterable[T], max_threads: float = math.inf
) -> Generator[tuple[T, Future[R]], None, None]:
    """Yield each item with its future, in order. At most two items a thread are queued."""
    n_threads = int(min(count_usable_cores(), max_threads))
    pending: deque[tuple[T, Future[R]]] = deque()
    with _open_pool(n_threads) as pool:
        for item in items:
            pending.append((item, pool.submit(function, item)))
            if len(pending) > 2 * n_threads:
                yield pending.popleft()
        yield from pending

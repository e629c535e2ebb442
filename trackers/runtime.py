"""How work is run: compilation, threads and progress, kept out of the algorithms."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar, cast

from trackers.errors import SpotlinkError

Item = TypeVar("Item")
Output = TypeVar("Output")
Function = TypeVar("Function", bound=Callable[..., Any])
ProgressCallback = Callable[[str, int, int], None]

_threads: ContextVar[int | None] = ContextVar("threads", default=None)
_on_progress: ContextVar[ProgressCallback | None] = ContextVar("on_progress", default=None)


def compiled(function: Function) -> Function:
    """Compile a function with numba: cached on disk, and free of the GIL."""
    return _jit(function)


def vectorised(function: Function) -> Function:
    """Like `compiled`, but sums may be reordered and fused so that loops use SIMD."""
    return _jit(function, fastmath={"reassoc", "contract", "arcp", "nsz"})


def inlined(function: Function) -> Function:
    """Like `compiled`, for a small helper of a hot loop: it is merged into its callers."""
    return _jit(function, forceinline=True)


def _jit(function: Function, **options: Any) -> Function:
    import numba

    return cast(
        Function, numba.njit(cache=True, nogil=True, error_model="numpy", **options)(function)
    )


@contextmanager
def running(
    threads: int | None = None, on_progress: ProgressCallback | None = None
) -> Iterator[None]:
    """Set the thread count and the progress listener for the enclosed work.

    Parameters
    ----------
    threads : int, optional
        Worker threads. Left out, the enclosing setting holds, or else one per core.
    on_progress : callable, optional
        Called as ``on_progress(label, done, total)`` on the calling thread.
    """
    if threads is not None and threads < 1:
        raise SpotlinkError(f"threads must be 1 or more, not {threads}.")
    threads_token = _threads.set(threads or _threads.get())
    progress_token = _on_progress.set(on_progress or _on_progress.get())
    try:
        yield
    finally:
        _threads.reset(threads_token)
        _on_progress.reset(progress_token)


def thread_count() -> int:
    """Return the number of threads that the current work may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return _threads.get() or cores or 1


def with_progress(items: Iterable[Item], label: str, total: int) -> Iterator[Item]:
    """Yield `items`, telling the progress listener as each one is finished with."""
    on_progress = _on_progress.get()
    for done, item in enumerate(items, start=1):
        yield item
        if on_progress:
            on_progress(label, done, total)


def parallel_map(
    function: Callable[[Item], Output], items: Sequence[Item], label: str | None = None
) -> Iterator[Output]:
    """Yield ``function(item)`` in order, computed on threads only a little ahead of the reader.

    Parameters
    ----------
    function : callable
        Should spend its time without the GIL: in numpy, or in `compiled` code.
    items : sequence
        Typically frame numbers.
    label : str, optional
        Report progress under this name.
    """
    threads = min(thread_count(), len(items))
    outputs = _map_on_threads(function, items, threads) if threads > 1 else map(function, items)
    return with_progress(outputs, label, len(items)) if label else outputs


def _map_on_threads(
    function: Callable[[Item], Output], items: Iterable[Item], threads: int
) -> Iterator[Output]:
    # Workers get a thread count of 1, so that nested maps do not multiply threads.
    with ThreadPoolExecutor(threads, initializer=_threads.set, initargs=(1,)) as pool:
        pending: deque[Future[Output]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

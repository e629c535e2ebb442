"""Running many independent jobs, on local cores or a Dask cluster, so that a run can resume."""

import json
import os
import queue
import threading
import time
import warnings
import zipfile
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bridge.files import atomic_output
from trackers.errors import SpotlinkError
from trackers.runtime import running, thread_count, with_progress
from trackmate_compare.digests import code_digest, digest, library_versions, plain

FORMAT_VERSION = 1
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_CONNECT_SECONDS = 10
_WORKER_WAIT_SECONDS = 120
_CRASH = "Its process died, perhaps for lack of memory."


@dataclass(frozen=True)
class Job:
    """A call to make in another process.

    Attributes
    ----------
    function : callable
        Defined at the top level of a module. Returns a dict whose values are JSON data or arrays.
    arguments : mapping
        By keyword: JSON data, arrays, DataFrames, settings, and dataclasses of these. Give an input
        file or folder as a `Path`, so that a change to it is noticed; give an output as a string.
    outputs : sequence of Path
        Files that the job writes. It runs again if one has been changed or removed since.
    group : str, optional
        Local jobs of one group stay in one process where that leaves no core idle, so that they can
        share what it has loaded.
    """

    function: Callable[..., dict[str, Any]]
    arguments: Mapping[str, Any] = field(default_factory=dict)
    outputs: Sequence[Path] = ()
    group: str | None = None


@dataclass(frozen=True)
class Outcome:
    """What a job returned, or else why it failed.

    Attributes
    ----------
    value : dict
        Empty after a failure.
    error : str or None
    resumed : bool
        Whether an earlier run had done the work.
    """

    value: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    resumed: bool = False


def run_jobs(
    jobs: Sequence[Job],
    store: Path | None = None,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    label: str = "Running jobs",
) -> list[Outcome]:
    """Run jobs, starting them in order, and return an outcome for each. No failure stops the rest.

    Parameters
    ----------
    jobs : sequence of Job
    store : Path, optional
        A folder that keeps each result as it arrives. A result is used again only for the same
        function, arguments, input files and spotlink code. Failed jobs are always tried again.
    workers : int, optional
        Local processes, which share the cores between them. By default, one per core.
    scheduler : str, optional
        Address of a Dask scheduler to use instead. Its workers need spotlink and the same files.
    label : str
        Report progress under this name.
    """
    if workers is not None and workers < 1:
        raise SpotlinkError(f"workers must be 1 or more, not {workers}.")
    paths: list[Path | None] = [None] * len(jobs)
    if store:
        store.mkdir(parents=True, exist_ok=True)
        paths = [store / f"{_key(job)}.npz" for job in jobs]
    outcomes = {n: kept for n, job in enumerate(jobs) if (kept := _load(paths[n], job))}
    waiting = {n: job for n, job in enumerate(jobs) if n not in outcomes}
    if waiting:
        arrivals = _on_cluster(waiting, scheduler) if scheduler else _on_cores(waiting, workers)
        with closing(arrivals):  # type: ignore[type-var]
            for number, outcome in with_progress(arrivals, label, len(waiting)):
                outcomes[number] = outcome
                _save(paths[number], jobs[number], outcome)
    return [outcomes[number] for number in range(len(jobs))]


def _execute(job: Job, threads: int) -> Outcome:
    try:
        with running(threads):
            value = job.function(**job.arguments)
        # Through JSON now, so that a fresh value and a resumed one are alike.
        data, arrays = _split(value)
        return Outcome(json.loads(json.dumps(data, default=plain)) | arrays)
    except SpotlinkError as error:
        return Outcome(error=str(error))
    except (Exception, SystemExit) as error:
        return Outcome(error=f"{type(error).__name__}: {error}")


def _on_cores(jobs: dict[int, Job], workers: int | None) -> Iterator[tuple[int, Outcome]]:
    """Give each worker a pool of its own, so that a crash takes down no other job."""
    # Unlike multiprocessing, loky does not import the caller's script again.
    from loky import BrokenProcessPool, ProcessPoolExecutor

    # loky renews a worker that has grown, as one that holds a movie does. No job is lost.
    warnings.filterwarnings("ignore", "A worker was restarted", module="loky")
    workers = min(workers or thread_count(), len(jobs))
    threads = max(thread_count() // workers, 1)
    new_pool = partial(
        ProcessPoolExecutor,
        1,
        initializer=_serve,
        initargs=(os.getpid(),),
        env=dict.fromkeys(_THREAD_VARIABLES, str(threads)),
    )
    pools = [new_pool() for _ in range(workers)]
    waiting: dict[Any, deque[int]] = {}
    for number, job in jobs.items():
        waiting.setdefault(job.group or number, deque()).append(number)
    groups: list[Any] = [None] * workers
    finished: queue.SimpleQueue = queue.SimpleQueue()

    def start_next(slot: int) -> None:
        if waiting:
            if groups[slot] not in waiting:
                groups[slot] = next((g for g in waiting if g not in groups), next(iter(waiting)))
            number = waiting[groups[slot]].popleft()
            if not waiting[groups[slot]]:
                del waiting[groups[slot]]
            future = pools[slot].submit(_execute, jobs[number], threads)
            future.add_done_callback(lambda done: finished.put((slot, number, done)))

    try:
        for slot in range(workers):
            start_next(slot)
        for _ in jobs:
            slot, number, future = finished.get()
            try:
                outcome = future.result()
            except BrokenProcessPool:
                outcome = Outcome(error=_CRASH)
                pools[slot].shutdown(kill_workers=True)
                pools[slot] = new_pool()
            start_next(slot)
            yield number, outcome
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=True)


def _serve(parent: int) -> None:
    """Prepare a worker: leave Ctrl-C to the parent, and do not outlive it."""
    import signal

    import psutil

    def exit_with_parent(process: psutil.Process) -> None:
        while process.is_running() and os.getppid() == first_parent:
            time.sleep(0.5)
        os._exit(1)

    first_parent = os.getppid()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, args=(psutil.Process(parent),), daemon=True).start()


def _on_cluster(jobs: dict[int, Job], address: str) -> Iterator[tuple[int, Outcome]]:
    try:
        from distributed import Client
    except ImportError as error:
        raise SpotlinkError(
            '--scheduler needs Dask. In the clone, run: pip install ".[cluster]"'
        ) from error
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SpotlinkError(
            f"There is no Dask scheduler at {address}. Give the address that `dask scheduler` "
            "prints, such as tcp://host:8786."
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_WORKER_WAIT_SECONDS)
        except TimeoutError as error:
            raise SpotlinkError(
                f"The scheduler at {address} has no workers. Start some."
            ) from error
        suspects = []
        for number, outcome in _gather(client, jobs):
            if outcome.error == _CRASH:
                suspects.append(number)
            else:
                yield number, outcome
        # Dask blames every job that a dying worker held, so each gets a try on its own.
        for number in suspects:
            yield from _gather(client, {number: jobs[number]})


def _gather(client: Any, jobs: dict[int, Job]) -> Iterator[tuple[int, Outcome]]:
    from distributed import KilledWorker, as_completed

    numbers = {
        # In a partial, the job's arguments are safe from being read as a task graph.
        client.submit(partial(_execute_remotely, job, code_digest()), pure=False, priority=-n): n
        for n, job in jobs.items()
    }
    for future in as_completed(numbers, loop=client.loop):
        if future.cancelled():
            raise SpotlinkError("Lost the Dask scheduler. Run the same command again to resume.")
        try:
            outcome = future.result()
        except KilledWorker:
            outcome = Outcome(error=_CRASH)
        except Exception as error:
            outcome = Outcome(error=f"The worker could not run it: {error}")
        yield numbers.pop(future), outcome


def _execute_remotely(job: Job, code: str) -> Outcome:
    if code != code_digest():
        return Outcome(error="The worker has another version of spotlink. Install the same one.")
    return _execute(job, 1)


def _key(job: Job) -> str:
    function = f"{job.function.__module__}:{job.function.__qualname__}"
    libraries = library_versions()
    return digest([FORMAT_VERSION, code_digest(), libraries, function, dict(job.arguments)])


def _split(value: dict[str, Any]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    arrays = {key: item for key, item in value.items() if isinstance(item, np.ndarray)}
    return {key: item for key, item in value.items() if key not in arrays}, arrays


def _save(path: Path | None, job: Job, outcome: Outcome) -> None:
    if path and outcome.error is None:
        data, arrays = _split(outcome.value)
        record = json.dumps({"value": data, "outputs": digest(list(job.outputs))})
        with atomic_output(path) as temporary:
            np.savez(temporary, _record=np.frombuffer(record.encode(), np.uint8), **arrays)  # type: ignore[arg-type]


def _load(path: Path | None, job: Job) -> Outcome | None:
    if not (path and path.exists()):
        return None
    try:
        with np.load(path, allow_pickle=False) as stored:
            arrays = dict(stored)
        record = json.loads(arrays.pop("_record").tobytes())
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return None
    if record["outputs"] != digest(list(job.outputs)):
        return None
    return Outcome(record["value"] | arrays, resumed=True)

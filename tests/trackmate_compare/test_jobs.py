import os
import subprocess
import sys

import cloudpickle
import numpy as np
import pytest

from trackers.errors import SpotlinkError
from trackers.runtime import running
from trackmate_compare import jobs
from trackmate_compare.jobs import Job, run_jobs

# Workers cannot import a test module.
cloudpickle.register_pickle_by_value(sys.modules[__name__])


def square(number):
    if number == "crash":
        os._exit(3)
    if number == "refuse":
        raise SpotlinkError("Give a number.")
    return {"square": np.int64(number * number), "range": np.arange(number), "pid": os.getpid()}


def copy(source, target):
    with open(target, "w") as file:  # noqa: PTH123
        return {"size": file.write(source.read_text())}


def squares(*numbers):
    return [Job(square, {"number": number}) for number in numbers]


def check_mixed(outcomes):
    assert [outcome.value.get("square") for outcome in outcomes] == [4, None, None, None, 9]
    assert "died" in outcomes[1].error
    assert outcomes[2].error == "Give a number."
    assert outcomes[3].error.startswith("TypeError")
    assert outcomes[4].value["range"].tolist() == [0, 1, 2]
    assert outcomes[4].value["pid"] != os.getpid()


def test_failures_and_crashes_are_recorded_and_only_successes_resume(tmp_path):
    mixed = squares(2, "crash", "refuse", None, 3)
    check_mixed(run_jobs(mixed, tmp_path, workers=2))
    again = run_jobs([mixed[0], mixed[2], mixed[4], *squares(4)], tmp_path, workers=1)
    assert [outcome.resumed for outcome in again] == [True, False, True, False]
    assert again[2].value["range"].tolist() == [0, 1, 2]


def test_an_interrupted_run_resumes(tmp_path):
    def interrupt(label, done, total):
        if done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), running(on_progress=interrupt):
        run_jobs(squares(1, 2, 3, 4), tmp_path, workers=1)
    next(tmp_path.glob("*.npz")).write_bytes(b"PK damaged")
    outcomes = run_jobs(squares(1, 2, 3, 4), tmp_path, workers=1)
    assert sum(outcome.resumed for outcome in outcomes) == 1
    assert [outcome.value["square"] for outcome in outcomes] == [1, 4, 9, 16]


def test_changed_inputs_outputs_or_code_are_not_served_from_the_store(tmp_path, monkeypatch):
    source, target, store = tmp_path / "in", tmp_path / "out", tmp_path / "store"
    job = Job(copy, {"source": source, "target": str(target)}, [target])
    source.write_text("one")
    run_jobs([job], store)
    assert run_jobs([job], store)[0].resumed
    target.unlink()
    assert not run_jobs([job], store)[0].resumed
    keys = {jobs._key(job)}
    source.write_text("three")
    keys.add(jobs._key(job))
    monkeypatch.setattr(jobs, "code_digest", lambda: "edited")
    assert len(keys | {jobs._key(job)}) == 3


def test_a_script_needs_no_main_guard(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "from trackmate_compare.jobs import Job, run_jobs\n"
        "print(run_jobs([Job(dict, {'a': 1})])[0].value)\n"
    )
    run = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert (run.stdout, run.stderr) == ("{'a': 1}\n", "")


def test_on_a_real_dask_cluster(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    import dask

    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        distributed.LocalCluster(
            n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
    ):
        address = cluster.scheduler_address
        mixed = squares(2, "crash", "refuse", None, 3)
        check_mixed(run_jobs(mixed, tmp_path, scheduler=address))
    assert run_jobs(mixed[:1], tmp_path, scheduler=address)[0].resumed
    monkeypatch.setattr(jobs, "_CONNECT_SECONDS", 0.2)
    with pytest.raises(SpotlinkError, match="no Dask scheduler"):
        run_jobs(squares(5), scheduler=address)

"""The Python side of the menu command."""

from urllib.parse import urlencode

import numpy as np
import pytest
import tifffile

import spotlink
from bridge.fiji.job import Job
from tests.scenes import render, walkers

PIXELS = render(walkers(4), 4, (64, 64))


def save(path, pixels=PIXELS, **options):
    tifffile.imwrite(path, pixels, imagej=True, metadata={"axes": "TYX"}, **options)
    return path


@pytest.fixture
def run_job(tmp_path, run_cli):
    (tmp_path / "job").mkdir()
    save(tmp_path / "job" / "movie.tif")

    def run(**fields):
        usual = {"folder": tmp_path / "job", "title": "cell 7", "method": "log-lap", "radius": 2}
        return run_cli("fiji", "run", urlencode(usual | fields))

    return run


def test_options_keep_windows_paths_and_auto_means_left_out(tmp_path):
    options = r"""--settings "C:\Users\Zoë O'Neil\#1.json" --model \\server\m.onnx"""
    fields = {"folder": tmp_path, "method": "auto", "threshold": "-1 ", "radius": " "}
    assert Job.parse(urlencode(fields | {"options": options})).arguments() == [
        "--threshold=-1",
        "--settings",
        r"C:\Users\Zoë O'Neil\#1.json",
        "--model",
        r"\\server\m.onnx",
    ]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"channel": 2}, "cell 7 has 1 channel"),
        ({"radius": "2,5"}, "2,5"),
        ({"options": "--min-lenght 3"}, "--min-length"),
        ({"options": "--help"}, "--help"),
        ({"options": "--settings 'a"}, "quotation mark"),
        ({"options": "--pixel-size 0.1", "show": "TrackMate"}, "Image > Properties"),
        ({"options": "--axes ZYX", "show": "ROI Manager"}, "Image > Properties"),
        ({"save_to": "tracks.csv"}, "whole path"),
        ({"save_to": "/no/such/folder/tracks.csv"}, "no folder"),
    ],
)
def test_a_failure_is_one_message_on_standard_output(run_job, fields, message):
    result = run_job(**fields)
    assert result.exit_code == 1 and result.stdout.startswith("Error: ")
    assert message in result.stdout and "done" not in result.stdout.split()


def test_an_unforeseen_failure_is_reported_too(run_job, monkeypatch):
    monkeypatch.setattr(Job, "hand_back", lambda *_: 1 / 0)
    assert run_job().stdout.endswith("Error: ZeroDivisionError: division by zero\n")


def test_progress_comes_first_and_done_last(run_job, tmp_path):
    result = run_job(show="TrackMate", options=f"--save-settings {tmp_path}/settings.json")
    assert result.stdout.startswith("progress ") and result.stdout.endswith("\ndone\n")
    assert result.stderr == "" and spotlink.read(tmp_path / "job" / "result.xml").n_tracks == 9
    again = run_job(method="auto", radius="auto", options=f"--settings {tmp_path}/settings.json")
    assert "9 tracks" in again.stdout and "threshold = " in again.stdout


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ({}, "cell.tif"),
        ({"pixels": np.concatenate([PIXELS[:3], PIXELS[:1]])}, "tracks.movie.tif"),
        ({"resolution": (2, 2)}, "tracks.movie.tif"),
        (None, "tracks.movie.tif"),
    ],
)
def test_a_saved_file_names_a_movie_that_is_what_was_tracked(run_job, tmp_path, source, shown):
    if source is not None:
        save(tmp_path / "cell.tif", **source)
    assert run_job(source=tmp_path / "cell.tif", save_to=tmp_path / "tracks.xml").exit_code == 0
    assert spotlink.read(tmp_path / "tracks.xml").origin.path == tmp_path / shown

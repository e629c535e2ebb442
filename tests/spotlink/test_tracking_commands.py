import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import tifffile

import spotlink
from tests.scenes import render, walkers


@pytest.fixture
def movie(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    metadata = {"axes": "TYX", "unit": "um", "finterval": 0.5}
    pixels = render(walkers(), 12, (64, 64))
    tifffile.imwrite("movie.tif", pixels, imagej=True, resolution=(10, 10), metadata=metadata)
    return "movie.tif"


def test_track_writes_every_output_and_reports_its_estimates(movie, run_cli):
    run = run_cli("track", movie, "-o", "t.xml", "-o", "t.csv", "--max-distance", "0.5um")
    assert "Found 108 spots, 99 links, 9 tracks" in run.output
    assert "max-distance = 5\n" in run.output
    assert "(estimated)" in next(line for line in run.output.splitlines() if "radius" in line)
    assert list(pd.read_csv("t.csv"))[:5] == ["spot_id", "track_id", "frame", "x", "y"]
    assert spotlink.read("t.xml").n_tracks == 9


@pytest.mark.parametrize("spots", ["spots.csv", "spots.xml"])
def test_detect_then_link_equals_track(spots, movie, run_cli):
    run_cli("detect", movie, "--detector", "log", "-o", spots)
    run_cli("link", spots, "--linker", "lap", "-o", "linked.csv")
    run_cli("track", movie, "--method", "log-lap", "-o", "tracked.csv")
    linked, tracked = (pd.read_csv(name).iloc[:, :5] for name in ("linked.csv", "tracked.csv"))
    pd.testing.assert_frame_equal(linked, tracked)


def test_saved_settings_repeat_the_run_and_yield_to_options(movie, run_cli, tmp_path):
    run_cli("track", movie, "-o", "a.csv", "--save-settings", "s.json")
    again = run_cli("track", movie, "-o", "b.csv", "--settings", "s.json")
    assert "estimated" not in again.output
    assert (tmp_path / "a.csv").read_text() == (tmp_path / "b.csv").read_text()
    assert spotlink.track(movie, settings="s.json", min_length=13).n_tracks == 0
    assert len(spotlink.detect(movie, settings="s.json").spots) == 108


def test_settings_of_format_1_still_open(movie, tmp_path):
    stored = {"spotlink_settings": 1, "method": "log-lap", "Radius": "0.2um", "max-distance": 6}
    (tmp_path / "s.json").write_text(json.dumps(stored), encoding="utf-8-sig")
    settings = spotlink.track(movie, settings="s.json").settings
    assert settings["detector"]["options"]["radius"] == pytest.approx(2)
    assert settings["linker"]["options"]["max_distance"] == 6


def test_a_movie_without_spots_is_an_empty_result(tmp_path, run_cli):
    tifffile.imwrite(tmp_path / "blank.tif", np.zeros((6, 32, 32), "uint8"))
    for name in ("t.xml", "t.csv"):
        assert run_cli("track", tmp_path / "blank.tif", "-o", tmp_path / name).exit_code == 0
        assert spotlink.read(tmp_path / name).spots.empty


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.tif", "no file absent.tif"),
        ("empty.tif", "is empty"),
        ("text.tif", "not a movie"),
        ("cut.tif", "truncated"),
        ("nan.tif", "NaN"),
        ("movie.tif --channel 2", "no channel 2"),
        ("movie.tif --channel 0", "--channel 0"),
        ("movie.tif --radius -1", "--radius -1"),
        ("movie.tif --radius nan", "--radius nan"),
        ("movie.tif --radius 500", "does not suit"),
        ("movie.tif --radius 2furlongs", "not a unit"),
        ("movie.tif --pixel-size 0", "--pixel-size"),
        ("movie.tif --axes TZYX", "does not fit"),
        ("movie.tif --method best", "no method 'best'"),
        ("movie.tif --method log-lap --samples 10", "not an option of log-lap"),
        ("movie.tif --settings text.tif", "not a JSON"),
        ("movie.tif -o absent/t.csv", "no folder absent"),
        ("movie.tif -o t.doc", "which format"),
        ("movie.tif -o movie.tif", "never overwritten"),
        ("movie.tif --save-settings out.xml", "twice"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(
    arguments, message, movie, run_cli, tmp_path
):
    (tmp_path / "empty.tif").touch()
    (tmp_path / "text.tif").write_text("not pixels")
    (tmp_path / "cut.tif").write_bytes((tmp_path / movie).read_bytes()[:60_000])
    pixels = tifffile.imread(movie).astype("float32")
    pixels[7, 3, 3] = np.nan
    tifffile.imwrite("nan.tif", pixels)
    before = sorted(tmp_path.iterdir())

    run = run_cli("track", "-o", "out.xml", *arguments.split())

    assert run.exit_code == 1
    assert run.output.startswith("Error: ") and run.output.count("\n") == 1
    assert message in run.output
    assert sorted(tmp_path.iterdir()) == before


def test_progress_lines_are_for_programs(movie, run_cli):
    run = run_cli("track", movie, "-o", "t.csv", "--progress", "lines")
    assert "progress 100 Detecting" in run.stderr.splitlines()


def test_demo_leaves_tracks_and_a_picture(tmp_path, run_cli):
    run = run_cli("demo", "-o", tmp_path / "demo")
    assert run.exit_code == 0
    assert spotlink.read(tmp_path / "demo" / "demo-tracks.xml").n_tracks > 30
    assert (tmp_path / "demo" / "demo-tracks.png").read_bytes().startswith(b"\x89PNG")


def test_help_imports_nothing_heavy():
    check = (
        "import sys; from spotlink.cli import spotlink;"
        "spotlink(['--help'], standalone_mode=False); sys.exit('numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", check], capture_output=True).returncode == 0


def test_every_public_name_resolves():
    assert all(getattr(spotlink, name).__doc__ for name in spotlink.__all__)

import json

import numpy as np
import pandas as pd
import pytest
import tifffile

import spotlink
from tests.motions import brownian, seen
from tests.scenes import render, walkers


@pytest.fixture
def tracks(tmp_path):
    random = np.random.default_rng(0)
    result = seen(random, brownian(random, (100, 100, 2)) + 50)
    path = tmp_path / "found.xml"
    spotlink.write(spotlink.read(result, pixel_size="100nm", frame_interval="50ms"), path)
    return path


def test_tables_and_summary(run_cli, tracks, tmp_path):
    run = run_cli("measure", tracks, "-o", tmp_path / "new/out", "--remove-drift")
    assert run.exit_code == 0
    assert "µm²/s" in run.output
    summary = json.loads((tmp_path / "new/out/summary.json").read_bytes())
    assert summary["diffusion_coefficient"] == pytest.approx(0.1, rel=0.05)
    expected = spotlink.measure(tracks, remove_drift=True).tracks
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "new/out/tracks.csv"), expected)


def test_a_second_run_leaves_nothing_of_the_first(run_cli, tracks, tmp_path):
    run_cli("measure", tracks, "-o", tmp_path, "--remove-drift")
    assert (tmp_path / "drift.csv").exists()
    assert run_cli("measure", tracks, "-o", tmp_path).exit_code == 0
    assert not (tmp_path / "drift.csv").exists()


@pytest.mark.parametrize("source", ["tracks.csv", "found.xml"])
def test_a_users_tracks_csv_is_never_overwritten(run_cli, tracks, tmp_path, source):
    spotlink.write(tracks, tmp_path / "tracks.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    run = run_cli("measure", tmp_path / source, "-o", tmp_path)
    assert run.exit_code == 1
    assert "overwritten" in run.output
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--fit-lags", 1], "--fit-lags 1"),
        (["--max-lag", 10**9], "10000"),
        (["--movie", "no.tif"], "no file"),
    ],
)
def test_bad_options_leave_no_output(run_cli, tracks, tmp_path, options, message):
    run = run_cli("measure", tracks, "-o", tmp_path / "out", *options)
    assert run.exit_code == 1
    assert message in run.output
    assert not (tmp_path / "out").exists()


def test_unlinked_spots_are_refused():
    with pytest.raises(spotlink.SpotlinkError, match="spotlink link"):
        spotlink.measure(walkers().drop(columns="track_id"))


def test_the_movie_lends_its_calibration_and_must_fit(tmp_path):
    spots, path = walkers(), tmp_path / "movie.tif"
    metadata = {"axes": "TYX", "unit": "um", "finterval": 2}
    frames = render(spots, 12, (64, 64))
    tifffile.imwrite(path, frames, imagej=True, resolution=(10, 10), metadata=metadata)
    expected = spotlink.measure(spots, pixel_size=0.1, frame_interval=2).summary["mean_speed"]
    assert spotlink.measure(spots, movie=path).summary["mean_speed"] == pytest.approx(expected)
    with pytest.raises(spotlink.SpotlinkError, match="do not fit"):
        spotlink.measure(spots, movie=frames[:5])


def test_a_region_named_like_a_formula_stays_text(tmp_path):
    spotlink.measure(walkers().assign(region="=1+1"), tmp_path)
    assert set(pd.read_csv(tmp_path / "tracks.csv")["region"]) == {"'=1+1"}


def test_every_trackmate_file_with_tracks_is_measured(shared):
    for path in sorted((shared / "trackmate-runs").glob("*.xml")):
        result = spotlink.read(path)
        if result.n_tracks:
            found = spotlink.measure(result)
            assert len(found.tracks) == result.n_tracks
            assert found.tracks["n_steps"].sum() == len(result.links)
            assert found.tracks["n_spots"].sum() == found.branches["n_spots"].sum()

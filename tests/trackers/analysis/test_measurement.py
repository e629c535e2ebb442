from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import spotlink
from tests.motions import brownian, seen
from tests.scenes import render, walkers
from trackers.editing import fill_gaps
from trackers.result import Result, link_table


def walk(shape=(30, 40, 2), **options):
    random = np.random.default_rng(0)
    return seen(random, brownian(random, shape), **options)


def test_a_track_worked_by_hand():
    table = pd.DataFrame(
        {"track_id": 7, "frame": [2, 3, 4, 6], "x": [0, 3, 3, 0], "y": [0, 0, 4, 4]}
    )
    track = spotlink.measure(table, pixel_size="500nm", frame_interval="100ms").tracks.iloc[0]
    expected = {"track_id": 7, "n_spots": 4, "n_gaps": 1, "duration": 0.4, "length": 5}
    expected |= {"displacement": 2, "straightness": 0.4, "mean_speed": 17.5, "max_speed": 20}
    assert track[list(expected)].to_dict() == pytest.approx(expected)
    assert (track["length_unit"], track["time_unit"]) == ("µm", "s")


@pytest.mark.parametrize(
    ("size", "length_unit", "interval", "time_unit", "factor", "unit"),
    [
        (100, "nm", 50, "ms", 0.2, "µm²/s"),
        (0.1, "micron", 0.5, "min", 0.01 / 30, "µm²/s"),
        (0.1, "um", 1, "frame", 0.01, "µm²/frame"),
        (3, "pixels", 2, "sec", 0.5, "px²/s"),
    ],
)
def test_units(size, length_unit, interval, time_unit, factor, unit):
    scale = {"pixel_width": size, "pixel_height": size, "length_unit": length_unit}
    calibration = spotlink.Calibration(**scale, frame_interval=interval, time_unit=time_unit)
    plain, scaled = (spotlink.measure(r).summary for r in (walk(), walk(calibration=calibration)))
    assert scaled["diffusion_coefficient"] == pytest.approx(plain["diffusion_coefficient"] * factor)
    assert scaled["units"]["diffusion_coefficient"] == unit


@pytest.mark.parametrize("remove_drift", [False, True])
def test_deep_voxels_give_true_distances(remove_drift):
    cubic = walk((30, 40, 3))
    deep = spotlink.Calibration(voxel_depth=4)
    sliced = replace(cubic, spots=cubic.spots.assign(z=cubic.spots["z"] / 4), calibration=deep)
    tables = [spotlink.measure(r, remove_drift=remove_drift).tracks for r in (cubic, sliced)]
    pd.testing.assert_frame_equal(*tables)


def test_interpolated_spots_are_never_used():
    result = walk(missed=0.5)
    filled = fill_gaps(result)
    misplaced = filled.spots.assign(x=filled.spots["x"] + 50 * filled.is_interpolated())
    expected, found = spotlink.measure(result), spotlink.measure(replace(filled, spots=misplaced))
    by_start = ["first_frame", "length"]
    tables = [m.tracks.sort_values(by_start).drop(columns="track_id") for m in (expected, found)]
    pd.testing.assert_frame_equal(*(table.reset_index(drop=True) for table in tables))


def test_gaps_do_not_slow_the_mean_speed():
    whole, gappy = (spotlink.measure(walk((300, 100, 2), missed=m)).summary for m in (0, 0.4))
    assert gappy["mean_speed"] == pytest.approx(whole["mean_speed"], rel=0.02)


def test_a_split_track_is_measured_by_branch():
    trunk = pd.DataFrame({"frame": range(4), "x": range(4), "y": 0})
    arms = [pd.DataFrame({"frame": range(4, 7), "x": 3, "y": np.arange(1, 4) * v}) for v in (2, -3)]
    spots = pd.concat([trunk, *arms]).assign(spot_id=range(10))
    links = link_table([0, 1, 2, 3, 4, 5, 3, 7, 8], range(1, 10))
    found = spotlink.measure(Result(spots, links))
    assert found.branches["mean_speed"].tolist() == [1, 2, 3]
    assert found.branches["track_id"].tolist() == [0, 0, 0]
    track = found.tracks.iloc[0]
    assert track[["n_branches", "n_spots", "length", "straightness"]].tolist() == [3, 10, 18, 1]
    assert found.track_msd["msd"][0] == pytest.approx((3 * 1 + 2 * 4 + 2 * 9) / 7)


def test_regions_are_summarised_apart():
    spots = walk((200, 100, 2), error=0).spots
    is_fast = (spots["track_id"] >= 100).to_numpy(bool)
    spots.loc[is_fast, ["x", "y"]] *= 2
    spots["region"] = np.where(is_fast, "edge", "nucleus")
    found = spotlink.measure(Result.from_tracks(spots))
    coefficients = {k: v["diffusion_coefficient"] for k, v in found.summary["regions"].items()}
    assert coefficients == pytest.approx({"edge": 2, "nucleus": 0.5}, rel=0.06)
    assert found.tracks["region"].value_counts().tolist() == [100, 100]


@pytest.mark.parametrize("shape", [(200, 100, 2), (4, 5000, 2)])
def test_removing_drift_takes_nothing_from_diffusion(shape):
    random = np.random.default_rng(0)
    stage = random.normal(0.5, 0.5, shape[1:]).cumsum(axis=0)
    result = seen(random, brownian(random, shape) + stage)
    assert spotlink.measure(result).summary["diffusion_coefficient"] > 1
    found = spotlink.measure(result, remove_drift=True).summary
    assert found["diffusion_coefficient"] == pytest.approx(0.5, rel=0.05)


def test_drift_is_followed_across_gaps_and_empty_frames():
    random = np.random.default_rng(0)
    stage = random.normal(0, 1, (40, 2)).cumsum(axis=0)
    spots = seen(random, random.uniform(0, 99, (20, 1, 2)) + stage, error=0, missed=0.3).spots
    found = spotlink.measure(spots[~spots["frame"].between(10, 14)], remove_drift=True)
    expected = (stage - stage[0])[found.drift["frame"]]
    np.testing.assert_allclose(found.drift[["x", "y"]], expected, atol=0.01)


def test_drift_needs_several_tracks():
    with pytest.raises(spotlink.SpotlinkError, match="fewer than 3 tracks"):
        spotlink.measure(walk((2, 50, 2)), remove_drift=True)


def test_intensities_in_every_channel():
    spots = walkers()
    first = render(spots, 12, (64, 64), noise=False)
    second = render(
        spots.assign(peak=50 * spots["track_id"]), 12, (64, 64), background=30, noise=False
    )
    tracks = spotlink.measure(spots, movie=np.stack([first, second], axis=1), axes="TCYX").tracks
    np.testing.assert_allclose(
        tracks["signal_ch2"] / tracks["signal_ch1"], tracks["track_id"] / 4, atol=0.01
    )
    assert tracks["background_ch2"][0] == pytest.approx(30)


def test_no_tracks_and_lone_spots():
    empty = pd.DataFrame(columns=["track_id", "frame", "x", "y"])
    assert spotlink.measure(Result.from_tracks(empty)).summary["n_tracks"] == 0
    found = spotlink.measure(
        pd.DataFrame({"track_id": [1, 2, 2], "frame": [0, 0, 1], "x": 1, "y": 2})
    )
    assert found.tracks["n_spots"].tolist() == [1, 2]
    assert np.isnan(found.summary["diffusion_coefficient"])

"""The real TrackMate against log-lap, on movies that neither has seen."""

import numpy as np
import pandas as pd
import pytest

import spotlink
from bridge.fiji.images import to_imageplus
from bridge.fiji.jvm import java_class, trackmate_class
from bridge.fiji.trackmate import FijiKalmanLinker, FijiLapLinker, FijiLogDetector
from tests.imagej_hosts import needs_fiji
from tests.scenes import detections_of, render, walkers
from trackers.calibration import Calibration
from trackers.movie import Movie

pytestmark = needs_fiji

OPTIONS = {"radius": 2.1, "threshold": 9, "max_distance": 5}
MICRONS = Calibration(pixel_width=0.16, pixel_height=0.16, voxel_depth=0.4, length_unit="µm")


def crowded_movie(seed, grid=(7, 7), shape=(72, 80), calibration=None):
    """Spots of varied brightness that blink, touch each other and leave the image."""
    random = np.random.default_rng(seed)
    spots = walkers(14, grid, spacing=10, step=1.3, seed=seed)
    spots["peak"] = random.uniform(80, 260, len(spots))
    frames = render(spots[random.random(len(spots)) > 0.12], 14, shape, seed=seed)
    return Movie.from_array(frames, calibration)


def assert_same(ours, theirs):
    assert len(ours.spots) == len(theirs.spots)
    assert len(ours.links) > 50
    np.testing.assert_allclose(theirs.positions(), ours.positions(), atol=2e-3)
    np.testing.assert_allclose(theirs.spots["quality"], ours.spots["quality"], rtol=1e-4)
    # Two peaks can be refined onto one position, and which twin gets a link is a tie.
    place = pd.DataFrame(ours.positions().round(4)).assign(frame=ours.frames())
    place = place.groupby(list(place)).ngroup().to_numpy()
    ours_links, theirs_links = (
        np.array(sorted(zip(*place[np.array(r.link_rows())], r.links["cost"], strict=True)))
        for r in (ours, theirs)
    )
    np.testing.assert_array_equal(theirs_links[:, :2], ours_links[:, :2])
    np.testing.assert_allclose(theirs_links[:, 2], ours_links[:, 2], rtol=5e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("seed", "options"),
    list(
        enumerate(
            [
                {},
                {"radius": None, "threshold": None, "max_distance": None},
                {"median": True},
                {"max_missed": 0},
                {"max_missed": 4, "gap_distance": 8, "cutoff_percentile": 0.7},
                {"split": True},
                {"merge": True, "merge_distance": 7},
                {"split": True, "merge": True, "min_length": 4, "alternative_cost_factor": 1.3},
                {"link_penalties": "quality=1", "gap_penalties": "MEAN_INTENSITY_CH1=2,x=0.5"},
                {"split": True, "split_penalties": "quality=0.5", "merge": True},
                {"roi": np.hypot(*np.ogrid[-36:36, -44:36]) < 27},
            ]
        )
    ),
)
def test_log_lap_gives_trackmates_answer(seed, options):
    movie = crowded_movie(seed, calibration=MICRONS if seed % 2 else None)
    assert_same(*(spotlink.track(movie, m, **OPTIONS | options) for m in ("log-lap", "trackmate")))


@pytest.mark.parametrize("median", [False, True])
def test_log_lap_gives_trackmates_answer_in_3d(median):
    movie = crowded_movie(20, (2, 4, 4), (22, 44, 48), MICRONS)
    options = {"radius": 3.2, "threshold": 14, "max_distance": 8, "median": median, "split": True}
    assert_same(*(spotlink.track(movie, m, **options) for m in ("log-lap", "trackmate")))


@pytest.mark.parametrize("shape", ["Roi", "OvalRoi"])
def test_a_region_limits_detection_as_trackmates_own_selection_does(shape):
    movie, roi = crowded_movie(21), java_class(f"ij.gui.{shape}")(11, 7, 50, 44)
    image = to_imageplus(movie)
    image.setRoi(roi)
    settings = trackmate_class("Settings")(image)
    FijiLogDetector(radius=2.1, threshold=9).configure(settings, 1)
    trackmate = trackmate_class("TrackMate")(settings)
    trackmate.getModel().setLogger(trackmate_class("Logger").VOID_LOGGER)
    assert trackmate.execDetection()
    theirs = sorted(
        [float(spot.getFeature(name)) for name in ("FRAME", "POSITION_X", "POSITION_Y")]
        for spot in trackmate.getModel().getSpots().iterable(False)
    )
    mask = np.zeros(movie.frame_shape, bool)
    for point in roi.getContainedPoints():
        mask[point.y, point.x] = True
    ours = spotlink.detect(movie, "log", radius=2.1, threshold=9, roi=mask).spots
    np.testing.assert_allclose(sorted(ours[["frame", "x", "y"]].values.tolist()), theirs, atol=2e-3)


def test_frames_are_detected_alike_in_batches(monkeypatch):
    movie, detector = crowded_movie(22), FijiLogDetector(radius=2.1, threshold=9)
    whole = detector.detect(movie).spots
    monkeypatch.setattr("bridge.fiji.trackmate._PIXELS_AT_ONCE", 4 * 72 * 80)
    pd.testing.assert_frame_equal(detector.detect(movie).spots, whole)


@pytest.mark.parametrize("linker", [FijiLapLinker, FijiKalmanLinker])
@pytest.mark.parametrize(("missed", "tracks"), [(1, 2), (2, 1)])
def test_max_missed_counts_empty_frames_in_both_trackers(linker, missed, tracks):
    frames = np.array([3, 4, 5, 6, 9, 10, 11])
    spots = detections_of(pd.DataFrame({"frame": frames, "x": 0.5 * frames, "y": 4.0}))
    assert linker(max_distance=4, max_missed=missed).link(spots).n_tracks == tracks


@pytest.mark.parametrize("method", ["trackmate", "trackmate-kalman"])
def test_movies_with_nothing_to_link(method):
    movie = crowded_movie(23)
    assert len(spotlink.track(movie, method, radius=2, threshold=1e6).spots) == 0
    still = spotlink.track(movie[0], method, **OPTIONS)
    assert len(still.spots) > 20 and len(still.links) == 0


def test_the_kalman_tracker_recovers_plain_tracks():
    result = spotlink.track(render(walkers(), 12, (66, 66)), "trackmate-kalman", max_distance=5)
    assert (result.n_tracks, len(result.links)) == (9, 99)

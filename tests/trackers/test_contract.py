"""What every detector and every linker must do."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import cKDTree

from tests.scenes import detections_of, movie_of, walkers
from trackers.calibration import Calibration
from trackers.methods import DETECTORS, LINKERS, detector_class, linker_class, recipe
from trackers.movie import Movie
from trackers.regions import Region
from trackers.runtime import running

SHAPE = (64, 64)


@pytest.fixture(params=DETECTORS)
def detector(request):
    return detector_class(request.param)


@pytest.fixture(params=LINKERS)
def linker(request):
    return linker_class(request.param)


def errors(truth, result):
    """Distance from each true spot to the nearest found one in its frame."""
    columns = ["frame", *result.axes]
    weights = [1000] + [1] * result.ndim
    return cKDTree(result.spots[columns] * weights).query(truth[columns] * weights)[0]


def link(linker, spots, n_frames, shape=SHAPE, **options):
    settings = linker.from_options({"max_distance": 5} | options)
    return settings.link(detections_of(spots), movie_of(spots, n_frames, shape))


def assert_recovers(truth, result):
    tracked = result.spots[result.spots["track_id"].notna()]
    columns, weights = ["frame", *result.axes], [1000] + [1] * result.ndim
    distance, row = cKDTree(tracked[columns] * weights).query(truth[columns] * weights)
    assert distance.max() < 1
    pairs = set(zip(truth["track_id"], tracked["track_id"].to_numpy()[row], strict=True))
    assert len(pairs) == truth["track_id"].nunique() == result.n_tracks


class TestDetectors:
    def test_finds_clear_spots_with_no_options_and_reports_its_estimates(self, detector):
        truth = walkers()
        result = detector().detect(movie_of(truth, 12, SHAPE))
        assert np.mean(errors(truth, result) < 0.7) > 0.95
        assert len(result.spots) < 1.15 * len(truth)
        assert "radius" in result.settings["detector"]["estimated"]
        assert {"quality", "radius"} <= set(result.spots)

    def test_finds_still_spots(self, detector):
        truth = walkers(step=0)
        assert np.mean(errors(truth, detector().detect(movie_of(truth, 12, SHAPE))) < 0.7) > 0.95

    def test_finds_one_spot_in_one_frame(self, detector):
        truth = pd.DataFrame({"frame": [0], "x": [30.3], "y": [20.6]})
        assert errors(truth, detector().detect(movie_of(truth, 1, SHAPE))).max() < 0.7

    @pytest.mark.parametrize(("sigma", "spacing"), [(0.6, 20), (9, 80)])
    def test_finds_very_small_and_very_large_spots(self, detector, sigma, spacing):
        truth = walkers(6, grid=(2, 2), spacing=spacing)
        movie = movie_of(truth, 6, (2 * spacing + 10,) * 2, sigma=sigma, peak=400)
        assert np.mean(errors(truth, detector().detect(movie)) < 1) > 0.9

    def test_finds_spots_in_3d(self, detector):
        truth = walkers(6, grid=(1, 2, 2), spacing=16, step=0.5)
        result = detector().detect(movie_of(truth, 6, (20, 40, 40)))
        assert np.mean(errors(truth, result) < 1) > 0.9

    def test_finds_dark_spots(self, detector):
        truth = walkers()
        movie = movie_of(truth, 12, SHAPE, background=1000, peak=-500)
        assert np.mean(errors(truth, detector(dark_spots=True).detect(movie)) < 0.7) > 0.95

    @pytest.mark.parametrize("level", [0, 100])
    def test_a_flat_movie_has_no_spots(self, detector, level):
        result = detector().detect(Movie.from_array(np.full((5, *SHAPE), level, np.uint8)))
        assert len(result.spots) == 0

    def test_empty_frames_stay_nearly_empty(self, detector):
        truth = walkers().query("not 4 <= frame < 8")
        frames = detector().detect(movie_of(truth, 12, SHAPE)).spots["frame"]
        assert frames.between(4, 7).sum() <= 8

    def test_a_region_keeps_whole_image_positions(self, detector):
        truth = walkers(step=0.3)
        region = Region(name="cell", top=22, left=42, mask=np.ones((40, 20), bool))
        result = detector().detect(movie_of(truth, 12, SHAPE), [region])
        assert np.mean(errors(truth.query("x > 42 and y > 22"), result) < 0.7) > 0.9
        assert region.contains(result.spots["x"].to_numpy(), result.spots["y"].to_numpy()).all()

    def test_thread_count_changes_nothing(self, detector):
        movie = movie_of(walkers(), 12, SHAPE)
        with running(threads=1):
            alone = detector().detect(movie)
        with running(threads=3):
            pd.testing.assert_frame_equal(detector().detect(movie).spots, alone.spots)

    def test_reported_settings_repeat_the_run(self, detector):
        movie = movie_of(walkers(), 12, SHAPE)
        first = detector().detect(movie)
        again = detector.from_options(first.settings["detector"]["options"]).detect(movie)
        pd.testing.assert_frame_equal(again.spots, first.spots)


class TestLinkers:
    def test_recovers_separate_walkers_with_no_options(self, linker):
        truth = walkers()
        result = linker().link(detections_of(truth), movie_of(truth, 12, SHAPE))
        assert_recovers(truth, result)
        assert "max_distance" in result.settings["linker"]["estimated"]

    def test_links_point_forward_in_time(self, linker):
        result = link(linker, walkers(), 12)
        sources, targets = result.link_rows()
        assert (result.frames()[targets] > result.frames()[sources]).all()

    def test_no_spots(self, linker):
        nothing = walkers().iloc[:0]
        result = linker().link(detections_of(nothing), movie_of(nothing, 4, SHAPE))
        assert (len(result.spots), len(result.links)) == (0, 0)

    def test_one_spot(self, linker):
        one = walkers().iloc[:1]
        result = linker().link(detections_of(one), movie_of(one, 1, SHAPE))
        assert (len(result.spots), len(result.links)) == (1, 0)

    def test_still_spots(self, linker):
        truth = walkers(step=0)
        assert_recovers(truth, linker().link(detections_of(truth), movie_of(truth, 12, SHAPE)))

    def test_ties_give_plain_chains(self, linker):
        corners = [(30, 30), (32, 32)], [(30, 32), (32, 30)]
        rows = [(frame, *xy) for frame in range(8) for xy in corners[frame % 2]]
        result = link(linker, pd.DataFrame(rows, columns=["frame", "x", "y"]), 8)
        assert len(result.links) > 0
        assert result.links["source"].is_unique and result.links["target"].is_unique

    def test_bridges_a_missed_frame(self, linker):
        truth = walkers(step=0.3, grid=(1, 1)).query("frame != 5")
        assert_recovers(truth, link(linker, truth, 12, max_missed=1))

    def test_a_spot_seen_in_every_other_frame_is_one_track(self, linker):
        truth = walkers(5, step=0.3, grid=(1, 1)).query("frame % 2 == 0")
        # TrackMate never links lone spots, and lap is faithful to it.
        expected = 0 if linker.name == "lap" else 1
        assert link(linker, truth, 5, max_missed=1).n_tracks == expected

    def test_does_not_bridge_ten_empty_frames(self, linker):
        truth = walkers(26, step=0.3, grid=(1, 1)).query("not 8 <= frame < 18")
        result = link(linker, truth, 26, max_missed=2)
        # A mixture of particle filters follows only the objects that it began with.
        assert result.n_tracks == (1 if linker.name == "mpf" else 2)
        spans = result.spots.groupby("track_id")["frame"].agg(np.ptp)
        assert spans.max() < 12

    def test_fills_gaps_on_request(self, linker):
        truth = walkers(step=0.3, grid=(1, 1)).query("frame != 5")
        result = link(linker, truth, 12, max_missed=1, fill_gaps=True)
        assert result.spots["frame"].tolist() == list(range(12))
        assert result.is_interpolated().tolist() == [frame == 5 for frame in range(12)]

    def test_min_length_drops_short_tracks(self, linker):
        truth = walkers(grid=(1, 2)).query("track_id == 0 or frame < 4")
        assert link(linker, truth, 12, min_length=9).n_tracks == 1

    def test_3d(self, linker):
        truth = walkers(8, grid=(2, 1, 2), spacing=14, step=0.5)
        assert_recovers(truth, link(linker, truth, 8, (32, 24, 32)))

    def test_distances_respect_the_voxel_shape(self, linker):
        # Two slices are within reach as a number, but are 20 pixels away.
        spots = pd.DataFrame({"frame": range(12), "x": 12.0, "y": 12.0, "z": [3.0] * 6 + [5.0] * 6})
        calibration = Calibration(voxel_depth=10)
        frames = np.stack(list(movie_of(spots, 12, (9, 24, 24))))
        result = linker(max_distance=5, gap_distance=5).link(
            detections_of(spots, calibration=calibration), Movie.from_array(frames, calibration)
        )
        assert result.spots.groupby("track_id")["z"].agg(np.ptp).max() < 1.5

    def test_row_order_and_thread_count_change_nothing(self, linker):
        spots = walkers(grid=(5, 5), spacing=11, step=1.2).assign(spot_id=lambda t: t.index)
        movie = movie_of(spots, 12, SHAPE)
        with running(threads=1):
            first = linker().link(detections_of(spots), movie)
        with running(threads=3):
            second = linker().link(detections_of(spots.sample(frac=1, random_state=0)), movie)
        pd.testing.assert_frame_equal(first.spots, second.spots)
        pd.testing.assert_frame_equal(first.links, second.links)

    def test_reported_settings_repeat_the_run(self, linker):
        spots = walkers(grid=(5, 5), spacing=11, step=1.2)
        movie = movie_of(spots, 12, SHAPE)
        first = linker().link(detections_of(spots), movie)
        options = first.settings["linker"]["options"]
        again = linker.from_options(options).link(detections_of(spots), movie)
        pd.testing.assert_frame_equal(again.links, first.links)


def test_tracks_stay_within_a_region(linker):
    truth = pd.DataFrame({"frame": range(20), "x": np.linspace(10, 40, 20), "y": 30.0})
    region = Region(name="cell", top=10, left=0, mask=np.ones((40, 25), bool))
    method = recipe(f"log-{linker.name}").build({"max_distance": 5})
    spots = method.track(movie_of(truth, 20, SHAPE), [region]).spots.dropna(subset="track_id")
    assert 20 < spots["x"].max() < 24.5
    assert set(spots["region"]) == {"cell"}


def test_any_detector_pairs_with_any_linker(detector, linker):
    truth = walkers(10, grid=(2, 2))
    method = recipe(f"{detector.name}-{linker.name}").build({"min_length": 5})
    assert method.track(movie_of(truth, 10, (48, 48))).n_tracks == 4

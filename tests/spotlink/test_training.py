import sys

import numpy as np
import pandas as pd
import pytest
import tifffile

import spotlink
from tests.scenes import render, walkers
from trackers import models
from trackers.detection.cnn import PATCH_SHAPE, Classifier
from trackers.errors import SpotlinkError
from trackers.linking.bn_network import Network
from trackmate_compare.scores import score
from trackmate_compare.simulation import Scene, simulate
from trackmate_compare.training import marks as marks_module
from trackmate_compare.training import shipped
from trackmate_compare.training.examples import Examples

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning:pgmpy")


@pytest.fixture
def torch():
    pytest.importorskip("onnx", reason="needs the train extra")
    return pytest.importorskip("torch", reason="needs the train extra")


@pytest.fixture(scope="module")
def two_kinds():
    """A movie of round spots and of close pairs, and marks on the round ones alone."""
    spots = walkers(16, grid=(4, 4), spacing=22)
    wanted, others = spots[spots["track_id"] % 2 == 0], spots[spots["track_id"] % 2 == 1]
    drawn = pd.concat([wanted, others, others.assign(x=others["x"] + 5)])
    return render(drawn, 16, (96, 96)), wanted


class TestCnn:
    def test_fine_tuning_learns_what_was_marked(self, torch, two_kinds, tmp_path, run_cli):
        frames, wanted = two_kinds
        tifffile.imwrite(tmp_path / "m.tif", frames, imagej=True, metadata={"axes": "TYX"})
        marks = spotlink.read(wanted.query("frame < 12")[["frame", "x", "y"]].round())
        spotlink.write(marks, tmp_path / "marks.zip")
        model = tmp_path / "own.onnx"
        run = run_cli("train", tmp_path / "marks.zip", "--movie", tmp_path / "m.tif", "-o", model)
        assert "before: precision 0.3" in run.output and "Validated on 3 other" in run.output
        found = spotlink.track(frames, "mssef-cnn-bn", model=model)
        scores = score(spotlink.read(wanted), found)
        assert scores.precision > 0.9 and scores.recall > 0.9 and scores.rmse < 0.25

    def test_is_seeded_and_validates_on_other_frames(self, torch, two_kinds, tmp_path, monkeypatch):
        monkeypatch.setattr(marks_module, "_FROM_SCRATCH", (20, 1e-3))
        frames, wanted = two_kinds
        left = np.indices((96, 96))[1] < 46
        for name in "ab":
            path = tmp_path / f"{name}.onnx"
            report = spotlink.train(wanted, path, movie=frames, from_scratch=True, roi=left)
        assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()
        assert sorted(report.training_frames + report.validation_frames) == list(range(16))
        assert 0.9 * 4 * 12 <= report.spots < 8 * 12

    def test_onnxruntime_agrees_with_torch(self, torch):
        from trackmate_compare.training.network import from_onnx, to_onnx

        content = models.shipped(models.CLASSIFIER)
        patches = np.random.default_rng(0).standard_normal((300, *PATCH_SHAPE), np.float32)
        expected = from_onnx(content)(torch.from_numpy(patches)).detach().numpy()
        np.testing.assert_allclose(np.column_stack(Classifier()(patches)), expected, atol=1e-3)
        assert to_onnx(from_onnx(content)) == content

    def test_the_odds_allow_for_examples_that_were_left_out(self, torch, tmp_path):
        from trackmate_compare.training.network import fit

        blank = np.zeros((2, *PATCH_SHAPE), np.float32)
        examples = Examples(blank, np.array([True, False]), np.zeros((2, 2)))
        trained = fit(examples, start=None, steps=150, learning_rate=0.01, seed=0, others_kept=0.25)
        (tmp_path / "own.onnx").write_bytes(trained)
        log_odds, _ = Classifier(tmp_path / "own.onnx")(blank)
        np.testing.assert_allclose(log_odds, np.log(1 / 4), atol=0.15)

    def test_the_shipped_weights_suit_their_training_scenes(self):
        examples = Examples.joined(map(shipped.scene_examples, range(6)))
        log_odds, _ = Classifier()(examples.patches.astype(np.float32))
        assert np.mean((log_odds > 0) == examples.is_spot) > 0.9

    @pytest.mark.parametrize("symmetry", list(np.ndindex(2, 2, 2)))
    def test_shifts_turn_with_their_patches(self, symmetry):
        patches = np.zeros((1, 1, 16, 16))
        patches[0, 0, 9, 3] = 1
        turned = Examples(patches, np.ones(1), np.array([[1.5, -4.5]])).reoriented(*symmetry)
        assert (np.argwhere(turned.patches[0, 0]) - 7.5 == turned.shifts).all()

    def test_a_missing_extra_names_the_install_command(self, two_kinds, tmp_path, monkeypatch):
        monkeypatch.setitem(sys.modules, "torch", None)
        monkeypatch.delitem(sys.modules, "trackmate_compare.training.network", raising=False)
        with pytest.raises(SpotlinkError, match=r"pip install ..\[train\]"):
            spotlink.train(two_kinds[1], tmp_path / "own.onnx", movie=two_kinds[0])

    @pytest.mark.parametrize(
        ("change", "message"),
        [
            (lambda marks: marks.query("frame == 0"), "at least 2 frames"),
            (lambda marks: marks.assign(x=marks["x"] + 500), "do not fit"),
            (lambda marks: marks.assign(x=marks["x"] + 11, y=marks["y"] + 11), "like a spot"),
        ],
    )
    def test_unusable_marks_leave_no_file(self, torch, two_kinds, tmp_path, change, message):
        with pytest.raises(SpotlinkError, match=message):
            spotlink.train(change(two_kinds[1]), tmp_path / "own.onnx", movie=two_kinds[0])
        assert not list(tmp_path.iterdir())


class TestTables:
    def test_with_no_tracks_the_shipped_network_is_written(self, tmp_path, run_cli):
        assert run_cli("train", "-o", tmp_path / "n.toml").exit_code == 0
        assert (tmp_path / "n.toml").read_bytes() == models.shipped(models.NETWORK)

    @pytest.mark.parametrize("with_movie", [False, True])
    def test_learned_tables_fit_better_and_link_well(self, tmp_path, with_movie):
        movie, truth = simulate(Scene(width=128, height=128, frames=30, particles=25, step=1))
        path = tmp_path / "n.toml"
        report = spotlink.train(truth, path, movie=movie if with_movie else None)
        assert report.after < report.before and Network.load(path) != Network.load()
        linked = spotlink.link(truth.spots[["frame", "x", "y"]], "bn", network=path)
        assert score(truth, linked).beta > 0.85

    @pytest.mark.parametrize(
        ("name", "message"),
        [("n.toml", "not linked"), ("n.pt", "Cannot tell what"), ("n.onnx", "--movie")],
    )
    def test_refusals(self, tmp_path, name, message):
        with pytest.raises(SpotlinkError, match=message):
            spotlink.train(walkers()[["frame", "x", "y"]], tmp_path / name)

    def test_the_starting_network_is_never_overwritten(self, tmp_path):
        spotlink.train(None, tmp_path / "n.toml")
        with pytest.raises(SpotlinkError, match="never overwritten"):
            spotlink.train(walkers(), tmp_path / "n.toml", network=tmp_path / "n.toml")


@pytest.fixture(scope="module")
def pieces():
    """Still pieces of three spots, numbered 0, 1, 2; 10, 11, 12; and so on."""
    starts = [(0, 0), (4, 0.5), (4, -2), (12, 0), (4, 30), (7, 35), (10, 42.5)]
    rows = [
        (10 * piece + step, frame + step, 50.0 + x, 9.0)
        for piece, (frame, x) in enumerate(starts)
        for step in range(3)
    ]
    spots = pd.DataFrame(rows, columns=["spot_id", "frame", "x", "y"])
    options = {"max_distance": 4, "typical_deviation": 1.5, "tracklet_margin": 0}
    return spotlink.link(spots, "bn", **options, max_missed=3, gap_distance=7)


class TestExplain:
    @pytest.mark.parametrize(
        ("first", "second", "reason"),
        [
            (0, 11, "Joined"),
            (22, 1, "Lost a conflict: spot 2 was joined to spot 10"),
            (10, 20, "overlap in time"),
            (10, 30, "--max-missed 3"),
            (0, 40, "--gap-distance 7"),
            (40, 50, "--max-distance 4"),
        ],
    )
    def test_gives_the_reason(self, pieces, first, second, reason):
        (row,) = spotlink.explain(pieces, first, second).itertuples()
        assert reason in row.reason and row.joined == (reason == "Joined")

    def test_an_unlikely_pair(self, pieces):
        spots = pieces.spots.query("spot_id < 13")
        why = spotlink.explain(spots[["spot_id", "frame", "x", "y"]], 0, 10, min_probability=0.9)
        assert "not above --min-probability 0.9" in why["reason"][0]

    @pytest.mark.parametrize("name", ["tracks.xml", "tracks.csv"])
    def test_a_saved_result_is_explained_as_it_was_linked(self, tmp_path, run_cli, name):
        spots = walkers(30, grid=(4, 4), spacing=10, step=1).sample(frac=0.9, random_state=0)
        result = spotlink.track(render(spots, 30, (56, 56)), "mssef-cnn-bn", min_length=1)
        spotlink.write(result, tmp_path / name)
        run = run_cli("explain", tmp_path / name, "-o", tmp_path / "pairs.csv", "--min-length", 1)
        assert run.exit_code == 0, run.output
        joins = pd.read_csv(tmp_path / "pairs.csv").query("joined").set_index("source")
        kept = result.links.set_index("source")["probability"][joins.index]
        assert len(joins) > 50
        np.testing.assert_allclose(joins["probability"], kept, atol=1e-5)

    def test_joins_are_trackmate_edge_features(self, pieces, tmp_path, run_cli):
        spotlink.write(pieces, tmp_path / "t.xml")
        assert 'feature="PROBABILITY"' in (tmp_path / "t.xml").read_text()
        assert "gap: 1 (1 missed" in run_cli("explain", tmp_path / "t.xml", 0, 10).output

    @pytest.mark.parametrize(
        ("spots", "options", "message"),
        [
            ((0, 2), {}, "in one tracklet"),
            ((0, 999), {}, "No observed spot"),
            ((0,), {}, "two spots"),
            ((), {"max_missed": 0}, "does not give these tracks"),
        ],
    )
    def test_refusals(self, pieces, spots, options, message):
        with pytest.raises(SpotlinkError, match=message):
            spotlink.explain(pieces, *spots, **options)

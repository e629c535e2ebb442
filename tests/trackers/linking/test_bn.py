import subprocess
import sys
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.scenes import detections_of, movie_of, walkers
from trackers import models
from trackers.errors import SpotlinkError
from trackers.linking.bn import JOIN_FEATURES, BnLinker, _greedy_matching
from trackers.linking.bn_network import EVIDENCE, Network, posterior_table
from trackers.linking.tracklets import form_tracklets

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning:pgmpy")
SHIPPED = models.shipped(models.NETWORK).decode()


def line(frames, x=0.0, y=0.0, vx=0.0, vy=0.0, **columns):
    frames = np.array(frames)
    return pd.DataFrame({"frame": frames, "x": x + vx * frames, "y": y + vy * frames, **columns})


def link(*tables, **options):
    return BnLinker.from_options(options).link(detections_of(pd.concat(tables)))


class TestTracklets:
    @given(st.integers(0, 999), st.integers(0, 2), st.integers(1, 6), st.sampled_from([0, 1.5]))
    def test_keep_within_their_three_limits(self, seed, missed, length, margin):
        random = np.random.default_rng(seed)
        frames, positions = np.sort(random.integers(12, size=80)), random.uniform(0, 9, (80, 2))
        found = form_tracklets(
            frames, positions, max_distance=2, max_missed=missed, max_length=length, margin=margin
        )
        steps = frames[found.targets] - frames[found.sources]
        assert ((steps >= 1) & (steps <= missed + 1)).all()
        assert (np.hypot(*(positions[found.targets] - positions[found.sources]).T) <= 2).all()
        assert np.bincount(found.labels).max() <= length
        rows = pd.Series(range(80)).groupby(found.labels)
        assert (rows.min() == found.first).all() and (rows.max() == found.last).all()

    def test_assignment_is_optimal_not_greedy(self):
        positions = np.array([[0, 0], [2, 0], [1.2, 0], [3.5, 0]])
        found = form_tracklets(
            np.array([0, 0, 1, 1]), positions, max_distance=2, max_missed=0, max_length=5
        )
        assert found.labels.tolist() == [0, 1, 0, 1]


class TestNetwork:
    def test_shipped_table_is_pgmpys_answer_to_every_query(self):
        from pgmpy.inference import VariableElimination

        inference, table = VariableElimination(Network.load().to_pgmpy()), posterior_table()
        for index in product(*map(range, table.shape)):
            evidence = {
                name: states[state]
                for (name, states), state in zip(EVIDENCE.items(), index, strict=True)
                if state < len(states)
            }
            answer = inference.query(["connect"], evidence, show_progress=False)
            assert table[index] == pytest.approx(answer.get_value(connect="yes"), abs=1e-12)

    def test_has_the_papers_topology(self):
        parents = {name: set(node.parents) for name, node in Network.load().nodes.items()}
        assert parents == {
            "sequence": {"order", "overlap"},
            "position": {"sequence", "gap"},
            "motion": {"orientation", "speed"},
            "connect": {"position", "motion", "intensity", "coordinates"},
        }

    def test_a_named_topology_is_the_network_without_that_node(self, tmp_path):
        start, stop = SHIPPED.index("[nodes.motion]"), SHIPPED.index("[nodes.connect]")
        full = Network.load().nodes["motion"].table
        means = {s: (full[f"{s} similar"] + full[f"{s} different"]) / 2 for s in EVIDENCE["speed"]}
        motion = '[nodes.motion]\nparents = ["orientation"]\n[nodes.motion.table]\n'
        motion += "".join(f"{state} = {mean}\n" for state, mean in means.items())
        text = (SHIPPED[:start] + motion + SHIPPED[stop:]).replace("\nspeed =", "\n# speed =")
        (tmp_path / "edited.toml").write_text(text)
        spots = walkers(30, grid=(4, 4), spacing=8, step=1)
        edited, named = (
            link(spots, network=tmp_path / "edited.toml"),
            link(spots, topology="no-speed"),
        )
        pd.testing.assert_frame_equal(edited.links, named.links)
        assert not named.links.equals(link(spots).links)

    def test_a_plain_run_does_not_import_pgmpy_or_torch(self):
        script = (
            "import sys, numpy, spotlink\n"
            "spotlink.track(numpy.random.default_rng(0).poisson(9, (4, 32, 32)), 'mssef-cnn-bn')\n"
            "assert not {'pgmpy', 'torch', 'onnx'} & set(sys.modules)"
        )
        subprocess.run([sys.executable, "-c", script], check=True)

    @pytest.mark.parametrize(
        ("old", "new", "message"),
        [
            ('"yes 2" =', '"yes two" =', 'no row "yes 2"'),
            ('"yes yes" = 0.1', '"yes yes" = 1.1', "less than or equal to 1"),
            ('"yes yes" = 0.1', '"yes yes" = 0,1', "not TOML"),
            ('"yes yes" = 0.1', '"yes yes" = 0.1\nmaybe = 0', "does not fit"),
            ('["order", "overlap"]', '["order", "colour"]', "'colour', which is not defined"),
            ('["order", "overlap"]', '["order", "order"]', "twice"),
            ('["order", "overlap"]', '["order", "connect"]', "is a loop"),
            ("nodes.connect", "nodes.answer", "no node 'connect'"),
            ("\nspeed =", "\npace =", "not evidence"),
            ("similar = 0.7", "similar = 0", "share above 0"),
            ("spotlink_network = 1", "spotlink_network = 2", "newer spotlink"),
        ],
    )
    def test_a_faulty_file_is_refused_with_its_cause(self, tmp_path, old, new, message):
        (tmp_path / "bad.toml").write_text(SHIPPED.replace(old, new))
        with pytest.raises(SpotlinkError, match=message):
            link(walkers(), network=tmp_path / "bad.toml")

    def test_a_file_saved_on_windows_is_read(self, tmp_path):
        (tmp_path / "notepad.toml").write_text(SHIPPED, encoding="utf-8-sig", newline="\r\n")
        assert Network.load(tmp_path / "notepad.toml") == Network.load()


class TestJoining:
    def test_joins_keep_their_probability_and_evidence(self):
        result = link(line([0, 1, 2, 3, 6, 7, 8], vx=2, quality=[9] * 4 + [6] * 3), max_distance=4)
        joins = result.links.dropna(subset="probability")
        assert result.n_tracks == 1 and len(joins) == 3
        assert joins[JOIN_FEATURES].iloc[0].tolist() == pytest.approx([2, 6, 0, 0, 0, 1 / 3])

    @pytest.mark.parametrize("conflicts", ["optimal", "greedy"])
    def test_runs_that_cross_keep_their_headings(self, conflicts):
        # By distance alone, the two would bounce off each other between frames 9 and 10.
        right, left = line(range(20), -28.5, 0, vx=3), line(range(20), 28.5, 0.8, vx=-3)
        result = link(right, left, max_distance=5, conflicts=conflicts)
        assert result.spots.groupby("track_id")["y"].nunique().tolist() == [1, 1]

    def test_brightness_settles_a_tie(self):
        before = line(range(4), quality=100)
        bright, dim = line(range(5, 9), 1, quality=100), line(range(5, 9), -1, quality=30)
        spots = link(before, dim, bright, max_distance=4, typical_deviation=1).spots
        assert spots.query("track_id == 0")["x"].iloc[-1] == 1

    def test_brightness_comes_from_the_movie_or_else_is_unknown(self):
        spots = walkers()
        assert link(spots).links["intensity_change"].isna().all()
        seen = BnLinker().link(detections_of(spots), movie_of(spots, 12, (64, 64)))
        assert seen.links["intensity_change"].dropna().between(0, 0.4).sum() == 18

    def test_a_spot_seen_in_every_other_frame_is_one_track(self):
        result = link(line([0, 2, 4], 5, 5))
        assert result.n_tracks == 1 and result.spots["frame"].tolist() == [0, 1, 2, 3, 4]

    @pytest.mark.parametrize("topology", ["full", "no-gap"])
    def test_no_join_passes_the_common_limits(self, topology):
        spots = walkers(30, grid=(5, 5), spacing=6, step=1.5).sample(frac=0.7, random_state=0)
        limits = {"max_distance": 3, "gap_distance": 4, "max_missed": 2, "tracklet_missed": 9}
        result = link(spots, **limits, topology=topology, min_probability=1e-6, fill_gaps=False)
        sources, targets = result.link_rows()
        steps = result.frames()[targets] - result.frames()[sources]
        lengths = np.hypot(*(result.positions()[targets] - result.positions()[sources]).T)
        assert steps.max() == 3 and (lengths <= np.where(steps > 1, 4, 3)).all()

    def test_greedy_takes_the_best_pair_first(self):
        rows, columns = np.array([0, 0, 1, 2]), np.array([0, 1, 0, 2])
        assert _greedy_matching(rows, columns, np.array([-3.0, -2, -2, 1])).tolist() == [0]

"""`log-lap` against the files that TrackMate 8.1.6 wrote for the same movies and settings."""

import json
from collections import Counter

import numpy as np
import pytest
from scipy.spatial import cKDTree

import spotlink

RUNS = ["plain", "calibrated-median", "split-merge", "volume", "second-channel", "empty-frames"]


def places(result):
    return result.spots[["frame", *result.axes]].to_numpy()


@pytest.mark.parametrize("name", RUNS)
def test_same_spots_edges_and_intensities(name, shared, run_cli, tmp_path):
    folder = shared / "trackmate-runs"
    options = json.loads((folder / "runs.json").read_text())[name]["options"].split()
    output = tmp_path / "ours.xml"
    run = run_cli("track", folder / f"{name}.tif", "--method", "log-lap", *options, "-o", output)
    assert run.exit_code == 0, run.output
    ours, theirs = spotlink.read(output), spotlink.read(folder / f"{name}.xml")

    # Spots are named by place, since TrackMate can put two in one.
    tree = cKDTree(places(ours))
    distances, their_places = tree.query(places(theirs))
    assert len(ours.spots) == len(theirs.spots)
    assert distances.max() < 1e-3
    our_places = tree.query(places(ours))[1]
    their_edges = Counter(zip(*(their_places[rows] for rows in theirs.link_rows()), strict=True))
    our_edges = Counter(zip(*(our_places[rows] for rows in ours.link_rows()), strict=True))
    assert (their_edges - our_edges).total() <= 0.002 * their_edges.total()
    assert (our_edges - their_edges).total() <= 0.002 * their_edges.total()

    # TrackMate fades the image beyond its edge, where we mirror it.
    size = np.array(ours.origin.shape[:0:-1])
    inside = ((places(theirs)[:, 1:] > 7) & (places(theirs)[:, 1:] < size - 8))[:, :2].all(axis=1)
    features = ours.spots.filter(regex="intensity|snr|contrast").columns if ours.ndim == 2 else []
    for feature in features:
        np.testing.assert_allclose(
            ours.spots[feature].to_numpy()[their_places][inside],
            theirs.spots[feature][inside],
            rtol=1e-5,
        )

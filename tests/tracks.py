"""Results for the tests of file formats, and a comparison that ignores numbering."""

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from trackers.calibration import Calibration
from trackers.result import Result, link_table

MICRONS = Calibration(
    pixel_width=0.16,
    pixel_height=0.2,
    voxel_depth=0.5,
    frame_interval=0.05,
    length_unit="µm",
    time_unit="sec",
)


def branching(calibration=MICRONS, **columns):
    """A track that splits at 11 and merges at 14, one with a gap, and the unlinked spot 30."""
    spots = pd.DataFrame(
        [
            (10, 0, 5.25, 6.5),
            (11, 1, 6.0, 7.75),
            (12, 2, 7.5, 6.0),
            (13, 2, 7.25, 10.0),
            (14, 3, 9.0, 8.5),
            (20, 0, 20.5, 3.0),
            (21, 1, 21.0, 3.5),
            (22, 5, 24.0, 4.25),
            (30, 2, 0.0, 15.0),
        ],
        columns=["spot_id", "frame", "x", "y"],
    )
    links = link_table([10, 11, 11, 12, 13, 20, 21], [11, 12, 13, 14, 14, 21, 22])
    return Result(spots.assign(**columns), links, calibration)


@st.composite
def results(draw):
    """Any graph of forward links, in 2D or 3D, calibrated or not."""
    count = draw(st.integers(0, 12))
    column = lambda values: draw(st.lists(values, min_size=count, max_size=count))  # noqa: E731
    frames = np.array(column(st.integers(0, 6)), int)
    axes = draw(st.sampled_from(["xy", "xyz"]))
    spots = pd.DataFrame({axis: column(st.floats(-50, 3000)) for axis in axes}, dtype=float)
    ids = np.array(draw(st.permutations(range(count))), int) * 3
    forward = np.argwhere(frames[:, None] < frames)
    chosen = draw(st.sets(st.integers(0, len(forward) - 1), max_size=12)) if len(forward) else []
    links = link_table(*ids[forward[sorted(chosen)]].T)
    spots = spots.assign(spot_id=ids, frame=frames, quality=np.array(column(st.floats()), float))
    return Result(spots, links, draw(st.sampled_from([Calibration(), MICRONS])))


def link_set(result):
    return set(zip(result.links["source"], result.links["target"], strict=True))


def assert_same(found, expected, columns=(), tolerance=1e-12):
    """Require the same spots by ID, the same links, and the same calibration."""
    names = ["track_id", "frame", *expected.axes, *columns]
    tables = [r.spots.set_index("spot_id").sort_index() for r in (found, expected)]
    if len(expected.spots):
        assert (found.axes, found.calibration) == (expected.axes, expected.calibration)
        tables = [table.reindex(columns=names).astype({"track_id": float}) for table in tables]
        pd.testing.assert_frame_equal(*tables, check_dtype=False, rtol=tolerance, atol=tolerance)
    assert len(found.spots) == len(expected.spots)
    assert link_set(found) == link_set(expected)

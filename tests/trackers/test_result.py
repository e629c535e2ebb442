import numpy as np
import pandas as pd
import pytest

from trackers.editing import drop_short_tracks, fill_gaps
from trackers.errors import SpotlinkError
from trackers.regions import Region, label_tracks
from trackers.result import Result, link_table


@pytest.fixture
def forked():
    """0 - 1 - (gap) - 2, with 1 also leading to 3; 4 is alone."""
    spots = pd.DataFrame({"frame": [0, 1, 4, 2, 0], "x": [0, 1, 7, 2, 9], "y": 0})
    spots["spot_id"] = range(5)
    return Result(spots, link_table([0, 1, 1], [1, 2, 3], cost=[1.0, 2.0, 3.0]))


def test_a_track_is_a_connected_set_of_links(forked):
    assert forked.spots.set_index("spot_id")["track_id"].sort_index().tolist() == [
        0,
        0,
        0,
        0,
        pd.NA,
    ]


def test_branches_are_cut_at_the_fork_and_lose_no_spot(forked):
    branches = forked.as_branches()
    assert branches.spots.groupby("track_id")["spot_id"].agg(list).tolist() == [[0, 1], [3], [2]]


def test_gaps_are_filled_on_a_line_and_marked(forked):
    filled = fill_gaps(forked)
    new = filled.spots[filled.is_interpolated()]
    np.testing.assert_allclose(new[["frame", "x"]], [[2, 3], [3, 5]])
    sources, targets = filled.link_rows()
    assert (filled.frames()[targets] - filled.frames()[sources] == 1).all()
    assert filled.links["cost"].tolist() == [1, 2, 2, 2, 3]


def test_interpolated_spots_do_not_count_towards_length(forked):
    short = drop_short_tracks(fill_gaps(forked), 5)
    assert (len(short.spots), short.n_tracks) == (5, 0)


def test_a_track_takes_the_region_where_most_of_it_lies(forked):
    left = Region(name="left", top=0, left=0, mask=np.ones((1, 3), bool))
    right = Region(name="right", top=0, left=3, mask=np.ones((1, 9), bool))
    names = label_tracks([right, left], forked.spots)
    assert names[forked.spots["spot_id"].argsort()].tolist() == ["left"] * 4 + ["right"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"frame": [0, -1]}, "frame = -1"),
        ({"frame": [0, 0.5]}, "frame = 0.5"),
        ({"x": [1, np.nan]}, "x = nan"),
        ({"spot_id": 3}, "used twice"),
        ({"frame": 0}, "two spots in frame 0"),
    ],
)
def test_bad_tables_name_the_fault(change, message):
    table = pd.DataFrame({"track_id": 1, "frame": [0, 1], "x": 1, "y": 2}).assign(**change)
    with pytest.raises(SpotlinkError, match=message):
        Result.from_tracks(table)


def test_a_link_to_an_absent_spot_is_refused(forked):
    with pytest.raises(SpotlinkError, match="spot 1 to spot 99"):
        forked.with_links(link_table([1], [99]))

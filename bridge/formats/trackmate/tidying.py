"""What TrackMate's XML and its tables both need before they are a result."""

import numpy as np
import pandas as pd

from trackers.calibration import Calibration
from trackers.result import Result


def without_plain_columns(
    spots: pd.DataFrame, calibration: Calibration, time_tolerance: float = 0.0
) -> pd.DataFrame:
    """Drop times that follow from the frames, and names that follow from the IDs."""
    times = spots["frame"] * calibration.frame_interval
    if "position_t" in spots and np.allclose(spots["position_t"], times, 1e-12, time_tolerance):
        spots = spots.drop(columns="position_t")
    if "name" in spots and are_numbered(spots["name"], "ID", spots["spot_id"]):
        spots = spots.drop(columns="name")
    return spots


def are_numbered(names: pd.Series, prefix: str, ids: pd.Series) -> bool:
    """Return whether every name is TrackMate's default: a prefix and the ID."""
    return names.tolist() == [f"{prefix}{number}" for number in ids.tolist()]


def forward_links(spots: pd.DataFrame, links: pd.DataFrame) -> pd.DataFrame:
    """Point each edge forward in time. As TrackMate does, skip a repeated one and a loop."""
    bare = Result(
        spots[["spot_id", "frame", "x", "y"]].assign(track_id=0), links[["source", "target"]]
    )
    earlier, later = (bare.frames()[rows] for rows in bare.link_rows())
    source, target, forward = links["source"], links["target"], earlier <= later
    links = links.assign(source=source.where(forward, target), target=target.where(forward, source))
    return distinct_links(links)


def distinct_links(links: pd.DataFrame) -> pd.DataFrame:
    """Drop a link from a spot to itself, and one that was made before."""
    is_extra = links.duplicated(["source", "target"]) | (links["source"] == links["target"])
    return links[~is_extra] if is_extra.any() else links

"""Which links two sets of tracks share: for overlays, and for comparing where there is no truth."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from trackmate_compare.chains import Chains
from trackmate_compare.scores import match_points


class LinkMatch(NamedTuple):
    """Links as rows of ``frame, x, y, next x, next y``, each of shape (links, 5).

    Attributes
    ----------
    shared : ndarray
        Found links whose ends match two successive points of one reference track.
    extra, missing : ndarray
        The other links of the found tracks, and of the reference.
    """

    shared: np.ndarray
    extra: np.ndarray
    missing: np.ndarray

    @property
    def agreement(self) -> float:
        """The shared links over all distinct links, or NaN where there are none."""
        total = len(self.shared) + len(self.extra) + len(self.missing)
        return len(self.shared) / total if total else np.nan

    def differences(self) -> pd.DataFrame:
        """List the links that only one side has, in frame order."""
        table = pd.DataFrame(
            np.concatenate([self.extra, self.missing]),
            columns=["frame", "x", "y", "next_x", "next_y"],
        )
        table["only_in"] = np.repeat(["method", "reference"], [len(self.extra), len(self.missing)])
        return table.astype({"frame": int}).sort_values("frame", kind="stable").round(2)


def match_links(reference: Chains, found: Chains, gate: float) -> LinkMatch:
    """Match points one to one within `gate` in each frame, and see which links carry over."""
    ndim = min(reference.points.shape[1], found.points.shape[1])
    pairs = match_points(
        reference.frames,
        reference.points[:, :ndim],
        found.frames,
        found.points[:, :ndim],
        gate=gate,
    )
    partner = np.full(len(found.frames), -2)
    partner[pairs.targets] = pairs.sources
    starts, reference_starts = found.link_starts(), reference.link_starts()
    is_shared = (partner[starts + 1] == partner[starts] + 1) & np.isin(
        partner[starts], reference_starts
    )
    return LinkMatch(
        _segments(found, starts[is_shared]),
        _segments(found, starts[~is_shared]),
        _segments(reference, np.setdiff1d(reference_starts, partner[starts[is_shared]])),
    )


def _segments(chains: Chains, starts: np.ndarray) -> np.ndarray:
    ends = chains.points[starts, :2], chains.points[starts + 1, :2]
    return np.column_stack([chains.frames[starts], *ends])

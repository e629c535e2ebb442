"""What a TrackMate file holds beyond a result's tables. It rides along, to be written back."""

from dataclasses import dataclass, field
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
import pandas as pd

from trackers.calibration import Calibration
from trackers.movie import MovieOrigin
from trackers.result import Result

CARRIED_KEY = "trackmate"
KINDS = ("Spot", "Edge", "Track")
# The features that have a column of another name.
COLUMNS = {
    "Spot": {
        "ID": "spot_id",
        "POSITION_X": "x",
        "POSITION_Y": "y",
        "POSITION_Z": "z",
        "VISIBILITY": "visible",
        "name": "name",
    },
    "Edge": {"SPOT_SOURCE_ID": "source", "SPOT_TARGET_ID": "target", "LINK_COST": "cost"},
    "Track": {"name": "track_name"},
}


@dataclass(frozen=True, kw_only=True, eq=False)
class Stored:
    """The rest of a TrackMate file.

    Attributes
    ----------
    document : Element
        The file without its spots and tracks.
    calibration, settings, origin
        The result's, as read. Where they have not changed since, `document` still applies.
    keys : dict
        The feature behind each (kind, column).
    sparse : frozenset
        Each (kind, feature) that some elements lacked.
    lengths : DataFrame
        Positions and radii as stored, by spot ID, since dividing by a pixel size loses a digit.
    contours : Series
        Each contour's text, by spot ID.
    tracks : DataFrame
        Track features, by `track_signatures`: they hold as long as a track keeps its links.
    geometry : int or None
        The `fingerprint` for which the file's edge and track features were computed.
    """

    document: Element
    calibration: Calibration
    settings: dict[str, Any]
    origin: MovieOrigin | None = None
    keys: dict[tuple[str, str], str] = field(default_factory=dict)
    sparse: frozenset[tuple[str, str]] = frozenset()
    lengths: pd.DataFrame = field(default_factory=pd.DataFrame)
    contours: pd.Series = field(default_factory=lambda: pd.Series(dtype=object))
    tracks: pd.DataFrame = field(default_factory=pd.DataFrame)
    geometry: int | None = None

    def declared(self, kind: str) -> dict[str, dict[str, str]]:
        """Return the declarations of one kind of feature, by key."""
        found = self.document.iterfind(f"Model/FeatureDeclarations/{kind}Features/Feature")
        return {feature.get("feature", ""): feature.attrib for feature in found}


def fingerprint(result: Result) -> int:
    """Return a number that changes with the spots' places and links, but not with their order."""
    places = pd.util.hash_pandas_object(result.spots[["spot_id", "frame", *result.axes]], False)
    return hash((int(places.to_numpy().sum()), link_fingerprint(result.links)))


def link_fingerprint(links: pd.DataFrame) -> int:
    """Return a number that changes with the links, but not with their order."""
    return int(_link_hashes(links).sum())


def track_signatures(links: pd.DataFrame, tracks: np.ndarray, count: int) -> np.ndarray:
    """Return a number for each of `count` tracks that stands for its links, shape (count,)."""
    signatures = np.zeros(count, np.uint64)
    np.add.at(signatures, tracks, _link_hashes(links))
    return signatures


def _link_hashes(links: pd.DataFrame) -> np.ndarray:
    pairs = pd.util.hash_pandas_object(links[["source", "target"]], index=False)
    return pd.util.hash_array(pairs.to_numpy())

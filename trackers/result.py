"""A result: a table of spots and a table of links. A track is a connected set of links."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from trackers.calibration import Calibration
from trackers.errors import SpotlinkError
from trackers.movie import Movie, MovieOrigin

MAX_FRAMES = 10_000_000
MAX_COORDINATE = 1e9


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Spots and the links between them, in pixels and frames.

    Attributes
    ----------
    spots : DataFrame
        A row per spot, in frame order: ``spot_id``, ``track_id`` (missing for an unlinked spot),
        ``frame`` (from 0), ``x``, ``y`` and in 3D ``z`` (in slices), with the first pixel's centre
        at 0. Features follow, such as ``quality``, ``radius`` (x pixels) and ``interpolated``.
        If left out, ``spot_id`` is numbered and ``track_id`` is derived from the links.
    links : DataFrame
        A row per link: ``source`` and ``target`` spot IDs, earlier spot first, then features such
        as ``cost``.
    calibration : Calibration
    settings : dict
        What made the result: the ``method``, and for the ``detector`` and the ``linker`` a
        ``name``, the ``options`` used, and which of them were ``estimated``.
    origin : MovieOrigin or None
        The movie, where it is known.
    carried : dict
        Whatever else the source file held, such as hidden spots, for writing back unchanged.
    doubtful : DataFrame or None
        Before linking: candidates, laid out like `spots`, that are more likely noise than not.
        A linker may take those that continue a track. They are never written.
    """

    spots: pd.DataFrame
    links: pd.DataFrame = field(default_factory=lambda: link_table([], []))
    calibration: Calibration = field(default_factory=Calibration)
    settings: dict[str, Any] = field(default_factory=dict)
    origin: MovieOrigin | None = None
    carried: dict[str, Any] = field(default_factory=dict)
    doubtful: pd.DataFrame | None = None

    def __post_init__(self) -> None:
        spots = _checked_spots(self.spots)
        links = self.links.astype({"source": np.int64, "target": np.int64}).reset_index(drop=True)
        rows = _link_rows(spots, links)
        if "track_id" not in spots:
            spots["track_id"] = _track_ids(len(spots), *rows)
        spots["track_id"] = spots["track_id"].astype("Int64")
        leading = ["spot_id", "track_id", "frame", *_axes(spots)]
        object.__setattr__(self, "spots", spots[leading + [c for c in spots if c not in leading]])
        object.__setattr__(self, "links", links)

    def __repr__(self) -> str:
        return f"<Result: {len(self.spots)} spots, {len(self.links)} links, {self.n_tracks} tracks>"

    @classmethod
    def from_tracks(cls, table: pd.DataFrame, **fields: Any) -> "Result":
        """Build a result from ``track_id, frame, x, y[, z]`` by joining each track's spots in time.

        Parameters
        ----------
        table : DataFrame
            In any row order. A missing ``track_id`` leaves the spot unlinked.
        **fields
            Further attributes of the result, such as `calibration`.
        """
        spots = _checked_spots(table)
        tracked = spots[spots["track_id"].notna()].sort_values("track_id", kind="stable")
        track, frame, spot = tracked[["track_id", "frame", "spot_id"]].to_numpy(np.int64).T
        continues = track[1:] == track[:-1]
        repeated = np.flatnonzero(continues & (frame[1:] == frame[:-1]))
        if len(repeated):
            raise SpotlinkError(
                f"Track {track[repeated[0]]} has two spots in frame {frame[repeated[0]]}, and "
                "nothing says how they are linked. Give each branch its own track number."
            )
        return cls(spots, link_table(spot[:-1][continues], spot[1:][continues]), **fields)

    @property
    def axes(self) -> list[str]:
        """Names of the coordinate columns: x, y and in 3D z."""
        return _axes(self.spots)

    @property
    def ndim(self) -> int:
        """Number of spatial axes: 2 or 3."""
        return len(self.axes)

    @property
    def n_tracks(self) -> int:
        """Number of tracks."""
        return int(self.spots["track_id"].nunique())

    def frames(self) -> np.ndarray:
        """Return each spot's frame, ascending, shape (spots,)."""
        return self.spots["frame"].to_numpy(np.int64, copy=True)

    def positions(self) -> np.ndarray:
        """Return x, y (and z) in x pixels, so that distances are true, shape (spots, ndim)."""
        stored = self.spots[self.axes].to_numpy(np.float64)
        return np.ascontiguousarray(stored * self.calibration.aspect(self.ndim))

    def is_interpolated(self) -> np.ndarray:
        """Return which spots were filled in rather than seen, shape (spots,)."""
        if "interpolated" not in self.spots:
            return np.zeros(len(self.spots), bool)
        return self.spots["interpolated"].to_numpy(bool, na_value=False)

    def check_fits(self, movie: Movie) -> None:
        """Refuse a movie that the spots cannot have come from."""
        pixels, size = self.spots[self.axes[::-1]].to_numpy(), np.array(movie.frame_shape)
        if len(pixels) and (
            self.ndim != movie.ndim
            or self.frames()[-1] >= len(movie)
            or (np.abs(pixels - size / 2) > size / 2 + 10).any()
        ):
            raise SpotlinkError(
                f"The spots do not fit in the movie, which has {len(movie)} frames of shape "
                f"{movie.frame_shape}. Give the movie that they were found in, with the same axes."
            )

    def link_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of `spots` that each link leaves and enters, each of shape (links,)."""
        return _link_rows(self.spots, self.links)

    def with_links(self, links: pd.DataFrame, spots: pd.DataFrame | None = None) -> "Result":
        """Return the result with other links, and perhaps other spots. Tracks are renumbered."""
        spots = self.spots if spots is None else spots
        return replace(self, spots=spots.drop(columns="track_id", errors="ignore"), links=links)

    def linking_rows(self, sources: np.ndarray, targets: np.ndarray, **features: Any) -> "Result":
        """Return the result with only the links from rows `sources` to rows `targets`."""
        spot_ids = self.spots["spot_id"].to_numpy()
        return self.with_links(link_table(spot_ids[sources], spot_ids[targets], **features))

    def as_branches(self) -> "Result":
        """Return the result cut at every split and merge, so that each track is a plain chain."""
        sources, targets = self.link_rows()
        plain = (np.bincount(sources)[sources] == 1) & (np.bincount(targets)[targets] == 1)
        if plain.all():
            return self
        chains = component_labels(len(self.spots), sources[plain], targets[plain])
        track_ids = _numbered(chains, self.spots["track_id"].notna().to_numpy())
        return replace(self, spots=self.spots.assign(track_id=track_ids), links=self.links[plain])


def link_table(sources: Any, targets: Any, **features: Any) -> pd.DataFrame:
    """Build a table of links from spot IDs and any features, each of shape (links,)."""
    ends = {"source": np.asarray(sources, np.int64), "target": np.asarray(targets, np.int64)}
    return pd.DataFrame(ends | features)


def component_labels(count: int, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Label `count` nodes by connected component, in order of each component's first node."""
    graph = coo_array((np.ones(len(sources), bool), (sources, targets)), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def _axes(spots: pd.DataFrame) -> list[str]:
    return ["x", "y", "z"] if "z" in spots else ["x", "y"]


def _checked_spots(table: pd.DataFrame) -> pd.DataFrame:
    missing = [name for name in ("frame", "x", "y") if name not in table]
    if missing:
        raise SpotlinkError(f"A table of spots needs frame, x and y; it has no {missing[0]!r}.")
    columns = {}
    for name in ("frame", *_axes(table)):
        values = pd.to_numeric(table[name], errors="coerce").to_numpy(np.float64, na_value=np.nan)
        if name == "frame":
            valid = (values >= 0) & (values < MAX_FRAMES) & (values == np.floor(values))
            expected = f"a whole number from 0 to {MAX_FRAMES:,}"
        else:
            valid = np.abs(values) < MAX_COORDINATE
            expected = f"a number within ±{MAX_COORDINATE:g}"
        if not valid.all():
            row = int(np.argmin(valid))
            raise SpotlinkError(
                f"Spot {row + 1} has {name} = {table[name].iloc[row]}; it must be {expected}."
            )
        columns[name] = values.astype(np.int64) if name == "frame" else values
    spots = table.reset_index(drop=True).assign(**columns)
    if not spots["frame"].is_monotonic_increasing:
        spots = spots.sort_values("frame", kind="stable", ignore_index=True)
    if "spot_id" not in spots:
        spots["spot_id"] = np.arange(len(spots))
    spots["spot_id"] = spots["spot_id"].astype(np.int64)
    if not spots["spot_id"].is_unique:
        twice = spots["spot_id"][spots["spot_id"].duplicated()].iloc[0]
        raise SpotlinkError(f"Spot ID {twice} is used twice. Give each spot its own ID.")
    return spots


def _link_rows(spots: pd.DataFrame, links: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    index = pd.Index(spots["spot_id"])
    sources, targets = index.get_indexer(links["source"]), index.get_indexer(links["target"])
    dangling = np.flatnonzero((sources < 0) | (targets < 0))
    if len(dangling):
        source, target = links[["source", "target"]].iloc[dangling[0]]
        raise SpotlinkError(f"The link from spot {source} to spot {target} names an absent spot.")
    return sources, targets


def _track_ids(count: int, sources: np.ndarray, targets: np.ndarray) -> Any:
    linked = np.zeros(count, bool)
    linked[sources] = linked[targets] = True
    if not linked.any():
        return _numbered(np.zeros(count, np.int64), linked)
    return _numbered(component_labels(count, sources, targets), linked)


def _numbered(labels: np.ndarray, tracked: np.ndarray) -> Any:
    numbers = np.zeros(len(labels), np.int64)
    numbers[tracked] = pd.factorize(labels[tracked])[0]
    return pd.arrays.IntegerArray(numbers, ~tracked)

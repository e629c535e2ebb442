"""A result as TrackMate's three tables of features: spots, edges and tracks."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bridge.formats.text import floats, is_numeric
from bridge.formats.trackmate import features
from bridge.formats.trackmate.hidden import revealed, shown
from bridge.formats.trackmate.stored import COLUMNS, KINDS, Stored, fingerprint, track_signatures
from bridge.formats.trackmate.tidying import distinct_links
from trackers.result import Result, component_labels

DEFAULT_RADIUS = 2.5
_LARGEST_ID = 2**31 - 1


class Model:
    """Everything that a result has, hidden or not, under TrackMate's keys and in physical units.

    Attributes
    ----------
    tables : dict
        For ``Spot``, ``Edge`` and ``Track``, a column per feature. Spots are in order of frame,
        edges in order of track.
    columns, lone_tracks
        As in `Provenance`.
    contours : Series
        Each spot's contour, or NaN.
    first_edges, is_track_visible : ndarray, shape (tracks,)
    """

    def __init__(self, result: Result, stored: Stored) -> None:
        self._stored = stored
        self._calibration = result.calibration
        self.tables: dict[str, dict[str, Any]] = {kind: {} for kind in KINDS}
        self.columns: dict[str, dict[str, dict[str, Any]]] = {kind: {} for kind in KINDS}
        result = revealed(result)
        result = replace(result, links=distinct_links(result.links))
        is_as_read = (
            stored.geometry is not None
            and stored.calibration == result.calibration
            and stored.geometry == fingerprint(result)
        )
        self._add_spots(result)
        graph, links = self._graph(result)
        derived = {} if is_as_read else features.edge_features(graph)
        self._add_edges(graph, links, derived)
        lone = result.spots["track_id"][graph.tracks < 0].dropna()
        lone_ids = self.tables["Spot"]["ID"][lone.index].tolist()
        self.lone_tracks = list(zip(lone_ids, lone.tolist(), strict=True))
        derived = {} if is_as_read else features.track_features(graph, derived)
        self._add_tracks(result.spots, graph, links, derived)

    def _add_spots(self, result: Result) -> None:
        spots, calibration = result.spots, result.calibration
        ids, frames = spots["spot_id"].to_numpy(), result.frames()
        as_stored = self._stored.lengths.reindex(ids)

        def length(name: str, size: float, default: float) -> np.ndarray:
            pixels = _filled(spots, name, default)
            exact = _filled(as_stored, name, np.nan)
            return np.where(exact / size == pixels, exact, pixels * size)

        times = frames * self._stored.calibration.frame_interval
        stretch = calibration.frame_interval / self._stored.calibration.frame_interval
        self.tables["Spot"] = {
            "ID": ids if np.abs(ids).max(initial=0) <= _LARGEST_ID else np.arange(len(ids)),
            **({"name": spots["name"].astype("string")} if "name" in spots else {}),
            "FRAME": frames,
            "POSITION_T": _filled(spots, "position_t", times) * stretch,
            **{
                f"POSITION_{axis.upper()}": length(axis, size, 0.0)
                for axis, size in zip("xyz", calibration.voxel_size(3), strict=True)
            },
            "RADIUS": length("radius", calibration.pixel_width, DEFAULT_RADIUS),
            "QUALITY": self._required("Spot", "QUALITY", spots, "quality", 1.0),
            "VISIBILITY": shown(spots, "visible"),
        }
        if "radius" not in spots:
            self.columns["Spot"]["RADIUS"] = {"placeholder": True}
        written = {*COLUMNS["Spot"].values(), "frame", "position_t", "radius", "quality"}
        for name, values in spots.items():
            if name not in written and not str(name).startswith("track_"):
                self._add("Spot", str(name), values)
        self.contours = self._contours(ids)

    def _graph(self, result: Result) -> tuple[features.Graph, pd.DataFrame]:
        """Return the geometry and the links, with one track for each connected set of links."""
        spots = self.tables["Spot"]
        sources, targets = result.link_rows()
        tracks = np.full(len(result.spots), -1)
        if len(sources):
            labels = component_labels(len(tracks), sources, targets)
            linked = np.flatnonzero(np.bincount(np.append(sources, targets)))
            given = result.spots["track_id"].to_numpy(np.int64, na_value=_LARGEST_ID)
            linked = linked[np.argsort(given[linked], kind="stable")]
            tracks[linked] = pd.factorize(labels[linked])[0]
        order = np.lexsort((sources, tracks[sources]))
        graph = features.Graph(
            np.array([spots[f"POSITION_{axis}"] for axis in "XYZ"]),
            spots["FRAME"],
            spots["POSITION_T"],
            spots["QUALITY"],
            tracks,
            sources[order],
            targets[order],
        )
        return graph, result.links.iloc[order]

    def _add_edges(self, graph: features.Graph, links: pd.DataFrame, derived: dict) -> None:
        ids = self.tables["Spot"]["ID"]
        self.tables["Edge"] = {
            "SPOT_SOURCE_ID": ids[graph.sources],
            "SPOT_TARGET_ID": ids[graph.targets],
            # TrackMate gives a link that was made by hand a cost of -1.
            "LINK_COST": self._required("Edge", "LINK_COST", links, "cost", -1.0),
        }
        for name, values in links.items():
            if name not in COLUMNS["Edge"].values() and str(name).upper() not in derived:
                self._add("Edge", str(name), values)
        self.tables["Edge"] |= derived

    def _add_tracks(
        self, spots: pd.DataFrame, graph: features.Graph, links: pd.DataFrame, derived: dict
    ) -> None:
        edge_tracks = graph.tracks[graph.sources]
        self.first_edges = np.flatnonzero(np.diff(edge_tracks, prepend=-1))
        count = len(self.first_edges)
        members = spots.iloc[graph.sources[self.first_edges]].reset_index(drop=True)
        self.is_track_visible = shown(members, "track_visible")
        ids = _unique_ids(members["track_id"])
        names = "Track_" + pd.Series(ids).astype("string")
        if "track_name" in members:
            names = members["track_name"].astype("string").fillna(names)
        table = self.tables["Track"] = {"name": names, "TRACK_ID": ids}
        if derived:
            table |= {"TRACK_INDEX": np.arange(count)} | derived
        for name, values in members.items():
            is_feature = name not in ("track_id", "track_name", "track_visible")
            if str(name).startswith("track_") and is_feature:
                self._add("Track", str(name), values)
        if len(self._stored.tracks):
            kept = self._stored.tracks.reindex(track_signatures(links, edge_tracks, count))
            for key in kept.columns.difference(list(table), sort=False):
                if kept[key].notna().any() or not derived:
                    table[key] = self._rescaled("Track", key, kept[key])

    def _required(
        self, kind: str, key: str, table: pd.DataFrame, name: str, placeholder: float
    ) -> np.ndarray:
        """Return a feature that TrackMate cannot do without, whether or not `table` has it."""
        if name in table:
            return _filled(table, name, np.nan)
        self.columns[kind][key] = {"placeholder": True}
        return np.full(len(table), placeholder)

    def _add(self, kind: str, name: str, values: pd.Series) -> None:
        """Add a column under a key that is a valid attribute, and that no other feature has."""
        key = self._stored.keys.get((kind, name))
        if key is None:
            key = re.sub(r"^(?![A-Z_])|^(?=XML)|[^A-Z0-9_]", "_", name.upper())
            key += "_" * (key in ("ROI_N_POINTS", *COLUMNS[kind]))
        while key in self.tables[kind]:
            key += "_"
        notes: dict[str, Any] = {"name": name} if kind == "Track" or key.lower() != name else {}
        values = values.infer_objects()
        if values.dtype.kind == "b" or pd.api.types.infer_dtype(values) == "boolean":
            values, notes["flag"] = values.astype("boolean"), True
        elif not is_numeric(values):
            codes, labels = pd.factorize(values.astype("string"))
            values = pd.Series(pd.arrays.IntegerArray(codes, codes < 0))
            notes["labels"] = labels.tolist()
        self.tables[kind][key] = self._rescaled(kind, key, values)
        if notes:
            self.columns[kind][key] = notes

    def _rescaled(self, kind: str, key: str, values: pd.Series) -> pd.Series:
        if self._stored.calibration == self._calibration:
            return values
        dimension = self._stored.declared(kind).get(key, {}).get("dimension", "NONE")
        factor = features.rescaling(dimension, self._stored.calibration, self._calibration)
        return values if factor == 1 else values * factor

    def _contours(self, ids: np.ndarray) -> pd.Series:
        contours = self._stored.contours
        stretch = self._calibration.voxel_size(2) / self._stored.calibration.voxel_size(2)
        if (stretch != 1).any():
            points = (np.array(text.split(), float).reshape(-1, 2) * stretch for text in contours)
            texts = [" ".join(map(repr, corners.ravel().tolist())) for corners in points]
            contours = pd.Series(texts, contours.index, object)
        return contours.reindex(ids) if len(contours) else contours


def _filled(table: pd.DataFrame, name: str, default: Any) -> np.ndarray:
    """Return a column's numbers, with `default` where it has none."""
    values = floats(pd.to_numeric(table[name], "coerce")) if name in table else np.nan
    return np.where(np.isnan(values), default, values) + np.zeros(len(table))


def _unique_ids(given: pd.Series) -> np.ndarray:
    """Keep the tracks' numbers where they are distinct Java integers; give the others new ones."""
    ids = given.to_numpy(np.int64, na_value=-1, copy=True)
    is_bad = (ids < 0) | (ids > _LARGEST_ID) | given.duplicated().to_numpy()
    ids[is_bad] = np.flatnonzero(~np.isin(np.arange(len(ids)), ids[~is_bad]))[: is_bad.sum()]
    return ids

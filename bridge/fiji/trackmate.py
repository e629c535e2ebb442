"""The real TrackMate as a detector and two linkers, with the options and estimates of ours."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from bridge.fiji.images import to_imageplus
from bridge.fiji.jvm import java_class, java_errors, mapped, method, trackmate_class
from trackers.detection.base import spot_table
from trackers.detection.log import LogDetector
from trackers.errors import SpotlinkError
from trackers.linking.base import Linker
from trackers.linking.estimation import typical_radius, with_distances
from trackers.linking.lap import LapLinker, feature_column
from trackers.movie import Movie
from trackers.result import Result
from trackers.runtime import thread_count, with_progress

_PIXELS_AT_ONCE = 2**22


class FijiLogDetector(LogDetector):
    """TrackMate's LoG detector, run in Fiji a few frames at a time."""

    name: ClassVar[str] = "trackmate"
    applies_median: ClassVar[bool] = True

    def configure(self, settings: Any, pixel_width: float) -> None:
        """Choose this detector in TrackMate's `settings`, whose lengths are physical."""
        assert self.radius is not None and self.threshold is not None
        settings.detectorFactory = trackmate_class("detection.LogDetectorFactory")()
        settings.detectorSettings = _java_map(
            {
                "TARGET_CHANNEL": 1,
                "RADIUS": float(self.radius * pixel_width),
                "THRESHOLD": float(self.threshold),
                "DO_MEDIAN_FILTERING": self.median,
                "DO_SUBPIXEL_LOCALIZATION": self.subpixel,
            }
        )

    def _detect(self, movie: Movie) -> pd.DataFrame:
        with java_errors("TrackMate's detector"):
            per_frame = with_progress(self._spots_per_frame(movie), "Detecting", len(movie))
            return spot_table(movie, per_frame)

    def _spots_per_frame(self, movie: Movie) -> Iterator[np.ndarray]:
        features = [*(f"POSITION_{axis}" for axis in "ZYX"[-movie.ndim :]), "QUALITY"]
        scale = [*movie.calibration.voxel_size(movie.ndim)[::-1], 1]
        at_once = max(thread_count(), _PIXELS_AT_ONCE // math.prod(movie.frame_shape))
        for start in range(0, len(movie), at_once):
            frames = range(len(movie))[start : start + at_once]
            settings = trackmate_class("Settings")(to_imageplus(movie, frames))
            self.configure(settings, movie.calibration.pixel_width)
            model = trackmate_class("Model")()
            _run("execDetection", model, settings)
            spots = _listed(model.getSpots().iterable(False))
            table = np.column_stack([_feature(spots, name) for name in features]) / scale
            frame = _feature(spots, "FRAME")
            # TrackMate's order depends on its threads.
            order = np.lexsort((*table.T[-2::-1], frame))
            yield from np.split(table[order], np.searchsorted(frame[order], range(1, len(frames))))


class FijiLapLinker(LapLinker):
    """TrackMate's LAP tracker, run in Fiji."""

    name: ClassVar[str] = "trackmate"

    def configure(self, settings: Any, pixel_width: float) -> None:
        """Choose this tracker in TrackMate's `settings`, whose lengths are physical."""
        assert self.max_distance is not None and self.max_missed is not None
        values: dict[str, Any] = {
            "ALLOW_GAP_CLOSING": True,
            "ALLOW_TRACK_SPLITTING": self.split,
            "ALLOW_TRACK_MERGING": self.merge,
            "MAX_FRAME_GAP": self.max_missed + 1,
            "ALTERNATIVE_LINKING_COST_FACTOR": float(self.alternative_cost_factor),
            "CUTOFF_PERCENTILE": float(self.cutoff_percentile),
            "BLOCKING_VALUE": math.inf,
        }
        for event, (distance, penalties) in self._events().items():
            values[f"{event}_MAX_DISTANCE"] = float((distance or self.max_distance) * pixel_width)
            values[f"{event}_FEATURE_PENALTIES"] = {f: float(w) for f, w in penalties.items()}
        settings.trackerFactory = trackmate_class("tracking.jaqaman.SparseLAPTrackerFactory")()
        settings.trackerSettings = _java_map(values)

    def _events(self) -> dict[str, tuple[float | None, dict[str, float]]]:
        return {
            "LINKING": (self.max_distance, self.link_penalties),
            "GAP_CLOSING": (self.gap_distance, self.gap_penalties),
            "SPLITTING": (self.split_distance, self.split_penalties),
            "MERGING": (self.merge_distance, self.merge_penalties),
        }

    def _link(self, detections: Result, movie: Movie | None) -> Result:
        detections = self._with_penalised_features(detections, movie)
        features = {name for _, penalties in self._events().values() for name in penalties}
        return _linked_by(self, detections, features)


class FijiKalmanLinker(Linker):
    """TrackMate's Kalman tracker, run in Fiji.

    `max_distance` is its initial search radius, and `gap_distance` the radius around a prediction.
    """

    name: ClassVar[str] = "trackmate-kalman"

    def estimate(self, detections: Result, movie: Movie | None) -> Self:
        """Take both radii from the spots' steps."""
        return with_distances(self, detections)

    def configure(self, settings: Any, pixel_width: float) -> None:
        """Choose this tracker in TrackMate's `settings`, whose lengths are physical."""
        assert self.max_distance is not None and self.gap_distance is not None
        settings.trackerFactory = trackmate_class("tracking.kalman.KalmanTrackerFactory")()
        settings.trackerSettings = _java_map(
            {
                "LINKING_MAX_DISTANCE": float(self.max_distance * pixel_width),
                "KALMAN_SEARCH_RADIUS": float(self.gap_distance * pixel_width),
                "MAX_FRAME_GAP": self.max_missed,  # here, unlike in the LAP tracker, frames missed
            }
        )

    def _link(self, detections: Result, movie: Movie | None) -> Result:
        return _linked_by(self, detections, set())


def _linked_by(
    linker: FijiLapLinker | FijiKalmanLinker, detections: Result, features: set[str]
) -> Result:
    if detections.spots["frame"].nunique() < 2:  # an error to TrackMate
        return detections.linking_rows(*np.zeros((2, 0), int), cost=np.zeros(0))
    with java_errors("TrackMate's tracker"):
        spots = _java_spots(detections, features)
        model = trackmate_class("Model")()
        model.setSpots(_by_frame(spots, detections.frames()), False)
        settings = trackmate_class("Settings")()
        linker.configure(settings, detections.calibration.pixel_width)
        for step in with_progress(["execTracking"], "Linking", 1):
            _run(step, model, settings)
        *ends, costs = _edges(model.getTrackModel(), spots)
    # Rows are in frame order, and TrackMate's edges have no direction.
    sources, targets = np.sort(ends, axis=0)
    order = np.lexsort((targets, sources))
    return detections.linking_rows(sources[order], targets[order], cost=costs[order])


def _java_spots(detections: Result, features: set[str]) -> Any:
    table, calibration = detections.spots, detections.calibration
    values = table.reindex(columns=["x", "y", "z", "radius", "quality"]).astype(float)
    values = values.fillna({"z": 0, "radius": typical_radius(detections), "quality": 1})
    values *= [*calibration.voxel_size(3), calibration.pixel_width, 1]
    spot_class, double = trackmate_class("Spot"), java_class("java.lang.Double")
    spots = [spot_class(*row) for row in values.to_numpy().tolist()]
    for name in features:
        column = table[feature_column(name)].to_numpy(np.float64, na_value=np.nan)
        for spot, value in zip(spots, column.tolist(), strict=True):
            spot.putFeature(name, double(value))
    return java_class("java.util.Arrays").asList(spot_class[:](spots))


def _by_frame(spots: Any, frames: np.ndarray) -> Any:
    collection = trackmate_class("SpotCollection")()
    # Empty frames too: TrackMate takes successive keys for successive frames.
    every = np.arange(frames[0], frames[-1] + 2)
    starts = np.searchsorted(frames, every).tolist()
    for frame, start, stop in zip(every.tolist(), starts, starts[1:], strict=False):
        collection.put(frame, spots.subList(start, stop))
    collection.setVisible(True)
    return collection


def _edges(graph: Any, spots: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the positions in `spots` of each edge's two ends, and its cost."""
    edges, edge_class = graph.edgeSet(), java_class("org.jgrapht.graph.DefaultWeightedEdge")
    source, target, cost = (
        method(trackmate_class("TrackModel"), f"getEdge{part}", edge_class).bindTo(graph)
        for part in ("Source", "Target", "Weight")
    )
    spot_id = method(trackmate_class("Spot"), "ID")
    row_of = pd.Index(mapped(spots, spot_id)).get_indexer
    sources, targets = (row_of(mapped(edges, end, spot_id)) for end in (source, target))
    return sources, targets, mapped(edges, cost)


def _run(step: str, model: Any, settings: Any) -> None:
    model.setLogger(trackmate_class("Logger").VOID_LOGGER)
    trackmate = trackmate_class("TrackMate")(model, settings)
    trackmate.setNumThreads(thread_count())
    if not getattr(trackmate, step)():
        raise SpotlinkError(f"TrackMate failed: {str(trackmate.getErrorMessage()).strip()}")


def _listed(iterable: Any) -> Any:
    streams = java_class("java.util.stream.StreamSupport")
    return java_class("java.util.Arrays").asList(
        streams.stream(iterable.spliterator(), False).toArray()
    )


def _feature(spots: Any, name: str) -> np.ndarray:
    getter = method(trackmate_class("Spot"), "getFeature", java_class("java.lang.String"))
    return mapped(
        spots, java_class("java.lang.invoke.MethodHandles").insertArguments(getter, 1, name)
    )


def _java_map(values: Mapping[str, Any]) -> Any:
    """Box each value in the exact class that TrackMate checks for."""
    boxes = {bool: "Boolean", int: "Integer", float: "Double"}
    result = java_class("java.util.HashMap")()
    for key, value in values.items():
        is_map = isinstance(value, Mapping)
        box = _java_map if is_map else java_class(f"java.lang.{boxes[type(value)]}")
        result.put(key, box(value))
    return result

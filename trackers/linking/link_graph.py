"""The graph of possible links, with the evidence that each one carries."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trackers.errors import SpotlinkError
from trackers.linking.estimation import typical_radius
from trackers.linking.gating import nearby_pairs
from trackers.result import Result

MAX_RIVALS = 2000
_LEAST_GAP_CHANCE = 1e-3
# For spots whose detector gave no probability or precision.
_ASSUMED_PROBABILITY = 0.9
_ASSUMED_PRECISION = 0.1
_LEAST_WORTH = 0.25
_PROBABILITY_CLASSES = np.array([0.01, 0.03, 0.1, 0.3, 0.6, 0.9, 0.99])
N_CLASSES = len(_PROBABILITY_CLASSES) + 1


@dataclass(frozen=True, kw_only=True)
class Nodes:
    """Spots in frame order, as arrays with one row each.

    Attributes
    ----------
    frames : ndarray of int
    positions : ndarray, shape (spots, 3)
        x, y and z in x pixels; z is 0 in 2D.
    variances : ndarray, shape (spots, 2)
        Of the position, along x or y and along z.
    probability : ndarray
        That the spot is real, from the image alone.
    brightness : ndarray
        Logarithm of the light, or else of the quality.
    classes : ndarray of int
        Groups of spots that are about equally trustworthy.
    ndim : int
    radius : float
        Of a typical spot, in x pixels.
    """

    frames: np.ndarray
    positions: np.ndarray
    variances: np.ndarray
    probability: np.ndarray
    brightness: np.ndarray
    classes: np.ndarray
    ndim: int
    radius: float

    @classmethod
    def of(cls, detections: Result) -> "Nodes":
        """Take what is known of each spot. Only frame and position are required."""

        def column(name: str, default: float) -> np.ndarray:
            known = detections.spots.select_dtypes("number").reindex(columns=[name])[name]
            values = known.to_numpy(np.float64, na_value=np.nan)
            return np.where(np.isfinite(values) & (values > 0), values, default)

        depth = detections.calibration.aspect(3)[2]
        precision = [column(name, _ASSUMED_PRECISION) for name in ("precision", "precision_z")]
        probability = column("spot_probability", _ASSUMED_PROBABILITY).clip(1e-4, 1 - 1e-4)
        quality = np.log(column("quality", 1.0))
        brightness = quality
        if "peak_intensity" in detections.spots:
            brightness = np.log(column("peak_intensity", 1.0) * column("sigma", 1.0))
        classes = np.searchsorted(_PROBABILITY_CLASSES, probability)
        if "spot_probability" not in detections.spots:
            classes = np.searchsorted(np.quantile(quality, [0.1, 0.25, 0.5, 0.75]), quality)
        return cls(
            frames=detections.frames(),
            positions=np.pad(detections.positions(), ((0, 0), (0, 3 - detections.ndim))),
            variances=(np.column_stack(precision).clip(0.01, 5) * [1, depth]) ** 2,
            probability=probability,
            brightness=brightness,
            classes=classes,
            ndim=detections.ndim,
            radius=typical_radius(detections),
        )

    def __len__(self) -> int:
        return len(self.frames)

    def worth(self) -> float:
        """Return the number of nodes, counting a doubtful one as only part of one."""
        return float(np.maximum(self.probability, _LEAST_WORTH).sum())

    def sample(self, count: int) -> "Nodes":
        """Return about `count` nodes from the middle of the movie, together in space and time."""
        count = int(count * len(self) / max(self.worth(), 1))
        if len(self) <= count:
            return self
        first, last = self.frames[[(len(self) - count) // 2, (len(self) + count) // 2]]
        extra = max(0, (16 - (last - first)) // 2)
        rows = np.flatnonzero((self.frames >= first - extra) & (self.frames <= last + extra))
        lateral = self.positions[rows, :2]
        distances = np.abs(lateral - np.median(lateral, axis=0)).max(axis=1)
        rows = rows[distances <= np.quantile(distances, min(1.3 * count / len(rows), 1))]
        fields = vars(self).items()
        return Nodes(**{k: v[rows] if isinstance(v, np.ndarray) else v for k, v in fields})

    def density(self, cell: float) -> np.ndarray:
        """Return the real spots per frame and unit area (or volume) around each node.

        A doubtful node gets the mean density, since its probability was worked out from that.
        """
        low, high = self.positions.min(axis=0), self.positions.max(axis=0)
        extent = high - low + 2 * self.radius
        extent[:2] = np.maximum(extent[:2], cell)
        counts = np.array([*np.clip(extent[:2] // cell, 1, 1000), 1], np.int64)
        cells = ((self.positions - (low + high - extent) / 2) / extent * counts).astype(np.int64)
        flat = np.ravel_multi_index(cells.T, counts)
        room = extent[: self.ndim].prod() * len(np.unique(self.frames))
        mean = self.probability.sum() / room
        local = np.bincount(flat, self.probability)[flat] * counts.prod() / room
        return mean + self.probability * (local - mean) / 2

    def crowded_distance(self) -> float:
        """Return the distance within which a frame has several candidates by chance alone."""
        area = np.prod(np.ptp(self.positions[:, :2], axis=0))
        per_frame = self.worth() / len(np.unique(self.frames))
        return float(np.sqrt(4 * area / (np.pi * per_frame))) if area and per_frame > 10 else np.inf

    def near_border(self, margin: float) -> np.ndarray:
        """Return which nodes lie within `margin` of the edge of the field, in x or y."""
        lateral = self.positions[:, :2]
        return (
            np.minimum(lateral - lateral.min(axis=0), lateral.max(axis=0) - lateral).min(axis=1)
            < margin
        )


class Observed(NamedTuple):
    """The arrays of `Nodes` that compiled code needs."""

    frames: np.ndarray
    positions: np.ndarray
    variances: np.ndarray
    is_3d: bool


class Edges(NamedTuple):
    """Possible links by ascending source, and each node's share of them.

    Attributes
    ----------
    sources, targets : ndarray of int, shape (edges,)
    misses : ndarray of int, shape (edges, 3)
        Among the skipped frames: those where another spot hides the way, those where the spot first
        goes dark, and those where it stays dark.
    out_starts : ndarray of int, shape (nodes + 1,)
        Node n's outgoing edges are ``out_starts[n]`` up to ``out_starts[n + 1]``.
    in_starts, in_edges : ndarray of int
        Its incoming edges are ``in_edges[in_starts[n]:in_starts[n + 1]]``.
    """

    sources: np.ndarray
    targets: np.ndarray
    misses: np.ndarray
    out_starts: np.ndarray
    in_starts: np.ndarray
    in_edges: np.ndarray

    @classmethod
    def between(cls, nodes: Nodes, sources: np.ndarray, targets: np.ndarray) -> "Edges":
        """Index the links from rows `sources` to rows `targets`."""
        if max(np.bincount(ends).max(initial=0) for ends in (sources, targets)) > MAX_RIVALS:
            raise SpotlinkError(
                f"One spot could be linked to over {MAX_RIVALS:,} others. "
                "Lower --max-distance, --gap-distance or --max-missed."
            )
        order = np.argsort(sources, kind="stable")
        sources, targets = sources[order], targets[order]
        out_starts, in_starts = (
            np.append(0, np.bincount(ends, minlength=len(nodes)).cumsum())
            for ends in (sources, targets)
        )
        in_edges = np.argsort(targets, kind="stable")
        return cls(
            sources, targets, _misses(nodes, sources, targets), out_starts, in_starts, in_edges
        )


def step_edges(nodes: Nodes, max_distance: float) -> Edges:
    """Return the possible links between successive frames."""
    pairs = nearby_pairs(nodes.frames, nodes.positions, nodes.frames, nodes.positions, max_distance)
    return Edges.between(nodes, pairs.sources, pairs.targets)


def gap_pairs(
    nodes: Nodes, ending: np.ndarray, starting: np.ndarray, gates: "Gates"
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of the links worth offering across missed frames.

    `ending` and `starting`, shape (nodes,), are the chances that a track ends or starts there. The
    longer or wider a gap, the likelier both must be, so that doubtful spots cannot flood the graph.
    """
    frames, positions = nodes.frames, nodes.positions
    found = [np.empty((2, 0), np.int64)]
    for missed in range(1, min(gates.max_missed, np.ptp(frames)) + 1):
        least = _LEAST_GAP_CHANCE * 2 ** min(missed - 1, 6)
        ends, starts = np.flatnonzero(ending > 4 * least), np.flatnonzero(starting > 4 * least)
        steps = (missed + 1, missed + 1)
        near = nearby_pairs(
            frames[ends],
            positions[ends],
            frames[starts],
            positions[starts],
            gates.gap_distance,
            steps,
        )
        rows = np.array([ends[near.sources], starts[near.targets]])
        remoteness = np.maximum(16 * near.squared_distances / gates.gap_distance**2, 1)
        found.append(
            rows[:, ending[rows[0]] * starting[rows[1]] > np.minimum(least * remoteness, 0.1)]
        )
    sources, targets = np.hstack(found)
    return sources, targets


class Gates(NamedTuple):
    """The limits on a link, in x pixels and frames."""

    max_distance: float
    gap_distance: float
    max_missed: int


def _misses(nodes: Nodes, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    skipped = nodes.frames[targets] - nodes.frames[sources] - 1
    misses = np.zeros((len(sources), 3), np.int16)
    edge = np.repeat(np.arange(len(sources)), skipped)
    if len(edge) == 0:
        return misses
    nth = 1 + np.arange(len(edge)) - np.repeat(np.cumsum(skipped) - skipped, skipped)
    start, end = nodes.positions[sources[edge]], nodes.positions[targets[edge]]
    on_the_way = start + (end - start) * (nth / (skipped[edge] + 1))[:, np.newaxis]
    solid = nodes.probability > 0.5
    near = nearby_pairs(
        nodes.frames[sources[edge]] + nth,
        on_the_way,
        nodes.frames[solid],
        nodes.positions[solid],
        1.7 * nodes.radius,
        (0, 0),
    )
    is_hidden = np.bincount(near.sources, minlength=len(edge)) > 0
    stays_dark = (nth > 1) & ~np.roll(is_hidden, 1)
    np.add.at(misses, (edge, np.where(is_hidden, 0, 1 + stays_dark)), 1)
    return misses

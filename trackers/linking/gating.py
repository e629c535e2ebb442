"""The one spatial index: which spots are near enough, in space and time, to be linked."""

from typing import NamedTuple

import numpy as np

from trackers.errors import SpotlinkError
from trackers.runtime import compiled

MAX_PAIRS = 100_000_000
_MAX_CELLS_PER_AXIS = 2**16


class Pairs(NamedTuple):
    """Candidate pairs by ascending source: two row numbers and a squared distance, (pairs,)."""

    sources: np.ndarray
    targets: np.ndarray
    squared_distances: np.ndarray

    def where(self, keep: np.ndarray) -> "Pairs":
        """Return the pairs picked by a mask or by indices."""
        return Pairs(*(column[keep] for column in self))


def nearby_pairs(
    source_frames: np.ndarray,
    source_positions: np.ndarray,
    target_frames: np.ndarray,
    target_positions: np.ndarray,
    max_distance: float,
    frame_steps: tuple[int, int] = (1, 1),
) -> Pairs:
    """Find every source and target at most `max_distance` apart, and the right number of frames.

    Parameters
    ----------
    source_frames, target_frames : ndarray of int, shape (sources,) and (targets,)
        In any order.
    source_positions, target_positions : ndarray, shape (sources, ndim) and (targets, ndim)
        In one unit on all axes. The first two axes are indexed.
    max_distance : float
    frame_steps : (int, int)
        The least and the greatest target frame minus source frame.
    """
    if len(source_frames) == 0 or len(target_frames) == 0:
        return Pairs(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
    # Only a few targets to a cell on average, however small the distance is.
    corner = target_positions[:, :2].min(axis=0)
    extent = target_positions[:, :2].max(axis=0) - corner
    first_frame = int(target_frames.min())
    n_frames = int(target_frames.max()) - first_frame + 1
    cells_per_frame = min(max(2 * len(target_frames) / n_frames, 1), _MAX_CELLS_PER_AXIS**2)
    cell = max(
        max_distance, (extent.prod() / cells_per_frame) ** 0.5, extent.max() / cells_per_frame, 1e-9
    )
    grid = np.array([n_frames, *(extent[::-1] // cell + 2)], np.int64)
    arguments = (
        np.array(source_frames - first_frame, np.int64),
        np.array(source_positions, np.float64, order="C"),
        *_sort_into_cells(
            np.array(target_frames - first_frame, np.int64),
            np.array(target_positions, np.float64, order="C"),
            corner.astype(np.float64),
            float(cell),
            grid,
        ),
        corner.astype(np.float64),
        float(cell),
        grid,
        float(max_distance),
        (int(frame_steps[0]), int(frame_steps[1])),
    )
    # The first try has room for the usual case, and only counts beyond it.
    count = 4 * len(source_frames)
    while True:
        pairs = Pairs(np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count))
        count = _search(*arguments, *pairs)
        if count > MAX_PAIRS:
            raise SpotlinkError(
                f"Over {MAX_PAIRS:,} pairs of spots are near enough to be linked. "
                "Lower --max-distance, --gap-distance or --max-missed, or raise --threshold."
            )
        if count <= len(pairs.sources):
            return Pairs(*(column[:count] for column in pairs))


def nearby_points(sources: np.ndarray, targets: np.ndarray, max_distance: float) -> Pairs:
    """Like `nearby_pairs` for two sets of positions, (n, ndim), without regard to time."""
    source_frames, target_frames = np.zeros(len(sources), int), np.zeros(len(targets), int)
    return nearby_pairs(source_frames, sources, target_frames, targets, max_distance, (0, 0))


@compiled
def _sort_into_cells(
    frames: np.ndarray, positions: np.ndarray, corner: np.ndarray, cell: float, grid: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each cell's first slot, and the row and the position in each slot."""
    keys = np.empty(len(frames), np.int64)
    starts = np.zeros(grid.prod() + 2, np.int64)
    for row in range(len(frames)):
        x, y = (positions[row, 0] - corner[0]) / cell, (positions[row, 1] - corner[1]) / cell
        keys[row] = (frames[row] * grid[1] + int(y)) * grid[2] + int(x)
        starts[keys[row] + 2] += 1
    for key in range(1, len(starts)):
        starts[key] += starts[key - 1]
    order = np.empty(len(frames), np.int64)
    ordered = np.empty_like(positions)
    for row in range(len(keys)):
        slot = starts[keys[row] + 1]
        starts[keys[row] + 1] += 1
        order[slot] = row
        for axis in range(positions.shape[1]):
            ordered[slot, axis] = positions[row, axis]
    return starts, order, ordered


@compiled
def _search(
    frames: np.ndarray,
    positions: np.ndarray,
    starts: np.ndarray,
    order: np.ndarray,
    ordered: np.ndarray,
    corner: np.ndarray,
    cell: float,
    grid: np.ndarray,
    max_distance: float,
    frame_steps: tuple[int, int],
    sources: np.ndarray,
    targets: np.ndarray,
    squared_distances: np.ndarray,
) -> int:
    reach = max_distance * (1 + 1e-9)
    count = 0
    for source in range(len(frames)):
        x, y = positions[source, 0] - corner[0], positions[source, 1] - corner[1]
        left, right = _cell_range(x, reach, cell, grid[2])
        top, bottom = _cell_range(y, reach, cell, grid[1])
        first, last = frames[source] + frame_steps[0], frames[source] + frame_steps[1]
        for frame in range(max(first, 0), min(last + 1, grid[0])):
            for strip in range(top, bottom):
                key = (frame * grid[1] + strip) * grid[2]
                for slot in range(starts[key + left], starts[key + right]):
                    squared = 0.0
                    for axis in range(positions.shape[1]):
                        squared += (ordered[slot, axis] - positions[source, axis]) ** 2
                    if squared <= max_distance**2:
                        if count < len(sources):
                            sources[count], targets[count] = source, order[slot]
                            squared_distances[count] = squared
                        count += 1
        if count > MAX_PAIRS:
            break
    return count


@compiled
def _cell_range(centre: float, reach: float, cell: float, n_cells: int) -> tuple[int, int]:
    first, last = (centre - reach) / cell, (centre + reach) / cell + 1
    return int(min(max(first, 0), n_cells)), int(min(max(last, 0), n_cells))

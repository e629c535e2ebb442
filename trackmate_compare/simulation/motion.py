"""True tracks: births, deaths and motion."""

import numpy as np
import pandas as pd

from trackers.errors import SpotlinkError
from trackers.result import Result
from trackmate_compare.chains import Chains, ranges
from trackmate_compare.simulation.scene import MIN_TRACK_LENGTH, Scene

_MOST_EMPTY_BATCHES = 50
_BORDER_FOR_OBJECTS = 4


def true_tracks(scene: Scene) -> pd.DataFrame:
    """Return ``track_id, frame, x, y[, z]``, by track and then by frame."""
    random = scene.random("motion")
    chains = _population(scene, random) if scene.objects is None else _objects(scene, random)
    table = pd.DataFrame({"track_id": chains.tracks, "frame": chains.frames})
    table[["x", "y"]] = chains.points
    if scene.slices > 1:
        steps = random.normal(0, scene.z_step, len(table))
        depths = random.uniform(0, scene.slices - 1, chains.count)[chains.tracks]
        table["z"] = reflected(depths + _running_sum(steps, chains.sizes), 0, scene.slices - 1)
    return table


def overlaid(tracks: Result, copies: int) -> Result:
    """Crowd a field with copies of its tracks, each mirrored and shifted in time in its own way.

    Time wraps around, and a track that is shifted past the end becomes two.
    """
    if copies == 1:
        return tracks
    chains = Chains.of(tracks).filled()
    n_frames, tables = chains.frames.max(initial=0) + 1, []
    for copy in range(copies):
        wraps, frames = np.divmod(chains.frames + copy * n_frames // copies, n_frames)
        track_ids = (2 * copy + wraps) * chains.count + chains.tracks
        table = pd.DataFrame({"track_id": track_ids, "frame": frames})
        table[tracks.axes] = chains.points
        for bit, axis in enumerate("xy"):
            if copy >> bit & 1:
                table[axis] = table[axis].min() + table[axis].max() - table[axis]
        tables.append(table)
    return Result.from_tracks(pd.concat(tables), calibration=tracks.calibration)


def reflected(values: np.ndarray, low: float, high: np.ndarray | float) -> np.ndarray:
    """Fold values into a range, as if they bounced off its ends."""
    span = high - low
    return high - np.abs((values - low) % (2 * span) - span)


def _population(scene: Scene, random: np.random.Generator) -> Chains:
    """Draw tracks, which end on leaving the view, until the mean count in a frame is reached."""
    wanted = round(scene.particles * scene.frames)
    limits = np.array([scene.width, scene.height]) - 1
    # Starting before the first frame lets the density settle.
    lead = int(min(3 * scene.lifetime, 100))
    batch = 20 + int(scene.particles * (1 + (lead + scene.frames) / scene.lifetime) / 2)
    sizes, frames, points = [np.empty(0, int)], [np.empty(0, int)], [np.empty((0, 2))]
    total = empty_batches = 0
    while total < wanted:
        starts = np.floor(random.uniform(-lead - scene.lifetime, scene.frames, batch))
        drawn = _walk(scene, np.maximum(starts, -lead).astype(int), random)
        outside = ((drawn.points < 0) | (drawn.points > limits)).any(axis=1)
        keep = (_running_sum(outside, drawn.sizes) == 0) & (drawn.frames >= 0)
        lengths = np.bincount(drawn.tracks[keep], minlength=batch)
        lengths[lengths < min(MIN_TRACK_LENGTH, scene.frames)] = 0
        lengths[total + np.cumsum(lengths) - lengths >= wanted] = 0
        keep &= lengths[drawn.tracks] > 0
        sizes.append(lengths[lengths > 0])
        frames.append(drawn.frames[keep])
        points.append(drawn.points[keep])
        total += lengths.sum()
        empty_batches = 0 if keep.any() else empty_batches + 1
        if empty_batches > _MOST_EMPTY_BATCHES:
            raise SpotlinkError(
                "The particles leave the view at once. Lower --step or --speed, or raise --size."
            )
    lengths = np.concatenate(sizes)
    tracks = np.repeat(np.arange(len(lengths)), lengths)
    return Chains(tracks, np.concatenate(frames), np.concatenate(points))


def _objects(scene: Scene, random: np.random.Generator) -> Chains:
    """Draw a set number of tracks, some there from the start, and make some pairs cross."""
    latest = max(scene.frames - MIN_TRACK_LENGTH, 0)
    starts = random.uniform(-scene.lifetime, latest, scene.objects).clip(0).astype(int)
    chains = _walk(scene, starts, random)
    for one in range(0, min(2 * scene.crossings, chains.count - 1), 2):
        pair = np.array([one, one + 1])
        first, last = chains.first[pair].max(), chains.last[pair].min()
        if first <= last:
            meeting = random.integers(first, last + 1)
            here, there = chains.points[chains.rows_between(pair, meeting, meeting)[0]]
            chains.points[chains.tracks == one + 1] += here - there + random.uniform(-2, 2, 2)
    border = min(_BORDER_FOR_OBJECTS, (min(scene.width, scene.height) - 1) / 4)
    limits = np.array([scene.width, scene.height]) - 1 - border
    return Chains(chains.tracks, chains.frames, reflected(chains.points, border, limits))


def _walk(scene: Scene, starts: np.ndarray, random: np.random.Generator) -> Chains:
    """Move particles from their first frames until they die, with no regard to the border."""
    count = len(starts)
    lives = MIN_TRACK_LENGTH - 1 + random.geometric(1 / (scene.lifetime - 3), count)
    sizes = np.minimum(lives, scene.frames - starts)
    tracks, frames = ranges(starts, starts + sizes)
    scales = scene.step * random.lognormal(0, scene.step_spread, count)
    steps = random.standard_normal((len(tracks), 2)) * scales[tracks, np.newaxis]
    if scene.motion != "brownian":
        steps += _runs(scene, sizes, random)
    is_first = frames == starts[tracks]
    steps[is_first | (random.random(count) < scene.still)[tracks]] = 0
    steps[is_first] = random.uniform(0, (scene.width - 1, scene.height - 1), (count, 2))
    return Chains(tracks, frames, _running_sum(steps, sizes))


def _runs(scene: Scene, sizes: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Return the directed part of every step, (points, 2). Each run has its speed and heading."""
    running = np.ones(sizes.sum(), bool)
    if scene.motion == "switching":
        running = two_states(sizes, scene.run_chance, scene.rest_chance, random)
    begins = np.diff(running, prepend=False)
    begins[np.cumsum(sizes) - sizes] = True
    run = np.cumsum(begins) - 1
    lengths = np.bincount(run)
    speeds = scene.speed * (1 + scene.speed_spread * random.uniform(-1, 1, len(lengths)))
    headings = random.uniform(0, 360, len(lengths))[run] if scene.heading is None else scene.heading
    angles = np.radians(headings + _running_sum(random.normal(0, scene.turning, len(run)), lengths))
    return (running * speeds[run])[:, np.newaxis] * np.column_stack(
        [np.cos(angles), np.sin(angles)]
    )


def two_states(
    sizes: np.ndarray, on_chance: float, off_chance: float, random: np.random.Generator
) -> np.ndarray:
    """Run a Markov switch along tracks of these sizes, each starting off; shape (points,)."""
    draws = random.random(sizes.sum())
    is_on = np.zeros(len(draws), bool)
    stops = np.cumsum(sizes)
    rows = stops - sizes
    while len(rows):
        goes_on = rows + 1 < stops
        rows, stops = rows[goes_on] + 1, stops[goes_on]
        is_on[rows] = draws[rows] < np.where(is_on[rows - 1], 1 - off_chance, on_chance)
    return is_on


def _running_sum(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Sum cumulatively within consecutive groups of these sizes."""
    sums = np.cumsum(values, axis=0)
    starts = np.cumsum(sizes) - sizes
    return sums - np.repeat(sums[starts] - values[starts], sizes, axis=0)

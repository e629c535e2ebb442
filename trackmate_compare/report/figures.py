"""The report's pictures: curves over a suite's factors, and links drawn over their movie."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from bridge.report.figures import COLOURS, drawing, literal
from bridge.report.overlay import display_range, flat
from trackers.movie import Movie
from trackmate_compare.agreement import LinkMatch, match_links
from trackmate_compare.chains import Chains
from trackmate_compare.report.accuracy import FACTORS, varied_factors
from trackmate_compare.report.consensus import tracks_by_row
from trackmate_compare.runs import TUNED, Plan, Run
from trackmate_compare.simulation.presets import DENSITIES

_MARKERS = "os^Dv"
_MOST_OVERLAYS = 6
_MOST_PANELS = 16
_WINDOW_PIXELS, _WINDOW_FRAMES = 128, 20
_LINK_STYLES = (("#56b4e9", 0.9), ("#ff3b1f", 1.5), ("#f0e442", 0.9))


class Picture(NamedTuple):
    """A figure, the name to save it under, and its caption."""

    figure: Figure
    name: str
    caption: str


def curves(scores: pd.DataFrame) -> Iterator[Picture]:
    """Plot mean beta and P_track over each factor, and beta over SNR in each cell of the design."""
    factors = varied_factors(scores)
    if over := [factor for factor in ("snr", "density", "sigma") if factor in factors]:
        with drawing(11, 5.4) as figure:
            grid = figure.subplots(2, len(over), sharey=True, squeeze=False)
            for row, measure in zip(grid, ("beta", "p_track"), strict=True):
                row[0].set_ylabel(measure.replace("p_", "P_"))
                for axes, factor in zip(row, over, strict=True):
                    _plot(axes, scores, factor, measure)
            figure.legend(*_entries(grid[0, 0]), loc="outside right upper")
        yield Picture(figure, "curves", "Each point is the mean over the suite's other factors.")
    # Where sigma varies too, scenarios do not fill the design.
    pair = ("density", "sigma") if "sigma" in factors else ("scenario", "density")
    across = [factor for factor in pair if factor in factors]
    if "snr" in factors and across:
        cells = list(scores.groupby(across, sort=False))
        columns = min(scores[across[-1]].nunique(), 4)
        lines = math.ceil(len(cells) / columns)
        with drawing(11, 0.6 + 2.2 * lines) as figure:
            for number, (levels, cell) in enumerate(cells, start=1):
                axes = figure.add_subplot(lines, columns, number)
                _plot(axes, cell, "snr", "beta")
                words = (f"{FACTORS[f]} {_level(v)}" for f, v in zip(across, levels, strict=True))
                axes.set_title(literal(", ".join(words).removeprefix("scenario ")), fontsize=9)
                axes.set_ylabel("beta" * (number % columns == 1))
            figure.legend(*_entries(axes), loc="outside right upper")
        caption = "Beta over SNR, in each part of the suite."
        if "scenario" in factors and "scenario" not in across:
            caption += " The scenario may differ from point to point."
        yield Picture(figure, "curves-by-cell", caption)


def _level(value: str | float) -> str:
    return value if isinstance(value, str) else f"{value:g}"


def _plot(axes: Axes, scores: pd.DataFrame, factor: str, measure: str) -> None:
    labels = list(scores["method"].unique())
    for row, part in scores.groupby("row", sort=False):
        means = part.groupby(factor)[measure].mean()
        if factor == "density":
            means = means.reindex(DENSITIES).dropna()
        turn, colour = divmod(labels.index(part["method"].iloc[0]), len(COLOURS))
        axes.plot(
            means.index,
            means,
            "--" if part["settings"].iloc[0] == TUNED else "-",
            color=COLOURS[colour],
            marker=_MARKERS[turn % len(_MARKERS)],
            markersize=3.5,
            label=literal(row),
        )
    axes.set(xlabel=FACTORS[factor], xticks=means.index, ylim=(-0.02, 1.02))
    axes.grid(axis="y", alpha=0.3)


def _entries(axes: Axes) -> tuple[list, list[str]]:
    # Given outright, as matplotlib would drop a label that starts with an underscore.
    return list(axes.lines), [str(line.get_label()) for line in axes.lines]


def overlays(runs: Sequence[Run], plan: Plan) -> Iterator[Picture]:
    """Draw every row's links side by side, for a few movies spread over the suite."""
    cases, tracks = plan.suite.cases, tracks_by_row(runs, plan)
    # Off the even spacing, which would pick the same level of a factor every time.
    spread = (np.arange(_MOST_OVERLAYS) * 0.618 + 0.1) % 1 * len(cases)
    picked = np.unique(spread.astype(int)) if len(cases) > _MOST_OVERLAYS else range(len(cases))
    for index in picked:
        movie, truth = cases[index].open()
        found = tracks[cases[index].name]
        if truth is not None:
            reference, words = Chains.of(truth).filled(), ("right", "wrong", "missed")
        elif len(found) > 1:
            first = next(iter(found))
            reference, words = found.pop(first), ("shared", "only here", f"only in {first}")
        else:
            continue
        rows = list(found)[:_MOST_PANELS]
        if matches := {row: match_links(reference, found[row], plan.gate) for row in rows}:
            figure, where = _overlay(movie, matches, words)
            yield Picture(figure, f"overlay-{index + 1}", f"{cases[index].name}: {where}.")


def _overlay(
    movie: Movie | None, matches: Mapping[str, LinkMatch], words: Sequence[str]
) -> tuple[Figure, str]:
    """Draw the window in which the rows differ most from the reference."""
    size = np.array([_WINDOW_FRAMES, _WINDOW_PIXELS, _WINDOW_PIXELS])
    faults = np.concatenate([links for match in matches.values() for links in match[1:]])
    busy = faults if len(faults) else next(iter(matches.values())).shared
    tiles, counts = np.unique(busy[:, :3] // size, axis=0, return_counts=True)
    corner = (tiles[counts.argmax()] * size).astype(int) if len(tiles) else 0 * size
    if movie is not None:
        extent = np.array([len(movie), *movie.frame_shape[:-3:-1]])
        size = np.minimum(size, extent)
        corner = corner.clip(0, extent - size)
    (start, left, top), (stop, right, bottom) = corner, corner + size
    if movie is not None:
        frames = [flat(movie[t])[top:bottom, left:right].copy() for t in range(start, stop)]
        picture = np.max(frames, axis=0)
        black, white = display_range(picture)
    edges = (left - 0.5, right - 0.5, bottom - 0.5, top - 0.5)
    columns = min(len(matches), 4) if len(matches) not in (5, 6, 9) else 3
    lines = math.ceil(len(matches) / columns)
    side = 11 / max(columns, 3)
    with drawing(side * columns, (side + 0.4) * lines + 0.5) as figure:
        for number, (row, match) in enumerate(matches.items(), start=1):
            axes = figure.add_subplot(lines, columns, number, facecolor="black")
            if movie is not None:
                dimmed = black + 1.6 * (white - black)
                axes.imshow(
                    picture, "gray", vmin=black, vmax=dimmed, extent=edges, interpolation="none"
                )
            for links, (colour, width), order in zip(match, _LINK_STYLES, (2, 3, 1), strict=True):
                inside = ((links[:, :3] >= corner) & (links[:, :3] < corner + size)).all(axis=1)
                path = np.insert(links[inside, 1:].reshape(-1, 2, 2), 2, np.nan, axis=1)
                style: dict[str, Any] = {
                    "colors": colour,
                    "linewidths": width,
                    "capstyle": "round",
                    "zorder": order,
                }
                axes.add_collection(LineCollection([path.reshape(-1, 2)], **style))
            tally = ", ".join(f"{len(m):,} {word}" for m, word in zip(match, words, strict=True))
            axes.set_title(literal(f"{row}\n{tally}"), fontsize=8)
            axes.set(xlim=edges[:2], ylim=edges[2:], xticks=[], yticks=[], aspect=1)
        handles = [LineCollection([], colors=colour, linewidths=3) for colour, _ in _LINK_STYLES]
        figure.legend(handles, list(map(literal, words)), loc="outside lower center", ncols=3)
    return figure, f"frames {start} to {stop - 1}, x {left} to {right - 1}, y {top} to {bottom - 1}"

"""TrackMate's CSV exports, with one header row or four. Positions are in the movie's unit."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from bridge.formats import table
from bridge.formats.notes import noting
from bridge.formats.scale import UNNAMED_UNIT, in_unstated_unit, without_pixel_size
from bridge.formats.spot_rows import typed_spots
from bridge.formats.trackmate.hidden import concealed
from bridge.formats.trackmate.stored import COLUMNS
from bridge.formats.trackmate.tidying import forward_links, without_plain_columns
from trackers.calibration import Calibration
from trackers.errors import SpotlinkError
from trackers.result import Result, link_table

_KINDS = {
    "spots": {"position_x", "position_y"},
    "edges": {"spot_source_id", "spot_target_id"},
    "tracks": {"track_id", "number_spots"},
}
# Nobody detects with a radius under one pixel, so a smaller one shows that the unit is physical.
_LEAST_RADIUS = 1


def is_export(names: list[str]) -> bool:
    """Return whether columns are those of TrackMate's table of spots, of edges or of tracks."""
    return _kind(names) is not None


def from_export(found: table.Table, edges: Path | None = None) -> Result:
    """Read the table of spots. It does not say how a track branches; the table of `edges` does."""
    if (kind := _kind(list(found.rows))) != "spots":
        advice = ", and this one as --edges" * (kind == "edges")
        raise SpotlinkError(
            f"It is TrackMate's table of {kind}, which holds no positions of spots. Give the "
            f"XML file, or the table of spots{advice}."
        )
    spots = typed_spots(found.rows.rename(columns=_our_names("Spot") | {"label": "name"}))
    spots = spots.dropna(axis="columns", how="all") if len(spots) else spots
    stated = _unit(found, "position_x")
    is_tiny = "radius" in spots and spots["radius"].astype(float).median() < _LEAST_RADIUS
    interval = _interval(spots)
    calibration = Calibration(
        length_unit=stated or (UNNAMED_UNIT if is_tiny else "pixel"),
        frame_interval=interval,
        time_unit=_unit(found, "position_t") or ("frame" if interval == 1 else UNNAMED_UNIT),
    )
    result = Result(spots, calibration=calibration)
    # Times are saved to as few as three decimals.
    result = replace(result, spots=without_plain_columns(result.spots, calibration, 1e-3))
    result = concealed(_with_edges(result, edges) if edges else _with_nearest_links(result))
    return without_pixel_size(result) if stated else in_unstated_unit(result)


def _kind(names: list[str]) -> str | None:
    return next((kind for kind, needed in _KINDS.items() if needed <= set(names)), None)


def _our_names(kind: str) -> dict[str, str]:
    return {key.lower(): name for key, name in COLUMNS[kind].items()}


def _unit(found: table.Table, column: str) -> str | None:
    cells = (row.get(column, "") for row in found.subheaders)
    units = (cell[1:-1] for cell in cells if re.fullmatch(r"\(.+\)", cell))
    # Saved in the platform's encoding, µ comes back as a mark for an unknown character.
    return next((re.sub("^[?�]+(?=[ms]$)", "µ", unit) for unit in units), None)


def _interval(spots: pd.DataFrame) -> float:
    if "position_t" not in spots or not spots["frame"].any():
        return 1.0
    spots["position_t"] = table.numbers(spots["position_t"])
    last = spots["frame"].idxmax()
    interval = float(f"{spots['position_t'][last] / spots['frame'][last]:.14g}")
    return interval if 0 < interval < np.inf else 1.0


def _with_edges(result: Result, path: Path) -> Result:
    try:
        rows = table.read_table(path, lambda n: _kind(n) == "edges", has_subheaders=is_export).rows
        rows = rows.rename(columns=_our_names("Edge"))
        ends = (table.whole_numbers(rows[end], required=True) for end in ("source", "target"))
        costs = {"cost": table.numbers(rows["cost"]).to_numpy()} if "cost" in rows else {}
        return replace(result, links=forward_links(result.spots, link_table(*ends, **costs)))
    except SpotlinkError as error:
        raise SpotlinkError(f"{path} is not its table of edges. {error}") from None


def _with_nearest_links(result: Result) -> Result:
    """Join each track's spots in time; where it branches, by the shortest steps that join them."""
    tracked = result.spots.dropna(subset="track_id")
    if not tracked.duplicated(["track_id", "frame"]).any():
        return Result.from_tracks(result.spots, calibration=result.calibration)
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import minimum_spanning_tree
    from scipy.spatial import KDTree

    moment = tracked.groupby(["track_id", "frame"]).ngroup().to_numpy()
    track, places = tracked["track_id"].to_numpy(np.int64), tracked[result.axes].to_numpy()
    # A further axis keeps the moments apart, so one tree finds each spot's nearest in the next.
    apart = 2 * np.ptp(places, axis=0).sum() + 1
    tree = KDTree(np.column_stack([places, moment * apart]))
    rows = np.arange(len(places))
    before, after = (
        tree.query(np.column_stack([places, (moment + d) * apart]))[1] for d in (-1, 1)
    )
    sources, targets = np.unique([np.append(before, rows), np.append(rows, after)], axis=1)
    is_step = (moment[targets] == moment[sources] + 1) & (track[targets] == track[sources])
    sources, targets = sources[is_step], targets[is_step]
    lengths = 1 + np.linalg.norm(places[targets] - places[sources], axis=1)
    kept = minimum_spanning_tree(coo_array((lengths, (sources, targets)), (len(rows),) * 2)).tocoo()
    ids = tracked["spot_id"].to_numpy()
    links = link_table(ids[np.minimum(kept.row, kept.col)], ids[np.maximum(kept.row, kept.col)])
    count = tracked["track_id"][tracked.duplicated(["track_id", "frame"])].nunique()
    return noting(
        replace(result, links=links),
        f"{count:,} of the tracks branch, and a table of spots does not say where, so the nearest "
        "spots were linked. For TrackMate's own links, use its XML file, or convert --edges.",
    )

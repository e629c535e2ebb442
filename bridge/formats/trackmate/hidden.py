"""Spots and tracks that TrackMate's filters hide: out of the tables, but not out of the file."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bridge.formats.trackmate.stored import link_fingerprint
from trackers.result import Result

_CARRIED_KEY = "hidden"


class _Hidden(NamedTuple):
    spots: pd.DataFrame
    links: pd.DataFrame
    tracks: pd.DataFrame  # The track columns, by spot ID, of spots that lost their track.
    beside: int  # The fingerprint of the links that were on show.


def concealed(result: Result) -> Result:
    """Move what the columns ``visible`` and ``track_visible`` hide out of a result's tables.

    As in TrackMate, a visible spot on a hidden track stays. It is unlinked.
    """
    spots = result.spots
    visible, on_show = shown(spots, "visible"), shown(spots, "track_visible")
    plain = spots.drop(columns=["visible", "track_visible"], errors="ignore")
    if visible.all() and on_show.all():
        return replace(result, spots=plain)
    sources, targets = result.link_rows()
    is_kept = visible[sources] & visible[targets] & on_show[sources]
    tracks = spots[~on_show].set_index("spot_id").filter(like="track_")
    hidden = _Hidden(
        plain[~visible], result.links[~is_kept], tracks, link_fingerprint(result.links[is_kept])
    )
    unlinked = {name: plain[name].where(on_show) for name in tracks if name in plain}
    return replace(
        result,
        spots=plain.assign(**unlinked)[visible],
        links=result.links[is_kept],
        carried=result.carried | {_CARRIED_KEY: hidden},
    )


def revealed(result: Result) -> Result:
    """Undo `concealed`. A hidden link is dropped if its spots have since gone or been relinked."""
    if _CARRIED_KEY not in result.carried:
        return result
    hidden: _Hidden = result.carried[_CARRIED_KEY]
    result = _making_room(result, hidden.spots["spot_id"])
    spots, links = result.spots.assign(visible=True), hidden.links
    linked = spots["spot_id"][spots["track_id"].notna()]
    returning, tracks = hidden.spots.assign(visible=False), hidden.tracks
    if link_fingerprint(result.links) != hidden.beside:
        links = links[~links["source"].isin(linked) & ~links["target"].isin(linked)]
        # The tracks on show may have been numbered afresh.
        offset = spots["track_id"].to_numpy(np.int64, na_value=-1).max(initial=-1) + 1
        returning, tracks = (t.assign(track_id=t["track_id"] + offset) for t in (returning, tracks))
    spots = pd.concat([spots, returning]) if len(returning) else spots
    spots = spots.assign(track_visible=True).set_index("spot_id")
    links = links[links["source"].isin(spots.index) & links["target"].isin(spots.index)]
    restored = tracks.index[tracks.index.isin(links["source"]) | tracks.index.isin(links["target"])]
    for name in tracks.columns.intersection(spots.columns):
        spots.loc[restored, name] = tracks.loc[restored, name].astype(spots[name].dtype)
    return replace(
        result,
        spots=spots.reset_index(),
        links=pd.concat([result.links, links]) if len(links) else result.links,
        carried={key: value for key, value in result.carried.items() if key != _CARRIED_KEY},
    )


def shown(spots: pd.DataFrame, column: str) -> np.ndarray:
    """Return a column of visibility, true where it is absent, shape (spots,)."""
    if column not in spots:
        return np.ones(len(spots), bool)
    return spots[column].to_numpy(bool, na_value=True)


def _making_room(result: Result, taken: pd.Series) -> Result:
    """Renumber spots that were added since reading, and happened to get a hidden spot's ID."""
    ids = result.spots["spot_id"]
    if not ids.isin(taken).any():
        return result
    offset = max(ids.max(), taken.max()) + 1 - taken.min()

    def moved(table: pd.DataFrame, *names: str) -> pd.DataFrame:
        return table.assign(**{n: table[n] + offset * table[n].isin(taken) for n in names})

    spots, links = moved(result.spots, "spot_id"), moved(result.links, "source", "target")
    return replace(result, spots=spots, links=links)

"""Spots and tracks that TrackMate's filters hide: out of the tables, but not out of the file."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from trackers.result import Result

_CARRIED_KEY = "hidden"


class _Hidden(NamedTuple):
    spots: pd.DataFrame
    links: pd.DataFrame
    tracks: pd.DataFrame  # The track columns, by spot ID, of spots that lost their track.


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
    hidden = _Hidden(plain[~visible], result.links[~is_kept], tracks)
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
    returning = hidden.spots[~hidden.spots["spot_id"].isin(result.spots["spot_id"])]
    spots = result.spots.assign(visible=True)
    if len(returning):
        spots = pd.concat([spots, returning.assign(visible=False)], ignore_index=True)
    spots = spots.assign(track_visible=True).set_index("spot_id")
    was_unlinked = spots.index.isin(hidden.tracks.index)
    is_relinked = was_unlinked & spots["visible"] & spots["track_id"].notna()
    restored = spots.index[was_unlinked & ~is_relinked]
    for name in hidden.tracks.columns.intersection(spots.columns):
        spots.loc[restored, name] = hidden.tracks.loc[restored, name]
    free = spots.index[~is_relinked]
    links = hidden.links[hidden.links["source"].isin(free) & hidden.links["target"].isin(free)]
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

"""Changes to finished tracks that are the same for every method."""

import numpy as np
import pandas as pd

from trackers.result import Result, link_table


def drop_short_tracks(result: Result, min_length: int) -> Result:
    """Unlink the tracks with fewer than `min_length` observed spots. Those spots stay."""
    track_ids = result.spots["track_id"]
    observed = pd.Series(~result.is_interpolated())
    is_short = (observed.groupby(track_ids).transform("sum") < min_length).to_numpy(bool)
    if not is_short.any():
        return result
    sources, _ = result.link_rows()
    return result.with_links(result.links[~is_short[sources]], result.spots[observed | ~is_short])


def fill_gaps(result: Result) -> Result:
    """Put a spot, marked ``interpolated``, in each frame that a link skips, on a straight line.

    Each piece of a divided link keeps that link's features.
    """
    sources, targets = result.link_rows()
    frames = result.frames()
    steps = np.maximum(frames[targets] - frames[sources], 1)
    spots = result.spots.assign(interpolated=result.is_interpolated())
    link = np.repeat(np.arange(len(steps)), steps)
    piece = np.arange(len(link)) - np.repeat(np.cumsum(steps) - steps, steps)
    starts_at_new = np.flatnonzero(piece > 0)

    before, after = sources[link[starts_at_new]], targets[link[starts_at_new]]
    share = (piece[starts_at_new] / steps[link[starts_at_new]])[:, np.newaxis]
    positions = spots[result.axes].to_numpy()
    new = spots.filter(regex="^(radius|region|track_.*)$").iloc[before].reset_index(drop=True)
    new[result.axes] = (1 - share) * positions[before] + share * positions[after]
    new["frame"] = frames[before] + piece[starts_at_new]
    new["spot_id"] = spots["spot_id"].to_numpy().max(initial=-1) + 1 + np.arange(len(new))
    new["interpolated"] = True

    links = result.links.iloc[link].reset_index(drop=True)
    links.loc[starts_at_new, "source"] = new["spot_id"].to_numpy()
    links.loc[starts_at_new - 1, "target"] = new["spot_id"].to_numpy()
    return result.with_links(links, pd.concat([spots, new]) if len(new) else spots)


def unlinked(result: Result) -> Result:
    """Return only the observed spots, with no links and none of their tracks' features."""
    stale = result.spots.filter(regex="^track_").columns
    spots = result.spots[~result.is_interpolated()].drop(columns=stale)
    return result.with_links(link_table([], []), spots)

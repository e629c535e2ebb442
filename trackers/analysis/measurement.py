"""From a result to the numbers that are published: by track, by branch and over all tracks."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from trackers.analysis import diffusion
from trackers.analysis.drift import Drift, estimate_drift
from trackers.analysis.intensity import measure_intensities
from trackers.analysis.motion import MOTION_CLASSES, classify_motion
from trackers.analysis.msd import ensemble_msd, mean_and_margin, path_msd, pooled_msd
from trackers.analysis.paths import Paths, Steps, Units, observed_only, step_table
from trackers.movie import Movie
from trackers.result import Result
from trackers.settings import Settings


class MeasureOptions(Settings):
    """How to measure tracks."""

    remove_drift: bool = Field(False, description="Subtract the motion common to all tracks first.")
    fit_lags: int = Field(
        4, ge=2, le=1000, description="MSD points that the diffusion coefficient is fitted to."
    )
    max_lag: int = Field(100, ge=1, le=10_000, description="Longest lag of the MSD, in frames.")


@dataclass(frozen=True, eq=False, repr=False)
class Measurement:
    """Measurements of tracks, in µm and seconds where these are known, else pixels and frames.

    Attributes
    ----------
    summary : dict
        Values over all tracks, such as ``diffusion_coefficient``, with their ``units``. Where
        spots have a region, ``regions`` holds the same values for each.
    tracks, branches : DataFrame
        A row per track; and a row per stretch between splits and merges.
    msd : DataFrame
        The ensemble MSD with its 95% interval, a row per lag.
    track_msd : DataFrame
        Each track's MSD, a row per track and lag.
    intensities : DataFrame or None
        Given the movie, a row per observed spot with its signal and background in each channel.
    drift : DataFrame or None
        What was subtracted, a row per frame.
    units : Units
    """

    summary: dict[str, Any]
    tracks: pd.DataFrame
    branches: pd.DataFrame
    msd: pd.DataFrame
    track_msd: pd.DataFrame
    intensities: pd.DataFrame | None
    drift: pd.DataFrame | None
    units: Units

    def __repr__(self) -> str:
        coefficient = f"{self.summary['diffusion_coefficient']:.3g} {self.units.diffusion}"
        return f"<Measurement: {len(self.tracks)} tracks, D = {coefficient}>"


def measure_tracks(result: Result, movie: Movie | None, options: MeasureOptions) -> Measurement:
    """Measure the observed spots of each track and, given the `movie`, their intensities."""
    units, result = Units.of(result.calibration), observed_only(result)
    intensities = None if movie is None else _channel_intensities(result, movie)
    drift = estimate_drift(result) if options.remove_drift else None
    if drift:
        result = drift.removed_from(result)
    chains = result.as_branches()
    paths = Paths.of(chains)
    owners = pd.Series(result.spots["track_id"].array[paths.rows[paths.bounds[:-1]]], paths.ids)
    owners = owners.astype(np.int64)

    curves = path_msd(paths, max(options.max_lag, options.fit_lags, diffusion.EXPONENT_LAGS))
    curves["msd"] *= units.pixel**2
    if drift:
        curves["msd"] /= curves["id"].map(owners.map(drift.kept_share))
    motion = pd.Series(classify_motion(paths), paths.ids, "str")
    tracks = branches = _describe(chains, curves, motion, intensities, units, options)
    if chains is not result:
        curves = pooled_msd(curves, owners)
        longest = branches["n_spots"].groupby(owners).idxmax()
        tracks = _describe(result, curves, longest.map(motion), intensities, units, options)
        # From a track's first spot to its last says little once it forks.
        sums = branches[["displacement", "length"]].groupby(owners).sum()
        tracks["straightness"] = sums["displacement"] / sums["length"]
    tracks = tracks.assign(n_branches=owners.value_counts())

    summary = _summarise(tracks, curves)
    if "region" in tracks:
        summary["regions"] = _summarise_regions(tracks, curves)
    names = {"length": units.length, "time": units.time, "diffusion_coefficient": units.diffusion}
    shown = curves[curves["lag"] <= options.max_lag]
    return Measurement(
        summary=summary | {"units": names, "options": options.model_dump()},
        tracks=_published(tracks, units, track_id=tracks.index),
        branches=_published(branches, units, track_id=owners, branch_id=branches.index),
        msd=_with_time(ensemble_msd(shown), "lag", units),
        track_msd=_with_time(shown.rename(columns={"id": "track_id"}), "lag", units),
        intensities=intensities,
        drift=_drift_table(drift, result.axes, units) if drift else None,
        units=units,
    )


def _describe(
    result: Result,
    curves: pd.DataFrame,
    motion: pd.Series,
    intensities: pd.DataFrame | None,
    units: Units,
    options: MeasureOptions,
) -> pd.DataFrame:
    """Return a row for each track of `result`, indexed by its ID."""
    labels = result.spots["track_id"].dropna().astype(np.int64)
    rows = labels.index.to_series().groupby(labels.to_numpy())
    first, last = rows.min().to_numpy(), rows.max().to_numpy()
    frames, positions = result.frames(), result.positions() * units.pixel
    table = rows.size().to_frame("n_spots")
    table = table.assign(
        first_frame=frames[first],
        last_frame=frames[last],
        duration=(frames[last] - frames[first]) * units.frame,
        displacement=np.linalg.norm(positions[last] - positions[first], axis=1),
    ).join(step_table(Steps.of(result), units))
    table = table.fillna({"n_steps": 0, "n_gaps": 0, "length": 0.0})
    table = table.astype({"n_steps": np.int64, "n_gaps": np.int64})
    table["straightness"] = table["displacement"] / table["length"]

    table = table.join(diffusion.fit_diffusion(curves, result.ndim, options.fit_lags))
    table["diffusion_coefficient"] /= units.frame
    has_exponent = (table["n_spots"] >= diffusion.LEAST_EXPONENT_SPOTS) & (motion != "still")
    exponents = diffusion.fit_exponents(curves[curves["id"].isin(table.index[has_exponent])])
    table = table.assign(anomalous_exponent=exponents, motion=motion)
    if "region" in result.spots:
        votes = result.spots[["track_id", "region"]].value_counts().reset_index()
        table["region"] = votes.drop_duplicates("track_id").set_index("track_id")["region"]
    if intensities is not None:
        table = table.join(intensities.filter(like="_ch").groupby(labels).mean())
    return table


def _summarise(tracks: pd.DataFrame, curves: pd.DataFrame) -> dict[str, Any]:
    fitted = tracks.dropna(subset="diffusion_coefficient")
    weights = np.maximum(fitted["n_steps"] - 1, 1)
    coefficient, margin = _weighted_mean(fitted["diffusion_coefficient"], weights)
    squared_error, _ = _weighted_mean(fitted["squared_error"], weights)
    moving = tracks.dropna(subset="mean_speed")
    plain_steps = np.maximum(moving["n_steps"] - moving["n_gaps"], 1)
    shares = tracks["motion"].value_counts(normalize=True)
    return {
        "n_tracks": len(tracks),
        "n_spots": int(tracks["n_spots"].sum()),
        "diffusion_coefficient": coefficient,
        "diffusion_coefficient_low": coefficient - margin,
        "diffusion_coefficient_high": coefficient + margin,
        "localisation_error": squared_error**0.5 if squared_error >= 0 else np.nan,
        "anomalous_exponent": diffusion.ensemble_exponent(curves, tracks["n_steps"]),
        "mean_speed": _weighted_mean(moving["mean_speed"], plain_steps)[0],
        "median_duration": float(tracks["duration"].median()),
        "median_straightness": float(tracks["straightness"].dropna().median()),
        "n_classified": int(tracks["motion"].count()),
        **{
            f"fraction_{name}": float(shares.get(name, 0.0 if len(shares) else np.nan))
            for name in MOTION_CLASSES
        },
    }


def _summarise_regions(tracks: pd.DataFrame, curves: pd.DataFrame) -> dict[str, Any]:
    rows = curves.groupby(curves["id"].map(tracks["region"])).indices
    return {
        str(name): _summarise(inside, curves.iloc[rows.get(name, [])])
        for name, inside in tracks.groupby("region")
    }


def _weighted_mean(values: pd.Series, weights: pd.Series) -> tuple[float, float]:
    if values.empty:
        return np.nan, np.nan
    together = np.zeros(len(values), np.int64)
    mean, margin = mean_and_margin(values.to_numpy(), weights.to_numpy(), together)
    return float(mean[0]), float(margin[0])


def _channel_intensities(result: Result, movie: Movie) -> pd.DataFrame:
    """Return each spot's mean signal above its ring of background, and that, in every channel."""
    channels = {1: movie}
    if (origin := movie.origin) and origin.reopen:
        channels = {number: origin.reopen(number) for number in range(1, origin.n_channels + 1)}
    table = result.spots[["spot_id", "track_id", "frame"]].copy()
    for number, channel in channels.items():
        measured = measure_intensities(result, replace(channel, calibration=result.calibration))
        table[f"signal_ch{number}"] = measured["mean_intensity"] - measured["background"]
        table[f"background_ch{number}"] = measured["background"]
    return table


def _published(table: pd.DataFrame, units: Units, **ids: Any) -> pd.DataFrame:
    """Put the IDs first and the units last, so that a row can be read alone."""
    parts = [pd.DataFrame(ids, table.index), table.drop(columns="squared_error")]
    table = pd.concat(parts, axis=1).reset_index(drop=True)
    return table.assign(length_unit=units.length, time_unit=units.time)


def _with_time(table: pd.DataFrame, frame_column: str, units: Units) -> pd.DataFrame:
    table = table.reset_index(drop=True)
    table.insert(table.columns.get_loc(frame_column) + 1, "time", table[frame_column] * units.frame)
    return table


def _drift_table(drift: Drift, axes: list[str], units: Units) -> pd.DataFrame:
    offsets = dict(zip(axes, drift.offsets.T * units.pixel, strict=True))
    return _with_time(pd.DataFrame({"frame": drift.frames, **offsets}), "frame", units)

"""The Python API for finding and linking spots."""

from collections.abc import Mapping
from typing import Any

from bridge import movies, runs
from bridge.files import PathLike
from bridge.settings_file import read_settings
from trackers.methods import check_options
from trackers.movie import Movie
from trackers.result import Result
from trackers.runtime import running

SettingsSource = PathLike | Mapping[str, Any] | None


def track(
    movie: Any,
    method: str | None = None,
    *,
    roi: Any = None,
    settings: SettingsSource = None,
    threads: int | None = None,
    **options: Any,
) -> Result:
    """Find the spots in a movie and link them into tracks.

    Parameters
    ----------
    movie : path, array or Movie
        A file, a folder of frames, or an array of shape (t, y, x) or (t, z, y, x).
    method : str, optional
        ``"auto"`` (the default), ``"DETECTOR-LINKER"`` such as ``"log-lap"``, or ``"trackmate"``.
    roi : path or array of bool, optional
        ImageJ area ROIs, or a mask of shape (y, x). Only spots inside are kept.
    settings : path or mapping, optional
        Saved options. Those given in the call take precedence.
    threads : int, optional
        By default, one per core. The result does not depend on it.
    **options
        The command line's options, such as ``channel=2``, ``radius="0.3um"`` or
        ``max_distance=6``. A bare length is in pixels. What is left out is estimated.

    Returns
    -------
    Result
        ``spots`` and ``links`` tables in pixels and frames, and the ``settings`` that were used.

    Raises
    ------
    SpotlinkError
        For bad input or options, with the cause and the fix.
    """
    merged = merged_options(settings, method=method, roi=roi, threads=threads, **options)
    with running(merged.pop("threads", None)):
        return runs.run_track(movie, merged)


def detect(
    movie: Any,
    detector: str | None = None,
    *,
    roi: Any = None,
    settings: SettingsSource = None,
    threads: int | None = None,
    **options: Any,
) -> Result:
    """Find the spots in a movie, without linking them.

    Parameters
    ----------
    movie : path, array or Movie
    detector : str, optional
        ``"auto"`` (the default), ``"log"``, ``"sef"``, ``"gaussfit"`` or ``"mssef-cnn"``.
    roi, settings, threads, **options
        As for `track`.

    Returns
    -------
    Result
        With no links.
    """
    merged = merged_options(settings, detector=detector, roi=roi, threads=threads, **options)
    with running(merged.pop("threads", None)):
        return runs.run_detect(movie, merged)


def link(
    spots: Any,
    linker: str | None = None,
    *,
    movie: Any = None,
    settings: SettingsSource = None,
    threads: int | None = None,
    **options: Any,
) -> Result:
    """Link spots into tracks.

    Parameters
    ----------
    spots : Result, DataFrame or path
        Anything that `read` takes. A table needs ``frame``, ``x`` and ``y``, in pixels.
    linker : str, optional
        ``"auto"`` (the default), ``"lap"``, ``"gnn"``, ``"kalman"``, ``"mpf"``, ``"ipf"`` or
        ``"bn"``.
    movie : path, array or Movie, optional
        The movie that the spots are from. ``"mpf"`` and ``"ipf"`` need it.
    settings, threads, **options
        As for `track`.

    Returns
    -------
    Result
    """
    from spotlink.files import read

    merged = merged_options(settings, linker=linker, threads=threads, **options)
    with running(merged.pop("threads", None)):
        return runs.run_link(read(spots), movie, merged)


def open_movie(source: Any, **options: Any) -> Movie:
    """Open one channel of a movie lazily.

    Parameters
    ----------
    source : path or array
    **options
        ``channel``, ``series``, ``axes``, ``pixel_size`` and ``frame_interval``.

    Returns
    -------
    Movie
        A sequence of float32 frames of shape ([z,] y, x), with a ``calibration``.
    """
    check_options("open_movie", options, movies.MovieOptions)
    return movies.open_movie(source, movies.MovieOptions.from_options(options))


def merged_options(settings: SettingsSource, **given: Any) -> dict[str, Any]:
    """Lay the options given in a call over saved ones. None means not given."""
    saved = settings if isinstance(settings, Mapping) else settings and read_settings(settings)
    return {
        key: value
        for options in (saved or {}, given)
        for key, value in options.items()  # type: ignore[union-attr]
        if value is not None
    }

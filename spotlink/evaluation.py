"""The Python API for scoring, simulating and comparing."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bridge import formats
from bridge.files import PathLike
from bridge.movies import MovieOptions
from trackers.calibration import Calibration
from trackers.errors import SpotlinkError
from trackmate_compare import scores, simulation
from trackmate_compare.chains import on_one_grid
from trackmate_compare.scores import GATE, Scores

if TYPE_CHECKING:
    from trackmate_compare.comparison import Comparison


def score(
    truth: Any, found: Any, *, gate: float | str = GATE, pixel_size: float | str | None = None
) -> Scores:
    """Score tracks against the truth, as the 2012 Particle Tracking Challenge does.

    Parameters
    ----------
    truth, found : path, DataFrame, array or Result
        Anything that `read` takes. Gaps in `found` earn nothing: track with ``fill_gaps=True``.
    gate : float or str
        Points this far apart do not match. In pixels, or physical as in ``"0.5um"``.
    pixel_size : float or str, optional
        Needed only if a file has physical positions and neither gives the size of a pixel.

    Returns
    -------
    Scores
        A mapping, also readable by attribute, of ``alpha``, ``beta``, ``jsc``, ``jsc_theta``,
        ``rmse`` (pixels), ``p_track``, ``precision``, ``recall``, ``tp``, ``fn`` and ``fp``.
    """
    truth, found = on_one_grid(*(formats.read(s, pixel_size=pixel_size) for s in (truth, found)))
    calibrated = truth if truth.calibration.micrometres_per_unit else found
    return scores.score(truth, found, _gate(gate, calibrated.calibration))


def simulate(
    scene: str | None = None,
    output: PathLike | None = None,
    *,
    truth: PathLike | None = None,
    tracks: Any = None,
    **options: Any,
) -> simulation.Simulation:
    """Simulate a movie whose true tracks are known.

    Parameters
    ----------
    scene : str, optional
        ``"brownian"`` (the default), ``"switching"`` or ``"directed"``; the challenge's
        ``"vesicle"``, ``"receptor"``, ``"microtubule"`` or ``"virus"``; ``"godinez-1"`` to
        ``"godinez-9"``; ``"spinning-disk"`` or ``"airyscan"``.
    output : path, optional
        Write the movie as ``NAME.tif``, and the truth as ``NAME.truth.csv``.
    truth : path, optional
        Another place or format for the truth.
    tracks : path, DataFrame, array or Result, optional
        Render these tracks in place of the scene's own motion.
    **options
        The command line's options, such as ``snr=2``, ``density="high"`` or ``seed=1``.

    Returns
    -------
    movie : Movie
        Rendered on demand.
    truth : Result
    """
    options = {key: value for key, value in options.items() if value is not None}
    if tracks is None:
        simulated = simulation.simulate(simulation.preset(scene or "brownian", **options))
    else:
        given = formats.read(tracks)
        if not formats.has_pixel_size(given) and "pixel_nm" not in options:
            raise SpotlinkError("The tracks have physical positions only. Give --pixel-nm.")
        look = simulation.preset_for_tracks(scene, given.ndim, **_scale_of(given) | options)
        calibration = look.model_copy(update={"slices": given.ndim - 1}).calibration
        given = formats.recalibrated(given, calibration, sets_pixel_size=True)
        simulated = simulation.simulate(look, given)
    if output:
        from trackmate_compare.simulation.files import write_simulation

        inputs = [tracks] if isinstance(tracks, str | Path) else []
        write_simulation(simulated, output, truth, inputs)
    elif truth:
        raise SpotlinkError("The truth is written beside a movie. Give an output for that too.")
    return simulated


def compare(
    movie: Any = None,
    truth: Any = None,
    methods: str | Sequence[str] | None = None,
    *,
    suite: PathLike | None = None,
    results: Any = None,
    output: PathLike | None = None,
    tune: bool | str | Sequence[str] = False,
    tune_on: Any = "scored",
    budget: int | None = None,
    gate: float | str = GATE,
    fiji: PathLike | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    **options: Any,
) -> "Comparison":
    """Run trackers on the same movies, and compare them with the truth or with each other.

    Parameters
    ----------
    movie : path, array, Movie, or a list of them
        A folder stands for its ``NAME.tif`` and ``NAME.truth.*`` pairs.
    truth : anything that `read` takes, or a list with one for each movie
        By default the ``NAME.truth.*`` beside each movie. Given alone, it is rendered into movies.
    methods : str or sequence of str, optional
        Each as ``[LABEL=]METHOD[:OPTION=VALUE...]``, or a settings file. By default TrackMate and
        the suite's methods, or else `auto` and the papers' leading ones.
    suite : str, optional
        ``"quick"``, ``"godinez"``, ``"dmitrieva"``, ``"challenge"``, ``"sweep"``, or a folder.
    results : mapping or list, optional
        Other tools' results by label. ``{name}`` in a path stands for each movie's name.
    output : path, optional
        A folder for the report and the tables. A run into the same folder resumes.
    tune : bool, str or sequence of str
        Also search the settings of every method, or of those named.
    tune_on : str, path or list
        ``"scored"`` for each movie itself, ``"twins"`` for a suite's scenes with other seeds, or
        separate movies with their truth beside them.
    budget : int, optional
        Trials in each search. By default 100.
    gate : float or str
        As for `score`.
    fiji : path, optional
        The Fiji in which to run the real TrackMate.
    workers : int, optional
        Local processes. By default one per core.
    scheduler : str, optional
        Address of a Dask scheduler to use instead.
    **options
        For simulated movies: ``seed``, ``size``, ``frames``, ``repeats``, and one or more levels of
        ``snr``, ``density`` and ``sigma``. Otherwise as for `track`, given to every method that
        has the option; ``min_length`` is 3 unless given.

    Returns
    -------
    Comparison
        With ``scores``, a DataFrame of every run; ``tables``; and ``write(folder)``.
    """
    from trackmate_compare import planning
    from trackmate_compare.comparison import STORE, Comparison, prepared_folder
    from trackmate_compare.entrants import baseline_name, entrants_from
    from trackmate_compare.jobs import run_jobs
    from trackmate_compare.runs import Plan, execute
    from trackmate_compare.sources import Sources
    from trackmate_compare.suites import Design
    from trackmate_compare.tuning import DEFAULT_BUDGET

    options = {key: value for key, value in options.items() if value is not None}
    design = Design.from_options(options)
    movie_options = {k: v for k, v in options.items() if k in MovieOptions.model_fields}
    shared = {k: v for k, v in options.items() if k not in {*movie_options, *Design.model_fields}}
    sources = Sources(movie_options, design)
    others = planning.labelled_results(results if isinstance(results, Mapping) else _list(results))
    chosen = planning.chosen_suite(
        str(suite or ""), _list(movie), _list(truth), others, sources, design
    )
    specs = _list(methods) or (chosen.methods and [baseline_name(fiji), *chosen.methods])
    entrants = entrants_from(map(str, specs), shared, fiji)
    calibration = planning.check_entrants(entrants, chosen.cases[0])
    tuned = tune if isinstance(tune, bool) else _list(tune)
    budget = DEFAULT_BUDGET if budget is None else budget
    plan = Plan(
        suite=chosen,
        entrants=entrants,
        results={k: planning.read_results(v, chosen.cases, sources) for k, v in others.items()},
        shared=shared,
        tuning=planning.chosen_tuning(tuned, tune_on, budget, entrants, sources),
        gate=_gate(gate, calibration),
    )
    inputs = [*sources.paths, *(file for entrant in entrants for file in entrant.files)]
    store = prepared_folder(output, inputs) / STORE if output else None
    runs = execute(plan, partial(run_jobs, store=store, workers=workers, scheduler=scheduler))
    comparison = Comparison(plan, runs, inputs)
    if output:
        comparison.write(output)
    return comparison


def _gate(gate: float | str, calibration: Calibration) -> float:
    return scores.checked_gate(calibration.to_pixels(gate) if isinstance(gate, str) else gate)


def _list(items: Any) -> list[Any]:
    if items is None:
        return []
    return list(items) if isinstance(items, list | tuple) else [items]


def _scale_of(tracks: Any) -> dict[str, float]:
    """Return the scene's options that give its movie the tracks' calibration, where known."""
    calibration, scale = tracks.calibration, {}
    if formats.has_pixel_size(tracks) and (micrometres := calibration.micrometres_per_unit):
        scale["pixel_nm"] = 1000 * micrometres * calibration.pixel_width
        scale["slice_nm"] = 1000 * micrometres * calibration.voxel_depth
    if seconds := calibration.seconds_per_unit:
        scale["interval_ms"] = 1000 * seconds * calibration.frame_interval
    return scale

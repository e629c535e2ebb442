"""From what a user asks for to a checked plan."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from trackers.calibration import Calibration
from trackers.errors import SpotlinkError
from trackers.result import Result
from trackmate_compare.cases import Case
from trackmate_compare.entrants import (
    OWN_BASELINE,
    REAL_BASELINE,
    Entrant,
    labelled,
    split_methods,
)
from trackmate_compare.runs import Tuning
from trackmate_compare.sources import NAME_FIELD, Sources
from trackmate_compare.suites import SUITES, Design, Suite, named_suite

ON_SCORED, ON_TWINS = "scored", "twins"


def chosen_suite(
    name: str | None,
    movies: Sequence[Any],
    truths: Sequence[Any],
    results: Mapping[str, Any],
    sources: Sources,
    design: Design,
) -> Suite:
    """Return a named suite, or one of the user's own movies, truth or result files."""
    if name and (movies or truths):
        raise SpotlinkError("Give either --suite or your own movies and truth, not both.")
    if name and (name.lower() in SUITES or not Path(name).is_dir()):
        return named_suite(name, design)
    if name or movies or (truths and not results):
        cases = sources.cases([name] if name else movies, truths)
    elif results:
        return Suite(
            name="", cases=sources.cases_without_movies(truths, results.values()), methods=()
        )
    else:
        raise SpotlinkError("Give a movie, or a suite such as --suite quick.")
    n_rendered = sum(case.scene is not None for case in cases)
    if not n_rendered and design.model_fields_set - {"seed"}:
        raise SpotlinkError(
            "--size, --frames, --snr, --density, --sigma and --repeats shape simulated movies. "
            "Leave them out for your own."
        )
    about = f"{n_rendered} of the movies are simulated from given true tracks."
    return Suite(name="", cases=cases, about=about if n_rendered else "")


def labelled_results(results: Mapping[str, Any] | Sequence[Any]) -> dict[str, Any]:
    """Give each of other tools' results a label: from ``LABEL=FILE``, or else the file's name."""
    if isinstance(results, Mapping):
        return dict(results)
    by_label = {}
    for number, source in enumerate(results, start=1):
        label = f"result {number}"
        if isinstance(source, str | Path):
            given, source = labelled(str(source))
            path = Path(source)
            label = given or (path.parent.name if path.stem == NAME_FIELD else "") or path.name
        if label in by_label:
            raise SpotlinkError(f"Two results are called {label!r}. Label them, as in NAME=FILE.")
        by_label[label] = source
    return by_label


def read_results(source: Any, cases: Sequence[Case], sources: Sources) -> list[Result | str]:
    """Read one tool's result for each case. One that is missing among several is a failed cell."""
    if len(cases) > 1 and not (isinstance(source, str | Path) and NAME_FIELD in str(source)):
        raise SpotlinkError(
            f"With several movies, put {NAME_FIELD} in a result's path where each movie's name "
            f"goes, as in other/{NAME_FIELD}.xml."
        )
    results: list[Result | str] = []
    for case in cases:
        try:
            results.append(sources.result(source, case))
        except SpotlinkError as error:
            results.append(str(error))
    if all(isinstance(result, str) for result in results):
        raise SpotlinkError(results[0])
    return results


def check_entrants(entrants: Sequence[Entrant], case: Case) -> Calibration:
    """Refuse a bad option now, and not as a failure in every cell. Return the case's scale."""
    movie = case.open()[0]
    if movie is None:
        if entrants:
            raise SpotlinkError("Methods need a movie to run on. Give one, or leave out --method.")
        return case.calibration or Calibration()
    for entrant in entrants:
        entrant.check(movie.calibration)
    return movie.calibration


def chosen_tuning(
    tune: bool | Sequence[str], on: Any, budget: int, entrants: Sequence[Entrant], sources: Sources
) -> Tuning:
    """Settle which entrants are tuned: all, or those named by label or by method."""
    if not tune and str(on) == ON_SCORED:
        return Tuning()
    labels = [entrant.label for entrant in entrants]
    if not labels:
        raise SpotlinkError("Result files cannot be tuned. Give a movie for the methods to run on.")
    if tune and tune is not True:
        labels = [label for spec in tune for label in _labels_for(spec, entrants)]
    if isinstance(on, str) and on in (ON_SCORED, ON_TWINS):
        return Tuning(labels=labels, budget=budget, on_twins=on == ON_TWINS)
    movies = on if isinstance(on, list | tuple) else [on]
    return Tuning(labels=labels, budget=budget, cases=sources.cases(movies))


def _labels_for(spec: str, entrants: Sequence[Entrant]) -> list[str]:
    labels = []
    for name in split_methods(spec):
        # `trackmate` means the TrackMate row, whichever that is.
        methods = [name.lower(), OWN_BASELINE] if name.lower() == REAL_BASELINE else [name.lower()]
        choices = [[entrant.label for entrant in entrants if entrant.label == name]]
        choices += [[e.label for e in entrants if e.method == method] for method in methods]
        if not any(choices):
            raise SpotlinkError(
                f"Cannot tune {name}: it is not among the methods compared, which are "
                f"{', '.join(entrant.label for entrant in entrants)}."
            )
        labels += next(choice for choice in choices if choice)
    return labels

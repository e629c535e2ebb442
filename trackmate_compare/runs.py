"""Running a comparison: every entrant on every case, at its defaults and tuned."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from trackers.errors import SpotlinkError
from trackers.result import Result
from trackmate_compare.cases import Case
from trackmate_compare.entrants import OWN_BASELINE, REAL_BASELINE, Entrant
from trackmate_compare.jobs import Job, Outcome
from trackmate_compare.scores import GATE
from trackmate_compare.suites import Suite
from trackmate_compare.trials import judge_result, run_trial
from trackmate_compare.tuning import DEFAULT_BUDGET, tune

DEFAULT, TUNED = "default", "tuned"
MIN_LENGTH = 3
Runner = Callable[..., list[Outcome]]


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """Which entrants to tune, and on what.

    Attributes
    ----------
    labels : sequence of str
    budget : int
        Trials for each search.
    on_twins : bool
        Tune each simulated case on a twin of it.
    cases : sequence of Case
        Tune once on all of these. With neither this nor `on_twins`, each case tunes itself.
    """

    labels: Sequence[str] = ()
    budget: int = DEFAULT_BUDGET
    on_twins: bool = False
    cases: Sequence[Case] = ()


@dataclass(frozen=True, kw_only=True)
class Plan:
    """All that a comparison will do.

    Attributes
    ----------
    suite : Suite
    entrants : sequence of Entrant
    results : mapping
        For each other tool's label, its result on each case, or why there is none.
    shared : mapping
        Options that the user set for every method. Tuning leaves them alone.
    tuning : Tuning
    gate : float
    """

    suite: Suite
    entrants: Sequence[Entrant]
    results: Mapping[str, Sequence[Result | str]] = field(default_factory=dict)
    shared: Mapping[str, Any] = field(default_factory=dict)
    tuning: Tuning = field(default_factory=Tuning)
    gate: float = GATE

    def __post_init__(self) -> None:
        labels = self.labels
        if twice := next((label for label in labels if labels.count(label) > 1), None):
            raise SpotlinkError(f"Two rows are called {twice!r}. Label one, as in NAME={twice}.")
        cases = self.suite.cases
        lacking = [case.name for case in cases if not case.has_truth]
        if lacking and len(lacking) < len(cases):
            raise SpotlinkError(
                f"{lacking[0]} has no truth, while other movies have. Put {lacking[0]}.truth.csv "
                "beside it, or compare it on its own."
            )
        if lacking and len(labels) < 2:
            raise SpotlinkError("With no truth, methods are compared with each other. Give two.")
        if self.tuning.labels:
            self._check_tuning()

    def _check_tuning(self) -> None:
        tuning = self.tuning
        if tuning.budget < 1:
            raise SpotlinkError(f"--budget must be 1 or more, not {tuning.budget}.")
        if not all(case.has_truth for case in tuning.cases or self.suite.cases):
            raise SpotlinkError(
                "Tuning needs true tracks. Give --truth, or --tune-on with movies that have them."
            )
        if tuning.on_twins and any(
            c.scene is None or c.truth is not None for c in self.suite.cases
        ):
            raise SpotlinkError(
                "Only a named suite's movies have twins. Give --tune-on a folder of other movies."
            )

    @property
    def labels(self) -> list[str]:
        """The rows, in order."""
        return [*(entrant.label for entrant in self.entrants), *self.results]

    @property
    def has_truth(self) -> bool:
        """Whether there will be scores, and not only agreement."""
        return self.suite.cases[0].has_truth

    @property
    def min_length(self) -> int:
        """Fewest observed spots in a track, for all."""
        return int(self.shared.get("min_length", MIN_LENGTH))

    @property
    def baseline(self) -> Entrant | None:
        """The TrackMate row: the real one if it is there, else ``log-lap``."""
        by_method = {entrant.method: entrant for entrant in reversed(self.entrants)}
        return by_method.get(REAL_BASELINE) or by_method.get(OWN_BASELINE)


@dataclass(frozen=True)
class Run:
    """One cell of the tables: a row on a case, at `DEFAULT` or `TUNED` settings.

    Attributes
    ----------
    saved : dict
        For a tuned run, the options that repeat it.
    """

    case: Case
    label: str
    mode: str
    outcome: Outcome
    saved: dict[str, Any] = field(default_factory=dict)


def execute(plan: Plan, runner: Runner) -> list[Run]:
    """Carry out a plan through `runner`, which is `run_jobs` with its store and workers set."""
    alike = {"min_length": plan.min_length, "fill_gaps": True}
    entrants = [entrant.beneath(alike) for entrant in plan.entrants]
    searches = _tuned_options(plan, entrants, runner)
    runs: list[Run] = []
    jobs: dict[int, Job] = {}

    def add(run: Run, function: Callable[..., Any], **arguments: Any) -> None:
        if run.outcome.error is None:
            arguments |= {"case": run.case, "gate": plan.gate}
            jobs[len(runs)] = Job(function, arguments, group=run.case.name)
        runs.append(run)

    for number, case in enumerate(plan.suite.cases):
        for entrant in entrants:
            add(Run(case, entrant.label, DEFAULT, Outcome()), run_trial, entrant=entrant)
        for label, results in plan.results.items():
            found = results[number]
            run = Run(
                case, label, DEFAULT, Outcome(error=found if isinstance(found, str) else None)
            )
            add(run, judge_result, found=found, min_length=plan.min_length)
        for entrant in entrants:
            if search := searches.get((case.name, entrant.label)):
                options = entrant.options | search.value.get("options", {})
                saved = {"method": entrant.method} | case.movie_options | options
                run = Run(case, entrant.label, TUNED, search, {} if search.error else saved)
                add(run, run_trial, entrant=replace(entrant, options=options))
    for index, outcome in zip(jobs, runner(list(jobs.values()), label="Tracking"), strict=True):
        runs[index] = replace(runs[index], outcome=outcome)
    return runs


def _tuned_options(
    plan: Plan, entrants: Sequence[Entrant], runner: Runner
) -> dict[tuple[str, str], Outcome]:
    """Return the outcome of the search that serves each case and tuned entrant."""
    tuning, cases = plan.tuning, plan.suite.cases
    if tuning.cases:
        lessons = [(list(tuning.cases), cases)]
    else:
        lessons = [([case.twin() if tuning.on_twins else case], [case]) for case in cases]
    jobs, served = [], []
    for examples, scored in lessons:
        for entrant, given in zip(entrants, plan.entrants, strict=True):
            if entrant.label in tuning.labels:
                arguments = {"cases": examples, "entrant": entrant, "fixed": sorted(given.options)}
                jobs.append(Job(tune, arguments | {"budget": tuning.budget, "gate": plan.gate}))
                served.append([(case.name, entrant.label) for case in scored])
    outcomes = runner(jobs, label="Tuning")
    return {key: outcome for keys, outcome in zip(served, outcomes, strict=True) for key in keys}

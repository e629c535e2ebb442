"""Named sets of simulated movies, each with the methods and tables that it is meant for."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Any, ClassVar

from pydantic import Field, StringConstraints

from trackers.errors import SpotlinkError
from trackers.result import Result
from trackers.settings import Listed, Settings
from trackmate_compare.cases import Case
from trackmate_compare.entrants import REAL_BASELINE, usual_methods
from trackmate_compare.simulation import preset, preset_for_tracks
from trackmate_compare.simulation.motion import overlaid
from trackmate_compare.simulation.presets import DENSITIES

SCENARIOS = ("vesicle", "receptor", "microtubule", "virus")
MOTIONS = ("brownian", "switching", "directed")
_SNRS = (1, 2, 4, 7)
# Given tracks count as the low density; the challenge's others are 5 and 10 times that.
_COPIES = dict(zip(DENSITIES, (1, 5, 10), strict=True))
_SEEDS_PER_SUITE = 100_000
_STAND_INS = "The movies are simulated stand-ins, not {}'s own."


class Design(Settings):
    """A user's changes to a suite. What is None or empty stays as the suite has it."""

    name: ClassVar[str] = "compare"

    seed: int = Field(0, ge=0, le=10**6, description="Another seed gives fresh movies.")
    size: int | None = Field(None, ge=16, description="Width and height.")
    frames: int | None = Field(None, ge=2, description="Number of frames.")
    snr: Annotated[list[float], Listed] = Field([])
    density: Annotated[list[Annotated[str, StringConstraints(to_lower=True)]], Listed] = Field([])
    sigma: Annotated[list[float], Listed] = Field([])
    repeats: int = Field(1, ge=1, le=1000, description="Movies for each combination.")

    def grid(self, scenarios: Iterable[str], **usual: Sequence[Any]) -> list[dict[str, Any]]:
        """Return every combination of scenario and levels, with the user's levels where given."""
        levels: dict[str, Any] = {"scenario": scenarios, "repeat": range(self.repeats)}
        for factor in ("density", "sigma", "snr"):
            if chosen := getattr(self, factor) or usual.get(factor):
                levels[factor] = dict.fromkeys(chosen)
        return [dict(zip(levels, row, strict=True)) for row in itertools.product(*levels.values())]

    def cases(
        self, grid: Iterable[dict[str, Any]], tracks: Result | None = None, **usual: Any
    ) -> list[Case]:
        """Make a case for each cell of a grid: from its preset, or by rendering `tracks`."""
        sizes = {key: getattr(self, key) for key in ("size", "frames") if getattr(self, key)}
        cases, crowded = [], cache(overlaid)
        for number, cell in enumerate(grid, start=1):
            name = cell["scenario"]
            levels = {key: cell[key] for key in ("snr", "density", "sigma") if key in cell}
            options: dict[str, Any] = (
                usual | sizes | levels | {"seed": self.seed * _SEEDS_PER_SUITE + number}
            )
            if tracks is None:
                scene, truth = preset(name, **options), None
            else:
                look = next((scenario for scenario in SCENARIOS if scenario in name.lower()), None)
                scene = preset_for_tracks(look, tracks.ndim, **options)
                truth = crowded(tracks, _COPIES[cell.get("density", "low")])
            words = [v if key == "density" else f"{key}{v:g}" for key, v in levels.items()]
            words += [str(cell["repeat"] + 1)] * (self.repeats > 1)
            factors = {"scenario": name} | levels
            cases.append(
                Case(name="-".join([name, *words]), scene=scene, truth=truth, factors=factors)
            )
        return cases


@dataclass(frozen=True, kw_only=True)
class View:
    """A further table of mean scores: some of the methods, on one scenario or on all.

    Attributes
    ----------
    name, title : str
    labels : sequence of str
        `REAL_BASELINE` stands for whichever TrackMate row there is.
    scenario : str or None
    context : str
        What the paper found on its own movies.
    """

    name: str
    title: str
    labels: Sequence[str]
    scenario: str | None = None
    context: str = ""


@dataclass(frozen=True, kw_only=True)
class Suite:
    """Cases, and how they are usually compared.

    Attributes
    ----------
    name : str
    cases : list of Case
    methods : sequence of str
        Besides TrackMate.
    about : str
        Where the movies are from, for every table's note.
    context : str
        Published figures, for the note under the table of P_track.
    views : sequence of View
    """

    name: str
    cases: list[Case]
    methods: Sequence[str] = field(default_factory=usual_methods)
    about: str = ""
    context: str = ""
    views: Sequence[View] = ()


def named_suite(name: str, design: Design) -> Suite:
    """Build one of `SUITES`."""
    if name.lower() not in SUITES:
        raise SpotlinkError(
            f"There is no suite or folder {name!r}. Choose from {', '.join(SUITES)}."
        )
    return SUITES[name.lower()](design)


def rendered(name: str, tracks: Result, design: Design) -> list[Case]:
    """Make movies of given tracks at several SNRs, looking like the scenario in `name` if any."""
    return design.cases(design.grid([name], snr=_SNRS), tracks)


def _quick(design: Design) -> Suite:
    grid = design.grid(["switching"], density=("low", "high"), snr=(2, 4, 7))
    cases = design.cases(grid, size=128, frames=25)
    return Suite(name="quick", cases=cases, about="The movies are small simulations.")


def _godinez(design: Design) -> Suite:
    linkers = ("gnn", "kalman", "mpf", "ipf")
    return Suite(
        name="godinez",
        cases=design.cases(design.grid(f"godinez-{number}" for number in range(1, 10))),
        methods=[f"{detector}-{linker}" for detector in ("sef", "gaussfit") for linker in linkers],
        about=_STAND_INS.format("Godinez et al."),
        context="For context only, the paper's means on its own movies with GNN, Kalman, MPF and "
        "IPF are 67.33, 72.93, 59.29 and 74.68 after SEF, and 60.63, 72.71, 54.39 and 78.74 after "
        "GaussFit.",
    )


def _dmitrieva(design: Design) -> Suite:
    full, no_cnn = "mssef-cnn-bn", "mssef-cnn-bn:no-cnn"
    reduced = [
        f"{full}:topology=no-{node}" for node in ("speed", "orientation", "intensity", "gap")
    ]
    paper = "For context only, the paper's RMSE, alpha, beta and JSC on its own movies are "
    views = [
        View(
            name="against-trackmate",
            title="The method and TrackMate (the paper's Table 1)",
            labels=[full, REAL_BASELINE],
            context=paper + "1.39, 0.70, 0.49 and 0.46, and TrackMate's 7.39, 0.14, 0.08 and 0.2.",
        ),
        View(
            name="topology-spinning-disk",
            title="Network topologies, spinning disk (the paper's Table 2)",
            labels=[full, *reduced],
            scenario="spinning-disk",
            context=paper + "1.63, 0.69, 0.56 and 0.57 with the full network.",
        ),
        View(
            name="topology-airyscan",
            title="Network topologies, Airyscan (the paper's Table 3)",
            labels=[full, *reduced],
            scenario="airyscan",
            context=paper + "1.16, 0.68, 0.39 and 0.33 with the full network.",
        ),
        View(name="cnn", title="With and without the CNN", labels=[full, no_cnn]),
    ]
    # The paper has three movies from each microscope.
    design = design.model_copy(update={"repeats": 3 * design.repeats})
    return Suite(
        name="dmitrieva",
        cases=design.cases(design.grid(["spinning-disk", "airyscan"])),
        methods=[full, *reduced, no_cnn],
        about=_STAND_INS.format("Dmitrieva et al."),
        views=views,
    )


def _challenge(design: Design) -> Suite:
    grid = design.grid(SCENARIOS, density=DENSITIES, snr=_SNRS)
    return Suite(
        name="challenge",
        cases=design.cases(grid, size=256, frames=50),
        about=_STAND_INS.format("the 2012 Particle Tracking Challenge"),
    )


def _sweep(design: Design) -> Suite:
    """Cross SNR, density and sigma, with motion in a Latin square that three repeats complete."""
    grid = design.grid(MOTIONS[:1], density=DENSITIES, sigma=(1, 2, 4), snr=_SNRS)
    factors = ("repeat", "density", "sigma", "snr")
    levels = {factor: list(dict.fromkeys(cell[factor] for cell in grid)) for factor in factors}
    for cell in grid:
        turn = sum(levels[factor].index(cell[factor]) for factor in factors)
        cell["scenario"] = MOTIONS[turn % len(MOTIONS)]
    cases = design.cases(grid, size=192, frames=50, brightness_spread=0.15, gain=2, read_noise=2)
    return Suite(name="sweep", cases=cases, about="The movies are simulated.")


SUITES: dict[str, Callable[[Design], Suite]] = {
    "quick": _quick,
    "godinez": _godinez,
    "dmitrieva": _dmitrieva,
    "challenge": _challenge,
    "sweep": _sweep,
}

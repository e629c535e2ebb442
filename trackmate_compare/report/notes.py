"""What a reader must know about a table's numbers. Each table carries its own."""

import pandas as pd

from trackers.settings import flag
from trackmate_compare.digests import digest
from trackmate_compare.entrants import REAL_BASELINE
from trackmate_compare.runs import DEFAULT, Plan


def provenance(plan: Plan) -> str:
    """Say which TrackMate the TrackMate row is, and where the movies are from."""
    baseline = plan.baseline
    if baseline is None:
        row = "No TrackMate was run."
    elif baseline.method == REAL_BASELINE:
        version = baseline.files[-1].stem.replace("_", "").replace("-", " ", 1)
        row = f"The TrackMate row ({baseline.label}) is the real {version}, run in Fiji."
    else:
        row = "The TrackMate row is not the real one but log-lap, spotlink's own LoG and LAP"
        row += "." if baseline.label == baseline.method else f" ({baseline.label})."
    return f"{row} {plan.suite.about}".strip()


def settings_note(plan: Plan, mode: str) -> str:
    """Say how the settings were chosen."""
    if mode == DEFAULT:
        given = {key: value for key, value in plan.shared.items() if key != "min_length"}
        options = ", ".join(f"{flag(key)} {value}" for key, value in given.items())
        return (
            f"Every row has its gaps filled and tracks of at least {plan.min_length} spots. Other "
            "settings are each method's own defaults and estimates"
            + (f", but for {options}." if options else ".")
            + _own_terms(plan)
        )
    tuning = plan.tuning
    if tuning.cases:
        scored = {digest(case) for case in plan.suite.cases}
        seen = sum(digest(case) in scored for case in tuning.cases)
        movies = "movie" if len(tuning.cases) == 1 else "movies"
        where = f"on {len(tuning.cases)} {'' if seen else 'separate '}{movies}"
        where += f", of which {seen} also scored, which flatters it" * bool(seen)
        where += "; one set of settings then served every movie"
    elif tuning.on_twins:
        where = "on a separate simulation of each scene, with another seed"
    else:
        where = "on the scored movie itself, against its truth, which flatters it"
    return f"Each tuned method had {tuning.budget} trials to find its best beta, {where}."


def failure_note(scores: pd.DataFrame) -> str:
    """Say how failures count, if there were any."""
    return "A failed run counts as 0 in the means." if scores["failed"].any() else ""


def _own_terms(plan: Plan) -> str:
    own = [
        entrant.label
        for entrant in plan.entrants
        if int(entrant.options.get("min_length", plan.min_length)) != plan.min_length
        or entrant.options.get("fill_gaps", True) is not True
    ]
    return f" These set their own gap filling or length: {', '.join(own)}." if own else ""

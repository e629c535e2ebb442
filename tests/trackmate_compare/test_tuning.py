import pandas as pd
import pytest

from trackers.detection.log import LogDetector
from trackmate_compare.cases import Case
from trackmate_compare.entrants import Entrant
from trackmate_compare.simulation import preset
from trackmate_compare.sources import Sources
from trackmate_compare.suites import Design
from trackmate_compare.trials import run_trial
from trackmate_compare.tuning import DEFAULT_BUDGET, tune

CASE = Case(name="dim", scene=preset(size=64, frames=15, particles=8, snr=2.5))


def entrant(method="log-lap", **options):
    return Entrant(label=method, method=method, options={"fill_gaps": True} | options)


@pytest.mark.parametrize("method", ["log-lap", "sef-gnn"])
def test_a_fresh_run_gives_the_beta_that_the_search_promised(method):
    search = tune([CASE], entrant(method), 20, 5.0, [])
    tuned = run_trial(CASE, entrant(method, **search["options"]), 5.0)["scores"]["beta"]
    assert search["trials"] == 20
    assert tuned == pytest.approx(search["beta"])
    assert tuned > run_trial(CASE, entrant(method), 5.0)["scores"]["beta"]


def test_one_detection_serves_every_threshold_and_fixed_options_stay(monkeypatch):
    detect, movies = LogDetector.detect, []
    monkeypatch.setattr(LogDetector, "detect", lambda d, m: movies.append(len(m)) or detect(d, m))
    options = tune([CASE], entrant(radius=2, min_length=5), 25, 5.0, ["radius", "min_length"])
    assert movies.count(15) == 2  # the defaults, and the candidates
    assert options["options"].get("radius", 2) == 2 and options["options"]["min_length"] == 5


@pytest.mark.parametrize("name", ["brownian-sparse-snr2", "membranes-golgi"])
def test_tuned_log_lap_is_as_good_as_tuned_trackmate(shared, name):
    reference = pd.read_csv(shared / "scenes" / "trackmate-tuned.csv", index_col=[0, 1])
    cases = Sources({}, Design()).cases([shared / "scenes" / f"{name}.tif"])
    beta = tune(cases, entrant(), DEFAULT_BUDGET, 5.0, [])["beta"]
    assert beta > reference.loc[(name, "lap"), "beta"] - 0.02

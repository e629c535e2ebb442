import pandas as pd
import pytest

import spotlink
from bridge.fiji.installation import find
from trackers import methods
from trackers.errors import SpotlinkError
from trackmate_compare.comparison import Comparison
from trackmate_compare.digests import digest
from trackmate_compare.entrants import entrants_from, usual_methods
from trackmate_compare.jobs import _execute
from trackmate_compare.runs import Plan, Tuning, execute
from trackmate_compare.suites import SUITES, Design, named_suite, rendered


def in_this_process(jobs, label):
    return [_execute(job, 1) for job in jobs]


def compared(name, specs, tuning=None, **design):
    suite = named_suite(name, Design(size=48, frames=8, **design))
    plan = Plan(suite=suite, entrants=entrants_from(specs, {}), tuning=tuning or Tuning())
    return Comparison(plan, execute(plan, in_this_process))


def test_methods_take_labels_and_options():
    specs = ["LOG-LAP,wide=log-lap:radius=4:link-penalties=quality=1,x=2,sef-gnn:no-median:median"]
    plain, wide, flagged = entrants_from(specs, {"max_distance": 7, "radius": 2})
    assert (plain.label, plain.options) == ("log-lap", {"max_distance": 7, "radius": 2})
    assert (wide.label, wide.options["radius"]) == ("wide", "4")
    assert wide.options["link_penalties"] == "quality=1,x=2"
    assert flagged.options["median"] is True
    assert len(entrants_from(["all"], {})) == len(methods.METHODS)
    with pytest.raises(SpotlinkError, match="none of these methods"):
        entrants_from(["log-lap"], {"samples": 5})


def test_a_new_linker_joins_the_usual_methods(monkeypatch):
    monkeypatch.setitem(methods.LINKERS, "new", "somewhere:NewLinker")
    assert "log-new" in usual_methods()


@pytest.mark.parametrize("name", SUITES)
def test_suites_have_distinct_movies_and_valid_methods(name):
    suite, fresh = (named_suite(name, Design(seed=seed)) for seed in (0, 1))
    assert len({case.name for case in suite.cases}) == len(suite.cases)
    assert len({case.scene.seed for case in suite.cases + fresh.cases}) == 2 * len(suite.cases)
    assert digest(suite.cases) != digest(fresh.cases)
    for entrant in entrants_from(suite.methods, {}):
        entrant.check(suite.cases[0].scene.calibration)


def test_the_sweep_balances_motion_and_three_repeats_complete_it():
    once, thrice = (
        pd.DataFrame(case.factors for case in named_suite("sweep", Design(repeats=n)).cases)
        for n in (1, 3)
    )
    for factor in ("snr", "density", "sigma"):
        assert once.value_counts(["scenario", factor]).nunique() == 1
    assert len(thrice.drop_duplicates()) == 3 * 4 * 3 * 3


def test_given_tracks_are_overlaid_to_reach_a_density():
    _, tracks = spotlink.simulate("brownian", size=64, frames=20, particles=4)
    low, high = rendered("own", tracks, Design(snr=[4], density=["low", "high"]))
    assert low.truth is tracks
    assert len(high.truth.spots.drop_duplicates(["frame", "x", "y"])) == 10 * len(tracks.spots)
    sources, targets = high.truth.link_rows()
    assert set(high.truth.frames()[targets] - high.truth.frames()[sources]) == {1}
    assert abs(high.truth.positions()[targets] - high.truth.positions()[sources]).max() < 8


def test_a_failing_method_is_a_marked_cell_and_labels_stay_text(tmp_path):
    comparison = compared("quick", ["log-lap", "@<i>$x=log-lap:radius=400"], snr=[4, 7])
    tables = comparison.tables
    assert tables["summary-default"].frame["beta"].tolist()[1] == "failed"
    assert tables["beta-default"].frame.loc["Mean", "log-lap"] > 0.4
    assert "radius of 400" in tables["failures"].frame["Reason"].iloc[0]
    for name in tables.keys() - {"failures"}:
        assert "not the real one but log-lap" in tables[name].note
    page = comparison.write(tmp_path).read_text()
    assert "<i>" not in page and "@&lt;i&gt;$x" in page
    assert 'data-name="curves"' in page and 'data-name="overlay-1"' in page
    assert 'src="http' not in page
    assert "'@<i>$x" in (tmp_path / "scores.csv").read_text()


def test_tuned_rows_are_apart_from_defaults_and_say_what_they_were_tuned_on():
    tuning = Tuning(labels=["log-lap"], budget=5, on_twins=True)
    tables = compared("quick", ["log-lap,sef-gnn"], tuning, snr=[4]).tables
    assert list(tables["summary-default"].frame.index) == ["log-lap", "sef-gnn"]
    assert list(tables["summary-tuned"].frame.index) == ["log-lap"]
    assert "separate simulation" in tables["summary-tuned"].note
    paired, default, tuned = (
        tables[n].frame for n in ("paired-tuned", "beta-default", "beta-tuned")
    )
    gain = default.loc["Mean", "sef-gnn"] - tuned.loc["Mean", "log-lap"]
    assert paired.loc["sef-gnn", "beta"] == pytest.approx(gain)


def test_the_dmitrieva_suite_gives_the_papers_tables():
    methods = ["log-lap", *named_suite("dmitrieva", Design()).methods]
    comparison = compared("dmitrieva", methods)
    sizes = {name: len(table.frame) for name, table in comparison.tables.items()}
    wanted = {"against-trackmate": 2, "topology-spinning-disk": 5, "topology-airyscan": 5, "cnn": 2}
    assert wanted.items() <= sizes.items() and "failures" not in sizes
    assert "stand-ins" in comparison.tables["cnn"].note


def test_the_real_trackmate_is_named_as_such_and_scores_like_log_lap():
    pytest.importorskip("imagej")
    if find() is None:
        pytest.skip("there is no Fiji; set SPOTLINK_FIJI")
    comparison = spotlink.compare(
        suite="quick", methods="trackmate,log-lap", snr=7, density="low", workers=1
    )
    real, own = comparison.scores["beta"]
    assert real == pytest.approx(own, abs=0.01)
    assert "is the real TrackMate" in comparison.tables["summary-default"].note

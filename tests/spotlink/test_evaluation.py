import json

import numpy as np
import pandas as pd
import pytest

import spotlink

SMALL = ["--size", 64, "--frames", 12, "--snr", 7, "--particles", 5]


@pytest.fixture
def folder(tmp_path, monkeypatch, run_cli):
    """A working folder with a.tif and a.truth.csv, and no Fiji."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SPOTLINK_FIJI", raising=False)
    monkeypatch.setattr("trackmate_compare.entrants.find", lambda: None)
    assert run_cli("simulate", "-o", "a.tif", *SMALL).exit_code == 0
    return tmp_path


@pytest.mark.parametrize("scene", ["vesicle", "virus"])
def test_the_written_movie_and_truth_are_the_simulation(tmp_path, scene):
    movie, truth = spotlink.simulate(scene, tmp_path / "m.tif", size=48, frames=5, density="high")
    opened, read = spotlink.open_movie(tmp_path / "m.tif"), spotlink.read(tmp_path / "m.truth.csv")
    assert np.array_equal(list(opened), list(movie))
    assert opened.calibration.voxel_size(3) == pytest.approx(movie.calibration.voxel_size(3))
    assert opened.calibration.frame_interval == pytest.approx(0.1)
    assert spotlink.score(truth, read).beta == pytest.approx(1, abs=1e-4)


def test_given_tracks_keep_their_extent_whatever_the_scene():
    tracks = pd.DataFrame({"track_id": 1, "frame": [0, 1, 150], "x": [5, 6, 700], "y": 9})
    movie, truth = spotlink.simulate("vesicle", tracks=tracks)
    assert (len(movie), movie.frame_shape, len(truth.spots)) == (151, (10, 701), 151)


def test_the_official_cases_through_the_command(shared, run_cli):
    cases = shared / "scorer-cases"
    for name, expected in json.loads((cases / "expected.json").read_text()).items():
        run = run_cli("score", cases / f"{name}.gt.xml", cases / f"{name}.cand.xml", "--json")
        scores = json.loads(run.stdout)
        for key in ("alpha", "beta") if name == "tie_with_dummy" else expected:
            assert scores[key] == pytest.approx(expected[key], abs=1e-6), (name, key)


def test_scoring_across_units(folder):
    spotlink.write("a.truth.csv", "microns.xml", "tracks")
    assert spotlink.score("a.truth.csv", "microns.xml").rmse < 1e-3
    assert spotlink.score("microns.xml", "a.truth.csv", gate="1nm").beta > 0.9
    assert spotlink.score("microns.xml", "microns.xml", pixel_size="0.1um").beta == 1
    with pytest.raises(spotlink.SpotlinkError, match="--pixel-size"):
        spotlink.score("microns.xml", "microns.xml")
    with pytest.raises(spotlink.SpotlinkError, match="different images"):
        spotlink.score("a.truth.csv", spotlink.read("a.truth.csv", pixel_size="0.2um"))


def test_tuned_settings_repeat_their_score_and_a_second_run_resumes(folder, run_cli):
    command = ["compare", "a.tif", "--method", "log-lap", "--workers", 1]
    assert "on the scored movie itself" in run_cli(*command, "--tune", "--budget", 8).output
    scores = pd.read_csv("comparison/scores.csv", index_col="settings")
    tracked = spotlink.track("a.tif", settings="comparison/settings/log-lap.json")
    assert spotlink.score("a.truth.csv", tracked).beta == pytest.approx(scores.loc["tuned", "beta"])
    assert "1 of 1 runs were kept" in run_cli(*command).output
    assert not (folder / "comparison/tables/summary-tuned.csv").exists()


def test_another_tools_result_gets_the_same_gap_filling_and_length(folder):
    movie = spotlink.open_movie("a.tif")
    theirs = spotlink.track(movie, "log-lap", threshold=25)
    scores = spotlink.compare(
        movie, "a.truth.csv", "log-lap", results={"other": theirs}, threshold=25, workers=1
    ).scores
    assert scores["beta"][0] == scores["beta"][1] != spotlink.score("a.truth.csv", theirs).beta


def test_without_truth_it_reports_agreement_and_differences(folder):
    spots = spotlink.read("a.truth.csv").spots[["track_id", "frame", "x", "y"]]
    dropped = spots["track_id"] == spots["track_id"][0]
    results = {"all": spots, "fewer": spots[~dropped]}
    comparison = spotlink.compare(results=results, output="out", workers=1)
    share = 1 - (dropped.sum() - 1) / (len(spots) - spots["track_id"].nunique())
    assert comparison.tables["summary-agreement"].frame.loc["all", "fewer"] == pytest.approx(share)
    assert pd.read_csv("out/differences.csv")["only_in"].tolist() == ["reference"] * (
        dropped.sum() - 1
    )


def test_a_folder_gives_its_pairs_and_renders_truth_that_has_no_movie(folder):
    spotlink.write("a.truth.csv", "b.truth.xml", "challenge")
    scores = spotlink.compare(folder, methods="log-lap", snr="4,7", workers=1).scores
    assert scores["movie"].tolist() == ["a", "b-snr4", "b-snr7"]
    assert scores["beta"].min() > 0.4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("simulate cell -o x.tif", "no scene 'cell'"),
        ("simulate -o x.png", "end x.png with .tif"),
        ("simulate -o x.tif --truth x.doc", "which format"),
        ("simulate -o a.tif --tracks a.truth.csv", "never overwritten"),
        ("score a.truth.csv a.truth.csv --gate 0", "gate"),
        ("compare", "Give a movie"),
        ("compare --suite slow", "no suite"),
        ("compare --suite quick --snr high", "--snr"),
        ("compare a.tif --snr 3", "simulated movies"),
        ("compare a.tif --method log-lap:radius=wide", "--radius"),
        ("compare a.tif --method x=log-lap,x=sef-gnn", "Two rows"),
        ("compare a.tif --method log-lap --tune-only auto", "Cannot tune auto"),
        ("compare a.tif --tune-on twins", "twins"),
        ("compare a.tif --result absent.csv", "no file absent.csv"),
        ("compare a.tif a.tif --truth a.truth.csv", "each movie"),
        ("compare a.tif -o a.tif", "it is a file"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(folder, run_cli, arguments, message):
    run = run_cli(*arguments.split())
    assert run.exit_code == 1 and message in run.output
    assert sorted(path.name for path in folder.iterdir()) == ["a.tif", "a.truth.csv"]


def test_someone_elses_report_is_not_overwritten(folder, run_cli):
    (folder / "report.html").write_text("mine")
    assert "would be overwritten" in run_cli("compare", "a.tif", "-o", ".").output
    assert (folder / "report.html").read_text() == "mine"

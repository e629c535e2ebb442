import json
import subprocess
import sys
import time

import pandas as pd
import pytest
import tifffile

import spotlink
from tests.scenes import render, walkers
from trackmate_compare.batch_samples import find_samples

SETTINGS = {"method": "log-lap", "radius": 2, "threshold": 15, "max_distance": 6}
QUICK = {"settings": SETTINGS, "workers": 1, "reports": False, "xml": False}


def write_movie(path, step=1.0, seed=0, calibrated=True):
    path.parent.mkdir(parents=True, exist_ok=True)
    frames = render(walkers(25, spacing=24, step=step, seed=seed), 25, (76, 76), seed=seed)
    metadata = {"axes": "TYX", "finterval": 0.1} | ({"unit": "um"} if calibrated else {})
    scale = (10, 10) if calibrated else None
    tifffile.imwrite(path, frames, imagej=True, resolution=scale, metadata=metadata)


@pytest.fixture
def movies(tmp_path):
    for seed in range(3):
        write_movie(tmp_path / f"movies/untreated/cell{seed}.tif", 1.0, seed)
        write_movie(tmp_path / f"movies/drug/cell{seed}.tif", 0.5, seed + 3)
    return tmp_path / "movies"


def test_did_the_drug_slow_the_virus(run_cli, movies, tmp_path):
    (movies / "drug/broken.tif").write_bytes((movies / "drug/cell0.tif").read_bytes()[:5000])
    write_movie(movies / "drug/in pixels.tif", calibrated=False)
    (tmp_path / "settings.json").write_text(json.dumps(SETTINGS))
    out = tmp_path / "out"
    options = "--settings", tmp_path / "settings.json", "--workers", 1, "--no-reports"
    run = run_cli("batch", movies, "-o", out, *options)

    assert run.exit_code == 1
    assert "6 of 8 movies" in run.output
    errors = pd.read_csv(out / "movies.csv", index_col="movie")["error"].dropna()
    assert "truncated" in errors["drug_broken"]
    assert "measured in px and s" in errors["drug_in_pixels"]
    row = pd.read_csv(out / "comparison.csv", index_col="measure").loc["diffusion_coefficient"]
    assert row[["control", "n_movies", "n_control_movies"]].tolist() == ["untreated", 3, 3]
    assert row["ratio"] == pytest.approx(0.25, abs=0.07)
    assert row["p_value"] < 0.05
    pooled = pd.read_csv(out / "tracks.csv")
    assert pooled["movie"].nunique() == 6
    alone = spotlink.measure(out / "movies/drug_cell1/trackmate.xml").tracks
    assert pooled.query("movie == 'drug_cell1'")["length"].tolist() == pytest.approx(
        alone["length"]
    )
    assert "drug_broken" in (out / "report.html").read_text(encoding="utf-8")


def test_a_killed_run_resumes_with_nothing_lost(movies, tmp_path):
    out = tmp_path / "out"
    program = f"import spotlink; spotlink.batch({str(movies)!r}, {str(out)!r}, **{QUICK})"
    with subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and len(list(out.glob(".spotlink-batch/[!.]*"))) < 2:
            time.sleep(0.002)
        process.kill()
    assert not (out / "tracks.csv").exists()
    finished = len(list(out.glob(".spotlink-batch/[!.]*")))

    assert spotlink.batch(movies, out, **QUICK).n_resumed == finished >= 2
    spotlink.batch(movies, tmp_path / "whole", **QUICK)
    for path in (tmp_path / "whole").rglob("*.csv"):
        assert (out / path.relative_to(tmp_path / "whole")).read_bytes() == path.read_bytes()


def test_nothing_stale_is_served(movies, tmp_path):
    def run(**options):
        return spotlink.batch(movies / "drug", tmp_path / "out", **QUICK, **options)

    assert run().n_resumed == 0
    assert run().n_resumed == 3
    write_movie(movies / "drug/cell0.tif", seed=9)
    (tmp_path / "out/movies/cell1/spots.csv").write_text("corrected")
    assert run().n_resumed == 1
    assert [path.read_text() for path in tmp_path.rglob("*.edited-*")] == ["corrected"]
    dark = run(threshold=1e6)
    assert (dark.n_resumed, len(dark.tracks)) == (0, 0)
    assert len(run().tracks) > 20
    assert len(spotlink.read(tmp_path / "out/movies/cell2/spots.csv").spots) > 100


def test_a_sample_sheet_on_a_dask_cluster(movies, tmp_path):
    distributed = pytest.importorskip("distributed")
    sheet = movies / "samples.csv"
    sheet.write_text(
        "movie,condition,pixel_size,day\ndrug/cell0.tif,=$A^$,200nm,1\nabsent.tif,b,,2\n"
    )
    local = {"n_workers": 1, "threads_per_worker": 1, "processes": False, "dashboard_address": None}
    with distributed.LocalCluster(**local) as cluster:
        done = spotlink.batch(
            sheet, tmp_path / "out", settings=SETTINGS, scheduler=cluster.scheduler_address
        )
    assert list(done.failures) == ["absent"]
    assert done.movies.loc[0, ["pixel_size", "sheet_day"]].tolist() == [0.2, "1"]
    assert pd.read_csv(tmp_path / "out/tracks.csv")["condition"][0] == "'=$A^$"
    assert 'href="movies/cell0/report.html"' in (tmp_path / "out/report.html").read_text("utf-8")
    assert (tmp_path / "out/movies/cell0/report.html").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"radios": 2}, "Did you mean --radius"),
        ({"radius": -1}, "--radius -1"),
        ({"control": "x"}, "drug, untreated"),
    ],
)
def test_bad_options_stop_the_run_before_it_starts(movies, tmp_path, options, message):
    with pytest.raises(spotlink.SpotlinkError, match=message):
        spotlink.batch(movies, tmp_path / "out", **QUICK, **options)
    assert not (tmp_path / "out").exists()


def test_a_folder_with_other_results_is_left_alone(movies, tmp_path):
    with pytest.raises(spotlink.SpotlinkError, match="not from an earlier batch"):
        spotlink.batch(movies, tmp_path, **QUICK)


def test_a_folders_movies_get_conditions_and_distinct_names(tmp_path):
    for name in (
        "a/10.tif",
        "a/2.nd2",
        "a/2.TIF",
        "a/._2.tif",
        "a/x.movie.tif",
        "b/c.zarr/.zgroup",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    found = [(sample.name, sample.condition) for sample in find_samples(tmp_path)]
    assert found == [("a_2", "a"), ("a_2-2", "a"), ("a_10", "a"), ("b_c", "b")]


def test_a_sheet_as_a_spreadsheet_saves_it(tmp_path):
    rows = [
        "Run of May;;;",
        "File;Treatment;Pixel size (µm);Name",
        "a\\1.tif;Drug ;0,16;../up",
        ";;;",
        "2.tif;drug;;",
    ]
    (tmp_path / "sheet.csv").write_text("\r\n".join(rows), encoding="utf-8-sig")
    first, second = find_samples(tmp_path / "sheet.csv")
    assert (first.path, first.name) == (tmp_path / "a/1.tif", "_up")
    assert first.options == {"pixel_size": "0.16um"}
    assert first.condition == second.condition == "Drug"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("movie,condition\na.tif,x\nb.tif,\n", "Row 3 has no condition"),
        ("movie,condition\na.tif,x\n./a.tif,y\n", "Rows 2 and 3 are the same movie"),
        ("frame,x,y\n0,1,2\n", "not a sample sheet"),
        ("movie,condition\n", "holds no movies"),
    ],
)
def test_a_faulty_sheet_is_named(tmp_path, text, message):
    (tmp_path / "sheet.csv").write_text(text)
    with pytest.raises(spotlink.SpotlinkError, match=message):
        find_samples(tmp_path / "sheet.csv")

"""Every format against every other, through the command and the Python API."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile

import spotlink
from bridge import formats
from bridge.formats.names import OUTPUT_FORMATS
from spotlink.files import to_napari, to_trackpy
from tests.tracks import assert_same, branching
from trackers.calibration import Calibration
from trackers.errors import SpotlinkError


def places(result):
    spots = result.spots.dropna(subset="track_id")
    return sorted(spots[["frame", *result.axes]].round(9).itertuples(index=False, name=None))


@pytest.mark.parametrize("depth", [{}, {"z": np.arange(9) / 4}])
@pytest.mark.parametrize("name", ["tracks", "challenge", "napari"])
def test_a_format_without_branches_gets_them_as_tracks(tmp_path, name, depth):
    result = branching(**depth)
    for suffix in OUTPUT_FORMATS[name].suffixes:
        (path,) = spotlink.write(result, tmp_path / f"out{suffix}", name)
        again = spotlink.read(path, pixel_size="0.16,0.2,0.5um")
        assert places(again) == places(result)
        assert again.n_tracks == 5


def test_trackpy_takes_our_table_and_we_take_its():
    trackpy = pytest.importorskip("trackpy")
    table = to_trackpy(branching())
    assert (len(table), table["particle"].nunique()) == (9, 6)
    kept = trackpy.filter_stubs(table, 3)  # which has frame as its index too
    assert spotlink.read(kept).spots["spot_id"].tolist() == [20, 21, 22]


def test_napari_graph_joins_the_branches():
    data, graph = to_napari(branching())
    branch_at = {x: int(track) for track, _, _, x in data}
    trunk, upper, lower, merged = (branch_at[x] for x in (6.0, 7.5, 7.25, 9.0))
    assert graph == {upper: [trunk], lower: [trunk], merged: [upper, lower]}
    assert places(spotlink.read(data)) == places(branching())


def test_an_unknown_pixel_size_keeps_physical_values_and_stays_unknown(run_cli, tmp_path):
    spotlink.write(branching(), tmp_path / "simple.xml", "tracks")
    done = run_cli("convert", tmp_path / "simple.xml", tmp_path / "a.csv", tmp_path / "a.xml")
    assert "no pixel size" in done.output
    assert pd.read_csv(tmp_path / "a.csv")["x_um"].min() == pytest.approx(5.25 * 0.16)
    for name in ("a.csv", "a.xml"):
        assert not formats.has_pixel_size(spotlink.read(tmp_path / name))
        refused = run_cli("convert", tmp_path / name, tmp_path / "rois.zip")
        assert refused.exit_code == 1
        assert "--pixel-size" in refused.output
        run_cli("convert", tmp_path / name, tmp_path / "b.csv", "--pixel-size", "160,200,500nm")
        assert places(spotlink.read(tmp_path / "b.csv")) == places(branching())


def test_spots_in_pixels_keep_them_under_a_new_pixel_size():
    result = spotlink.read(branching(Calibration()), pixel_size=0.1, frame_interval="20ms")
    assert places(result) == places(branching())
    assert (result.calibration.pixel_width, result.calibration.frame_interval) == (0.1, 0.02)


def test_a_movie_gives_its_name_and_any_missing_scale(run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scale = {"resolution": (6.25, 5), "metadata": {"axes": "TYX", "unit": "um", "finterval": 2}}
    tifffile.imwrite("movie.tif", np.zeros((6, 32, 32), np.uint8), imagej=True, **scale)
    spotlink.write(branching(Calibration()), "pixels.csv")
    spotlink.write(branching(), "microns.xml", "tracks")
    for source, interval in (("pixels.csv", 2), ("microns.xml", 0.05)):
        assert run_cli("convert", source, "out.xml", "--movie", "movie.tif").exit_code == 0
        result = spotlink.read("out.xml")
        assert places(result) == places(branching())
        assert (result.origin.path.name, result.calibration.pixel_width) == ("movie.tif", 0.16)
        assert result.calibration.frame_interval == interval
    with pytest.raises(SpotlinkError, match="do not fit"):
        spotlink.read("pixels.csv", movie=np.zeros((2, 32, 32)))


def test_outputs_are_all_or_nothing(tmp_path):
    (tmp_path / "a.csv").write_text("earlier")
    with pytest.raises(SpotlinkError, match="60535"):
        formats.write_all(branching(x=1e5), [tmp_path / n for n in ("a.csv", "a.xml", "a.zip")])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_named_format_leaves_other_suffixes_alone(tmp_path):
    formats.write_all(branching(), [tmp_path / "a.xml", tmp_path / "a.csv"], "challenge")
    assert "TrackContestISBI2012" in (tmp_path / "a.xml").read_text()
    assert_same(spotlink.read(tmp_path / "a.csv"), branching())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["in.csv", "in.csv"], "never overwritten"),
        (["in.csv", "out.txt"], "Cannot tell which format"),
        (["in.csv", "out.xml", "--format", "icy"], "There is no format"),
        (["in.csv", "out.csv", "--format", "challenge"], "ends in .xml"),
        (["in.csv", "out.npy"], "none of the spots is linked"),
        (["in.csv", "out.csv", "--edges", "in.csv"], "--edges goes only with"),
        (["in.csv", "out.csv", "--pixel-size", "0"], "--pixel-size"),
        (["absent.csv", "out.csv"], "There is no file"),
        ([".", "out.csv"], "a folder"),
    ],
)
def test_refusals_leave_nothing(run_cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    Path("in.csv").write_text("frame,x,y\n0,1,2\n")
    done = run_cli("convert", *arguments)
    assert done.exit_code == 1
    assert message in done.output
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_a_pickled_array_is_not_loaded(tmp_path):
    np.save(tmp_path / "objects.npy", np.full((2, 4), None))
    with pytest.raises(SpotlinkError, match="not an array of numbers"):
        spotlink.read(tmp_path / "objects.npy")


def test_help_lists_every_format(run_cli):
    listed = run_cli("convert", "--help").output.split()
    assert set(OUTPUT_FORMATS) <= set(listed)


@pytest.mark.parametrize("name", ["version-1.xml", "version-1.csv", "version-1.zip"])
def test_files_from_earlier_releases_open_whole(name):
    """These files are never written again: a new version of a format gets a new file."""
    columns = {"z": np.arange(9) / 4, "quality": np.arange(9.0), "interpolated": np.arange(9) == 6}
    if not name.endswith(".zip"):
        columns |= {"region": "=cell 1", "track_confidence": [0.5] * 5 + [1.0] * 3 + [np.nan]}
    result = spotlink.read(Path(__file__).parent / "stored" / name)
    assert_same(result, branching(**columns), list(columns)[1:])
    if name.endswith(".xml"):
        assert result.settings["linker"]["options"] == {"max_distance": 6.0}

import json
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import tifffile
from hypothesis import given

import spotlink
from tests.scenes import render, walkers
from tests.tracks import MICRONS, assert_same, branching, link_set, results
from trackers.editing import fill_gaps
from trackers.errors import SpotlinkError
from trackers.result import Result

AWKWARD = 'a "b" <c> & d\n]]> µ\t=1'


def written(result, folder, name="tracks.xml"):
    spotlink.write(result, folder / name)
    return ElementTree.parse(folder / name).getroot()


def table_of(root, tag, *index):
    rows = pd.DataFrame([element.attrib for element in root.iter(tag)])
    return rows.drop(columns="name", errors="ignore").astype(float).set_index(list(index))


def edited(folder, pattern, replacement, count=1):
    path = folder / "edited.xml"
    spotlink.write(branching(), path)
    text, changes = re.subn(pattern, replacement, path.read_text("utf-8"), count=count, flags=re.S)
    assert changes
    path.write_text(text, "utf-8")
    return path


@given(result=results())
def test_round_trip(tmp_path_factory, result):
    path = tmp_path_factory.getbasetemp() / "round-trip.xml"
    spotlink.write(result, path)
    assert_same(spotlink.read(path), result, ["quality"])


def test_columns_of_every_type_come_back(tmp_path):
    columns = {
        "name": [AWKWARD, *"bcdefghi"],
        "region": [AWKWARD] * 5 + ["007"] * 4,
        "interpolated": [False] * 8 + [True],
        "count": range(9),
        "Odd name!": np.linspace(0, 1, 9),
        "id": 2.5,
        "track_confidence": [0.25] * 5 + [0.75] * 3 + [np.nan],
        "track_name": [AWKWARD] * 5 + ["two"] * 3 + [np.nan],
    }
    result = replace(branching(**columns), settings={"method": AWKWARD})
    root = written(result, tmp_path)
    again = spotlink.read(tmp_path / "tracks.xml")
    assert_same(again, result, columns)
    assert set(again.spots) == set(result.spots)
    assert (again.spots["interpolated"].dtype, again.spots["count"].dtype) == (bool, np.int64)
    assert again.settings == result.settings
    # TrackMate gives up on any attribute but the name that is not a number.
    assert table_of(root, "Spot", "ID")["REGION"].nunique() == 2
    assert table_of(root, "Track", "TRACK_ID")["TRACK_CONFIDENCE"].tolist() == [0.25, 0.75]


def test_numbers_and_ids_are_ones_that_java_reads(tmp_path):
    result = branching(snr=[np.nan, np.inf, -np.inf, *range(6)])
    spots = result.spots.assign(spot_id=result.spots["spot_id"] + 2**40, track_id=2**40)
    root = written(Result(spots, result.links + 2**40), tmp_path)
    assert {spot.get("SNR") for spot in root.iter("Spot")} >= {"NaN", "Infinity", "-Infinity"}
    assert sorted(int(spot.get("ID")) for spot in root.iter("Spot")) == list(range(9))
    assert [track.get("TRACK_ID") for track in root.iter("Track")] == ["0", "1"]
    assert [int(frame.get("frame")) for frame in root.iter("SpotsInFrame")] == list(range(6))


@pytest.mark.parametrize("run", ["calibrated-median", "split-merge", "volume"])
def test_features_are_trackmates(shared, tmp_path, run):
    source = shared / "trackmate-runs" / f"{run}.xml"
    read = spotlink.read(source)
    bare = Result(read.spots, read.links[["source", "target", "cost"]], read.calibration)
    ours, theirs = written(bare, tmp_path), ElementTree.parse(source).getroot()
    for tag, *index in (("Edge", "SPOT_SOURCE_ID", "SPOT_TARGET_ID"), ("Track", "TRACK_ID")):
        expected = table_of(theirs, tag, *index).drop(columns="TRACK_INDEX", errors="ignore")
        found = table_of(ours, tag, *index).loc[expected.index, expected.columns]
        if tag == "Track":  # Which of a branching track's ends TrackMate measures from is chance.
            branches = expected.filter(regex="SPLITS|MERGES|COMPLEX").sum(axis=1) > 0
            by_ends = list(expected.filter(regex="DISPLACEMENT|MAX_DIST|CONFINE|LINE"))
            found.loc[branches, by_ends] = expected.loc[branches, by_ends]
        pd.testing.assert_frame_equal(found, expected, rtol=1e-9, atol=1e-7)


def test_log_lap_settings_are_trackmates(shared, tmp_path):
    options = {"radius": 2, "threshold": 30, "max_distance": 7, "max_missed": 2}
    source = shared / "trackmate-runs/split-merge"
    result = spotlink.track(
        source.with_suffix(".tif"), "log-lap", split=True, merge=True, **options
    )
    roots = written(result, tmp_path), ElementTree.parse(source.with_suffix(".xml")).getroot()
    for tag in ("DetectorSettings", "TrackerSettings"):
        ours, theirs = ([(e.tag, e.attrib) for e in r.find(f"*/{tag}").iter()] for r in roots)
        assert ours == theirs
    assert spotlink.read(tmp_path / "tracks.xml").settings == result.settings


class TestHidden:
    @pytest.fixture
    def path(self, tmp_path):
        """Spot 30 and the track of spots 20 to 22 are hidden."""
        result = branching(visible=[True] * 8 + [False], track_visible=[True] * 5 + [False] * 4)
        spotlink.write(result, tmp_path / "hidden.xml")
        return tmp_path / "hidden.xml"

    def test_stays_out_of_tables_and_in_the_file(self, path, tmp_path):
        result = spotlink.read(path)
        assert (len(result.spots), len(result.links), result.n_tracks) == (8, 5, 1)
        spotlink.write(result, tmp_path / "again.xml")
        whole = spotlink.read(tmp_path / "again.xml", hidden=True)
        assert_same(whole, branching())
        assert_same(whole, spotlink.read(path, hidden=True), ["visible", "track_visible"])
        assert_same(spotlink.read(tmp_path / "again.xml"), result)

    def test_relinking_replaces_hidden_tracks_and_stale_features(self, path, tmp_path):
        result = spotlink.link(path, "lap", max_distance=5, max_missed=0)
        root = written(result, tmp_path)
        assert link_set(spotlink.read(tmp_path / "tracks.xml", hidden=True)) == link_set(result)
        sizes = table_of(root, "Track", "TRACK_ID")["NUMBER_SPOTS"]
        assert sizes.tolist() == result.spots.groupby("track_id").size().tolist()
        assert root.find(".//Spot[@ID='30']").get("VISIBILITY") == "0"

    def test_a_new_spot_does_not_displace_a_hidden_one(self, tmp_path):
        path = edited(tmp_path, r'ID="30"(.*?)VISIBILITY="1"', r'ID="23"\1VISIBILITY="0"')
        spotlink.write(fill_gaps(spotlink.read(path)), tmp_path / "filled.xml")
        whole = spotlink.read(tmp_path / "filled.xml", hidden=True)
        assert (len(whole.spots), len(whole.links), whole.spots["visible"].sum()) == (12, 10, 11)


def test_contours_and_areas_follow_a_new_pixel_size(shared, tmp_path):
    source = shared / "user-files/trackmate_xml/v7.6.0_pycellin_contours.xml"
    roots = ElementTree.parse(source), written(spotlink.read(source, pixel_size=0.5), tmp_path)
    old, new = (root.find(".//Spot[@ID='2004']") for root in roots)
    assert np.allclose(np.array(new.text.split(), float), np.array(old.text.split(), float) / 2)
    assert float(new.get("AREA")) == pytest.approx(float(old.get("AREA")) / 4)


class TestMovie:
    @pytest.fixture
    def frames(self):
        return render(walkers(4, (1, 2)), 4, (24, 44))

    def track(self, source, **options):
        return spotlink.track(source, "log-lap", radius=2, threshold=20, max_distance=5, **options)

    def test_one_that_imagej_opens_as_tracked_is_named(self, frames, tmp_path):
        tifffile.imwrite(tmp_path / "m.tif", frames, imagej=True, metadata={"axes": "TYX"})
        result = self.track(tmp_path / "m.tif")
        image = written(result, tmp_path).find("*/ImageData")
        assert (image.get("folder"), image.get("filename")) == ("", "m.tif")
        (elsewhere := tmp_path / "elsewhere").mkdir()
        for source in (result, tmp_path / "tracks.xml"):
            image = written(source, elsewhere).find("*/ImageData")
            assert image.get("folder") == f"{tmp_path.resolve().as_posix()}/"
        assert len(list(tmp_path.rglob("*.tif"))) == 1
        rescaled = spotlink.read(tmp_path / "tracks.xml", pixel_size=0.2)
        _, copy = spotlink.write(rescaled, tmp_path / "rescaled.xml")
        assert spotlink.open_movie(copy).calibration.pixel_width == 0.2

    def test_time_stored_as_z_gets_a_calibrated_copy_with_every_channel(self, frames, tmp_path):
        pixels = np.stack([frames // 2, frames], axis=1)
        tifffile.imwrite(tmp_path / "m.tif", pixels, imagej=True, metadata={"axes": "ZCYX"})
        result = self.track(tmp_path / "m.tif", channel=2, pixel_size=0.16, frame_interval=3)
        path, copy = spotlink.write(result, tmp_path / "tracks.xml")
        assert ElementTree.parse(path).find("*/ImageData").get("filename") == copy.name
        with tifffile.TiffFile(copy) as tiff:
            assert tiff.series[0].axes == "TCYX"
            assert np.array_equal(tiff.asarray(), pixels)
        movie = spotlink.open_movie(copy)
        assert movie.origin.opens_as_tracked
        assert (movie.calibration.pixel_width, movie.calibration.frame_interval) == (0.16, 3)
        assert movie.calibration.length_unit == "µm"

    def test_the_copy_replaces_only_an_earlier_copy_that_is_not_the_input(self, frames, tmp_path):
        theirs, path = tmp_path / "tracks.movie.tif", tmp_path / "tracks.xml"
        tifffile.imwrite(theirs, frames[0])
        before, result = theirs.read_bytes(), self.track(frames.astype(float))
        copies = [spotlink.write(result, path)[1] for _ in range(2)]
        assert copies == [tmp_path / "tracks.movie-2.tif"] * 2
        assert theirs.read_bytes() == before
        assert spotlink.write(self.track(copies[0], pixel_size=2), path)[1] != copies[0]


def test_backward_and_repeated_edges_are_tidied(tmp_path):
    extra = '<Edge SPOT_SOURCE_ID="11" SPOT_TARGET_ID="10"/><Edge SPOT_SOURCE_ID="11" SPOT_TARGET_ID="11"/>'  # noqa: E501
    assert_same(spotlink.read(edited(tmp_path, "<Edge ", extra + "<Edge ")), branching())


def test_without_image_data_physical_positions_stay_right(tmp_path):
    path = edited(tmp_path, "<ImageData.*?>", "")
    assert spotlink.read(path).spots["x"][0] == pytest.approx(5.25 * MICRONS.pixel_width)
    assert spotlink.read(path, pixel_size="160nm").spots["x"][0] == pytest.approx(5.25)


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        ('SPOT_TARGET_ID="11"', 'SPOT_TARGET_ID="99"', "from spot 10 to spot 99"),
        ('POSITION_X="[^"]*"', 'POSITION_X="1,5"', "POSITION_X='1,5'"),
        ('POSITION_Y="[^"]*"', "", "no valid POSITION_Y"),
        (' ID="30"', ' ID="10"', "10 is used twice"),
        (' ID="30"', ' ID="30.5"', "no valid ID"),
        ("</AllTracks>.*", "", "cut short"),
        ("<Model .*</Model>", "", "settings but no spots"),
        ('pixelwidth="[^"]*"', 'pixelwidth="wide"', "pixelwidth='wide'"),
        ("(<Spot [^>]*) />", r"\1>1 2 3 e</Spot>", "contour of spot 10"),
        ('Spotlink version="1"', 'Spotlink version="2"', "newer spotlink"),
        ("(<Spotlink[^>]*>)[^<]*", rf"\1{json.dumps([1])}", "damaged"),
        ("<Log>", "<a>" * 200 + "<Log>", "nested"),
    ],
)
def test_damage_is_named(tmp_path, pattern, replacement, message):
    with pytest.raises(SpotlinkError, match=rf"edited\.xml.*{message}"):
        spotlink.read(edited(tmp_path, pattern, replacement))


@pytest.mark.parametrize("entity", ['"expanded"', 'SYSTEM "private.txt"'])
def test_entities_are_never_expanded(tmp_path, entity):
    (tmp_path / "private.txt").write_text("expanded")
    doctype = rf"<!DOCTYPE TrackMate [<!ENTITY e {entity}>]>\1&e;"
    with pytest.raises(SpotlinkError, match="DOCTYPE"):
        spotlink.read(edited(tmp_path, "(<TrackMate.*?<Log>)", doctype))

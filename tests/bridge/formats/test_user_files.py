"""Files that other programs wrote, against the counts and the values that they hold."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import spotlink
from bridge.formats import has_pixel_size, reading_notes
from bridge.rois import read_regions
from tests.tracks import link_set
from trackers.errors import SpotlinkError


@pytest.fixture(scope="module")
def files(shared):
    return shared / "user-files"


@pytest.fixture(scope="module")
def index(files):
    return pd.read_csv(files / "index.tsv", sep="\t")


def rows_of(index, *folders):
    rows = list(index[index["file"].str.split("/").str[0].isin(folders)].itertuples())
    assert rows
    return rows


def test_trackmate_files_have_their_counts(files, index):
    for row in rows_of(index, "trackmate_xml"):
        shown, whole = (spotlink.read(files / row.file, hidden=flag) for flag in (False, True))
        sources, targets = whole.link_rows()
        assert (len(shown.spots), shown.n_tracks) == (row.visible_spots, row.visible_tracks)
        assert (len(whole.spots), len(sources), whole.n_tracks) == (
            row.spots,
            row.edges,
            row.tracks,
        )
        assert (np.bincount(sources) > 1).sum() == row.splits
        assert (np.bincount(targets) > 1).sum() == row.merges
        assert f"{shown.calibration.length_unit}/{shown.calibration.time_unit}" == row.units


def contents(path):
    """Every fact in a TrackMate file, by the plainest means."""

    def value(key, text):
        return text if key == "name" or text == "NaN" else float(text)

    root, facts = ElementTree.parse(path).getroot(), {}
    for spot in root.iter("Spot"):
        facts |= {("spot", spot.get("ID"), k): value(k, v) for k, v in spot.attrib.items()}
        facts["contour", spot.get("ID")] = (spot.text or "").split()
    for track in root.iter("Track"):
        facts |= {("track", track.get("TRACK_ID"), k): value(k, v) for k, v in track.attrib.items()}
        for edge in track:
            ends = frozenset(edge.attrib.pop(f"SPOT_{end}_ID") for end in ("SOURCE", "TARGET"))
            facts["edge", ends] = track.get("TRACK_ID")
            facts |= {("edge", ends, k): value(k, v) for k, v in edge.attrib.items()}
    facts["shown"] = sorted(item.get("TRACK_ID") for item in root.iter("TrackID"))
    facts["described"] = root.attrib, root.find("Model").attrib
    facts |= {("feature", item.get("feature")): item.attrib for item in root.iter("Feature")}
    for section in root:
        if section.tag not in ("Model", "Spotlink"):
            section.tail = None
            text = ElementTree.tostring(section, "unicode")
            facts[section.tag] = ElementTree.canonicalize(text, strip_text=True)
    return facts


def test_trackmate_files_are_rewritten_without_loss(files, index, tmp_path):
    for row in rows_of(index, "trackmate_xml"):
        spotlink.write(files / row.file, tmp_path / "again.xml")
        before, after = contents(files / row.file), contents(tmp_path / "again.xml")
        assert {key: after.get(key) for key in before} == before, row.file
        added = {key for key in after.keys() - before.keys() if key[0] in ("spot", "edge", "track")}
        assert {key[-1] for key in added} <= {"name"}, row.file


def test_particle_files_have_their_counts(files, index):
    for row in rows_of(index, "tracks_xml", "isbi_xml"):
        result = spotlink.read(files / row.file)
        assert (len(result.spots), result.n_tracks) == (row.spots, row.tracks)
        assert len(result.links) == row.spots - row.tracks


def test_every_roi_is_spots_a_region_or_named_as_a_line(files, index):
    for row in rows_of(index, "roi", "roiset", "roi_generated"):
        if "point" in row.file:
            assert len(spotlink.read(files / row.file).spots)
            continue
        kind = "line" if "line" in row.file else "area"
        with pytest.raises(SpotlinkError, match=f"{kind} ROIs?, but no points"):
            spotlink.read(files / row.file)
        if kind == "area":
            count = int(row.note.split()[0][2:]) if row.note.startswith("n=") else 1
            assert len(read_regions(files / row.file)) == count


def test_points_keep_their_planes(files):
    each = spotlink.read(files / "roi_generated/multipoint_pointwise_1_2_5.roi").spots
    assert each[["frame", "x"]].to_numpy().tolist() == [[0, 1.5], [1, 2.25], [4, 3.75]]
    one = spotlink.read(files / "roi_generated/point_subpixel_c2z3t4.roi").spots
    assert one[["frame", "x", "y", "z"]].to_numpy().tolist() == [[3, 10.25, 20.75, 2]]


def test_four_header_rows_and_inferred_branches(files):
    spots = files / "trackmate_csv/v7_spots_cellsegtracker.csv"
    guessed = spotlink.read(spots)
    exact = spotlink.read(spots, edges=files / "trackmate_csv/v7_edges_cellsegtracker.csv")
    assert (len(exact.spots), len(exact.links), exact.n_tracks) == (4523, 4063, 461)
    assert exact.spots["mean_intensity_ch1"].dtype == float
    assert guessed.n_tracks == 461
    assert len(link_set(guessed) ^ link_set(exact)) < 10
    assert "nearest" in reading_notes(guessed)[0]
    assert not reading_notes(exact)


@pytest.mark.parametrize("kind", ["edges", "tracks"])
def test_tables_without_positions_are_named(files, kind):
    with pytest.raises(SpotlinkError, match=f"table of {kind}"):
        spotlink.read(files / f"trackmate_csv/v7_{kind}_cellsegtracker.csv")


def test_one_header_row_agrees_with_the_simple_xml_of_the_same_run(files):
    paths = files / "trackmate_csv/old_spots_extrack.csv", files / "tracks_xml/extrack.xml"
    assert not any(has_pixel_size(spotlink.read(path)) for path in paths)
    table, simple = (spotlink.read(path, pixel_size=0.1) for path in paths)
    assert (len(table.spots), table.spots["track_id"].isna().sum()) == (1082, 398)
    for result in (table, simple):
        first = result.spots[result.spots["track_id"] == 0].iloc[0]
        assert (first["frame"], first["x"]) == (10, pytest.approx(279.29, abs=0.01))
        assert result.calibration.frame_interval == 60


@pytest.mark.parametrize(
    ("name", "counts", "first"),
    [
        ("manual_tracking/dreem_airyscan.csv", (12577, 39), [0, 130, 109]),
        ("mtrackj/example.mdf", (109, 2), [0, 782, 43]),
        ("mosaic/biotracks.csv", (181, 6), [0, 64.504, 4.413]),
    ],
)
def test_other_trackers_tables(files, name, counts, first):
    result = spotlink.read(files / name)
    assert (len(result.spots), result.n_tracks) == counts
    assert result.spots[["frame", *result.axes]].iloc[0].tolist() == first

import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spotlink
from bridge.formats import has_pixel_size, text
from tests.tracks import assert_same, branching, link_set, results
from trackers.errors import SpotlinkError

CLEAN = "frame,x,y,track\n0,1.5,2.25,7\n1,1200.5,3,7\n"


@pytest.fixture
def read_text(tmp_path):
    def read(content, **options):
        (tmp_path / "table.csv").write_bytes(
            content.encode() if hasattr(content, "encode") else content
        )
        return spotlink.read(tmp_path / "table.csv", **options)

    return read


@given(st.lists(st.floats(), min_size=1))
def test_numbers_are_written_exactly(values):
    file = io.StringIO()
    text.write_rows(file, [text.numbers(np.array(values)), "\n"], len(values))
    np.testing.assert_array_equal([float(line) for line in file.getvalue().split()], values)


def test_rows_across_chunks_match_a_plain_loop():
    values, starts = np.arange(5000), np.array([0, 2047, 2048, 4999])
    headings = text.before_groups(starts, ["#", text.numbers(starts), " "])
    file = io.StringIO()
    text.write_rows(
        file, [headings, text.where(values % 3 > 0, [text.numbers(values)]), "\n"], 5000
    )
    plain = [f"#{n} " * (n in starts) + str(n) * (n % 3 > 0) for n in range(5000)]
    assert file.getvalue().splitlines() == plain


@given(result=results())
def test_round_trip(tmp_path_factory, result):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    spotlink.write(result, path)
    assert_same(spotlink.read(path), result, ["quality"], tolerance=0)


def test_layout(tmp_path):
    spotlink.write(branching(interpolated=[True] + [False] * 8), tmp_path / "tracks.csv")
    table = pd.read_csv(tmp_path / "tracks.csv", index_col=False).set_index("spot_id", drop=False)
    assert list(table)[:8] == ["spot_id", "track_id", "frame", "x", "y", "x_um", "y_um", "t_s"]
    assert table.loc[14, ["x_um", "y_um", "t_s"]].tolist() == pytest.approx([1.44, 1.7, 0.15])
    assert np.isnan(table.loc[30, "track_id"])
    assert table.index[table["interpolated"] == 1].tolist() == [10]
    assert table.loc[14, "parent_ids"] == "12|13"


def test_text_stays_text(tmp_path):
    names = ["=1+1", "+x", "-x", "@x", "'=x", 'a,"b";\nc', "007", "NA", "'quoted"]
    result = branching(name=names, region="0001")
    spotlink.write(result, tmp_path / "tracks.csv")
    with (tmp_path / "tracks.csv").open(encoding="utf-8", newline="") as file:
        assert not any(row["name"][0] in "=+-@" for row in csv.DictReader(file))
    assert_same(spotlink.read(tmp_path / "tracks.csv"), result, ["name", "region"])


def test_our_table_survives_a_spreadsheet(tmp_path):
    spotlink.write(branching(), tmp_path / "tracks.csv")
    table = pd.read_csv(tmp_path / "tracks.csv").sort_values("y").query("spot_id != 13")
    table.to_csv(tmp_path / "saved.csv", sep=";", decimal=",", encoding="utf-8-sig")
    result = spotlink.read(tmp_path / "saved.csv")
    assert link_set(result) == link_set(branching()) - {(11, 13), (13, 14)}
    assert result.calibration == branching().calibration


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace(",", "  "),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN.upper(),
        "Cell 3: x y positions\n\nsep=,\n" + CLEAN.replace("\n", "\n,,,\n\n"),
        CLEAN.replace("1200.5", '"1,200.5"'),
        'frame,x,y,track\n0,"1,5","2,25",7\n1,"1.200,5",3,7\n',
        ",Track ID,Y (px),X (px),Frame,Z\n0,7.0,3,1200.5,1.0,0\n1,7.0,2.25,1.5,0.0,0\n",
        "particle,t,y,x\n7,0,2.25,1.5\n7,1,3,1200.5",
    ],
)
def test_tables_as_people_save_them(read_text, content):
    result = read_text(content)
    assert result.spots.drop(columns="spot_id").to_numpy().tolist() == [
        [7, 0, 1.5, 2.25],
        [7, 1, 1200.5, 3],
    ]
    assert len(result.links) == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("2.25", "abc"), "Row 2 has y = 'abc'"),
        (CLEAN.replace("2.25", ""), "Row 2 has no y"),
        (CLEAN.replace("\n1,", "\n1.5,"), "Row 3 has frame = '1.5'"),
        (CLEAN.replace("\n1,", "\n-1,"), "frame = -1"),
        (CLEAN.replace("\n1,", "\n0,"), "two spots in frame 0"),
        (CLEAN.replace(".", ","), "more cells than the header"),
        (CLEAN.replace("track", "X"), "2 columns called x"),
        (CLEAN.replace("frame", "slice"), "has no frame"),
        ("frame,x,y\na,b,c\n", "Row 2 has frame = 'a'"),
        ('frame,x,y\n0,"1,200",1\n1,950,1\n', "decimal mark or a thousands mark"),
        ("frame,x,y,spotlink_csv\n0,1,1,2\n", "newer spotlink"),
        ("frame,x,y,spotlink_csv\n0,1,1,1\n1,1,2", "cut short"),
        ("frame,x,y,pixel_width\n0,1,1,2\n1,1,1,3\n", "different movies"),
        ("a,b\n1,2\n", "not a track file"),
        (bytes(range(256)) * 9, "not a track file"),
        (b"II*\0" + bytes(99), "an image"),
    ],
)
def test_faults_are_named(read_text, content, message):
    with pytest.raises(SpotlinkError, match=rf"table\.csv.*{message}"):
        read_text(content)


@pytest.mark.parametrize(
    "content", ['frame,x,y\n0,"1,200",0.5', "frame\tx\ty\n0\t1,200\t0.5", "frame;x;y\n0;1.200;0,5"]
)
def test_other_columns_show_which_mark_is_for_thousands(read_text, content):
    assert read_text(content).spots["x"].tolist() == [1200]


def test_tracks_may_have_names_or_be_minus_one(read_text):
    assert read_text("frame,x,y,track\n0,1,1,a\n1,1,1,a\n1,2,2,b\n2,2,2,\n").n_tracks == 2
    assert read_text("frame,x,y,track\n0,1,1,-1\n0,2,2,-1\n1,1,1,-1\n").n_tracks == 0


def test_columns_in_a_physical_unit_are_not_taken_for_pixels(read_text):
    content = "frame,x [nm],y [nm]\n0,320,160\n"
    assert not has_pixel_size(read_text(content))
    assert read_text(content, pixel_size=0.16).spots["x"][0] == pytest.approx(2)


def test_trackmate_export_keeps_its_units(read_text):
    content = (
        "LABEL,ID,TRACK_ID,POSITION_X,POSITION_Y,POSITION_Z,POSITION_T,FRAME,VISIBILITY\n"
        "Label,Spot ID,Track ID,X,Y,Z,T,Frame,Visibility\n"
        ",,,(µm),(µm),(µm),(sec),,\n"
        "ID5,5,0,2.0,1.0,0.0,1.0,2,1\nID4,4,0,1.0,1.0,0.0,0.0,0,1\n"
        "ID6,6,ø,3.0,1.0,0.0,0.0,0,1\nID7,7,,4.0,1.0,0.0,0.0,0,0\n"
    )
    for encoding in ("utf-8", "cp1252"):
        result = read_text(content.encode(encoding), pixel_size=0.5)
        assert result.spots["x"].tolist() == [2, 6, 4]
        assert (link_set(result), result.calibration.frame_interval) == ({(4, 5)}, 0.5)
        assert read_text(content.encode(encoding)).calibration.length_unit == "µm"


def test_trackmate_export_without_a_unit_is_not_rescaled_by_guess(read_text):
    header, row = "ID,POSITION_X,POSITION_Y,FRAME,RADIUS\n", "1,8,4,0,2.5\n"
    assert read_text(header + row).spots["x"][0] == 8
    with pytest.raises(SpotlinkError, match="pixels or µm"):
        read_text(header + row, pixel_size=0.5)
    assert read_text(f"{header},(pixel)\n{row}", pixel_size=0.5).spots["x"][0] == 8
    assert read_text(f"{header},(um)\n{row}", pixel_size=0.5).spots["x"][0] == 16


def test_manual_tracking_with_a_reused_number_and_a_second_click(read_text):
    rows = ["1,1,5,5,-1", "1,2,6,5,1", "1,1,50,5,-1", "1,2,99,9,49", "1,2,51,5,48"]
    result = read_text("\n".join(["Track n°,Slice n°,X,Y,Distance", *rows]))
    tracks = result.spots.groupby("track_id")["x"].agg(list)
    assert tracks.tolist() == [[5, 6], [50, 51]]
    assert result.frames().tolist() == [0, 0, 1, 1, 1]


def test_mtrackj_numbers_tracks_within_clusters(read_text):
    cluster = (
        "Cluster {} FF0000\nTrack 1 FF0000 true\nPoint 1 4.0 5.0 3.0 1.0 1\nPoint 2 4 6 2 2 1\n"
    )
    content = f"MTrackJ 1.5.1 Data File\n{cluster.format(1)}{cluster.format(2)}"
    result = read_text(content + "End of MTrackJ Data File\n")
    assert result.n_tracks == 2
    assert result.spots[["frame", "x", "y", "z"]].iloc[0].tolist() == [0, 4, 5, 2]
    with pytest.raises(SpotlinkError, match="cut short"):
        read_text(content)

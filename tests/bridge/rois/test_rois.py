import zipfile
from dataclasses import replace

import numpy as np
import pytest
import roifile
from hypothesis import given
from hypothesis import strategies as st
from roifile import ROI_TYPE, ImagejRoi

import spotlink
from bridge.rois import read_regions
from tests.scenes import render, walkers
from tests.tracks import assert_same, branching, link_set, results
from trackers.errors import SpotlinkError
from trackers.movie import MovieOrigin


def drawn(points, roitype, **place):
    roi = ImagejRoi.frompoints(points, **place)
    roi.roitype = roitype
    return roi


def pixels_of(region):
    return {(x + region.left, y + region.top) for y, x in np.argwhere(region.mask).tolist()}


@given(result=results())
def test_round_trip(tmp_path_factory, result):
    path = tmp_path_factory.getbasetemp() / "round-trip.zip"
    spotlink.write(result, path)
    assert_same(spotlink.read(path), result, ["quality"], tolerance=1e-6)


def test_points_are_unshifted_and_on_their_plane(tmp_path):
    origin = MovieOrigin(shape=(6, 4, 32, 32), channel=2, n_channels=3)
    spotlink.write(replace(branching(z=1.6), origin=origin), tmp_path / "RoiSet.zip")
    rois = roifile.roiread(tmp_path / "RoiSet.zip")
    (point,) = [roi for roi in rois if roi.name.endswith("spot11")]
    assert (point.roitype, point.coordinates().tolist()) == (ROI_TYPE.POINT, [[6, 7.75]])
    assert (point.c_position, point.z_position, point.t_position, point.position) == (2, 3, 2, 20)
    (line,) = [roi for roi in rois if roi.name == "track1"]
    assert (line.roitype, line.t_position) == (ROI_TYPE.POLYLINE, 0)
    assert line.coordinates().tolist() == [[20.5, 3], [21, 3.5], [24, 4.25]]


@pytest.mark.parametrize("x", [-5000, -100, 7000, 40000, 60535])
def test_far_positions_do_not_wrap(tmp_path, x):
    spotlink.write(branching(x=float(x)), tmp_path / "far.zip")
    assert set(spotlink.read(tmp_path / "far.zip").spots["x"]) == {x}
    drawn([[x, 5]], ROI_TYPE.POINT).tofile(tmp_path / "whole.roi")
    assert spotlink.read(tmp_path / "whole.roi").spots["x"].tolist() == [x]


def test_a_set_that_was_edited_and_saved_again(tmp_path):
    spotlink.write(branching(), tmp_path / "ours.zip")
    kept = [roi for roi in roifile.roiread(tmp_path / "ours.zip") if "spot13" not in roi.name]
    roifile.roiwrite(tmp_path / "edited.zip", [*kept, drawn([[1.5, 2.5]], ROI_TYPE.POINT, t=4)])
    result = spotlink.read(tmp_path / "edited.zip")
    assert link_set(result) == link_set(branching()) - {(11, 13), (13, 14)}
    assert result.spots.query("frame == 4")[["x", "y"]].to_numpy().tolist() == [[1.5, 2.5]]


@pytest.mark.parametrize("axis", ["position", "z", "t"])
def test_a_single_stack_axis_is_time(tmp_path, axis):
    rois = [drawn([[3, 4]], ROI_TYPE.POINT, name=str(n), **{axis: n}) for n in range(3)]
    roifile.roiwrite(tmp_path / "RoiSet.zip", rois)
    result = spotlink.read(tmp_path / "RoiSet.zip")
    assert (result.frames().tolist(), result.ndim) == ([0, 1, 2], 2)


def test_an_outline_runs_between_pixels():
    (region,) = read_regions(drawn([[2, 1], [4, 1], [4, 2], [2, 2]], ROI_TYPE.POLYGON))
    assert pixels_of(region) == {(2, 1), (3, 1)}
    assert region.contains(np.array([1.4, 1.6, 3.4, 3.6]), np.ones(4)).tolist() == [0, 1, 1, 0]


@given(st.integers(0, 10**6), st.integers(3, 9))
def test_polygons_match_a_plain_point_test(seed, count):
    from skimage.measure import points_in_poly

    corners = np.random.default_rng(seed).uniform(-10, 20, (count, 2)).astype(np.float32)
    grid = np.argwhere(np.ones((32, 32))) - 11
    inside = set(map(tuple, grid[points_in_poly(grid + 0.5, corners)].tolist()))
    if inside:
        assert pixels_of(read_regions(drawn(corners, ROI_TYPE.POLYGON))[0]) == inside


def test_a_composite_has_holes_and_curves():
    square = [0, 0, 0, 1, 40, 0, 1, 40, 40, 1, 0, 40, 4]
    arch = [0, 5, 30, 2, 20, -10, 35, 30, 4]  # a parabola 30 wide and 20 high
    path = np.array(square + arch, np.float32)
    roi = ImagejRoi(roitype=ROI_TYPE.RECT, shape_roi_size=len(path), multi_coordinates=path)
    assert read_regions(roi)[0].mask.sum() == pytest.approx(1600 - 30 * 20 * 2 / 3, abs=6)


def test_masks_labels_and_repeated_names():
    labels = np.array([[0, 5, 5], [9, 0, 0]])
    assert {r.name: pixels_of(r) for r in read_regions(labels)} == {
        "5": {(1, 0), (2, 0)},
        "9": {(0, 1)},
    }
    assert [r.name for r in read_regions([labels > 0, labels > 5])] == ["mask", "mask (2)"]
    for bad in (labels * 0, labels / 2, labels[0], []):
        with pytest.raises(SpotlinkError):
            read_regions(bad)


def test_tracks_are_limited_to_regions_and_keep_their_names(tmp_path):
    movie = render(walkers(4, (1, 3)), 4, (24, 64))
    boxes = {"left": 2, "right": 42}
    rois = [
        ImagejRoi(roitype=ROI_TYPE.OVAL, name=name, left=x, right=x + 20, top=2, bottom=22)
        for name, x in boxes.items()
    ]
    roifile.roiwrite(tmp_path / "cells.zip", rois)
    result = spotlink.track(movie, "log-lap", radius=2, threshold=20, roi=tmp_path / "cells.zip")
    for name in ("tracks.xml", "tracks.csv"):
        spotlink.write(result, tmp_path / name)
        means = spotlink.read(tmp_path / name).spots.groupby("region")["x"].mean()
        assert means.to_dict() == pytest.approx({"left": 12, "right": 52}, abs=2)


def test_bad_files_are_named(tmp_path):
    spotlink.write(branching(), tmp_path / "points.zip")
    (tmp_path / "cut.zip").write_bytes((tmp_path / "points.zip").read_bytes()[:500])
    (tmp_path / "cut.roi").write_bytes(drawn(np.eye(40, 2), ROI_TYPE.POLYGON).tobytes()[:90])
    with zipfile.ZipFile(tmp_path / "book.xlsx", "w") as archive:
        archive.writestr("[Content_Types].xml", "")
    drawn([[0, 0], [6e4, 0], [0, 6e4]], ROI_TYPE.POLYGON).tofile(tmp_path / "vast.roi")
    for name, message in {
        "points.zip": "no area",
        "cut.zip": "cut short",
        "cut.roi": "cut short",
        "book.xlsx": "spreadsheet",
        "vast.roi": "larger than any frame",
    }.items():
        with pytest.raises(SpotlinkError, match=f"{name}.*{message}"):
            read_regions(tmp_path / name)

"""Images, models and ROIs, to a real Fiji and back."""

import os
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tifffile

import spotlink
from bridge.fiji.installation import VARIABLE, locate
from bridge.fiji.jvm import has_class, java_class, trackmate_class
from bridge.fiji.trackmate import FijiLapLinker, FijiLogDetector
from tests.imagej_hosts import needs_fiji
from tests.scenes import render, walkers
from trackers.calibration import Calibration
from trackers.movie import Movie
from trackers.result import Result, link_table

pytestmark = needs_fiji

SCALE = Calibration(
    pixel_width=0.125,
    pixel_height=0.25,
    voxel_depth=0.5,
    frame_interval=40,
    length_unit="µm",
    time_unit="ms",
)


@pytest.fixture(scope="module")
def fiji():
    return spotlink.Fiji()


@pytest.fixture
def branched():
    spots = pd.DataFrame(
        {
            "frame": [0, 1, 2, 2, 4, 4],
            "x": [3.25, 4.5, 5, 3, 4.75, 20],
            "y": [8.0, 8.5, 10, 7, 9, 1.5],
            "radius": 2.0,
            "quality": [5, 6, 7, np.nan, 9, 10],
        }
    )
    return Result(spots, link_table([0, 1, 1, 2, 3], [1, 2, 3, 4, 4]), SCALE)


def assert_same_tracks(found, expected):
    def described(result):
        table = result.spots[["frame", *result.axes]].to_numpy().round(3)
        links = np.hstack([table[rows] for rows in result.link_rows()])
        return sorted(table.tolist()), sorted(links.tolist())

    assert described(found) == described(expected)


def counts(model):
    tracks = model.getTrackModel()
    return model.getSpots().getNSpots(True), tracks.edgeSet().size(), tracks.nTracks(True)


def in_new_python(code, *arguments, prefix=(), folder=None):
    environment = os.environ | ({VARIABLE: str(folder)} if folder else {})
    command = [*prefix, sys.executable, "-c", code, *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=240)
    assert process.returncode == 0, process.stderr
    return process.stdout.split()


@pytest.mark.parametrize("dtype", ["u1", "u2", ">u2", "i2", "f4", "f8"])
@pytest.mark.parametrize("shape", [(4, 5, 6), (4, 3, 5, 6)])
def test_a_movie_keeps_its_pixels_axes_and_calibration(fiji, dtype, shape):
    pixels = np.random.default_rng(0).integers(-30000, 30000, shape).astype(dtype)
    image = fiji.to_imageplus(Movie.from_array(pixels, SCALE))
    assert list(image.getDimensions()) == [6, 5, 1, 3 if len(shape) == 4 else 1, 4]
    assert image.getStack().getProcessor(image.getStackSize()).getf(5, 3) == pixels.flat[-7]
    movie = fiji.to_movie(image)
    np.testing.assert_array_equal(list(movie), pixels)
    assert movie.calibration == SCALE


def test_channels_of_a_hyperstack_and_of_an_rgb_image(fiji, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (4, 2, 3, 5, 6), np.uint8)
    tifffile.imwrite(tmp_path / "hyper.tif", pixels, imagej=True, metadata={"axes": "TZCYX"})
    tifffile.imwrite(tmp_path / "rgb.tif", np.moveaxis(pixels[:, 0], 1, -1), photometric="rgb")
    for name, expected in [("hyper.tif", pixels[:, :, 0]), ("rgb.tif", pixels[:, 0, 0])]:
        image = java_class("ij.IJ").openImage(str(tmp_path / name))
        np.testing.assert_array_equal(list(fiji.to_movie(image, channel=1)), expected)


@pytest.mark.parametrize("kind", ["zip", "avi"])
def test_a_movie_that_only_fiji_opens(fiji, tmp_path, kind):
    pixels, path = (render(walkers(5), 5, (64, 64)) // 2).astype(np.uint8), tmp_path / f"é 1.{kind}"
    image = fiji.to_imageplus(pixels)
    if kind == "zip":
        java_class("ij.io.FileSaver")(image).saveAsZip(str(path))
    else:
        java_class("ij.plugin.filter.AVI_Writer")().writeImage(image, str(path), 0, 0)
    np.testing.assert_array_equal(list(spotlink.open_movie(path)), pixels)


def test_a_movie_that_only_bioformats_opens(fiji, tmp_path):
    if not has_class("loci.plugins.BF"):
        pytest.skip("this Fiji has no Bio-Formats")
    # Bio-Formats makes up the file that such a name describes, and marks each plane's corner.
    path = tmp_path / "a&sizeX=64&sizeY=48&sizeZ=2&sizeC=3&sizeT=4&series=2&physicalSizeX=0.2.fake"
    path.write_text("-")
    with pytest.raises(spotlink.SpotlinkError, match="2 series"):
        spotlink.open_movie(path)
    movie = spotlink.open_movie(path, series=2, channel=3)
    assert (len(movie), movie.frame_shape, movie.calibration.pixel_width) == (4, (2, 48, 64), 0.2)
    series, _, z, channel, frame = movie[3][1, 0, :50:10]
    assert (series, z, channel, frame) == (1, 1, 2, 3)


@pytest.mark.parametrize("name", ["macro.ijm", "junk.bin", "cut.avi", "cut.zip"])
def test_a_file_that_fiji_cannot_open_either(fiji, tmp_path, name):
    (tmp_path / name).write_text(f'File.saveString("ran", "{tmp_path}/ran");' * 9)
    with pytest.raises(spotlink.SpotlinkError, match=name):
        spotlink.open_movie(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_a_result_to_a_model_and_back(fiji, branched):
    model = fiji.to_model(branched)
    assert counts(model) == (6, 5, 1) and model.getSpaceUnits() == "µm"
    assert model.getSpots().search(1).getFeature("POSITION_Y") == 8.5 * 0.25
    image = fiji.to_imageplus(Movie.from_array(np.zeros((5, 12, 24)), SCALE))
    assert_same_tracks(fiji.to_result(model, image), branched)
    physical = fiji.to_result(model)
    np.testing.assert_allclose(np.sort(physical.spots["x"]), np.sort(branched.spots["x"]) / 8)


def test_a_trackmate_run_by_the_user_becomes_a_result(fiji):
    movie = Movie.from_array(render(walkers(5), 5, (64, 64)), replace(SCALE, pixel_height=0.125))
    settings = trackmate_class("Settings")(fiji.to_imageplus(movie))
    FijiLogDetector(radius=2, threshold=30).configure(settings, 0.125)
    FijiLapLinker(max_distance=5, max_missed=1).configure(settings, 0.125)
    trackmate = trackmate_class("TrackMate")(settings)
    trackmate.getModel().setLogger(trackmate_class("Logger").VOID_LOGGER)
    assert trackmate.process()
    ours = spotlink.track(settings.imp, "log-lap", radius=2, threshold=30, max_distance=5)
    assert_same_tracks(fiji.to_result(trackmate), ours)


def test_a_result_to_an_overlay_and_back(fiji, branched):
    overlay = fiji.to_overlay(branched)
    assert (overlay.get(4).getTPosition(), overlay.get(4).getFloatPolygon().xpoints[0]) == (5, 4.75)
    assert_same_tracks(fiji.to_result(overlay), branched)


def test_points_clicked_in_imagej_become_spots(fiji):
    point = java_class("ij.gui.PointRoi")(10.5, 3.25)
    point.setPosition(1, 1, 3)
    spots = fiji.to_result(java_class("ij.gui.Overlay")(point)).spots
    assert spots[["frame", "x", "y"]].values.tolist() == [[2, 10.5, 3.25]]


def test_points_on_a_hyperstack_are_placed_by_its_axes(fiji):
    image = java_class("ij.IJ").createHyperStack("cells", 20, 20, 2, 3, 4, 8)
    point = java_class("ij.gui.PointRoi")(10.5, 3.25)
    point.setPosition(image.getStackIndex(2, 3, 4))
    spots = fiji.to_result(java_class("ij.gui.Overlay")(point), image).spots
    assert spots[["frame", "x", "y", "z"]].values.tolist() == [[3, 10.5, 3.25, 2]]


def test_misuse_is_explained(fiji, branched, tmp_path):
    with pytest.raises(spotlink.SpotlinkError, match="headless=False"):
        fiji.show(branched)
    with pytest.raises(spotlink.SpotlinkError, match="Give a TrackMate, a Model"):
        fiji.to_result("tracks.xml")
    (tmp_path / "plugins").mkdir()
    with pytest.raises(spotlink.SpotlinkError, match="Restart Python"):
        spotlink.Fiji(tmp_path)


def assert_trackmate_loads(result, path):
    """Make the calls of "Load a TrackMate file". Its flag for success cannot be trusted."""
    spotlink.write(result, path)
    reader = trackmate_class("io.TmXmlReader")(java_class("java.io.File")(str(path)))
    model = reader.getModel()
    image = reader.readImage()
    reader.readSettings(
        image or trackmate_class("visualization.ViewUtils").makeEmpytImagePlus(model)
    )
    reader.getGUIState(), reader.getDisplaySettings(), reader.getLog()
    # With no movie to name, TrackMate says so and draws on a blank one.
    expected = "" if result.origin else "Cannot find image file name in xml file."
    assert str(reader.getErrorMessage()).strip() == expected
    assert counts(model) == (len(result.spots), len(result.links), result.n_tracks)
    return image


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("log-lap", {"split": True, "merge": True, "link_penalties": "quality=1"}),
        ("log-lap", {"pixel_size": "0.1um", "frame_interval": "50ms", "fill_gaps": True}),
        ("log-lap", {"roi": np.arange(64 * 64).reshape(64, 64) < 2800, "min_length": 99}),
        ("log-lap", {"threshold": 1e6}),
        ("trackmate", {}),
        ("trackmate-kalman", {}),
        ("auto", {}),
        ("gaussfit-ipf", {}),
        ("mssef-cnn-bn", {}),
    ],
)
def test_trackmate_loads_what_each_method_writes(fiji, tmp_path, method, options):
    path = tmp_path / "Zoë's <1> & 2.tif"
    tifffile.imwrite(path, render(walkers(8), 8, (64, 64)), imagej=True, metadata={"axes": "ZYX"})
    result = spotlink.track(path, method, **options)
    image = assert_trackmate_loads(result, tmp_path / "tracks.xml")
    assert image.getNFrames() == 8
    assert image.getCalibration().pixelWidth == pytest.approx(result.calibration.pixel_width)


def test_trackmate_loads_tables_volumes_and_branches(fiji, tmp_path, branched):
    volume = Result.from_tracks(walkers(4, (2, 2, 2)), calibration=SCALE)
    for result in (branched, volume, Result(volume.spots.drop(columns="track_id"))):
        assert_trackmate_loads(result, tmp_path / "tracks.xml")


def test_trackmate_loads_its_users_files_after_we_rewrite_them(fiji, tmp_path, shared):
    paths = sorted((shared / "user-files" / "trackmate_xml").glob("*.xml"))
    loaded = 0
    for path in paths:
        try:
            result = spotlink.read(path)
        except spotlink.SpotlinkError:
            continue
        model = fiji.to_model(result)
        shown = len(result.links), result.n_tracks
        tracks = model.getTrackModel()
        edges = sum(tracks.trackEdges(track).size() for track in tracks.trackIDs(True))
        assert (edges, tracks.nTracks(True)) == shown, path.name
        loaded += 1
    assert loaded > 0.8 * len(paths)


def test_the_gateway_starts_on_a_fiji_without_imglyb(tmp_path):
    for jar in locate().jars():
        if "imglyb" not in jar.name:
            link = tmp_path / jar.relative_to(locate().folder)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(jar)
    (tmp_path / "plugins").mkdir(exist_ok=True)
    (tmp_path / "java").symlink_to(locate().folder / "java")
    code = """if True:
        import sys, numpy, spotlink
        def refuse(event, arguments):
            assert event not in ("socket.connect", "socket.getaddrinfo"), "went online"
        sys.addaudithook(refuse)
        fiji = spotlink.Fiji()
        image = fiji.to_imageplus(numpy.ones((3, 40, 40)))
        fiji.ij.IJ.run(image, "Gaussian Blur...", "sigma=2 stack")  # leaves idle threads
        print(fiji.ij.legacy.isActive(), len(fiji.to_movie(image)))
    """
    assert in_new_python(code, folder=tmp_path)[-2:] == ["True", "3"]


def test_pyimagej_shares_arrays_even_if_it_was_imported_first():
    code = """if True:
        import numpy, spotlink
        import imagej
        ij = spotlink.Fiji().ij
        dataset = ij.py.to_java(numpy.arange(6.0).reshape(2, 3))
        print(float(ij.py.from_java(dataset).sum()), spotlink.Fiji().ij is ij)
    """
    assert in_new_python(code)[-2:] == ["15.0", "True"]


def test_windows_open_and_python_still_exits(tmp_path):
    tifffile.imwrite(tmp_path / "movie.tif", render(walkers(5), 5, (64, 64)))
    code = """if True:
        import sys, spotlink, scyjava
        fiji = spotlink.Fiji(headless=False)
        result = spotlink.track(sys.argv[1], "log-lap")
        back = fiji.to_result(fiji.to_roi_manager(result))
        fiji.show(result)
        frames = scyjava.jimport("java.awt.Frame").getFrames()
        windows = sum(str(frame.getTitle()).startswith("TrackMate on") for frame in frames)
        print(len(back.spots), back.n_tracks, windows)
    """
    output = in_new_python(code, tmp_path / "movie.tif", prefix=["xvfb-run", "-a"])
    assert output[-3:] == ["45", "9", "1"]


def test_a_run_in_trackmate_can_be_stopped(tmp_path):
    tifffile.imwrite(tmp_path / "movie.tif", np.zeros((600, 256, 256), np.uint8))
    command = [sys.executable, "-m", "spotlink", "track", tmp_path / "movie.tif", "-o"]
    command += [tmp_path / "out.csv", "--method=trackmate", "--radius=2", "--threshold=9"]
    with subprocess.Popen([*command, "--progress=lines"], stderr=subprocess.PIPE) as process:
        next(line for line in process.stderr if line.startswith(b"progress"))
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 128 + signal.SIGTERM
    assert [path.name for path in tmp_path.iterdir()] == ["movie.tif"]

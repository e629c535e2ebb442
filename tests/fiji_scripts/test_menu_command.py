"""The menu command, end to end: the macro in Debian's ImageJ, and the Groovy script in Fiji."""

import sys
from importlib.resources import files

import numpy as np
import pytest
import tifffile

import spotlink
from bridge.fiji import menu
from tests.imagej_hosts import debian_imagej, needs_fiji, printed, real_fiji
from tests.scenes import render, walkers

AWKWARD = 'Zoë\'s "best" 100% & more'
OPTIONS = {"radius": 2, "threshold": 30, "max_distance": 5}
FIELDS = "method=log-lap " + " ".join(f"{key}={value}" for key, value in OPTIONS.items())
EXAMPLES = files("fiji_scripts") / "examples"


@pytest.fixture(params=[debian_imagej, pytest.param(real_fiji, marks=needs_fiji)])
def make_host(request):
    return request.param


@pytest.fixture
def data(tmp_path):
    """A folder with a calibrated hyperstack, whose second channel has 9 tracks of 6 spots."""
    folder = tmp_path / AWKWARD
    folder.mkdir()
    spots = render(walkers(6), 6, (64, 72))
    tifffile.imwrite(
        folder / "movie.tif",
        np.stack([np.full_like(spots, 100), spots], axis=1),
        imagej=True,
        resolution=(8, 8),
        metadata={"axes": "TCYX", "unit": "um", "finterval": 0.5},
    )
    return folder


@pytest.fixture
def plain_stack(tmp_path):
    """A folder with 9 tracks of 6 spots, in a stack that stores time as slices."""
    (tmp_path / "stacks").mkdir()
    path = tmp_path / "stacks" / "stack.tif"
    tifffile.imwrite(path, render(walkers(6), 6, (64, 72)), imagej=True, metadata={"axes": "ZYX"})
    return path


def test_an_edited_hyperstack_with_a_selection(make_host, tmp_path, data):
    (tmp_path / AWKWARD / "env").symlink_to(sys.prefix)
    host = make_host(tmp_path / "host", python=str(data / "env" / "bin" / "python"))
    output = host.macro(
        f"""
        folder = getArgument();
        open(folder + "/movie.tif");
        Stack.setChannel(2);
        run("Track with spotlink", "{FIELDS} show=Nothing save_to=[" + folder + "/whole.xml]");
        run("Flip Horizontally", "stack");
        makeRectangle(0, 0, 72, 44);
        run("Track with spotlink",
            "{FIELDS} show=[Results table] save_to=[" + folder + "/edited.xml]");
        print("rows", Table.size("Tracks"), Table.get("x", 0, "Tracks"));
        getSelectionBounds(x, y, width, height);
        print("image", getTitle(), nImages, is("changes"), height);
        """,
        data,
        windows=True,
    )
    assert printed(output, "image") == [["movie.tif", "1", "1", "44"]], output
    whole, edited = spotlink.read(data / "whole.xml"), spotlink.read(data / "edited.xml")
    expected = spotlink.track(data / "movie.tif", "log-lap", channel=2, **OPTIONS)
    np.testing.assert_allclose(whole.positions(), expected.positions())
    assert whole.calibration.pixel_width == 0.125 and whole.calibration.frame_interval == 0.5
    # Each file opens over the pixels that were tracked.
    assert (whole.origin.path.name, edited.origin.path.name) == ("movie.tif", "edited.movie.tif")
    flipped = 71 - expected.spots.query("y < 44")["x"]
    np.testing.assert_allclose(np.sort(edited.spots["x"]), np.sort(flipped), atol=1e-3)
    ((rows, x),) = printed(output, "rows")
    assert (int(rows), float(x)) == (36, pytest.approx(edited.spots["x"][0], abs=1e-3))
    assert not list(host.scratch.glob("spotlink*"))


def test_rois_land_on_the_spots_of_a_plain_stack(make_host, tmp_path, plain_stack):
    output = make_host(tmp_path / "host").macro(
        f"""
        open(getArgument());
        run("Track with spotlink", "{FIELDS} show=[ROI Manager]");
        for (i = 0; i < roiManager("count"); i++) {{
            roiManager("select", i);
            if (selectionType() != 10) continue;
            getSelectionCoordinates(x, y);
            print("spot", getSliceNumber() - 1, x[0], y[0]);
        }}
        """,
        plain_stack,
        windows=True,
    )
    expected = spotlink.track(plain_stack, "log-lap", **OPTIONS).spots[["frame", "x", "y"]]
    found = sorted([float(word) for word in words] for words in printed(output, "spot"))
    assert len(found) == 54, output
    np.testing.assert_allclose(found, sorted(expected.values.tolist()), atol=1e-3)


def test_a_macro_in_batch_mode_tracks_its_own_image(make_host, tmp_path, plain_stack):
    output = make_host(tmp_path / "host").macro(
        f"""
        newImage("in front", "8-bit black", 30, 30, 3);
        setBatchMode(true);
        open(getArgument());
        newImage("opened last", "8-bit black", 30, 30, 3);
        selectImage("stack.tif");
        run("Track with spotlink", "{FIELDS} show=Nothing");
        print("current", getTitle(), nImages);
        """,
        plain_stack,
        windows=True,
    )
    assert "9 tracks" in output and printed(output, "current") == [["stack.tif", "3"]], output


@pytest.mark.parametrize(
    ("python", "message"),
    [
        (sys.executable, "movie.tif has 2 channels, so there is no channel 3"),
        ("/no/such/python", "spotlink fiji"),
        ("/bin/false", "spotlink fiji doctor"),
    ],
)
def test_a_failure_is_shown_and_stops_the_calling_macro(make_host, tmp_path, data, python, message):
    host = make_host(tmp_path / "host", python=python)
    output = host.macro(
        """
        open(getArgument() + "/movie.tif");
        table = getArgument() + "/tracks.csv";
        run("Track with spotlink", "channel=3 show=Nothing save_to=[" + table + "]");
        print("carried on");
        """,
        data,
    )
    assert message in output and "carried on" not in output
    assert not (data / "tracks.csv").exists() and not list(host.scratch.glob("spotlink*"))


def test_the_batch_example(make_host, tmp_path, plain_stack):
    other = plain_stack.with_name("día 2.TIF")
    tifffile.imwrite(other, render(walkers(6, (2, 2)), 6, (48, 48)))
    output = make_host(tmp_path / "host").macro(
        (EXAMPLES / "track_folder.ijm").read_text(),
        plain_stack.parent,
    )
    tables = sorted(plain_stack.parent.glob("*.csv"))
    assert [spotlink.read(table).n_tracks for table in tables] == [4, 9], output


def test_the_macro_example(make_host, tmp_path, plain_stack):
    example = (EXAMPLES / "track_open_image.ijm").read_text()
    host = make_host(tmp_path / "host")
    output = host.macro(f"open(getArgument());\n{example}", plain_stack, windows=True)
    assert printed(output, "Spots:") == [["54"]], output


@pytest.mark.parametrize(
    ("name", "language", "expected"),
    [
        ("track_selection.groovy", "groovy-all", "ROIs: 42"),
        ("compare_distances.py", "jython", "Distance 6: 9 tracks"),
    ],
)
def test_the_groovy_and_jython_examples(tmp_path, plain_stack, name, language, expected):
    opening = "from ij import IJ" if language == "jython" else "import ij.IJ"
    opening += f"\nIJ.openImage('{plain_stack}').show()\n"
    closing = "\nimport java.lang.System\njava.lang.System.exit(0)"
    host = debian_imagej(tmp_path / "host", language)
    output = host.script(name, opening + (EXAMPLES / name).read_text() + closing)
    assert expected in output


def test_the_groovy_command_tracks_fails_and_cancels(tmp_path, plain_stack):
    host = debian_imagej(tmp_path / "host", "groovy-all")
    script = tmp_path / "Track_with_spotlink.groovy"
    script.write_text(menu.command_text(script.name, sys.executable))
    output = host.script(
        "driver.groovy",
        f"""
        import ij.*
        Thread.currentThread().name = 'Run$_test'
        WindowManager.setTempCurrentImage(IJ.openImage(args[1]))
        def command = new GroovyShell().parse(new File(args[0]))
        def track = {{ fields -> Macro.setOptions(fields as String); command.run() }}
        track("{FIELDS} show=[Results table]")
        println "rows " + WindowManager.getWindow('Tracks').resultsTable.size()
        track("radius=0.3um show=Nothing")
        Thread.start {{
            while (!new File('{host.scratch}').list().any {{ it =~ /^spotlink/ }}) sleep(5)
            sleep(200)
            IJ.setKeyDown(java.awt.event.KeyEvent.VK_ESCAPE)
        }}
        track("show=Nothing save_to=[{tmp_path}/cancelled.csv]")
        System.exit(0)
        """,
        script,
        plain_stack,
    )
    assert printed(output, "rows") == [["54"]], output
    assert "the pixel size is unknown" in output and "spotlink was cancelled" in output
    assert not (tmp_path / "cancelled.csv").exists() and not list(host.scratch.glob("spotlink*"))


@needs_fiji
def test_the_result_opens_in_trackmate_over_the_open_image(tmp_path, plain_stack):
    host = real_fiji(tmp_path / "host")
    driver = tmp_path / "driver.groovy"
    driver.write_text(
        f"""
        import ij.IJ
        def image = IJ.openImage('{plain_stack}')
        image.show()
        IJ.run(image, "Track with spotlink", "{FIELDS} show=TrackMate")
        def model = image.overlay.toArray().find {{ it.class.simpleName == "SpotOverlay" }}.model
        def windows = java.awt.Frame.frames.count {{ it.visible && it.title =~ /^TrackMate on/ }}
        new File('{tmp_path}/seen').text = [
            model.spots.getNSpots(true), model.trackModel.nTracks(true), image.getNFrames(),
            windows, ij.WindowManager.imageCount].join(" ")
        Runtime.runtime.halt(0)
        """
    )
    output = host.run(*host.main, "--run", driver)
    assert (tmp_path / "seen").read_text() == "54 9 6 1 1", output

import os
from pathlib import Path

import numpy as np
import pytest

import spotlink
from bridge.movies import vendor
from trackers.runtime import parallel_map, running

PIXELS = np.random.default_rng(0).integers(0, 4000, (2, 4, 2, 3, 16, 24), np.uint16)  # s t c z y x


def write_czi(path):
    czi = pytest.importorskip("pylibCZIrw.czi")
    with czi.create_czi(str(path)) as file:
        for s, t, c, z in np.ndindex(PIXELS.shape[:4]):
            plane = {"T": t, "C": c, "Z": z}
            file.write(PIXELS[s, t, c, z], location=(100 * s, 7), plane=plane, scene=s)
        file.write_metadata(scale_x=1e-7, scale_y=2e-7, scale_z=5e-7)
    return path


def write_zarr(path, zarr_format=3):
    root = pytest.importorskip("zarr").open_group(path, mode="w", zarr_format=zarr_format)
    axes = [{"name": "t", "type": "time", "unit": "millisecond"}, {"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "nanometer"} for name in "zyx"]
    level = {"path": "0", "coordinateTransformations": [{"scale": [1, 1, 500, 200, 100]}]}
    overall = [{"type": "scale", "scale": [50, 1, 1, 1, 1]}]
    pyramids = [{"axes": axes, "datasets": [level], "coordinateTransformations": overall}]
    about = {"multiscales": pyramids}
    for name, pixels in zip(("2", "10"), PIXELS, strict=True):
        group = root.create_group(name, attributes={"ome": about} if zarr_format == 3 else about)
        group.create_array("0", data=pixels, chunks=(3, 1, 2, 16, 16))
    return path


WRITERS = {"czi": write_czi, "zarr 0.5": write_zarr, "zarr 0.4": lambda path: write_zarr(path, 2)}


@pytest.fixture
def real():
    """A folder of other people's files, which cannot ship with the project.

    The ND2 files are from Arcadia-Science/arcadia-microscopy-tools, the LIF files from
    Arcadia-Science/readlif and the CZI file from sebi06/czitools, all on GitHub. Run with
    ``SPOTLINK_VENDOR_MOVIES=FOLDER pytest -m vendor_files``.
    """
    return Path(os.environ["SPOTLINK_VENDOR_MOVIES"])


@pytest.mark.parametrize("kind", WRITERS)
def test_series_channels_and_voxels(tmp_path, kind):
    path = WRITERS[kind](tmp_path / "no suffix")
    movie = spotlink.open_movie(path, series=2, channel=2)
    with running(threads=3):
        frames = list(parallel_map(movie.__getitem__, range(4)))
    np.testing.assert_array_equal(frames, PIXELS[1, :, 1])
    assert movie.calibration.voxel_size(3) == pytest.approx([0.1, 0.2, 0.5])
    timing = movie.calibration.frame_interval, movie.calibration.time_unit
    assert timing == ((1, "frame") if kind == "czi" else (0.05, "sec"))
    for series in (None, 3):
        with pytest.raises(spotlink.SpotlinkError, match="--series, from 1 to 2"):
            spotlink.open_movie(path, series=series)


def test_zarr_frames_are_read_only_when_asked_for(tmp_path):
    path = write_zarr(tmp_path / "movie.zarr", 2)
    (path / "2/0/0.0.0.0.0").write_bytes(b"damaged")
    movie = spotlink.open_movie(path / "2")
    np.testing.assert_array_equal(movie[3], PIXELS[0, 3, 0])
    with pytest.raises(spotlink.SpotlinkError, match="damaged"):
        movie[0]


def test_without_the_extra_the_message_gives_the_command(tmp_path, monkeypatch):
    (tmp_path / "zarr.json").write_text("{}")
    monkeypatch.setattr(vendor, "find_spec", lambda _: None)
    with pytest.raises(spotlink.SpotlinkError, match=r'pip install "\.\[formats\]"'):
        spotlink.open_movie(tmp_path)


def test_a_pause_does_not_lengthen_the_frame_interval():
    assert vendor._interval(lambda frame: 0.1 * frame + 60 * (frame > 70), 500) == pytest.approx(
        0.1
    )


@pytest.mark.vendor_files
@pytest.mark.parametrize(
    ("name", "series", "shape", "pixel", "interval"),
    [
        ("example-timelapse.nd2", None, (53, 64, 64), 0.325, 0.5002),
        ("LLS7_small.czi", None, (2, 3, 64, 64), 0.145, 90.038),
        ("PR2729.lif", 4, (2, 3, 64, 64), 3.968, 8.271),
        ("xz-example.lif", 1, (20, 128, 128), 0.1403, 0.53),
    ],
)
def test_microscopes_own_files(real, tmp_path, name, series, shape, pixel, interval):
    movie = spotlink.open_movie(real / name, series=series)
    assert np.shape(list(movie)) == shape
    scale = movie.calibration.pixel_width, movie.calibration.frame_interval
    assert scale == pytest.approx((pixel, interval), rel=1e-3)

    content = (real / name).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) // 4])
    with pytest.raises(spotlink.SpotlinkError, match="truncated"):
        spotlink.open_movie(tmp_path / name, series=series)


@pytest.mark.vendor_files
def test_planes_equal_the_libraries_whole_arrays(real):
    import liffile
    import nd2

    lif, two_colours = real / "PR2729.lif", real / "example-cerevisiae.nd2"
    found = list(spotlink.open_movie(lif, series=3, channel=2))
    np.testing.assert_array_equal(found, liffile.imread(lif)[:, 2, :, 1])
    found = spotlink.open_movie(two_colours, channel=2)[0]
    np.testing.assert_array_equal(found, nd2.imread(two_colours)[1])

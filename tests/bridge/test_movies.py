import imagecodecs
import numpy as np
import pytest
import tifffile

import spotlink
from spotlink import SpotlinkError

PIXELS = np.random.default_rng(0).integers(0, 250, (8, 20, 24))
WAYS = {
    "imagej": {"imagej": True, "metadata": {"axes": "TYX"}},
    "imagej-as-z": {"imagej": True, "metadata": {"axes": "ZYX"}},
    "imagej-as-channels": {"imagej": True},
    "imagej-zip": {"imagej": True, "metadata": {"axes": "TYX"}, "compression": "zlib"},
    "ome": {"ome": True, "metadata": {"axes": "TYX"}},
    "bigtiff": {"bigtiff": True},
    "plain": {"metadata": None},
    "big-endian": {"byteorder": ">"},
    "lzw": {"compression": "lzw", "metadata": None},
    "tiled": {"tile": (16, 16), "compression": "zlib"},
}


def frames(source, **options):
    return np.stack(list(spotlink.open_movie(source, **options)))


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize("way", WAYS)
def test_every_way_of_saving_gives_the_same_frames(way, dtype, tmp_path):
    tifffile.imwrite(tmp_path / "movie.dat", PIXELS.astype(dtype), **WAYS[way])
    np.testing.assert_array_equal(frames(tmp_path / "movie.dat"), PIXELS)


@pytest.mark.parametrize("way", WAYS)
def test_a_truncated_file_is_refused_or_whole(way, tmp_path):
    path = tmp_path / "movie.tif"
    tifffile.imwrite(path, PIXELS.astype("uint16"), **WAYS[way])
    whole, refused = path.read_bytes(), 0
    for length in range(5, len(whole), 97):
        path.write_bytes(whole[:length])
        try:
            np.testing.assert_array_equal(frames(path), PIXELS, f"cut at {length}")
        except SpotlinkError as error:
            assert "truncated" in str(error)
            refused += 1
    assert refused > 30


@pytest.mark.parametrize("metadata", [{}, None])
def test_a_stack_saved_a_frame_at_a_time(metadata, tmp_path):
    path = tmp_path / "movie.tif"
    for frame in PIXELS.astype("uint16"):
        tifffile.imwrite(path, frame, append=True, metadata=metadata)
    np.testing.assert_array_equal(frames(path), PIXELS)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(SpotlinkError, match="truncated"):
        frames(path)


@pytest.mark.parametrize("suffix", ["tif", "PNG"])
def test_a_folder_is_read_in_natural_order(suffix, tmp_path):
    for number, frame in enumerate(PIXELS.astype("uint8"), start=7):
        imagecodecs.imwrite(tmp_path / f"t{number}.{suffix}", frame, codec=suffix.lower())
    (tmp_path / "._t1.tif").write_text("a resource fork")
    np.testing.assert_array_equal(frames(tmp_path), PIXELS)


def test_a_folder_with_a_stray_image_names_it(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((9, 9), "uint8"))
    tifffile.imwrite(tmp_path / "b.tif", np.zeros((9, 8), "uint8"))
    with pytest.raises(SpotlinkError, match=r"b\.tif has shape"):
        frames(tmp_path)


@pytest.mark.parametrize("kind", ["imagej", "ome"])
def test_a_hyperstack_gives_one_channel_in_3d_with_its_calibration(kind, tmp_path):
    pixels = PIXELS.astype("uint16").reshape(2, 2, 2, 20, 24)
    scale = {"spacing": 0.3, "unit": "um", "finterval": 2.5}
    if kind == "ome":
        scale = {"PhysicalSizeX": 100, "PhysicalSizeXUnit": "nm", "PhysicalSizeZ": 0.3}
        scale |= {"TimeIncrement": 2500, "TimeIncrementUnit": "ms"}
    metadata = {"axes": "TZCYX"} | scale
    tifffile.imwrite(
        tmp_path / "m.tif", pixels, resolution=(10, 10), metadata=metadata, **{kind: True}
    )
    movie = spotlink.open_movie(tmp_path / "m.tif", channel=2)
    np.testing.assert_array_equal(list(movie), pixels[:, :, 1])
    np.testing.assert_allclose(movie.calibration.voxel_size(3), [0.1, 0.1, 0.3])
    assert movie.calibration.frame_interval == 2.5
    assert movie.calibration.to_pixels("400nm") == pytest.approx(4)


def test_time_stored_as_z_keeps_its_interval_and_says_so(tmp_path):
    metadata = {"axes": "ZYX", "finterval": 3}
    tifffile.imwrite(tmp_path / "m.tif", PIXELS.astype("uint8"), imagej=True, metadata=metadata)
    movie = spotlink.open_movie(tmp_path / "m.tif")
    assert (len(movie), movie.calibration.frame_interval) == (8, 3)
    assert "stored as Z" in movie.origin.notes[0]
    assert not movie.origin.opens_as_tracked
    assert spotlink.open_movie(tmp_path / "m.tif", axes="zyx").frame_shape == (8, 20, 24)


def test_unlabelled_axes_must_be_given(tmp_path):
    pixels = PIXELS.astype("uint8").reshape(4, 2, 20, 24)
    tifffile.imwrite(tmp_path / "m.tif", pixels, photometric="minisblack")
    with pytest.raises(SpotlinkError, match="--axes"):
        frames(tmp_path / "m.tif")
    np.testing.assert_array_equal(frames(tmp_path / "m.tif", axes="TCYX", channel=2), pixels[:, 1])


def test_arrays_and_npy_files(tmp_path):
    np.save(tmp_path / "m.npy", PIXELS)
    np.testing.assert_array_equal(frames(tmp_path / "m.npy"), PIXELS)
    np.testing.assert_array_equal(frames(PIXELS.T, axes="XYT"), PIXELS)
    np.save(tmp_path / "pickled.npy", np.array([{}]))
    with pytest.raises(SpotlinkError, match="not an array of numbers"):
        frames(tmp_path / "pickled.npy")


def test_calibration_can_be_overridden():
    movie = spotlink.open_movie(PIXELS, pixel_size="160nm", frame_interval="50ms")
    assert movie.calibration.pixel_width == pytest.approx(0.16)
    assert movie.calibration.frame_interval == pytest.approx(0.05)

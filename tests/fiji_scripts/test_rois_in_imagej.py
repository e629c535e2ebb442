"""Debian's ImageJ decodes our ROIs to the right pixels, slices, frames and channel."""

import numpy as np
import pandas as pd
import pytest
import tifffile

import spotlink
from tests.imagej_hosts import debian_imagej, printed
from trackers.result import Result

MACRO = """
open(getArgument() + "/movie.tif");
roiManager("Open", getArgument() + "/rois.zip");
for (i = 0; i < roiManager("count"); i++) {
    roiManager("select", i);
    getSelectionCoordinates(x, y);
    if (selectionType() == 10)
        print("point", Roi.getProperty("spot_id"), getValue("Mean"), x[0], y[0]);
    else for (j = 0; j < x.length; j++) print("vertex", x[j], y[j]);
}
"""


@pytest.mark.parametrize(("axes", "shape"), [("ZYX", (5,)), ("TCYX", (5, 2)), ("TZCYX", (5, 3, 2))])
def test_each_point_measures_the_pixel_under_its_spot(tmp_path, axes, shape):
    # Every voxel holds its own number, so a measurement says exactly where it was taken.
    pixels = np.arange(np.prod(shape) * 20 * 30, dtype=np.uint16).reshape(*shape, 20, 30)
    tifffile.imwrite(tmp_path / "movie.tif", pixels, imagej=True, metadata={"axes": axes})
    movie = spotlink.open_movie(tmp_path / "movie.tif", channel=2 if "C" in axes else 1)
    random = np.random.default_rng(0)
    spots = pd.DataFrame(
        random.uniform(-0.45, np.array(movie.frame_shape) - 0.55, (10, movie.ndim)),
        columns=list("zyx"[-movie.ndim :]),
    )
    spots = spots.assign(frame=np.arange(10) // 2, track_id=np.arange(10) % 2)
    result = Result.from_tracks(spots, origin=movie.origin)
    spotlink.write(result, tmp_path / "rois.zip")

    output = debian_imagej(tmp_path / "host").macro(MACRO, tmp_path)

    points = np.array(sorted([float(word) for word in words] for words in printed(output, "point")))
    voxels = result.spots[result.axes[::-1]].round().to_numpy(int)
    expected = [movie[t][tuple(voxel)] for t, voxel in zip(result.frames(), voxels, strict=True)]
    assert points[:, 1].tolist() == expected, output
    np.testing.assert_allclose(points[:, 2:], result.spots[["x", "y"]], atol=1e-3)
    along_tracks = result.spots.sort_values(["track_id", "frame"])[["x", "y"]]
    np.testing.assert_allclose(np.array(printed(output, "vertex"), float), along_tracks, atol=1e-3)

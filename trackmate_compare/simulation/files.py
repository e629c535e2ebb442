"""Writing a simulation: a calibrated ImageJ TIFF, and its truth beside it."""

import math
import shutil
import warnings
from collections.abc import Iterable
from pathlib import Path

import tifffile

from bridge.files import PathLike, atomic_output, check_output
from bridge.formats import output_format, write
from trackers.errors import SpotlinkError
from trackers.runtime import parallel_map
from trackmate_compare.simulation.rendering import Simulation


def write_simulation(
    simulation: Simulation,
    path: PathLike,
    truth_path: PathLike | None = None,
    inputs: Iterable[PathLike | None] = (),
) -> tuple[Path, Path]:
    """Write the movie and the truth, both or neither, and return their paths.

    Parameters
    ----------
    simulation : Simulation
    path : path
        ``NAME.tif``.
    truth_path : path, optional
        By default ``NAME.truth.csv``.
    inputs : iterable of path
        Files that must not be overwritten.
    """
    movie, truth = simulation
    path = check_output(path, inputs)
    if path.suffix.lower() not in (".tif", ".tiff"):
        raise SpotlinkError(f"A simulated movie is a TIFF, so end {path} with .tif.")
    truth_path = check_output(truth_path or path.with_suffix(".truth.csv"), inputs)
    output_format(truth_path)
    shape = (len(movie), *movie.frame_shape)
    if (size := 2 * math.prod(shape)) > shutil.disk_usage(path.parent).free:
        raise SpotlinkError(
            f"The movie needs {size / 1e9:,.1f} GB, which is more than is free in {path.parent}. "
            "Lower --size or --frames."
        )
    calibration = movie.calibration
    frames = parallel_map(movie.read_frame, range(len(movie)), "Rendering")
    # Past 4 GB only the first image is indexed, as ImageJ itself does; tifffile warns of that.
    with atomic_output(path) as temporary, warnings.catch_warnings(action="ignore"):
        tifffile.imwrite(
            temporary,
            (plane for frame in frames for plane in frame.reshape(-1, *shape[-2:])),
            shape=shape,
            dtype="uint16",
            imagej=True,
            photometric="minisblack",
            resolution=(1 / calibration.pixel_width, 1 / calibration.pixel_height),
            metadata={
                "axes": "T" + "ZYX"[-movie.ndim :],
                "unit": "micron",
                "spacing": calibration.voxel_depth,
                "finterval": calibration.frame_interval,
            },
        )
        write(truth, truth_path)
    return path, truth_path

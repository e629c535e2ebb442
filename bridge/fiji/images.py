"""ImageJ's ImagePlus to and from our movie, and movies that only Fiji opens."""

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bridge.fiji import installation, jvm
from bridge.fiji.jvm import java_class, java_errors
from bridge.movies.stack import Stack
from trackers.calibration import Calibration
from trackers.errors import SpotlinkError
from trackers.movie import Movie

_PIXEL_TYPES = {8: np.uint8, 16: np.uint16, 24: np.uint8, 32: np.float32}
_RGB = 24
_IMPORT_CHOICES = (
    "Concatenate Crop GroupFiles OpenAllSeries ShowMetadata ShowOMEXML ShowROIs SpecifyRanges "
    "SplitChannels SplitFocalPlanes SplitTimepoints StitchTiles SwapDimensions UngroupFiles"
)


def to_imageplus(movie: Movie, frames: Sequence[int] | None = None) -> Any:
    """Copy a movie, or some of its `frames`, into a calibrated hyperstack."""
    import jpype

    frames = range(len(movie)) if frames is None else frames
    height, width = movie.frame_shape[-2:]
    stack = java_class("ij.ImageStack")(width, height)
    with java_errors("copying the movie"):
        for index in frames:
            frame = movie.read_frame(index)
            if frame.dtype.kind == "u" and frame.itemsize <= 2:  # Java has only signed integers
                frame = frame.astype(f"=u{frame.itemsize}").view(f"i{frame.itemsize}")
            else:
                frame = movie[index]
            for plane in frame.reshape(-1, height * width):
                stack.addSlice("", jpype.JArray.of(plane))
    path = movie.origin and movie.origin.path
    image = java_class("ij.ImagePlus")(path.name if path else "movie", stack)
    image.setDimensions(1, stack.getSize() // len(frames), len(frames))
    image.setOpenAsHyperStack(True)
    ours, theirs = movie.calibration, image.getCalibration()
    theirs.pixelWidth, theirs.pixelHeight, theirs.pixelDepth = ours.voxel_size(3).tolist()
    theirs.frameInterval = ours.frame_interval
    theirs.setUnit(ours.length_unit)
    theirs.setTimeUnit(ours.time_unit)
    return image


def stack_of(image: Any, path: Path | None = None) -> Stack:
    """Wrap an ImagePlus without copying it. An RGB image has three channels."""
    theirs = image.getCalibration()
    interval = abs(theirs.frameInterval)
    calibration = Calibration(
        pixel_width=abs(theirs.pixelWidth) or 1,
        pixel_height=abs(theirs.pixelHeight) or 1,
        voxel_depth=abs(theirs.pixelDepth) or 1,
        frame_interval=interval or 1,
        length_unit=str(theirs.getUnit()),
        time_unit=str(theirs.getTimeUnit()) if interval else "frame",
    )
    return Stack(pixels=_Planes(image), axes="TZCYX", calibration=calibration, path=path)


def read_with_fiji(path: Path, series: int | None = None) -> Stack | None:
    """Open a file with Bio-Formats or ImageJ's readers. None if they cannot, or there is no Fiji.

    Parameters
    ----------
    path : Path
    series : int, optional
        From 1. Needed only for a file with several series of images.
    """
    try:
        if not jvm.is_running() and installation.find() is None:
            return None
        jvm.start()
    except SpotlinkError as error:
        raise SpotlinkError(
            f"{path} is not a movie that spotlink reads by itself, and Fiji did not start. {error}"
        ) from error
    with java_errors(f"opening {path}"):
        image = _open_with_bioformats(path, series) or _open_with_imagej(path)
    return image and stack_of(image, path)


def _open_with_bioformats(path: Path, series: int | None) -> Any:
    if not jvm.has_class("loci.plugins.BF"):
        return None
    java_class("loci.common.DebugTools").setRootLevel("OFF")
    reader = java_class("loci.formats.ImageReader")()
    try:
        reader.setId(str(path))
        count = reader.getSeriesCount()
    except java_class("loci.formats.UnknownFormatException"):
        return None
    finally:
        reader.close()
    if (series is None and count > 1) or (series or 1) > count:
        raise SpotlinkError(
            f"{path} holds {count} series of images. Choose one with --series, from 1 to {count}."
        )
    options = java_class("loci.plugins.in.ImporterOptions")()
    options.setId(str(path))
    options.setQuiet(True)
    options.setVirtual(True)
    options.setAutoscale(False)
    # These would otherwise be whatever was last chosen in Fiji's import dialog.
    options.setStackFormat(options.VIEW_HYPERSTACK)
    for choice in [
        "Concatenate",
        "Crop",
        "GroupFiles",
        "OpenAllSeries",
        "ShowMetadata",
        "ShowOMEXML",
        "ShowROIs",
        "SpecifyRanges",
        "SplitChannels",
        "SplitFocalPlanes",
        "SplitTimepoints",
        "StitchTiles",
        "SwapDimensions",
        "UngroupFiles",
    ]:
        getattr(options, f"set{choice}")(False)
    options.clearSeries()
    options.setSeriesOn((series or 1) - 1, True)
    return java_class("loci.plugins.BF").openImagePlus(options)[0]


def _open_with_imagej(path: Path) -> Any:
    opener = java_class("ij.io.Opener")
    # Anything else would be passed to plug-ins, which may run it as a script.
    kinds = "AVI BMP DICOM FITS GIF JPEG PGM ZIP"
    if opener().getFileType(str(path)) not in [getattr(opener, kind) for kind in kinds.split()]:
        return None
    java_class("ij.IJ").redirectErrorMessages()
    if path.suffix.lower() == ".avi":
        return java_class("ij.plugin.AVI_Reader").openVirtual(str(path))
    return opener().openImage(str(path))


class _Planes:
    """Array-like access to the planes of an ImagePlus, shaped (t, z, c, y, x)."""

    def __init__(self, image: Any) -> None:
        self.image, self.stack = image, image.getStack()
        self.is_rgb = image.getBitDepth() == _RGB
        width, height, channels, slices, frames = image.getDimensions()
        self.shape = (frames, slices, 3 * channels if self.is_rgb else channels, height, width)
        self.dtype = np.dtype(_PIXEL_TYPES[image.getBitDepth()])
        # A virtual stack reads from one open file.
        self.lock = threading.Lock()

    def __getitem__(self, index: tuple[Any, ...]) -> np.ndarray:
        frame, z, channel = index[:3]
        if any(isinstance(position, slice) for position in index[:3]):
            raise SpotlinkError("The last axes of an image from Fiji are Y and X. Correct --axes.")
        channel, colour = divmod(channel, 3 if self.is_rgb else 1)
        with self.lock, java_errors(f"reading frame {frame}"):
            number = self.image.getStackIndex(channel + 1, z + 1, frame + 1)
            pixels = np.array(self.stack.getPixels(number))
        if self.is_rgb:
            pixels = (pixels >> 8 * (2 - colour)).astype(np.uint8)
        return pixels.view(self.dtype).reshape(self.shape[-2:])[index[3:]]

"""ND2, CZI, LIF and OME-Zarr, read a plane at a time by the libraries of the ``formats`` extra."""

import math
import textwrap
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from bridge.movies.stack import Stack
from trackers.calibration import MICROMETRES, SECONDS, Calibration, unit_size
from trackers.errors import SpotlinkError

_TIMED_FRAMES = 64
_LARGEST_KEPT_BLOCK = 2**28  # bytes

Place = dict[str, int]


@dataclass(frozen=True)
class _Image:
    """One series of a file.

    Attributes
    ----------
    sizes : dict
        Length of each axis but Y and X. Those other than T and Z count as channels.
    read : callable
        Gives the plane, (y, x), at an index along each of those axes.
    steps : dict
        Spacing along X, Y and Z in µm, and along T in seconds, where it is known.
    """

    sizes: Place
    read: Callable[[Place], np.ndarray]
    steps: dict[str, float]


class VendorFormat(NamedTuple):
    """A format, the module that reads it, and a function that opens one of its series."""

    name: str
    module: str
    open_image: Callable[[Path, int | None, ExitStack], _Image]

    @property
    def is_installed(self) -> bool:
        """Whether the format's library is there."""
        return find_spec(self.module) is not None

    def read(self, path: Path, series: int | None) -> Stack:
        """Open a file lazily. `series` counts from 1, over images, scenes and stage positions."""
        if not self.is_installed:
            raise SpotlinkError(
                f"{path} is in the {self.name} format, which needs an extra. "
                'In your clone of spotlink, run: pip install ".[formats]"'
            )
        with _failure_reported(path), ExitStack() as opened:
            image = self.open_image(path, series, opened)
            pixels, calibration = _Planes(image, path), _calibration(image.steps)
            weakref.finalize(pixels, opened.pop_all().close)
        return Stack(pixels=pixels, axes="TZCYX", calibration=calibration, path=path)


def vendor_format(path: Path) -> VendorFormat | None:
    """Recognise a file or folder by its content. None if it is in none of these formats."""
    if path.is_dir():
        is_zarr = any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))
        return VendorFormat("OME-Zarr", "zarr", _open_zarr) if is_zarr else None
    with path.open("rb") as file:
        start = file.read(16)
    if start.startswith(b"\xda\xce\xbe\x0a"):
        return VendorFormat("ND2", "nd2", _open_nd2)
    if start.startswith(b"ZISRAWFILE"):
        return VendorFormat("CZI", "pylibCZIrw", _open_czi)
    if start.startswith(b"\x70\0\0\0") and start[8:9] == b"\x2a":
        return VendorFormat("LIF", "liffile", _open_lif)
    return None


def _open_nd2(path: Path, series: int | None, opened: ExitStack) -> _Image:
    import nd2

    file = opened.enter_context(nd2.ND2File(path))
    position = _chosen(range(file.sizes.get("P", 1)), series, path)
    loops = {axis: size for axis, size in file.sizes.items() if axis not in "CYXS"}
    within = {axis: file.sizes.get(axis, 1) for axis in "CYXS"}
    if next(iter(loops), None) == "T":  # a run that was stopped early has fewer frames than planned
        per_frame = math.prod(loops.values()) // loops["T"]
        loops["T"] = min(loops["T"], file.attributes.sequenceCount // per_frame)

    def sequence_number(at: Place) -> int:
        index = [position if axis == "P" else at.get(axis, 0) for axis in loops]
        return int(np.ravel_multi_index(index, list(loops.values()))) if loops else 0

    def read(at: Place) -> np.ndarray:
        planes = file.read_frame(sequence_number(at)).reshape(*within.values())
        return planes[at["C"], :, :, at["S"]].copy()

    def seconds(frame: int) -> float:
        metadata: Any = file.frame_metadata(sequence_number({"T": frame}))
        return metadata.channels[0].time.relativeTimeMs / 1000

    steps = {"T": _interval(seconds, loops.get("T", 1))}
    for channel in (file.metadata.channels or [])[:1]:
        scales = zip(
            "XYZ", channel.volume.axesCalibration, channel.volume.axesCalibrated, strict=True
        )
        steps |= {axis: size for axis, size, is_known in scales if is_known}
    sizes = {axis: size for axis, size in (loops | within).items() if axis not in "PYX"}
    return _Image(sizes, read, steps)


def _open_czi(path: Path, series: int | None, opened: ExitStack) -> _Image:
    from pylibCZIrw.czi import CziReader

    file = opened.enter_context(closing(CziReader(str(path))))
    scenes = sorted(file.scenes_bounding_rectangle_no_pyramid.items())
    scene, area = _chosen(
        scenes or [(None, file.total_bounding_rectangle_no_pyramid)], series, path
    )
    sizes = {axis: stop for axis, (_, stop) in file.total_bounding_box.items() if axis not in "YX"}
    is_colour = all(kind.startswith("Bgr") for kind in file.pixel_types.values())

    def read(at: Place) -> np.ndarray:
        return file.read(roi=area, plane=at, scene=scene)[..., -1 - at["S"]]

    root = ElementTree.fromstring(file.raw_metadata)
    steps = {
        item.get("Id", ""): float(item.findtext("Value") or 0) * 1e6
        for item in root.iterfind("Metadata/Scaling/Items/Distance")
    }
    timing = "Metadata/Information/Image/Dimensions/T/Positions"
    times = [float(time) for time in root.findtext(f"{timing}/List/Offsets", "").split()]
    increment = float(root.findtext(f"{timing}/Interval/Increment") or 0)
    steps["T"] = increment or _interval(times.__getitem__, len(times))
    return _Image(sizes | {"S": 3 if is_colour else 1}, read, steps)


def _open_lif(path: Path, series: int | None, opened: ExitStack) -> _Image:
    import liffile

    file = opened.enter_context(liffile.LifFile(path))
    images: list[Any] = [image for image in file.images if not image.is_flim]
    tiles = [(image, tile) for image in images for tile in range(image.sizes.get("M", 1))]
    image, tile = _chosen(tiles, series, path)
    rows, columns = image.frames.frame_dims[:2]
    if columns != "X" or rows not in "YZ":
        raise SpotlinkError(f"This series of {path} is a line scan. Choose another with --series.")
    # The rows of an xz scan serve as Y.
    ours = {rows: "Y", "Y": rows}
    stored = [axis for axis in image.sizes if axis not in (rows, "X", "S")]

    def read(at: Place) -> np.ndarray:
        index = {axis: tile if axis == "M" else at[ours.get(axis, axis)] for axis in stored}
        return np.atleast_3d(image.frame(**index))[..., at["S"]]

    steps = {
        ours.get(axis, axis): abs(float(values[1] - values[0])) * (1 if axis == "T" else 1e6)
        for axis, values in image.coords.items()
        if len(values) > 1
    }
    sizes = {ours.get(axis, axis): image.sizes[axis] for axis in stored if axis != "M"}
    return _Image(sizes | {"S": image.sizes.get("S", 1)}, read, steps)


def _open_zarr(path: Path, series: int | None, opened: ExitStack) -> _Image:
    import zarr

    images = list(_zarr_images(zarr.open(path, mode="r")))
    if not images:
        raise SpotlinkError(
            f"{path} is Zarr, but holds no OME-Zarr image. Give the image's folder."
        )
    group, pyramid = _chosen(images, series, path)
    finest = pyramid["datasets"][0]
    array = group[finest["path"]]
    # Early versions of the format list only the axes' names, or not even those.
    described = [a if isinstance(a, dict) else {"name": a} for a in pyramid.get("axes", "tczyx")]
    by_type = {"time": "T", "channel": "C"}
    axes = [by_type.get(axis.get("type", ""), axis["name"].upper()) for axis in described]
    if axes[-2:] != ["Y", "X"]:
        raise SpotlinkError(f"The axes of {path} do not end in y and x. Export it again that way.")

    scales = np.ones(len(axes))
    for level in (finest, pyramid):
        for transformation in level.get("coordinateTransformations", []):
            scales *= transformation.get("scale", 1)
    steps = {
        axis: scale
        * (unit_size(about.get("unit", ""), SECONDS if axis == "T" else MICROMETRES) or 0)
        for axis, scale, about in zip(axes, scales.tolist(), described, strict=True)
    }

    # Planes that share a chunk are decoded together, and so are kept together.
    depths = np.array(array.chunks[:-2], int)
    if math.prod((*depths, *array.shape[-2:], array.dtype.itemsize)) > _LARGEST_KEPT_BLOCK:
        depths[:] = 1

    @lru_cache(2)
    def block(*corner: int) -> np.ndarray:
        return array[tuple(map(slice, corner, (corner + depths).tolist()))]

    def read(at: Place) -> np.ndarray:
        index = np.array([at[axis] for axis in axes[:-2]], int)
        return block(*(index - index % depths).tolist())[tuple(index % depths)]

    return _Image(dict(zip(axes[:-2], array.shape, strict=False)), read, steps)


def _zarr_images(node: Any) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Yield each image's group and description: a plate's fields, or a converted file's series."""
    from natsort import natsorted

    if pyramids := node.attrs.get("ome", node.attrs).get("multiscales"):
        yield node, pyramids[0]
    elif hasattr(node, "groups"):
        with warnings.catch_warnings(action="ignore"):  # about stray files, such as the OME-XML
            children = natsorted(node.groups(), key=lambda child: child[0])
        for _, child in children:
            yield from _zarr_images(child)


@contextmanager
def _failure_reported(path: Path) -> Iterator[None]:
    try:
        yield
    except (SpotlinkError, PermissionError, MemoryError):
        raise
    except Exception as error:  # each library raises its own kinds, some with pages of bytes
        reason = textwrap.shorten(str(error), 80, placeholder="") or type(error).__name__
        raise SpotlinkError(
            f"{path} is truncated, damaged or of a kind that cannot be read ({reason}). "
            "Copy it again, or export it as TIFF."
        ) from error


def _chosen(every: Sequence[Any], series: int | None, path: Path) -> Any:
    if not every:
        raise ValueError("it holds no image")
    if (series is None and len(every) > 1) or (series or 1) > len(every):
        raise SpotlinkError(
            f"{path} holds {len(every)} series of images. "
            f"Choose one with --series, from 1 to {len(every)}."
        )
    return every[(series or 1) - 1]


def _interval(seconds: Callable[[int], float], n_frames: int) -> float:
    """Return the mean time between frames, leaving out pauses; 0 if it is unknown."""
    frames = np.unique(np.linspace(0, max(n_frames - 1, 0), _TIMED_FRAMES).astype(int))
    if len(frames) < 2:
        return 0.0
    intervals = np.diff([seconds(frame) for frame in frames.tolist()]) / np.diff(frames)
    usual = intervals[intervals <= 1.5 * np.median(intervals)]
    return float(usual.mean()) if len(usual) else 0.0


def _calibration(steps: dict[str, float]) -> Calibration:
    known = {axis: step for axis, step in steps.items() if 0 < step < math.inf}
    fields: dict[str, Any] = {}
    if width := known.get("X"):
        fields = {"pixel_width": width, "length_unit": "µm"}
        fields |= {"pixel_height": known.get("Y", width), "voxel_depth": known.get("Z", width)}
    if "T" in known:
        fields |= {"frame_interval": known["T"], "time_unit": "sec"}
    return Calibration(**fields)


class _Planes:
    """Array-like access to an image, shaped (t, z, c, y, x)."""

    def __init__(self, image: _Image, path: Path) -> None:
        self.read, self.path = image.read, path
        self.channels = {axis: size for axis, size in image.sizes.items() if axis not in ("T", "Z")}
        self.lock = threading.Lock()  # the libraries read from one open file
        counts = image.sizes.get("T", 1), image.sizes.get("Z", 1), math.prod(self.channels.values())
        # Reading the last plane now finds a file that was cut short before any work is done.
        last = self[tuple(count - 1 for count in counts)]
        self.shape, self.dtype = (*counts, *last.shape), last.dtype

    def __getitem__(self, index: tuple[Any, ...]) -> np.ndarray:
        frame, z, channel = index[:3]
        if slice(None) in index[:3]:
            raise SpotlinkError(f"The last axes of {self.path} are Y and X. Correct --axes.")
        at = {"T": frame, "Z": z}
        for axis, size in reversed(self.channels.items()):
            channel, at[axis] = divmod(channel, size)
        with self.lock, _failure_reported(self.path):
            return self.read(at)

"""Fast separable filters for 2D and 3D frames, mirrored at the edges as SciPy's ``mirror``."""

from collections.abc import Sequence

import numpy as np

from trackers.runtime import compiled, vectorised


def correlate(
    image: np.ndarray, kernel: np.ndarray, axis: int, add_to: np.ndarray | None = None
) -> np.ndarray:
    """Filter along one axis with a symmetric kernel.

    Parameters
    ----------
    image : ndarray of float32
    kernel : ndarray, shape (2 h + 1,)
    axis : int
    add_to : ndarray of float32, optional
        Add the answer to this array, in place, instead of making a new one.
    """
    image = np.ascontiguousarray(image, np.float32)
    taps = np.array(kernel[len(kernel) // 2 :], np.float32)
    output = np.empty_like(image) if add_to is None else add_to
    length = image.shape[axis]
    stride = int(np.prod(image.shape[axis:][1:]))
    if stride == 1:
        _along_rows(image.reshape(-1, length), taps, output.reshape(-1, length), add_to is not None)
    else:
        shape = (-1, length, stride)
        _across_rows(image.reshape(shape), taps, output.reshape(shape), add_to is not None)
    return output


def separable(image: np.ndarray, kernels: Sequence[np.ndarray]) -> np.ndarray:
    """Filter with the outer product of symmetric `kernels`, one for each axis of `image`."""
    for axis, kernel in enumerate(kernels):
        image = correlate(image, kernel, axis)
    return image


def gaussian_kernel(sigma: float, truncate: float = 3.5) -> np.ndarray:
    """Return a Gaussian of `sigma` pixels that sums to 1, reaching `truncate` sigmas."""
    reach = max(1, round(truncate * sigma))
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    return kernel / kernel.sum()


def gaussian_blur(image: np.ndarray, sigma: float | Sequence[float] | np.ndarray) -> np.ndarray:
    """Blur with a Gaussian of `sigma` pixels: one value, or one for each axis."""
    return separable(image, [gaussian_kernel(s) for s in np.broadcast_to(sigma, image.ndim)])


def blur_in_plane(image: np.ndarray, sigma: float) -> np.ndarray:
    """Blur along y and x only, with a Gaussian of `sigma` pixels."""
    kernel = gaussian_kernel(sigma)
    return correlate(correlate(image, kernel, -2), kernel, -1)


def laplacian(
    image: np.ndarray, bells: Sequence[np.ndarray], curvatures: Sequence[np.ndarray]
) -> np.ndarray:
    """Sum, over the axes, the filter that is `curvatures` along that axis and `bells` elsewhere."""
    smooth = correlate(image, bells[0], 0)
    total = correlate(image, curvatures[0], 0)
    for axis in range(1, image.ndim):
        total = correlate(total, bells[axis], axis)
        correlate(smooth, curvatures[axis], axis, add_to=total)
        if axis < image.ndim - 1:
            smooth = correlate(smooth, bells[axis], axis)
    return total


def median_3x3(frame: np.ndarray) -> np.ndarray:
    """Take the 3 x 3 median within each plane, with zeros outside the image as in TrackMate."""
    planes = frame.reshape(-1, *frame.shape[-2:])
    return _median_of_padded(np.pad(planes, ((0, 0), (1, 1), (1, 1)))).reshape(frame.shape)


@compiled
def mirrored(index: int, length: int) -> int:
    """Fold an index back into ``range(length)`` without repeating the edge."""
    if 0 <= index < length:
        return index
    period = max(2 * length - 2, 1)
    index %= period
    return index if index < length else period - index


@vectorised
def _across_rows(image: np.ndarray, taps: np.ndarray, output: np.ndarray, add: bool) -> None:
    blocks, length, width = image.shape
    for block in range(blocks):
        for row in range(length):
            target = output[block, row]
            _start_sum(target, image[block, row], taps[0], add)
            for offset in range(1, len(taps)):
                before = image[block, mirrored(row - offset, length)]
                after = image[block, mirrored(row + offset, length)]
                tap = taps[offset]
                for column in range(width):
                    target[column] += tap * (before[column] + after[column])


@vectorised
def _along_rows(image: np.ndarray, taps: np.ndarray, output: np.ndarray, add: bool) -> None:
    rows, width = image.shape
    reach = len(taps) - 1
    padded = np.empty(width + 2 * reach, np.float32)
    middle = padded[reach : reach + width]
    for row in range(rows):
        source, target = image[row], output[row]
        for column in range(width):
            middle[column] = source[column]
        for offset in range(1, reach + 1):
            padded[reach - offset] = source[mirrored(-offset, width)]
            padded[reach + width - 1 + offset] = source[mirrored(width - 1 + offset, width)]
        _start_sum(target, source, taps[0], add)
        for offset in range(1, reach + 1):
            before, after = padded[reach - offset :], padded[reach + offset :]
            tap = taps[offset]
            for column in range(width):
                target[column] += tap * (before[column] + after[column])


@vectorised
def _start_sum(target: np.ndarray, source: np.ndarray, tap: float, add: bool) -> None:
    if add:
        for column in range(len(target)):
            target[column] += tap * source[column]
    else:
        for column in range(len(target)):
            target[column] = tap * source[column]


@compiled
def _middle(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))


@compiled
def _median_of_padded(padded: np.ndarray) -> np.ndarray:
    planes, height, width = padded.shape
    output = np.empty((planes, height - 2, width - 2), np.float32)
    low, mid, high = np.empty((3, width), np.float32)
    for plane in range(planes):
        for row in range(height - 2):
            # With each column of three sorted, the median of nine is a median of three.
            for x in range(width):
                a, b, c = (
                    padded[plane, row, x],
                    padded[plane, row + 1, x],
                    padded[plane, row + 2, x],
                )
                low[x], mid[x], high[x] = min(a, b, c), _middle(a, b, c), max(a, b, c)
            for x in range(width - 2):
                output[plane, row, x] = _middle(
                    max(low[x], low[x + 1], low[x + 2]),
                    _middle(mid[x], mid[x + 1], mid[x + 2]),
                    min(high[x], high[x + 1], high[x + 2]),
                )
    return output

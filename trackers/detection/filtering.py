"""Fast separable filters for 2D and 3D frames, mirrored at the edges as SciPy's ``mirror``."""

from collections.abc import Sequence

import numpy as np

from trackers.runtime import compiled, inlined, vectorised

_IDENTITY = np.ones(1)


def correlate(image: np.ndarray, kernel: np.ndarray, axis: int) -> np.ndarray:
    """Filter along one axis with a symmetric kernel of odd length, giving float32."""
    if axis % image.ndim == image.ndim - 1:
        return _in_planes(image, [_IDENTITY], [kernel])
    # Seen as (outer axes, this axis, inner axes), any other axis is the y of a stack of planes.
    planes = image.reshape(-1, image.shape[axis], int(np.prod(image.shape[axis:][1:])))
    return _in_planes(planes, [kernel], [_IDENTITY]).reshape(image.shape)


def separable(image: np.ndarray, kernels: Sequence[np.ndarray]) -> np.ndarray:
    """Filter with the outer product of symmetric `kernels`, one for each of the last axes."""
    if len(kernels) == 3:
        image = correlate(image, kernels[0], -3)
    return _in_planes(image, kernels[-2:-1], kernels[-1:])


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
    return separable(image, [gaussian_kernel(sigma)] * 2)


def laplacian(
    image: np.ndarray, bells: Sequence[np.ndarray], curvatures: Sequence[np.ndarray]
) -> np.ndarray:
    """Sum, over the axes, the filter that is `curvatures` along that axis and `bells` elsewhere."""
    along_y, along_x = [curvatures[-2], bells[-2]], [bells[-1], curvatures[-1]]
    if len(bells) == 2:
        return _in_planes(image, along_y, along_x)
    lateral = _in_planes(correlate(image, bells[0], 0), along_y, along_x)
    lateral += separable(image, [curvatures[0], *bells[1:]])
    return lateral


def lower_half(images: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Return the pixelwise minimum, the next value, and so on up to the upper median.

    For a few images, sorting by exchanges is many times faster than `np.median`.
    """
    images = list(images)
    for rank in range(len(images) // 2 + 1):
        for other in range(rank + 1, len(images)):
            pair = images[rank], images[other]
            images[rank], images[other] = np.minimum(*pair), np.maximum(*pair)
    return images[: len(images) // 2 + 1]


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


def _in_planes(
    image: np.ndarray, along_y: Sequence[np.ndarray], along_x: Sequence[np.ndarray]
) -> np.ndarray:
    """Filter each plane with a sum of outer products of symmetric kernels."""
    planes = np.ascontiguousarray(image, np.float32).reshape(-1, *image.shape[-2:])
    halves = (np.array([k[len(k) // 2 :] for k in each], np.float32) for each in (along_y, along_x))
    return _filter_rows(planes, *halves).reshape(image.shape)


@vectorised
def _filter_rows(planes: np.ndarray, taps_y: np.ndarray, taps_x: np.ndarray) -> np.ndarray:
    """Finish one row at a time, so that everything between input and output stays in the cache."""
    _, height, width = planes.shape
    reach_y, reach_x = taps_y.shape[1] - 1, taps_x.shape[1] - 1
    output = np.empty_like(planes)
    padded = np.empty(width + 2 * reach_x, np.float32)
    middle = padded[reach_x : reach_x + width]
    for z in range(len(planes)):
        plane = planes[z]
        for y in range(height):
            source, target = plane[y], output[z, y]
            for x in range(width):
                target[x] = 0
            for term in range(len(taps_y)):
                tap = taps_y[term, 0]
                for x in range(width):
                    middle[x] = tap * source[x]
                for k in range(1, reach_y + 1):
                    above, below = plane[mirrored(y - k, height)], plane[mirrored(y + k, height)]
                    _add_pair(middle, above, below, taps_y[term, k])
                for k in range(1, reach_x + 1):
                    padded[reach_x - k] = middle[mirrored(-k, width)]
                    padded[reach_x + width - 1 + k] = middle[mirrored(width - 1 + k, width)]
                for k in range(reach_x + 1):
                    tap = taps_x[term, k] if k else taps_x[term, 0] / np.float32(2)
                    _add_pair(target, padded[reach_x - k :], padded[reach_x + k :], tap)
    return output


@inlined
def _add_pair(target: np.ndarray, first: np.ndarray, second: np.ndarray, tap: float) -> None:
    for x in range(len(target)):
        target[x] += tap * (first[x] + second[x])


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

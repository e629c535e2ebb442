"""A fast exponential for the particle filters' inner loops."""

import numpy as np

from trackers.runtime import vectorised


@vectorised
def decay(exponent: np.float32) -> np.float32:
    """Return exp(-exponent) for an exponent of 0 or more, to 1e-5. Unlike exp, it uses SIMD."""
    x = min(np.float32(exponent), np.float32(40)) * np.float32(1 / 16)
    series = np.float32(1 / 6) + x * (np.float32(1 / 24) + x * np.float32(1 / 120))
    root = np.float32(1) / (
        np.float32(1) + x * (np.float32(1) + x * (np.float32(0.5) + x * series))
    )
    root *= root
    root *= root
    root *= root
    return root * root

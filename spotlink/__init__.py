"""Track viruses, vesicles and single molecules in fluorescence movies.

>>> import spotlink
>>> result = spotlink.track("movie.tif")  # doctest: +SKIP
>>> spotlink.write(result, "tracks.xml")  # doctest: +SKIP
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Imported at first use, so that the command line starts at once.
_HOMES = {
    "track": "spotlink.tracking",
    "detect": "spotlink.tracking",
    "link": "spotlink.tracking",
    "open_movie": "spotlink.tracking",
    "read": "spotlink.files",
    "write": "spotlink.files",
    "to_trackpy": "spotlink.files",
    "to_napari": "spotlink.files",
    "score": "spotlink.evaluation",
    "simulate": "spotlink.evaluation",
    "compare": "spotlink.evaluation",
    "train": "spotlink.training",
    "explain": "spotlink.training",
    "measure": "spotlink.analysis",
    "report": "spotlink.analysis",
    "batch": "spotlink.analysis",
    "Fiji": "bridge.fiji.session",
    "Calibration": "trackers.calibration",
    "Movie": "trackers.movie",
    "Result": "trackers.result",
    "SpotlinkError": "trackers.errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'spotlink' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

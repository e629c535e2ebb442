"""Every method by name, including those that run in Fiji."""

from pkgutil import resolve_name

from trackers import methods
from trackers.methods import Recipe

FIJI_METHODS = {
    "trackmate": ("FijiLogDetector", "FijiLapLinker"),
    "trackmate-kalman": ("FijiLogDetector", "FijiKalmanLinker"),
}
METHOD_NAMES = [*methods.METHODS, *FIJI_METHODS]


def recipe(name: str) -> Recipe:
    """Look up a method by name."""
    name = name.lower()
    if name not in FIJI_METHODS:
        return methods.recipe(name)
    return Recipe(name, *(resolve_name(f"bridge.fiji.trackmate:{s}") for s in FIJI_METHODS[name]))

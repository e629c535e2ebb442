"""Settings files: one JSON object of options, named as on the command line."""

import json
from collections.abc import Mapping
from typing import Any

from bridge.files import PathLike, atomic_output, existing_input
from trackers.errors import SpotlinkError
from trackers.result import Result

FORMAT_VERSION = 1
_VERSION_KEY = "spotlink_settings"


def read_settings(path: PathLike) -> dict[str, Any]:
    """Read a settings file into options such as ``{"method": "log-lap", "radius": 2.5}``."""
    path = existing_input(path)
    try:
        stored = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise SpotlinkError(f"{path} is not a JSON settings file: {error}.") from error
    if not isinstance(stored, dict):
        raise SpotlinkError(f'{path} must hold one JSON object, such as {{"radius": 2.5}}.')
    version = stored.pop(_VERSION_KEY, None)
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise SpotlinkError(f"{path} is from a newer spotlink. Upgrade to read it.")
    return {key.lower().lstrip("-").replace("-", "_"): value for key, value in stored.items()}


def write_settings(options: Mapping[str, Any], path: PathLike) -> None:
    """Save options for ``--settings``."""
    text = json.dumps({_VERSION_KEY: FORMAT_VERSION, **options}, indent=2, default=str)
    with atomic_output(path) as temporary:
        temporary.write_text(text + "\n", encoding="utf-8")


def options_of(result: Result) -> dict[str, Any]:
    """Return the options, estimates included, that repeat the run that made `result`."""
    options = {key: result.settings[key] for key in ("method",) if key in result.settings}
    for step in ("movie", "detector", "linker"):
        options |= result.settings.get(step, {}).get("options", {})
    return options

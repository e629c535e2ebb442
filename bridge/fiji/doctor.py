"""Checks of each link between Fiji and Python."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import urlencode

import numpy as np
import tifffile

from bridge.fiji import jvm, menu
from bridge.fiji.installation import VARIABLE, Installation, locate
from bridge.files import PathLike
from trackers.errors import SpotlinkError

_REINSTALL = "Run, with the Python that has spotlink: spotlink fiji install"
_PATIENCE = 300  # seconds; the first run compiles
_VERSIONS = "import spotlink; print(spotlink.Fiji().versions())"


class Finding(NamedTuple):
    """What one check found. ``absent`` is for parts that the menu command does without."""

    link: str
    state: Literal["ok", "absent", "FAILED"]
    detail: str


def examine(folder: PathLike | None = None) -> Iterator[Finding]:
    """Check Fiji calling Python, then Python calling Fiji. Each chain stops at its first break."""
    try:
        fiji = locate(folder)
    except SpotlinkError as error:
        yield Finding("Fiji", "FAILED", str(error))
        return
    yield Finding("Fiji", "ok", str(fiji.folder))
    yield from _chain(
        fiji, {"Menu command": _script, "Python": _python, "Tracking from the menu": _trial_job}
    )
    live = {
        "TrackMate": lambda fiji: fiji.trackmate_jar().name,
        "PyImageJ": _pyimagej,
        "Java": _java,
        "Live session": _session,
    }
    is_plain = fiji.jar("imagej-legacy") is None
    optional = ("PyImageJ", "TrackMate") if is_plain else ("PyImageJ",)
    for finding in _chain(fiji, live):
        is_absent = finding.state == "FAILED" and finding.link in optional
        yield finding._replace(state="absent") if is_absent else finding


def _chain(
    fiji: Installation, checks: dict[str, Callable[[Installation], str]]
) -> Iterator[Finding]:
    for link, check in checks.items():
        try:
            yield Finding(link, "ok", check(fiji))
        except SpotlinkError as error:
            yield Finding(link, "FAILED", str(error))
            return


def _script(fiji: Installation) -> str:
    path = menu.command_path(fiji)
    if not path.is_file():
        raise SpotlinkError(f"There is no {path}. {_REINSTALL}")
    if path.read_text("utf-8", "replace") != menu.command_text(path.name, _recorded_python(fiji)):
        raise SpotlinkError(f"{path} was edited, or is from another version. {_REINSTALL}")
    return menu.MENU


def _recorded_python(fiji: Installation) -> str:
    return menu.recorded_python(menu.command_path(fiji).read_text("utf-8", "replace")) or ""


def _python(fiji: Installation) -> str:
    python = _recorded_python(fiji)
    version = _last_line([python, "-P", "-m", "spotlink", "--version"], _REINSTALL)
    return f"{python} ({version})"


def _trial_job(fiji: Installation) -> str:
    """Track one moving spot just as the script would."""
    y, x = np.ogrid[:24, :24]
    frames = [200 * np.exp(-((x - 8 - t) ** 2 + (y - 12) ** 2) / 4) for t in range(5)]
    with tempfile.TemporaryDirectory() as folder:
        pixels = np.array(frames, np.float32)
        tifffile.imwrite(Path(folder, "movie.tif"), pixels, imagej=True, metadata={"axes": "TYX"})
        job = {"folder": folder, "method": "log-lap", "radius": 2, "threshold": 10}
        job |= {"max_distance": 3, "show": "Results table"}
        command = [_recorded_python(fiji), "-P", "-m", "spotlink", "fiji", "run", urlencode(job)]
        _last_line(command, "Install spotlink again, in an environment of its own.")
        rows = Path(folder, "result.csv").read_text("utf-8").splitlines()[1:]
    if len(rows) != len(frames):
        raise SpotlinkError(f"Found {len(rows)} of 5 test spots. Install spotlink again.")
    return "followed a test spot"


def _pyimagej(_: Installation) -> str:
    jvm.require_pyimagej()
    return "installed"


def _java(fiji: Installation) -> str:
    java = fiji.java()
    return f"Java {java.version} in {java.home}"


def _session(fiji: Installation) -> str:
    # In a process of its own, since a bad Java can take Python down with it.
    advice = "Use Help > Update in Fiji, or try a fresh one: spotlink fiji download"
    return _last_line([sys.executable, "-P", "-c", _VERSIONS], advice, {VARIABLE: str(fiji.folder)})


def _last_line(command: list[str], advice: str, variables: dict[str, str] | None = None) -> str:
    """Run a program and return the last line that it prints, or fail with its last complaint."""
    run = partial(subprocess.run, capture_output=True, text=True, errors="replace")
    try:
        process = run(command, env=os.environ | (variables or {}), timeout=_PATIENCE)
    except OSError as error:
        raise SpotlinkError(f"Cannot run {command[0]}: {error.strerror}. {advice}") from error
    except subprocess.TimeoutExpired as error:
        raise SpotlinkError(f"{command[0]} did not finish in {_PATIENCE} s. {advice}") from error
    output = process.stdout + (process.stderr if process.returncode else "")
    line = output.strip().rpartition("\n")[2]
    if process.returncode:
        raise SpotlinkError(f"{line.rstrip('.') or f'Status {process.returncode}'}. {advice}")
    return line

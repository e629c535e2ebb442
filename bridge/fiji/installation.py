"""Finding a Fiji on disk, and what is in it, without starting Java."""

import os
import platform
import re
import shutil
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bridge.files import PathLike
from trackers.errors import SpotlinkError

VARIABLE = "SPOTLINK_FIJI"
_OLDEST_JAVA = 11  # for JPype
_OLDEST_TRACKMATE = 7
_CLASS_VERSION_OF_JAVA_0 = 44


@dataclass(frozen=True)
class Java:
    """A Java runtime: its home folder and its major version, such as 21."""

    home: Path
    version: int


@dataclass(frozen=True)
class Installation:
    """The folder of a Fiji, or of a plain ImageJ: the one that holds ``plugins``."""

    folder: Path

    def jars(self) -> list[Path]:
        """Return the class path."""
        folders = (self.folder / "jars", self.folder / "plugins")
        return [jar for folder in folders for jar in sorted(folder.rglob("*.jar"))]

    def jar(self, name: str) -> Path | None:
        """Return the jar of the library called `name`, in whatever version, if it is there."""
        pattern = re.compile(rf"{re.escape(name)}_?(-\d.*)?\.jar")
        return next((jar for jar in self.jars() if pattern.fullmatch(jar.name)), None)

    def trackmate_jar(self) -> Path:
        """Return TrackMate's jar, refusing a version that is too old."""
        jar = self.jar("TrackMate")
        if jar is None:
            raise SpotlinkError(
                f"{self.folder} has no TrackMate. Give a Fiji, or restore TrackMate "
                "with Help > Update."
            )
        version = re.search(r"-(\d+)", jar.name)
        if version and int(version[1]) < _OLDEST_TRACKMATE:
            raise SpotlinkError(
                f"{jar} is too old: spotlink needs TrackMate {_OLDEST_TRACKMATE} or later. "
                "Use Help > Update in Fiji."
            )
        return jar

    def java(self) -> Java:
        """Return Fiji's own Java or, if that cannot run both JPype and TrackMate, the system's."""
        needed = max(_OLDEST_JAVA, _compiled_for(self.trackmate_jar()))
        found = list(self._javas())
        for java in found:
            if java.version >= needed:
                return java
        others = ", ".join(dict.fromkeys(f"Java {java.version} in {java.home}" for java in found))
        raise SpotlinkError(
            f"Running this Fiji from Python needs Java {needed} or later for {processor()}; "
            f"found {others or 'none'}. Install one and set JAVA_HOME to it, or use the "
            "current Fiji, which has its own."
        )

    def _javas(self) -> Iterator[Java]:
        bundled = _javas_among(self.folder.glob("java/*/**/release"))
        bundled += _javas_among(self.folder.glob("java/*/*/release"))  # through a symbolic link
        yield from sorted(bundled, key=lambda java: -java.version)
        homes = [Path(os.environ["JAVA_HOME"])] if os.environ.get("JAVA_HOME") else []
        if on_path := shutil.which("java"):
            homes.append(Path(on_path).resolve().parent.parent)
        yield from _javas_among(home / "release" for home in homes)


def locate(given: PathLike | None = None) -> Installation:
    """Find Fiji: where `given` says, else where ``SPOTLINK_FIJI`` says, else in the usual places.

    Parameters
    ----------
    given : path, optional
        Fiji's folder, or its launcher.
    """
    if found := find(given):
        return found
    raise SpotlinkError(
        f"Found no Fiji in the usual places. Give its folder, set {VARIABLE} to it, "
        "or fetch one with: spotlink fiji download"
    )


def find(given: PathLike | None = None) -> Installation | None:
    """Like `locate`, but return None if no Fiji was named and none is in the usual places."""
    named = given or os.environ.get(VARIABLE)
    if not named:
        places = (place for place in _usual_places() if os.path.isdir(place / "jars"))  # noqa: PTH112
        return next((Installation(place.resolve()) for place in places), None)
    path = Path(named).expanduser().resolve()
    # On macOS the launcher lies in Fiji.app/Contents/MacOS, and Fiji.app may lie in the folder.
    is_inside = path.is_file() or path.suffix == ".app"
    for folder in [path, *(path.parents[:4] if is_inside and path.exists() else ())]:
        if (folder / "plugins").is_dir():
            return Installation(folder)
    source = "" if given else f" (from {VARIABLE})"
    reason = "has no plugins folder" if path.exists() else "does not exist"
    raise SpotlinkError(
        f"{path}{source} {reason}, so it is not a Fiji. Give the folder that "
        "File > Show Folder > ImageJ opens."
    )


def processor(name: str | None = None) -> str:
    """Return one spelling of a processor's name, by default this machine's."""
    name = (name or platform.machine()).lower()
    return {"amd64": "x86_64", "aarch64": "arm64"}.get(name, name)


def _usual_places() -> list[Path]:
    home = Path.home()
    parents = [home, home / "Applications", home / "Desktop", home / "Documents"]
    if os.name == "nt":
        parents += [Path(os.environ.get(key, home)) for key in ("LOCALAPPDATA", "ProgramFiles")]
        parents.append(Path(home.anchor))
    else:
        parents += [Path("/Applications"), Path("/opt"), Path("/usr/local")]
    return [parent / name for parent in parents for name in ("Fiji", "Fiji.app")]


def _javas_among(release_files: Iterator[Path]) -> list[Java]:
    """Read Java's ``release`` files, keeping the runtimes that this Python can load."""
    javas = []
    for release in filter(Path.is_file, release_files):
        facts = dict(re.findall(r'^(\w+)="(.*)"', release.read_text(errors="replace"), re.M))
        version = re.match(r"(?:1\.)?(\d+)", facts.get("JAVA_VERSION", ""))
        is_native = facts.get("OS_NAME", platform.system()).startswith(platform.system())
        if version and is_native and processor(facts.get("OS_ARCH")) == processor():
            javas.append(Java(release.parent, int(version[1])))
    return javas


def _compiled_for(jar: Path) -> int:
    """Return the oldest Java that loads TrackMate, from the header of its main class."""
    try:
        with zipfile.ZipFile(jar) as archive:
            header = archive.read("fiji/plugin/trackmate/TrackMate.class")
    except (zipfile.BadZipFile, KeyError) as error:
        raise SpotlinkError(f"{jar} is damaged. Restore it with Help > Update in Fiji.") from error
    return int.from_bytes(header[6:8]) - _CLASS_VERSION_OF_JAVA_0

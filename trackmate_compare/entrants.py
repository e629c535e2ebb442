"""What is compared: methods with their options, and results from other tools."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from bridge.fiji.installation import VARIABLE, find, locate
from bridge.fiji.jvm import require_pyimagej, start
from bridge.files import PathLike
from bridge.methods import FIJI_METHODS, METHOD_NAMES, recipe
from bridge.movies import MovieOptions
from bridge.settings_file import read_settings
from trackers import methods
from trackers.calibration import Calibration
from trackers.errors import SpotlinkError
from trackers.methods import Method
from trackers.settings import flag

REAL_BASELINE, OWN_BASELINE = "trackmate", "log-lap"
_BEST_OF_PAPERS = ("sef-kalman", "gaussfit-ipf", "mssef-cnn-bn")
_KNOWN_STEPS = {"auto", "log", "sef", "gaussfit", "mssef-cnn"}
_KNOWN_STEPS |= {"lap", "gnn", "kalman", "mpf", "ipf", "bn"}


@dataclass(frozen=True, kw_only=True)
class Entrant:
    """A method with some of its options set: one row of the tables.

    Attributes
    ----------
    label, method : str
    options : dict
        As for ``spotlink.track``.
    fiji : str or None
        Fiji's folder, for the real TrackMate.
    files : tuple of Path
        Files that the outcome depends on, such as a trained model.
    """

    label: str = field(compare=False)
    method: str
    options: dict[str, Any] = field(default_factory=dict)
    fiji: str | None = None
    files: tuple[Path, ...] = ()

    def build(self, calibration: Calibration, **options: Any) -> Method:
        """Return the method, ready to run, with `options` laid over its own."""
        if self.fiji:
            start(self.fiji)
        return recipe(self.method).build(self.options | options, calibration)

    def check(self, calibration: Calibration) -> None:
        """Refuse options that the method would, without starting Java."""
        replace(self, fiji=None).build(calibration)

    def takes(self, option: str) -> bool:
        """Tell whether the method has this option."""
        return any(option in step.model_fields for step in recipe(self.method)[1:])

    def beneath(self, options: Mapping[str, Any]) -> "Entrant":
        """Return the entrant with those of `options` that it takes and has not set itself."""
        shared = {key: value for key, value in options.items() if self.takes(key)}
        return replace(self, options=shared | self.options)


def baseline_name(fiji: PathLike | None) -> str:
    """Name the real TrackMate if a Fiji was given, or one was found and can run; else our copy."""
    is_given = fiji or os.environ.get(VARIABLE)
    return REAL_BASELINE if is_given or (find() and find_spec("imagej")) else OWN_BASELINE


def usual_methods() -> list[str]:
    """Name `auto`, the papers' leading methods, and one for each detector or linker added since."""
    return [
        "auto",
        *_BEST_OF_PAPERS,
        *(f"{detector}-lap" for detector in methods.DETECTORS if detector not in _KNOWN_STEPS),
        *(f"log-{linker}" for linker in methods.LINKERS if linker not in _KNOWN_STEPS),
    ]


def entrants_from(
    specs: Iterable[str], shared: Mapping[str, Any], fiji: PathLike | None = None
) -> list[Entrant]:
    """Parse methods written as ``[LABEL=]METHOD[:OPTION=VALUE...]`` or ``[LABEL=]SETTINGS.json``.

    Parameters
    ----------
    specs : iterable of str
        Each may hold several, between commas. ``all`` stands for every pairing.
    shared : mapping
        Options for every method that takes them.
    fiji : path, optional
    """
    texts = [text for spec in specs for text in split_methods(spec)]
    entrants = [_parsed(text).beneath(shared) for text in dict.fromkeys(texts)]
    for option in shared.keys() - {"seed", "min_length", "fill_gaps"}:
        if not any(entrant.takes(option) for entrant in entrants):
            raise SpotlinkError(f"{flag(option)} is an option of none of these methods.")
    return [_with_files(entrant, fiji) for entrant in entrants]


def split_methods(spec: str) -> list[str]:
    """Split a list of methods at its commas, but not at those within an option's value."""
    texts: list[str] = []
    for part in filter(None, map(str.strip, spec.split(","))):
        name = labelled(part)[1].lower()
        is_method = name.endswith(".json") or name.partition(":")[0] in (*METHOD_NAMES, "all")
        if texts and not is_method and "=" in texts[-1].partition(":")[2]:
            texts[-1] += f",{part}"
        else:
            texts.append(part)
    return [name for text in texts for name in (methods.METHODS if text == "all" else [text])]


def labelled(text: str) -> tuple[str | None, str]:
    """Split ``LABEL=REST`` in two. Without a label, return None and the whole."""
    match = re.fullmatch(r"([^=:]+)=(.+)", text)
    return (
        (match[1].strip(), match[2].strip()) if match and not Path(text).exists() else (None, text)
    )


def _parsed(text: str) -> Entrant:
    label, rest = labelled(text)
    if rest.lower().endswith(".json") and rest.partition(":")[0].lower() not in METHOD_NAMES:
        saved = read_settings(rest)
        name = str(saved.pop("method", methods.DEFAULT_METHOD))
        options = {k: v for k, v in saved.items() if k not in MovieOptions.model_fields}
        label = label or Path(rest).stem
    else:
        # A colon before a slash belongs to a Windows path.
        name, *terms = re.split(r":(?![\\/])", rest)
        options = dict(map(_option, terms))
    chosen = recipe(name)
    methods.check_options(chosen.name, options, chosen.detector, chosen.linker)
    usual_label = chosen.name + rest[len(name) :]
    return Entrant(label=label or usual_label, method=chosen.name, options=options)


def _option(term: str) -> tuple[str, Any]:
    key, has_value, value = term.partition("=")
    key = key.strip().lower().lstrip("-").replace("-", "_")
    return (key, value) if has_value else (key.removeprefix("no_"), not key.startswith("no_"))


def _with_files(entrant: Entrant, fiji: PathLike | None) -> Entrant:
    """Note the files that an entrant reads, by paths that hold in any working folder."""
    files = {
        key: Path(value).expanduser().resolve()
        for key, value in entrant.options.items()
        if isinstance(value, str | Path) and Path(value).expanduser().is_file()
    }
    options = entrant.options | {key: str(path) for key, path in files.items()}
    entrant = replace(entrant, options=options, files=tuple(files.values()))
    if entrant.method not in FIJI_METHODS:
        return entrant
    installation = locate(fiji)
    require_pyimagej()
    jar = installation.trackmate_jar()
    return replace(entrant, fiji=str(installation.folder), files=(*entrant.files, jar))

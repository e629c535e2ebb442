"""The table of methods, and the pipeline that runs a detector and a linker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pkgutil import resolve_name
from typing import Any, NamedTuple

from trackers.analysis.intensity import with_intensities
from trackers.calibration import Calibration
from trackers.detection.base import Detector
from trackers.errors import SpotlinkError
from trackers.linking.base import Linker
from trackers.movie import Movie
from trackers.regions import Region, confined
from trackers.result import Result
from trackers.settings import Settings, flag

DEFAULT_METHOD = "auto"
DETECTORS = {
    "auto": "trackers.detection.auto:AutoDetector",
    "log": "trackers.detection.log:LogDetector",
    "sef": "trackers.detection.sef:SefDetector",
    "gaussfit": "trackers.detection.gaussfit:GaussFitDetector",
    "mssef-cnn": "trackers.detection.mssef_cnn:MssefCnnDetector",
}
LINKERS = {
    "auto": "trackers.linking.auto:AutoLinker",
    "lap": "trackers.linking.lap:LapLinker",
    "gnn": "trackers.linking.gnn:GnnLinker",
    "kalman": "trackers.linking.kalman:KalmanLinker",
    "mpf": "trackers.linking.mpf:MpfLinker",
    "ipf": "trackers.linking.ipf:IpfLinker",
    "bn": "trackers.linking.bn:BnLinker",
}
METHODS = {
    "auto" if detector == linker == "auto" else f"{detector}-{linker}": (detector, linker)
    for detector in DETECTORS
    for linker in LINKERS
}


@dataclass(frozen=True)
class Method:
    """A detector and a linker with their settings, ready to run."""

    name: str
    detector: Detector
    linker: Linker

    def track(self, movie: Movie, regions: Sequence[Region] = ()) -> Result:
        """Detect and link, then measure each spot's intensity and name each track's region."""
        result = self.link(self.detector.detect(movie, regions), movie)
        return with_intensities(confined(result, regions) if regions else result, movie)

    def link(self, detections: Result, movie: Movie) -> Result:
        """Link what `detector` found in `movie`."""
        result = self.linker.link(detections, movie)
        return replace(result, settings={"method": self.name} | result.settings)


class Recipe(NamedTuple):
    """A method's name, and the classes of its two steps."""

    name: str
    detector: type[Detector]
    linker: type[Linker]

    def build(self, options: Mapping[str, Any], calibration: Calibration | None = None) -> Method:
        """Share a user's flat `options` between the two steps, refusing any that neither takes."""
        check_options(self.name, options, self.detector, self.linker)
        return Method(
            self.name,
            self.detector.from_options(options, calibration),
            self.linker.from_options(options, calibration),
        )


def detector_class(name: str) -> type[Detector]:
    """Look up a detector by name."""
    return resolve_name(_look_up("detector", name, DETECTORS))


def linker_class(name: str) -> type[Linker]:
    """Look up a linker by name."""
    return resolve_name(_look_up("linker", name, LINKERS))


def recipe(name: str) -> Recipe:
    """Look up ``auto`` or a ``DETECTOR-LINKER`` pairing by name."""
    name = name.lower().replace("auto-auto", "auto")
    if name not in METHODS:
        raise SpotlinkError(
            f"There is no method {name!r}. Use auto, trackmate, trackmate-kalman or "
            f"DETECTOR-LINKER, from the detectors {', '.join(DETECTORS)} "
            f"and the linkers {', '.join(LINKERS)}."
        )
    detector, linker = METHODS[name]
    return Recipe(name, detector_class(detector), linker_class(linker))


def check_options(name: str, options: Mapping[str, Any], *steps: type[Settings]) -> None:
    """Refuse an option that none of `steps` has. A seed is harmless, and always accepted."""
    known = ["seed", *(key for step in steps for key in step.model_fields)]
    for key in options:
        if key not in known:
            close = get_close_matches(key, known, n=1, cutoff=0.75)
            advice = (
                f"Did you mean {flag(close[0])}?" if close else "Leave it out, or change method."
            )
            raise SpotlinkError(f"{flag(key)} is not an option of {name}. {advice}")


def _look_up(kind: str, name: str, table: Mapping[str, str]) -> str:
    if name.lower() not in table:
        raise SpotlinkError(f"There is no {kind} {name!r}. Choose from {', '.join(table)}.")
    return table[name.lower()]

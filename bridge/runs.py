"""From a user's sources and flat options to a result: the work behind track, detect and link."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bridge.formats.scale import over_movie, recalibrated, require_pixel_size
from bridge.methods import recipe
from bridge.movies import MovieOptions, open_movie
from trackers.methods import DEFAULT_METHOD, check_options, detector_class, linker_class
from trackers.regions import Region
from trackers.result import Result

Options = Mapping[str, Any]


def run_track(source: Any, options: Options) -> Result:
    """Track a movie. `options` may hold ``method``, ``roi``, and any movie or method field."""
    own = _method_options(options, "method", "roi")
    chosen = recipe(str(options.get("method", DEFAULT_METHOD)))
    movie = open_movie(source, MovieOptions.from_options(options))
    result = chosen.build(own, movie.calibration).track(movie, _regions(options))
    return _recording(options, result)


def run_detect(source: Any, options: Options) -> Result:
    """Find a movie's spots. `options` may hold ``detector``, ``roi``, and any of their fields."""
    step = _step_class("detector", options)
    own = _step_options("detector", step, options)
    movie = open_movie(source, MovieOptions.from_options(options))
    detector = step.from_options(own, movie.calibration)
    return _recording(options, detector.detect(movie, _regions(options)))


def run_link(detections: Result, source: Any | None, options: Options) -> Result:
    """Link spots, perhaps looking at a movie. `options` may hold ``linker`` and its fields."""
    step = _step_class("linker", options)
    own = _step_options("linker", step, options)
    given = MovieOptions.from_options(options)
    calibration = given.calibrate(detections.calibration)
    detections = recalibrated(detections, calibration, sets_pixel_size="pixel_size" in options)
    movie = None
    if source is not None:
        found_with = detections.settings.get("detector", {}).get("options", {})
        read_with = detections.settings.get("movie", {}).get("options", {})
        movie = open_movie(source, MovieOptions.from_options({**read_with, **options}))
        detections = over_movie(detections, movie)
        if own.get("dark_spots") and not found_with.get("dark_spots"):
            movie = movie.inverted()
    # A bare distance is in pixels, and so are the bounds on an estimated one.
    if not str(own.get("max_distance", 0)).endswith("m"):
        require_pixel_size(detections, "linking, unless --max-distance has a unit (as in 0.5um)")
    return step.from_options(own, detections.calibration).link(detections, movie)


def _step_class(kind: str, options: Options) -> Any:
    """Look up the named step, or else that step of the named or the default method."""
    if kind in options:
        return (detector_class if kind == "detector" else linker_class)(str(options[kind]))
    return getattr(recipe(str(options.get("method", DEFAULT_METHOD))), kind)


def _step_options(kind: str, step: Any, options: Options) -> dict[str, Any]:
    """Check a step's options. Those of a whole method, from a settings file, may ride along."""
    own = _method_options(options, kind, "method", "roi")
    whole = recipe(str(options["method"]))[1:] if "method" in options else ()
    check_options(step.name, {k: v for k, v in own.items() if k != "dark_spots"}, step, *whole)
    return own


def _method_options(options: Options, *others: str) -> dict[str, Any]:
    taken = {*MovieOptions.model_fields, *others}
    return {key: value for key, value in options.items() if key not in taken}


def _regions(options: Options) -> list[Region]:
    if options.get("roi") is None:
        return []
    from bridge.rois import read_regions

    return read_regions(options["roi"])


def _recording(options: Options, result: Result) -> Result:
    """Note in the result how its movie was read."""
    given = MovieOptions.from_options(options).model_dump(mode="json", exclude_unset=True)
    return replace(result, settings=result.settings | {"movie": {"options": given}})

"""The Python API for training the models of ``mssef-cnn-bn``, and for asking why it linked."""

from collections.abc import Mapping
from os import PathLike as OsPathLike
from typing import Any

import pandas as pd

from bridge import formats, models
from bridge.files import PathLike, check_output
from bridge.movies import MovieOptions, open_movie
from spotlink.tracking import SettingsSource, merged_options
from trackers.detection.mssef_cnn import MssefCnnDetector
from trackers.errors import SpotlinkError
from trackers.linking.bn import BnLinker
from trackers.linking.bn_explain import Explainer
from trackers.linking.bn_network import Network
from trackers.methods import check_options, recipe
from trackers.movie import Movie
from trackers.result import Result
from trackers.runtime import running
from trackmate_compare.training.marks import CnnTraining, train_cnn
from trackmate_compare.training.tables import TableTraining, train_tables


def train(
    marks: Any,
    output: PathLike,
    *,
    movie: Any = None,
    roi: Any = None,
    from_scratch: bool = False,
    settings: SettingsSource = None,
    threads: int | None = None,
    **options: Any,
) -> CnnTraining | TableTraining | None:
    """Train the CNN of ``mssef-cnn`` on marked spots, or the network of ``bn`` on true tracks.

    Parameters
    ----------
    marks : path, DataFrame, Result or None
        Anything that `read` takes, such as Fiji point ROIs or a corrected TrackMate file. For the
        CNN, a frame that has any mark must have all of its spots marked. With None, the shipped
        Bayesian network is written as it is, for editing.
    output : path
        ``.onnx`` trains the CNN, for ``model=``; ``.toml`` the Bayesian network, for ``network=``.
    movie : path, array or Movie, optional
        The CNN needs it. With it, the Bayesian network learns from the detector's real errors.
    roi : path or array of bool, optional
        The area in which the marks are complete.
    from_scratch : bool
        Start the CNN from random weights, not from the shipped ones or ``model``.
    settings, threads, **options
        As for `track` with ``"mssef-cnn-bn"``, and ``seed``.

    Returns
    -------
    report or None
        Prints as a summary. For the CNN, ``before`` and ``after`` each have the ``precision`` and
        ``recall`` in frames that training did not see.
    """
    options = merged_options(settings, roi=roi, threads=threads, **options)
    inputs = [marks, movie, settings, *(options.get(key) for key in ("roi", "model", "network"))]
    output = check_output(output, [path for path in inputs if isinstance(path, str | OsPathLike)])
    suffix = output.suffix.lower()
    if suffix not in (models.CLASSIFIER_SUFFIX, models.NETWORK_SUFFIX):
        raise SpotlinkError(
            f"Cannot tell what to train for {output}. End its name with .onnx for the detector's "
            "CNN, or with .toml for the linker's Bayesian network."
        )
    if suffix == models.CLASSIFIER_SUFFIX and (marks is None or movie is None):
        raise SpotlinkError("Training the CNN needs marks, and --movie for the movie they are in.")
    if marks is None:
        models.write_model(models.network_file(Network.load()), output)
        return None

    report: CnnTraining | TableTraining
    with running(options.pop("threads", None)):
        job = _Job(marks, movie, options)
        if suffix == models.CLASSIFIER_SUFFIX:
            content, report = job.cnn(from_scratch)
        else:
            content, report = job.tables()
    models.write_model(content, output)
    return report


def explain(
    tracks: Any,
    first: int | None = None,
    second: int | None = None,
    *,
    settings: SettingsSource = None,
    **options: Any,
) -> pd.DataFrame:
    """Say why the ``bn`` linker did or did not join tracklets.

    Parameters
    ----------
    tracks : Result, DataFrame or path
        What ``bn`` made, or spots to try it on.
    first, second : int, optional
        The ``spot_id`` of any spot in each of two tracklets. Left out, every pair that was near
        enough to be scored is explained.
    settings, **options
        The linker's options, where `tracks` does not record them.

    Returns
    -------
    DataFrame
        A row per pair: the spots at the ``source`` and the ``target`` of the join, whether they
        were ``joined``, the ``probability``, what was measured, each node's state, and the
        ``reason``.
    """
    if (first is None) != (second is None):
        raise SpotlinkError("Give the IDs of two spots, or of none to explain every pair.")
    result = formats.read(tracks)
    record = result.settings.get("linker", {})
    recorded = record["options"] if record.get("name") == BnLinker.name else {}
    check_options(BnLinker.name, options, BnLinker)
    chosen = recorded | merged_options(settings, **options)
    explainer = Explainer(result, BnLinker.from_options(chosen, result.calibration))
    if first is None or second is None:
        return explainer.all_pairs()
    return explainer.pair(first, second)


class _Job:
    """The inputs of one training run, opened and checked."""

    def __init__(self, marks: Any, movie: Any, options: Mapping[str, Any]) -> None:
        own = {key: value for key, value in options.items() if key not in ("method", "roi")}
        self.recipe = recipe(str(options.get("method", "mssef-cnn-bn")))
        check_options("train", own, MovieOptions, self.recipe.detector, BnLinker)
        self.options, self.seed = own, options.get("seed", 0)
        if not str(self.seed).isdecimal():
            raise SpotlinkError(f"Cannot use --seed {self.seed}: it should be a whole number.")
        movie_options = MovieOptions.from_options(options)
        self.movie: Movie | None = None if movie is None else open_movie(movie, movie_options)
        self.marks = _on_grid(formats.read(marks), self.movie, movie_options)
        self.regions = []
        if "roi" in options:
            from bridge.rois import read_regions

            self.regions = read_regions(options["roi"])

    def cnn(self, from_scratch: bool) -> tuple[bytes, CnnTraining]:
        assert self.movie is not None
        detector = MssefCnnDetector.from_options(
            self.options | {"cnn": True}, self.movie.calibration
        )
        return train_cnn(
            self.movie,
            self.marks,
            detector,
            regions=self.regions,
            from_scratch=from_scratch,
            seed=int(self.seed),
        )

    def tables(self) -> tuple[bytes, TableTraining]:
        calibration, detections = self.marks.calibration, None
        linker = BnLinker.from_options(self.options, calibration)
        if self.movie is not None:
            detector = self.recipe.detector.from_options(self.options, calibration)
            detections = detector.detect(self.movie, self.regions)
        network, report = train_tables(self.marks, linker, detections, int(self.seed))
        return models.network_file(network), report


def _on_grid(marks: Result, movie: Movie | None, options: MovieOptions) -> Result:
    """Return the marks in the movie's pixels, or without one in those that `options` give."""
    calibration = options.calibrate(marks.calibration) if movie is None else movie.calibration
    is_known = movie is not None or options.pixel_size is not None
    marks = formats.recalibrated(marks, calibration, sets_pixel_size=is_known)
    formats.require_pixel_size(marks, "training")
    if movie is not None:
        marks.check_fits(movie)
    return marks

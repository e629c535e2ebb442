"""Fitting the CNN to the spots that a user has marked in a movie."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trackers.detection.cnn import Classifier
from trackers.detection.filtering import median_3x3
from trackers.detection.mssef_cnn import MssefCnnDetector
from trackers.errors import SpotlinkError
from trackers.movie import Movie
from trackers.regions import Region
from trackers.result import Result
from trackers.runtime import parallel_map
from trackmate_compare.scores import match_points
from trackmate_compare.training.examples import Examples, labelled

_LEAST_MARKS = 20
_MOST_FRAMES = 100
_HELD_OUT = 0.25
# In spot sigmas. It allows for a click that is a little off.
_REACH = 2.0
_FINE_TUNING = 800, 7e-4
_FROM_SCRATCH = 2000, 5e-3


class Accuracy(NamedTuple):
    """The share of found spots that were marked, and of marks that were found."""

    precision: float
    recall: float


@dataclass(frozen=True, kw_only=True)
class CnnTraining:
    """What training the CNN achieved.

    Attributes
    ----------
    training_frames, validation_frames : list of int
        The network never saw the validation frames.
    spots, others : int
        The candidates that it learned from.
    radius : float
        In x pixels. The network expects to be used with this radius.
    before, after : Accuracy
        ``precision`` and ``recall`` of the detector in the validation frames, each judged alone,
        with the shipped (or given) network and with the new one.
    """

    training_frames: list[int]
    validation_frames: list[int]
    spots: int
    others: int
    radius: float
    before: Accuracy
    after: Accuracy

    def __str__(self) -> str:
        lines = [
            f"Trained on {self.spots:,} spots and {self.others:,} other candidates "
            f"in {len(self.training_frames)} frames, with --radius {self.radius:g}",
            f"Validated on {len(self.validation_frames)} other frames:",
            "  before: precision {:.3f}, recall {:.3f}".format(*self.before),
            "  after:  precision {:.3f}, recall {:.3f}".format(*self.after),
        ]
        if sum(self.after) < sum(self.before):
            lines.append("The new network is no better. Mark more frames, and every spot in them.")
        return "\n".join(lines)


def train_cnn(
    movie: Movie,
    marks: Result,
    detector: MssefCnnDetector,
    *,
    regions: Sequence[Region] = (),
    from_scratch: bool = False,
    seed: int = 0,
) -> tuple[bytes, CnnTraining]:
    """Train the detector's network; return its file's contents and a report.

    Parameters
    ----------
    movie : Movie
    marks : Result
        In each frame that has a mark, any candidate without one is taken not to be a spot.
    detector : MssefCnnDetector
        Proposes the candidates. Its network is the one that is fine-tuned.
    regions : sequence of Region, optional
        The marks are complete only inside these; the rest of the image is ignored.
    from_scratch : bool
        Start from random weights.
    seed : int
    """
    from trackmate_compare.training.network import fit

    start = Classifier(detector.model)
    movie = movie.inverted() if detector.dark_spots else movie
    marked = _MarkedMovie(
        movie.transformed(median_3x3) if detector.median else movie, marks, regions
    )
    training, validation = marked.split(np.random.default_rng(seed))
    proposer = detector.for_candidates(marked.movie)
    examples = marked.examples(proposer, training)
    if examples.is_spot.sum() < _LEAST_MARKS / 2:
        raise SpotlinkError(
            f"Only {examples.is_spot.sum()} of the marks lie on anything like a spot. Check that "
            "they belong to this movie and --channel, or give --radius or --dark-spots."
        )
    # Clicks are too rough to teach sub-pixel positions, so those are kept as they were.
    examples = examples._replace(shifts=start(examples.patches.astype(np.float32))[1])
    steps, rate = _FROM_SCRATCH if from_scratch else _FINE_TUNING
    weights = None if from_scratch else start.content
    trained = fit(examples, start=weights, steps=steps, learning_rate=rate, seed=seed)

    detector = detector.filled(radius=proposer.radius)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trained.onnx")
        path.write_bytes(trained)
        after = marked.accuracy(detector.model_copy(update={"model": path}), validation)
    assert detector.radius is not None
    return trained, CnnTraining(
        training_frames=training,
        validation_frames=validation,
        spots=int(examples.is_spot.sum()),
        others=int((~examples.is_spot).sum()),
        radius=detector.radius,
        before=marked.accuracy(detector, validation),
        after=after,
    )


class _MarkedMovie:
    """A movie and its marks, both limited to the regions."""

    def __init__(self, movie: Movie, marks: Result, regions: Sequence[Region]) -> None:
        self.movie, self._regions = movie, regions
        positions = marks.spots[marks.axes[::-1]].to_numpy()
        inside = self._inside(positions)
        self._frames, self._positions = marks.frames()[inside], positions[inside]

    def split(self, random: np.random.Generator) -> tuple[list[int], list[int]]:
        """Share the marked frames between training and validation."""
        frames = random.permutation(np.unique(self._frames))[:_MOST_FRAMES].tolist()
        if len(frames) < 2 or len(self._frames) < _LEAST_MARKS:
            raise SpotlinkError(
                f"There are {len(self._frames)} marks in {len(frames)} of the frames. Training "
                f"needs {_LEAST_MARKS} or more in at least 2 frames, as whole frames are kept "
                "for validation. Mark every spot in a few more."
            )
        held_out = max(1, round(_HELD_OUT * len(frames)))
        return sorted(frames[held_out:]), sorted(frames[:held_out])

    def examples(self, detector: MssefCnnDetector, frames: list[int]) -> Examples:
        """Label the detector's candidates in these frames."""
        background = detector.running_background(self.movie)
        sigmas = detector.spot_sigmas(self.movie)

        def examples_in(frame: int) -> Examples:
            found = detector.candidates(background, frame)
            examples = labelled(found, self._positions[self._frames == frame], sigmas, _REACH)
            return examples.where(self._inside(found.positions))

        return Examples.joined(parallel_map(examples_in, frames, "Finding candidates"))

    def accuracy(self, detector: MssefCnnDetector, frames: list[int]) -> Accuracy:
        """Match what the detector finds in these frames to their marks, one to one."""
        detector = detector.estimate(self.movie)
        spots_in = detector.spot_finder(detector.running_background(self.movie))
        per_frame = [spots[:, : self.movie.ndim] for spots in parallel_map(spots_in, frames)]
        found, when = np.concatenate(per_frame), np.repeat(frames, list(map(len, per_frame)))
        inside, held = self._inside(found), np.isin(self._frames, frames)
        sigmas = detector.spot_sigmas(self.movie)
        marks = self._frames[held], self._positions[held] / sigmas
        pairs = match_points(*marks, when[inside], found[inside] / sigmas, gate=_REACH)
        matched = len(pairs.sources)
        return Accuracy(matched / max(int(inside.sum()), 1), matched / int(held.sum()))

    def _inside(self, positions: np.ndarray) -> np.ndarray:
        inside = np.full(len(positions), not self._regions)
        for region in self._regions:
            inside |= region.contains(positions[:, -1], positions[:, -2])
        return inside

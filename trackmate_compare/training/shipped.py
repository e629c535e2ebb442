"""Makes the models that ship in the package: ``python -m trackmate_compare.training.shipped``."""

import io
import math
from pathlib import Path

import numpy as np
from scipy import ndimage

from bridge.models import write_model
from trackers import models
from trackers.detection.filtering import gaussian_blur, median_3x3
from trackers.detection.mssef_cnn import MssefCnnDetector
from trackers.linking.bn_network import Network
from trackers.movie import Movie
from trackers.runtime import parallel_map
from trackmate_compare.simulation import Scene, simulate
from trackmate_compare.simulation.optics import poisson
from trackmate_compare.training.examples import Examples, labelled

SEED = 2019
SCENES = 4000
STEPS = 70_000

_FRAMES_PER_SCENE = 5
_MOST_PER_SCENE = 300
# Most candidates are plain noise, which teaches little.
_OTHERS_KEPT = 0.5
# In spot sigmas. The network learns to move a candidate this far onto its spot.
_REACH = 1.5


def random_scene(random: np.random.Generator) -> Scene:
    """Draw a small scene from wide ranges of spots, motion, clutter and cameras."""

    def between(low: float, high: float, chance: float = 1.0) -> float:
        """Draw evenly on a log scale, or else give 0."""
        return float(low * (high / low) ** random.random()) * (random.random() < chance)

    sigma = between(0.9, 2.8)
    size = round(70 * max(sigma, 1.2))
    frames = int(random.choice([1, 4, 12, 30, 45], p=[0.1, 0.05, 0.1, 0.5, 0.25]))
    is_cluttered = random.random() < (0.7 if frames > 1 else 0.25)
    is_volume = random.random() < 0.06
    return Scene(
        seed=int(random.integers(2**31)),
        width=size,
        height=size,
        slices=8 if is_volume else 1,
        slice_nm=between(150, 600),
        z_sigma=between(0.7, 1.8),
        frames=frames,
        particles=between(5, 35 if is_cluttered else 80),
        lifetime=between(10, 80),
        motion=("brownian", "switching", "switching", "directed")[random.integers(4)],
        step=between(0.2, 2.2),
        step_spread=between(0.2, 0.7, 0.5),
        speed=between(1.2, 5),
        turning=between(2, 20, 0.5),
        still=between(0.1, 1, 0.35),
        snr=between(2, 7) if random.random() < 0.75 else between(7, 60),
        sigma=sigma,
        sigma_spread=between(0.05, 0.25 if is_cluttered else 0.4, 0.75),
        elongation=1 + between(0.1, 0.7, 0.25),
        psf="wide-field" if random.random() < 0.15 else "gaussian",
        brightness_spread=between(0.15, 0.7, 0.8),
        flicker=between(0.05, 0.25, 0.5),
        bleaching=between(0.05, 0.5, 0.5),
        blinking=between(0.01, 0.1, 0.3),
        background=between(2, 300),
        cell=between(0.5, 8, 0.4),
        haze=between(0.2, 3, 0.6),
        haze_size=sigma * between(2.5, 12),
        membranes=round(between(2, 8, 0.85 * is_cluttered)),
        membrane_brightness=between(0.5, 5),
        membrane_sigma=sigma * between(0.6, 2.2),
        golgi=round(between(3, 16, 0.85 * is_cluttered)),
        golgi_brightness=between(1, 5),
        golgi_sigma=sigma * between(1.55, 3),
        clutter_speed=between(0.05, 0.4, 0.9),
        gain=between(0.7, 4),
        read_noise=between(1, 6, 0.6),
        smoothing=min(between(0.4, 1.1, 0.35), 0.7 * sigma),
    )


def textured_bodies(scene: Scene, random: np.random.Generator) -> np.ndarray:
    """Draw drifting, grainy bodies with sharp edges, such as nuclei, in counts: (t, y, x)."""
    speed = random.uniform(0, 0.6) * (random.random() < 0.7)
    side = scene.width + math.ceil(speed * scene.frames)

    def field(size: float) -> np.ndarray:
        return _smooth_field(side, size * scene.sigma, random)

    inside = gaussian_blur(
        field(6) > random.uniform(-1.5, 0.7), scene.sigma * random.uniform(0.7, 2)
    )
    level, grain = random.uniform(0, 4), random.uniform(0.04, 0.2)
    grain_size, memory = random.uniform(0.4, 1.4), random.choice([0.0, 0.7, 0.95, 1.0])
    texture, frames = field(grain_size), []
    for frame in range(scene.frames):
        texture = memory * texture + math.sqrt(1 - memory**2) * field(grain_size)
        view = slice(round(speed * frame), round(speed * frame) + scene.width)
        frames.append((inside * (level + grain * texture))[view, view])
    return scene.gain * scene.amplitude * np.array(frames)


def strands(scene: Scene, random: np.random.Generator) -> np.ndarray:
    """Draw the drifting outlines of a random field, like tubules and rings, in counts."""
    velocity = random.uniform(-1, 1, 2) * scene.clutter_speed
    margin = math.ceil(scene.clutter_speed * scene.frames) + 1
    side = scene.width + 2 * margin
    field = _smooth_field(side, scene.sigma * random.uniform(3, 10), random)
    distance = (field - random.uniform(0, 1.8)) / (np.hypot(*np.gradient(field)) + 1e-6)
    lines = gaussian_blur(np.exp(-2 * distance**2), scene.sigma * random.uniform(0.8, 1.6))
    lines *= np.exp(random.uniform(0, 0.4) * _smooth_field(side, 5 * scene.sigma, random))
    lines *= scene.membrane_brightness * scene.amplitude / max(lines.max(), 1e-3)
    rate, phase = random.uniform(0, (0.4, 2 * np.pi))
    frames = []
    for frame in range(scene.frames):
        photons = ndimage.shift(lines, frame * velocity, order=1)[margin:-margin, margin:-margin]
        photons *= 1 + 0.12 * math.sin(phase + rate * frame)
        frames.append(ndimage.gaussian_filter(poisson(photons.copy(), random), scene.smoothing))
    return scene.gain * np.array(frames)


def with_faults(frames: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Sometimes add what real files have: hot pixels, clipping at either end, a median filter."""
    if random.random() < 0.1:
        frames += (random.random(frames.shape[1:]) < 1e-3) * frames.std() * random.uniform(3, 15)
    if random.random() < 0.1:
        frames = np.maximum(frames, np.quantile(frames[0], random.uniform(0.2, 0.9)))
    if random.random() < 0.1:
        frames = np.minimum(frames, np.quantile(frames[0], random.uniform(0.98, 0.999)))
    if random.random() < 0.04:
        frames = median_3x3(frames)
    return frames


def scene_examples(number: int) -> Examples:
    """Simulate one of the training scenes, and label the candidates in a few of its frames."""
    random = np.random.default_rng([SEED, number])
    scene = random_scene(random)
    rendered, truth = simulate(scene)
    frames = np.stack(list(rendered))
    # Strands come twice, so that some cross and slide over each other.
    for draw, chance in (textured_bodies, 0.25), (strands, 0.2), (strands, 0.2):
        if random.random() < chance:
            drawn = draw(scene, random)
            frames += drawn[:, np.newaxis] if scene.slices > 1 else drawn
    movie = Movie.from_array(with_faults(frames, random), scene.calibration)
    # In use the radius is an estimate, so here too it is a little off.
    sigma = np.hypot(scene.sigma, scene.smoothing) * random.lognormal(-0.03, 0.1)
    detector = MssefCnnDetector(
        radius=sigma * movie.ndim**0.5,
        background_frames=int(random.choice([1, 12, 25, 45], p=[0.03, 0.1, 0.77, 0.1])),
    ).for_candidates(movie)
    background, sigmas = detector.running_background(movie), detector.spot_sigmas(movie)
    visible = truth.spots[truth.spots["amplitude"] > 0]
    examples = Examples.joined(
        labelled(
            detector.candidates(background, frame),
            visible.loc[visible["frame"] == frame, truth.axes[::-1]].to_numpy(),
            sigmas,
            _REACH,
        )
        for frame in random.permutation(len(movie))[:_FRAMES_PER_SCENE].tolist()
    )
    examples = examples.where(
        examples.is_spot | (random.random(len(examples.is_spot)) < _OTHERS_KEPT)
    )
    return examples.where(random.permutation(len(examples.is_spot))[:_MOST_PER_SCENE])


def _smooth_field(side: int, size: float, random: np.random.Generator) -> np.ndarray:
    smooth = gaussian_blur(random.standard_normal((side, side)), size)
    return smooth / smooth.std()


def main() -> None:
    """Write the posterior table and the CNN into the package."""
    from trackmate_compare.training.network import fit

    folder = Path(models.__file__).parent
    table = io.BytesIO()
    np.save(table, Network.load().posterior())
    write_model(table.getvalue(), folder / models.POSTERIOR)
    examples = Examples.joined(parallel_map(scene_examples, range(SCENES)))
    trained = fit(
        examples, start=None, steps=STEPS, learning_rate=5e-3, seed=SEED, others_kept=_OTHERS_KEPT
    )
    write_model(trained, folder / models.CLASSIFIER)


if __name__ == "__main__":
    main()

"""Putting a scene together: tracks, each particle's light, the clutter and the camera."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from trackers.errors import SpotlinkError
from trackers.movie import Movie
from trackers.result import Result
from trackmate_compare.chains import Chains
from trackmate_compare.simulation.clutter import Clutter
from trackmate_compare.simulation.motion import true_tracks, two_states
from trackmate_compare.simulation.optics import Emitters, expose
from trackmate_compare.simulation.scene import Scene


class Simulation(NamedTuple):
    """A simulated movie and what is truly in it.

    Attributes
    ----------
    movie : Movie
        Rendered on demand, in 16 bits. A frame is the same whenever it is read.
    truth : Result
        Its spots also have ``amplitude`` (peak photons; 0 while a particle is dark) and ``sigma``.
    """

    movie: Movie
    truth: Result


def simulate(scene: Scene, tracks: Result | None = None) -> Simulation:
    """Simulate a scene.

    Parameters
    ----------
    scene : Scene
    tracks : Result, optional
        Render these tracks, with their gaps filled, in place of the scene's own motion. The movie
        then takes their extent, on each axis that the scene does not set itself.
    """
    if tracks is None:
        table = true_tracks(scene)
    else:
        scene, table = _fitted(scene, tracks)
    table = table.assign(**_light(scene, table))
    particles = Emitters(
        table.assign(
            z=table.get("z", 0.0),
            elongation=scene.elongation,
            angle=_headings(table),
            z_sigma=scene.z_sigma,
        ),
        scene.psf,
    )
    clutter = Clutter(scene)

    def read_frame(frame: int) -> np.ndarray:
        photons = clutter.photons(frame)
        particles.draw(photons, frame)
        return expose(photons, scene, scene.random("noise", frame)).reshape(scene.frame_shape)

    movie = Movie(
        read_frame=read_frame,
        n_frames=scene.frames,
        frame_shape=scene.frame_shape,
        calibration=scene.calibration,
    )
    truth = Result.from_tracks(table, calibration=scene.calibration)
    return Simulation(movie, replace(truth, settings={"scene": scene.model_dump(mode="json")}))


def _fitted(scene: Scene, tracks: Result) -> tuple[Scene, pd.DataFrame]:
    """Return the scene sized for given tracks, and those of their points that lie in it."""
    chains = Chains.of(tracks).filled()
    if not chains.count:
        raise SpotlinkError("There are no tracks to render. Give a file with linked spots.")
    table = pd.DataFrame({"track_id": chains.tracks, "frame": chains.frames})
    table[tracks.axes] = chains.points
    axes = {"frames": "frame", "width": "x", "height": "y", "slices": "z"}
    least = {"frames": 1, "width": 8, "height": 8, "slices": 2}
    extent = {
        name: max(int(np.ceil(table[axis].max())) + 1, least[name])
        for name, axis in axes.items()
        if axis in table
    }
    scene = Scene.from_options(extent | scene.model_dump(exclude_unset=True))
    if (scene.slices > 1) != ("z" in table):
        raise SpotlinkError(
            f"The tracks are {tracks.ndim}D, but the scene has {scene.slices} slices. "
            "Choose another scene, or change --slices."
        )
    inside = [table[axes[name]].between(-0.5, getattr(scene, name) - 0.5) for name in extent]
    return scene, table[np.all(inside, axis=0)]


def _light(scene: Scene, table: pd.DataFrame) -> dict[str, np.ndarray]:
    """Return each point's amplitude and sigma. The table is sorted by track and then by frame."""
    random = scene.random("light")
    sizes = np.unique(table["track_id"], return_counts=True)[1]
    brightness = np.repeat(random.lognormal(0, scene.brightness_spread, len(sizes)), sizes)
    sigmas = np.repeat(random.lognormal(0, scene.sigma_spread, len(sizes)), sizes)
    brightness *= random.lognormal(0, scene.flicker, len(table))
    if scene.blinking:
        is_dark = two_states(sizes, scene.blinking, 1 / scene.dark_frames, random)
        # A track starts and ends where it can be seen.
        is_dark[np.cumsum(sizes) - 1] = False
        brightness[is_dark] = 0
    amplitudes = scene.amplitude * brightness * scene.unbleached(table["frame"].to_numpy())
    return {"amplitude": amplitudes, "sigma": scene.sigma * sigmas}


def _headings(table: pd.DataFrame) -> pd.Series:
    """Return the direction from each point's predecessor to its successor, in radians."""
    by_track = table.groupby("track_id")[["x", "y"]]
    chords = by_track.diff().fillna(0) - by_track.diff(-1).fillna(0)
    return np.arctan2(chords["y"], chords["x"])

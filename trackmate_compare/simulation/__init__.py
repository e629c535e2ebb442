"""Seeded simulations: a scene gives a lazy movie and its true tracks."""

from trackmate_compare.simulation.presets import PRESETS, preset, preset_for_tracks
from trackmate_compare.simulation.rendering import Simulation, simulate
from trackmate_compare.simulation.scene import Scene

__all__ = ["PRESETS", "Scene", "Simulation", "preset", "preset_for_tracks", "simulate"]

"""Named scenes: the challenge's scenarios, and stand-ins for the two papers' movies."""

from typing import Any

from trackers.errors import SpotlinkError
from trackers.methods import check_options
from trackmate_compare.simulation.scene import MIN_TRACK_LENGTH, Scene

DENSITIES = ("low", "mid", "high")
# Particles in a frame of 512 x 512, as in the challenge.
_COUNTS = (100, 500, 1000)
_OWN_COUNTS = {"microtubule": (60, 400, 700)}
_CHALLENGE_AREA = 512 * 512

# fmt: off
_CHALLENGE = {
    "width": 512, "height": 512, "frames": 100, "particles": 100, "background": 10, "offset": 0,
    "pixel_nm": 67,
}
_SWITCHING = {"motion": "switching", "step": 0.6, "speed": 4.5}
_HIV = {
    "pixel_nm": 160, "motion": "switching", "step": 0.8, "step_spread": 0.3, "speed": 1.8,
    "turning": 12, "run_chance": 0.01, "rest_chance": 0.1, "sigma": 1.5, "sigma_spread": 0.1,
    "brightness_spread": 0.25, "flicker": 0.12, "blinking": 0.015, "background": 30,
    "haze": 0.15, "haze_size": 15, "gain": 2, "read_noise": 3,
}
# Size, frames and objects are those of Table I of Godinez et al.; the rest is ours.
_GODINEZ = [
    # size, frames, objects, snr, cell, bleaching
    (256, 250, 23, 5.0, 0.8, 0.35),
    (256, 250, 10, 3.5, 1.2, 0.40),
    (256, 250, 5, 3.0, 1.5, 0.45),
    (256, 150, 21, 4.5, 1.0, 0.25),
    (512, 200, 15, 6.0, 0.5, 0.20),
    (512, 400, 29, 4.0, 1.2, 0.45),
    (512, 400, 31, 4.5, 1.0, 0.40),
    (512, 400, 43, 5.0, 0.8, 0.40),
    (512, 400, 24, 4.0, 1.0, 0.35),
]
_TRAFFICKING = {
    "particles": 35, "lifetime": 20, "motion": "switching", "step": 0.7, "speed": 2.5,
    "turning": 15, "run_chance": 0.15, "sigma_spread": 0.15, "brightness_spread": 0.3,
    "flicker": 0.15, "bleaching": 0.15, "interval_ms": 250, "gain": 2, "read_noise": 3,
}
PRESETS: dict[str, dict[str, Any]] = {
    "brownian": {},
    "switching": _SWITCHING,
    "directed": {"motion": "directed", "step": 0.45, "speed": 4.5, "turning": 3},
    "vesicle": _CHALLENGE | {"step": 2, "lifetime": 23.4, "psf": "wide-field", "sigma": 1.59},
    "receptor": _CHALLENGE | _SWITCHING | {"lifetime": 15.7, "sigma": 1.12},
    "microtubule": _CHALLENGE | {
        "particles": 60, "motion": "directed", "step": 0.45, "speed": 5.1, "speed_spread": 0.4,
        "lifetime": 11.7, "sigma": 1.5, "elongation": 2,
    },
    "virus": _CHALLENGE | _SWITCHING | {
        "slices": 10, "heading": 148, "lifetime": 21.5, "sigma": 1.17, "z_sigma": 1.54,
    },
    **{
        f"godinez-{number}": _HIV | {
            "width": size, "height": size, "frames": frames, "objects": objects, "snr": snr,
            "cell": cell, "bleaching": bleaching, "lifetime": 2 * frames,
            "crossings": objects // 5, "seed": number,
        }
        for number, (size, frames, objects, snr, cell, bleaching) in enumerate(_GODINEZ, start=1)
    },
    # The membrane has its own channel on the spinning disk, and only bleeds through.
    "spinning-disk": _TRAFFICKING | {
        "snr": 4.5, "sigma": 1.5, "haze": 0.6, "golgi": 20, "golgi_brightness": 2.5,
        "membranes": 6, "membrane_brightness": 0.3,
    },
    "airyscan": _TRAFFICKING | {
        "snr": 4, "sigma": 1.7, "pixel_nm": 50, "haze": 0.5, "golgi": 24, "golgi_sigma": 2.8,
        "membranes": 9, "membrane_brightness": 2.5, "smoothing": 0.6,
    },
}
# fmt: on


def preset(
    name: str = "brownian", *, size: int | None = None, density: str | None = None, **options: Any
) -> Scene:
    """Return a named scene, with any of its settings changed.

    Parameters
    ----------
    name : str
        One of `PRESETS`.
    size : int, optional
        Width and height. The numbers of particles, cells and blobs follow the area.
    density : {"low", "mid", "high"}, optional
        The challenge's densities: 100, 500 or 1000 particles to 512 x 512 pixels.
    **options
        Fields of `Scene`.
    """
    name = name.lower()
    if name not in PRESETS:
        raise SpotlinkError(f"There is no scene {name!r}. Choose from {', '.join(PRESETS)}.")
    check_options(Scene.name, options, Scene)
    if density is not None and density.lower() not in DENSITIES:
        raise SpotlinkError(
            f"The density is low, mid or high, not {density!r}; or give --particles."
        )
    if size is not None:
        options = {"width": size, "height": size} | options
    if density or "particles" in options:
        options = {"objects": None} | options
    usual = Scene.from_options(PRESETS[name])
    resized = Scene.from_options(PRESETS[name] | options)
    area = resized.width * resized.height
    growth = area / (usual.width * usual.height)
    counts = {
        "particles": usual.particles * growth,
        "membranes": round(usual.membranes * growth),
        "golgi": round(usual.golgi * growth),
    }
    if usual.objects:
        counts["lifetime"] = max(usual.lifetime * resized.frames / usual.frames, MIN_TRACK_LENGTH)
    if density:
        count = _OWN_COUNTS.get(name, _COUNTS)[DENSITIES.index(density.lower())]
        counts["particles"] = count * area / _CHALLENGE_AREA
    return Scene.from_options(PRESETS[name] | counts | options)


def preset_for_tracks(name: str | None, ndim: int, **options: Any) -> Scene:
    """Like `preset`, for rendering given tracks: their extent holds unless `options` set a size."""
    scene = preset(name or ("virus" if ndim == 3 else "brownian"), **options)
    open_axes = {"frames", "slices", *(() if "size" in options else ("width", "height"))}
    return Scene.from_options(scene.model_dump(exclude=open_axes - {*options}, exclude_unset=True))

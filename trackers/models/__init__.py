"""The models that ship with spotlink, and the one place where a user's own is opened."""

from importlib.resources import files
from pathlib import Path

from trackers.errors import SpotlinkError

CLASSIFIER = "vesicles.onnx"
NETWORK = "network.toml"
POSTERIOR = "posterior.npy"

_MAX_BYTES = 20_000_000


def shipped(name: str) -> bytes:
    """Return the contents of a model that is part of the package."""
    return files(__name__).joinpath(name).read_bytes()


def users_own(path: Path) -> bytes:
    """Return the contents of a model that a setting names."""
    path = path.expanduser()
    if not path.is_file():
        raise SpotlinkError(f"There is no file {path}. Check the name and the folder.")
    if path.stat().st_size > _MAX_BYTES:
        raise SpotlinkError(f"{path} is too large to be a model. Give one from spotlink train.")
    return path.read_bytes()

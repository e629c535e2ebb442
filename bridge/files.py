"""Safe handling of paths: clear refusals, atomic writes, and inputs that are never overwritten."""

import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from trackers.errors import SpotlinkError

PathLike = str | os.PathLike[str]


def existing_input(path: PathLike) -> Path:
    """Return the path of an input, refusing one that is missing or empty."""
    path = Path(path).expanduser()
    if not path.exists():
        raise SpotlinkError(f"There is no file {path}. Check the name and the folder.")
    if path.is_file() and path.stat().st_size == 0:
        raise SpotlinkError(f"{path} is empty (0 bytes). Copy or export it again.")
    return path


def check_output(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> Path:
    """Return the path of an output file, refusing one that cannot be written or is an input."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise SpotlinkError(f"Cannot write {path}: it is a folder. Give a file name.")
    if not path.parent.is_dir():
        raise SpotlinkError(f"Cannot write {path}: there is no folder {path.parent}. Create it.")
    if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise SpotlinkError(f"Cannot write {path}: permission denied. Choose another place.")
    for source in inputs:
        if source and path.exists() and Path(source).exists() and path.samefile(source):
            raise SpotlinkError(f"{path} is an input, and is never overwritten. Use another name.")
    return path


@contextmanager
def atomic_output(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path beside `path`, which replaces it only if the block succeeds."""
    path = check_output(path)
    temporary = path.resolve().with_name(f".{uuid.uuid4().hex[:12]}.partial{path.suffix}")
    try:
        yield temporary
        temporary.replace(path.resolve())
    except OSError as error:
        reason = error.strerror or error
        raise SpotlinkError(f"Cannot write {path}: {reason}. Choose another place.") from error
    finally:
        if temporary.exists():
            temporary.unlink()

"""Short names for values, files and code, which change whenever those do."""

import hashlib
import json
from dataclasses import fields, is_dataclass
from functools import cache
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

_PACKAGES = ("trackers", "bridge", "trackmate_compare")
_LIBRARIES = ("numpy", "scipy", "numba", "pandas")


def digest(value: Any) -> str:
    """Return a short name that changes whenever a job's argument, or a file that it names, does."""
    text = json.dumps(value, default=_identity, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _identity(value: Any) -> Any:
    if isinstance(value, Path):
        files = sorted(value.rglob("*")) if value.is_dir() else [value]
        stats = {str(file.resolve()): file.stat() for file in files if file.is_file()}
        return {name: [s.st_size, s.st_mtime_ns, s.st_ctime_ns] for name, s in stats.items()}
    if isinstance(value, pd.DataFrame):
        return [list(value), pd.util.hash_pandas_object(value, index=False).to_numpy()]
    if isinstance(value, np.ndarray):
        pixels = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
        return [value.shape, value.dtype.str, hashlib.sha256(pixels.data).hexdigest()]
    if isinstance(value, BaseModel):
        return [type(value).__name__, value.model_dump(), sorted(value.model_fields_set)]
    if is_dataclass(value):
        parts = {part.name: getattr(value, part.name) for part in fields(value) if part.compare}
        return [type(value).__name__, parts]
    return plain(value)


def plain(value: Any) -> Any:
    """Turn a numpy scalar into Python's own, for JSON, and refuse anything else."""
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"A job cannot take or return a {type(value).__name__} here.")


@cache
def code_digest() -> str:
    """Digest spotlink's own code and data, since its version stays the same while it is edited."""
    code = hashlib.sha256()
    for package in _PACKAGES:
        for file in sorted(Path(str(resources.files(package))).rglob("[!.]*")):
            if file.is_file() and "__pycache__" not in file.parts:
                code.update(file.read_bytes())
    return code.hexdigest()


@cache
def library_versions() -> list[str]:
    """Return the versions of the libraries that results depend on most."""
    return [metadata.version(name) for name in _LIBRARIES]

"""Fetching one pinned Fiji, for a user who has none and asks for it."""

import hashlib
import platform
import stat
import tempfile
import urllib.request
import zipfile
from http.client import HTTPException
from pathlib import Path

from bridge.fiji.installation import Installation, processor
from bridge.files import PathLike
from trackers.errors import SpotlinkError
from trackers.runtime import with_progress

ARCHIVE = "https://downloads.imagej.net/fiji/archive/latest/20260718-0417"
BUILDS = {
    "Linux x86_64": "linux64",
    "Linux arm64": "linux-arm64",
    "Darwin x86_64": "macos64",
    "Darwin arm64": "macos-arm64",
    "Windows x86_64": "win64",
    "Windows arm64": "win-arm64",
}
SHA256 = {
    "linux64": "3330b1b9a6e5dfd0606297cb2e9c4774ff4708782bc185e34d409358ec1faa5e",
    "linux-arm64": "00d24ea9e3268150d0bebba22aa4635dbaabb325252511ddb546c07def45e73a",
    "macos64": "b82046df1ac8d270c8ff5b358c7d58e5eace9bbfca836a4ce681459e5fc543b6",
    "macos-arm64": "e66a395160b5affc0c2328accb4782918703918c4b7391a79cfc7300299fea72",
    "win64": "5267fc8470c4f87cb948848898cc0dc62f74b69a78f3abf2a8643fe3a4af6c4a",
    "win-arm64": "76746beb534408e6e3ce88ff0d8cd86b98f702e6bbf10e780740214937acb2fd",
}
_BLOCK = 2**20
_BY_HAND = "Install Fiji from https://fiji.sc instead."


def download(folder: PathLike | None = None) -> Installation:
    """Download Fiji with its Java, check its SHA-256, and unpack it.

    Parameters
    ----------
    folder : path, optional
        Must not exist yet. By default ``~/Fiji``, where spotlink looks first.
    """
    folder = Path(folder or "~/Fiji").expanduser().resolve()
    machine = f"{platform.system()} {processor()}"
    if folder.exists():
        raise SpotlinkError(f"{folder} exists already. Use it, or name a new folder.")
    if machine not in BUILDS:
        raise SpotlinkError(f"There is no pinned Fiji for {machine}. {_BY_HAND}")
    build = BUILDS[machine]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".fiji-", dir=folder.parent) as scratch:
        archive = Path(scratch, "fiji.zip")
        _fetch(f"{ARCHIVE}/fiji-latest-{build}-jdk.zip", SHA256[build], archive)
        _unpack(archive, Path(scratch))
        next(Path(scratch).glob("*/jars")).parent.rename(folder)
    return Installation(folder)


def _fetch(url: str, digest: str, path: Path) -> None:
    checksum = hashlib.sha256()
    try:
        with urllib.request.urlopen(url, timeout=60) as response, path.open("wb") as file:
            total = int(response.headers.get("Content-Length", 0)) // _BLOCK + 1
            blocks = iter(lambda: response.read(_BLOCK), b"")
            for block in with_progress(blocks, "Downloading", total):
                file.write(block)
                checksum.update(block)
    except (OSError, HTTPException) as error:
        raise SpotlinkError(f"Cannot download {url}: {error}. {_BY_HAND}") from error
    if checksum.hexdigest() != digest:
        raise SpotlinkError(f"The download from {url} has the wrong checksum. {_BY_HAND}")


def _unpack(path: Path, folder: Path) -> None:
    """Extract with the permissions and links that Java needs, which zipfile leaves out."""
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        for member in with_progress(members, "Unpacking", len(members)):
            extracted, mode = Path(archive.extract(member, folder)), member.external_attr >> 16
            if stat.S_ISLNK(mode):
                target = extracted.read_text()
                extracted.unlink()
                extracted.symlink_to(target)
            elif mode & stat.S_IXUSR:
                extracted.chmod(0o755)

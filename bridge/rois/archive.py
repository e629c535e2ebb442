"""The ROIs in a .roi file or a RoiSet.zip."""

import logging
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from roifile import ImagejRoi

from trackers.errors import SpotlinkError

SIGNATURES = (b"Iout", b"PK\3\4", b"PK\5\6")
MAX_ROIS = 2_000_000
MAX_ROI_BYTES = 64 << 20
MAX_SET_BYTES = 1 << 30

# roifile logs what it cannot decode, and carries on.
logging.getLogger("roifile").addHandler(logging.NullHandler())


def read_rois(path: Path) -> Iterator[ImagejRoi]:
    """Decode each ROI. One without a name takes its file's, as in ImageJ."""
    try:
        with path.open("rb") as file:
            if file.read(4) == SIGNATURES[0]:
                file.seek(0)
                yield _decoded(file, path.stem)
                return
        with zipfile.ZipFile(path) as archive:
            for entry in _entries(archive):
                with archive.open(entry) as member:
                    yield _decoded(member, PurePosixPath(entry.filename).stem)  # type: ignore[arg-type]
    except (SpotlinkError, PermissionError, MemoryError):
        raise
    except Exception as error:  # zipfile, zlib, struct and numpy raise their own kinds
        raise SpotlinkError(
            f"It is cut short, damaged or not ImageJ ROIs ({error}). Save it again from ImageJ."
        ) from error


def _entries(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    entries = [
        entry
        for entry in archive.infolist()
        if entry.filename.lower().endswith(".roi") and "__MACOSX/" not in entry.filename
    ]
    if "[Content_Types].xml" in archive.namelist() or "mimetype" in archive.namelist():
        raise SpotlinkError("It is a spreadsheet or another office document. Save it as CSV.")
    if archive.infolist() and not entries:
        raise SpotlinkError("It is a zip with no .roi file in it. Unpack it, and give one file.")
    if len(entries) > MAX_ROIS or sum(entry.file_size for entry in entries) > MAX_SET_BYTES:
        raise SpotlinkError(f"It is past the limits of {MAX_ROIS:,} ROIs and 1 GB. Divide it.")
    return entries


def _decoded(file: BinaryIO, name: str) -> ImagejRoi:
    content = file.read(MAX_ROI_BYTES)
    if file.read(1):
        raise SpotlinkError(f"The ROI {name} is past the limit of {MAX_ROI_BYTES >> 20} MB.")
    roi = ImagejRoi.frombytes(content)
    roi.name = roi.name or name
    return roi

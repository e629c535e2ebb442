"""One run of the menu command, as Python sees it.

The script saves ``movie.tif`` and perhaps ``selection.roi`` in a folder, and describes the job in
one percent-encoded argument. It gets back ``dimensions.txt``, with the slices and frames as
tracked, and the file that it will show, unless there are no spots.
"""

import math
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qsl

import numpy as np

from bridge.formats import write
from bridge.movies import MovieOptions
from bridge.movies.tiff import read_tiff
from trackers.errors import SpotlinkError
from trackers.movie import MovieOrigin
from trackers.result import Result
from trackers.settings import flag

_OPTION_FIELDS = ("method", "channel", "radius", "threshold", "max_distance", "max_missed")
_SHOWN_FILES = {
    "TrackMate": "result.xml",
    "ROI Manager": "result.zip",
    "Results table": "result.csv",
}


@dataclass(frozen=True)
class Job:
    """The dialog's fields, with the ``folder``, and the image's ``title`` and ``source`` file."""

    fields: Mapping[str, str]

    @classmethod
    def parse(cls, encoded: str) -> Self:
        """Decode the script's argument. Fields that are blank are left out."""
        job = cls({key: value for key, value in parse_qsl(encoded) if value.strip()})
        if "folder" not in job.fields:
            raise SpotlinkError("This is for Fiji's menu command to call. Use: spotlink track")
        return job

    @property
    def folder(self) -> Path:
        """The folder shared with the script."""
        return Path(self.fields["folder"])

    @property
    def movie(self) -> Path:
        """The copy of the open image."""
        return self.folder / "movie.tif"

    @property
    def title(self) -> str:
        """The open image's name, for messages."""
        return self.fields.get("title", "The image")

    def arguments(self) -> list[str]:
        """Return the job as options of ``spotlink track``. Those typed out come last, and win."""
        given = {key: self.fields.get(key, "auto").strip() for key in _OPTION_FIELDS}
        arguments = [f"{flag(key)}={value}" for key, value in given.items() if value != "auto"]
        if (self.folder / "selection.roi").exists():
            arguments.append(f"--roi={self.folder / 'selection.roi'}")
        if "save_to" in self.fields:
            if not Path(self.fields["save_to"]).expanduser().is_absolute():
                raise SpotlinkError(
                    f"Give the whole path to save to, not {self.fields['save_to']}: Fiji has no "
                    "current folder that you could count on."
                )
            arguments.append(f"--output={self.fields['save_to']}")
        return arguments + _words(self.fields.get("options", ""))

    def check(self, options: Mapping[str, Any]) -> None:
        """Refuse a job whose result would be drawn in the wrong place."""
        view = self.fields.get("show")
        if view == "TrackMate" and "pixel_size" in options:
            raise SpotlinkError("Set the pixel size in Image > Properties, not with --pixel-size.")
        if view in ("TrackMate", "ROI Manager") and "axes" in options:
            raise SpotlinkError("Set the axes in Image > Properties, not with --axes.")

    def hand_back(self, result: Result) -> None:
        """Write what the script needs to show the result."""
        assert result.origin
        frames, *depth = result.origin.shape[:-2]
        slices = math.prod(depth)
        (self.folder / "dimensions.txt").write_text(f"{slices} {frames}")
        name = _SHOWN_FILES.get(self.fields.get("show", ""))
        if name and len(result.spots):
            # The script shows it over the open image, so no copy of the movie is needed.
            shown = replace(result, origin=replace(result.origin, opens_as_tracked=True))
            write(shown, self.folder / name)

    def for_saving(self, result: Result) -> Result:
        """Point the result at the image's own file, or have a copy saved if that now differs."""
        assert result.origin
        origin = self._source_origin(result) or replace(result.origin, opens_as_tracked=False)
        return replace(result, origin=origin)

    def _source_origin(self, result: Result) -> MovieOrigin | None:
        assert result.origin and result.origin.reopen
        if "source" not in self.fields:
            return None
        try:
            options = MovieOptions.from_options(result.settings["movie"]["options"])
            saved = read_tiff(Path(self.fields["source"])).movie(options)
            tracked = result.origin.reopen(result.origin.channel)
            then, now = (movie.calibration.voxel_size(movie.ndim) for movie in (saved, tracked))
            is_same = (
                len(saved) == len(tracked)
                and all(map(np.array_equal, saved, tracked))
                and np.allclose(then, now, rtol=1e-5, atol=0)
            )
        except (SpotlinkError, OSError):
            return None
        return saved.origin if is_same else None


def _words(text: str) -> list[str]:
    """Split as a shell would, but leave the backslashes of Windows paths alone."""
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""
    try:
        return list(lexer)
    except ValueError:
        raise SpotlinkError(f"A quotation mark is not closed in the options: {text}") from None

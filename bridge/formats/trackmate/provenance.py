"""Our own element in a TrackMate file: what the result had that TrackMate has no place for."""

import json
from dataclasses import dataclass, field
from typing import Any, Self
from xml.etree.ElementTree import Element

import numpy as np

from bridge.formats import xml
from trackers.errors import SpotlinkError

TAG = "Spotlink"
FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """The element's content. The defaults describe a file that has none.

    Attributes
    ----------
    settings : dict
        The result's.
    columns : dict
        By kind and feature, how to restore a column: its ``name``, and whether it is a ``flag``,
        an index into ``labels``, or a ``placeholder`` that the result never had.
    lone_tracks : list
        Spot ID and track ID of each track of one spot, which TrackMate takes for an unlinked spot.
    ndim, channel : int or None
    has_pixel_size : bool
    """

    settings: dict[str, Any] = field(default_factory=dict)
    columns: dict[str, dict[str, dict[str, Any]]] = field(default_factory=dict)
    lone_tracks: list[tuple[int, int]] = field(default_factory=list)
    ndim: int | None = None
    has_pixel_size: bool = True
    channel: int | None = None

    @classmethod
    def of(cls, root: Element) -> Self:
        """Read a document's provenance."""
        element = root.find(TAG)
        if element is None:
            return cls()
        if xml.size(element, "version") > FORMAT_VERSION:
            raise SpotlinkError("It is from a newer spotlink. Upgrade to read it.")
        from pydantic import TypeAdapter, ValidationError

        try:
            return TypeAdapter(cls).validate_json(element.text or "")
        except ValidationError:
            raise SpotlinkError(f"Its <{TAG}> element is damaged. Remove that element.") from None

    def fill(self, element: Element) -> None:
        """Write the provenance into its element."""
        element.set("version", str(FORMAT_VERSION))
        element.text = json.dumps(vars(self), default=_plain)


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)

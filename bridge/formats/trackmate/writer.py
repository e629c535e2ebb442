"""Writing TrackMate's full XML, a chunk of rows at a time."""

from pathlib import Path
from typing import TextIO
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from bridge.formats import xml
from bridge.formats.text import Part, before_groups, numbers, texts, where, write_rows
from bridge.formats.trackmate.document import blank, document
from bridge.formats.trackmate.model import Model
from bridge.formats.trackmate.stored import CARRIED_KEY, Stored
from trackers.result import Result

# TrackMate's tracker joins successive SpotsInFrame, so empty frames are listed: up to about this
# many in all, and at least one in every gap.
_MOST_EMPTY_FRAMES = 100_000


def write_trackmate(result: Result, path: Path) -> None:
    """Write a file that TrackMate loads, over the result's movie if that opens as tracked."""
    stored: Stored = result.carried.get(CARRIED_KEY) or blank(result)
    model = Model(result, stored)
    root = document(result, model, stored, path.parent)
    ElementTree.indent(root)
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(f"{xml.DECLARATION}<TrackMate{xml.attributes(root.attrib)}>\n  ")
        for element in root:
            if element.tag != "Model":
                _write_element(file, element)
                continue
            file.write(f"<Model{xml.attributes(element.attrib)}>\n    ")
            for child in element:
                if child.tag not in ("AllSpots", "AllTracks", "FilteredTracks"):
                    child.tail = "\n    "
                    _write_element(file, child)
            _write_spots(file, model, stored, result.origin.shape[0] if result.origin else 0)
            _write_tracks(file, model, stored)
            file.write("  </Model>\n  ")
        file.write("</TrackMate>\n")


def _write_element(file: TextIO, element: ElementTree.Element) -> None:
    file.write(xml.printable(ElementTree.tostring(element, "unicode")).replace("\r", "&#13;"))


def _attributes(kind: str, model: Model, stored: Stored) -> list[Part]:
    whole = {key for key, about in stored.declared(kind).items() if about.get("isint") == "true"}
    parts = []
    for key, values in model.tables[kind].items():
        if key in whole and values.dtype.kind == "f" and (values[~np.isnan(values)] % 1 == 0).all():
            values = pd.Series(values).astype("Int64")  # TrackMate cannot read 1.0 as an integer.
        parts += xml.attribute(key, values, omit_missing=(kind, key) in stored.sparse)
    return parts


def _write_spots(file: TextIO, model: Model, stored: Stored, n_frames: int) -> None:
    spots = model.tables["Spot"]
    frames, starts, counts = np.unique(spots["FRAME"], return_index=True, return_counts=True)
    after = [0, *(frames + 1).tolist()]
    most = max(_MOST_EMPTY_FRAMES // len(after), 1)
    openings = [
        f'{_empty_frames(range(start, frame)[:most])}      <SpotsInFrame frame="{frame}">\n'
        for start, frame in zip(after, frames.tolist(), strict=False)
    ]
    parts = [before_groups(starts, [openings.__getitem__]), "        <Spot"]
    parts += _attributes("Spot", model, stored)
    if "name" not in spots:
        parts += [' name="ID', numbers(spots["ID"]), '"']
    if len(model.contours):
        has_contour = model.contours.notna().to_numpy()
        sizes = numbers(model.contours.fillna("").str.count(" ") // 2 + 1)
        contour = [' ROI_N_POINTS="', sizes, '">', texts(model.contours, xml.escaped), "</Spot>\n"]
        parts += [where(has_contour, contour), where(~has_contour, [" />\n"])]
    else:
        parts.append(" />\n")
    parts.append(before_groups(starts + counts - 1, ["      </SpotsInFrame>\n"]))
    file.write(f'<AllSpots nspots="{len(spots["ID"])}">\n')
    write_rows(file, parts, len(spots["ID"]))
    file.write(f"{_empty_frames(range(after[-1], n_frames)[:most])}    </AllSpots>\n")


def _empty_frames(frames: range) -> str:
    return "".join(f'      <SpotsInFrame frame="{frame}" />\n' for frame in frames)


def _write_tracks(file: TextIO, model: Model, stored: Stored) -> None:
    n_edges = len(model.tables["Edge"]["LINK_COST"])
    opening = ["      <Track", *_attributes("Track", model, stored), ">\n"]
    last_edges = np.append(model.first_edges, n_edges)[1:] - 1
    edge = ["        <Edge", *_attributes("Edge", model, stored), " />\n"]
    closing = before_groups(last_edges, ["      </Track>\n"])
    file.write("    <AllTracks>\n")
    write_rows(file, [before_groups(model.first_edges, opening), *edge, closing], n_edges)
    file.write("    </AllTracks>\n    <FilteredTracks>\n")
    visible = model.tables["Track"]["TRACK_ID"][model.is_track_visible]
    write_rows(file, ["      <TrackID", *xml.attribute("TRACK_ID", visible), " />\n"], len(visible))
    file.write("    </FilteredTracks>\n")

"""The movies of a batch, from a folder or a sample sheet."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

from natsort import natsorted, ns

from bridge.files import PathLike, existing_input
from bridge.formats.table import NoHeaderError, read_table
from bridge.movies import MovieOptions
from bridge.movies.vendor import vendor_format
from trackers.errors import SpotlinkError

NO_CONDITION = "all"
_SUFFIXES = {".tif", ".tiff", ".btf", ".nd2", ".czi", ".lif", ".npy"}
# The copies that are written beside a TrackMate file would count their movies twice.
_MOVIE_COPY = re.compile(r"\.movie(-\d+)?\.tif$")
_MOVIE_COLUMNS = ("movie", "path", "file", "filename", "file_name")
_CONDITION_COLUMNS = ("condition", "treatment", "group")
_OPTIONS = (*MovieOptions.model_fields, "roi", "radius", "threshold", "max_distance")
# A title may give the unit, as in "Pixel size (nm)".
_OPTION_COLUMN = re.compile(rf"({'|'.join(_OPTIONS)})(?:_(px|nm|um|ms|s|sec|min))?")


@dataclass(frozen=True, kw_only=True)
class Sample:
    """One movie of a batch.

    Attributes
    ----------
    name : str
        Unique in the batch, and safe as the name of a folder.
    path : Path
    condition : str
    options : dict
        Options for this movie alone.
    notes : dict
        The sample sheet's other cells.
    """

    name: str
    path: Path
    condition: str = NO_CONDITION
    options: dict[str, Any] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)


def find_samples(source: PathLike) -> list[Sample]:
    """List a folder's movies, with its subfolders as conditions, or the rows of a sample sheet."""
    source = existing_input(source).absolute()
    if source.is_dir():
        samples = _from_folder(source)
    else:
        try:
            samples = _from_sheet(source)
        except NoHeaderError:
            raise SpotlinkError(
                f"{source} is not a sample sheet. Give a folder of movies, or a CSV table with "
                "the columns movie and condition."
            ) from None
        except SpotlinkError as error:
            raise SpotlinkError(f"Cannot use the sample sheet {source}. {error}") from None
    if not samples:
        raise SpotlinkError(
            f"{source} holds no movies. Give a folder of TIFF, ND2, CZI, LIF, OME-Zarr or .npy "
            "movies, or a sample sheet that lists them."
        )
    return list(_uniquely_named(samples))


def _from_folder(folder: Path) -> list[Sample]:
    samples = []
    for path in _movies_in(folder, ()):
        *parents, _ = path.relative_to(folder).parts
        name = "_".join([*parents, _stem(path)])
        samples.append(Sample(name=name, path=path, condition=(*parents, NO_CONDITION)[0]))
    return samples


def _movies_in(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    if folder.resolve() in above:  # a link back to a folder that is being listed
        return
    for path in natsorted(folder.iterdir(), key=lambda path: path.name, alg=ns.IGNORECASE):
        if path.name.startswith(".") or _MOVIE_COPY.search(path.name):
            continue
        if path.is_dir():
            yield from (
                [path] if vendor_format(path) else _movies_in(path, (*above, folder.resolve()))
            )
        elif path.suffix.lower() in _SUFFIXES:
            yield path


def _from_sheet(sheet: Path) -> list[Sample]:
    table = read_table(sheet, lambda names: bool({*names} & {*_MOVIE_COLUMNS}), text_columns=None)
    movie_column = next(name for name in _MOVIE_COLUMNS if name in table.rows)
    condition_column = next((name for name in _CONDITION_COLUMNS if name in table.rows), None)
    samples: list[Sample] = []
    spellings: dict[str, str] = {}
    lines: dict[str, Any] = {}
    for line, row in table.rows.fillna("").iterrows():
        cells = {str(name): " ".join(cell.split()) for name, cell in row.items() if cell.strip()}
        if not cells:
            continue
        for needed in (movie_column, condition_column):
            if needed and needed not in cells:
                raise SpotlinkError(f"Row {line} has no {needed}. Fill it in, or remove the row.")
        del cells[movie_column]
        path = _beside(sheet, row[movie_column])
        condition = cells.pop(condition_column) if condition_column else NO_CONDITION
        options, notes = _options_and_notes(cells)
        if "roi" in options:
            options["roi"] = _beside(sheet, row["roi"])
        part = [options.get(key) for key in ("series", "channel", "roi")]
        if (first := lines.setdefault(str([path.resolve(), *part]), line)) != line:
            raise SpotlinkError(f"Rows {first} and {line} are the same movie. Remove one.")
        series = f"_series{options['series']}" if "series" in options else ""
        samples.append(
            Sample(
                name=notes.pop("name", _stem(path) + series),
                path=path,
                condition=spellings.setdefault(condition.casefold(), condition),
                options=options,
                notes=notes,
            )
        )
    return samples


def _options_and_notes(cells: dict[str, str]) -> tuple[dict[str, Any], dict[str, str]]:
    options, notes = {}, {}
    for name, cell in cells.items():
        if column := _OPTION_COLUMN.fullmatch(name):
            value = cell.replace(",", ".") if cell.count(",") == 1 else cell  # a decimal comma
            options[column[1]] = value + (column[2] or "") * value[-1].isdigit()
        else:
            notes[name] = cell
    return options, notes


def _beside(sheet: Path, cell: str) -> Path:
    return sheet.parent / Path(cell.strip().replace("\\", "/")).expanduser()


def _stem(path: Path) -> str:
    return path.stem.removesuffix(".ome")


def _uniquely_named(samples: list[Sample]) -> Iterator[Sample]:
    taken: set[str] = set()
    for sample in samples:
        stem = re.sub(r"[^\w.-]+", "_", sample.name)[:60].strip(".-") or "movie"
        names = (stem + f"-{number}" * (number > 1) for number in count(1))
        name = next(name for name in names if name.casefold() not in taken)
        taken.add(name.casefold())
        yield replace(sample, name=name)

"""What a reader had to assume, kept with the result for the command line to show."""

from dataclasses import replace

from bridge.formats.scale import has_pixel_size, is_unit_unstated
from trackers.result import Result

_CARRIED_KEY = "reading_notes"


def noting(result: Result, *notes: str) -> Result:
    """Return the result with more notes."""
    return replace(
        result,
        carried=result.carried | {_CARRIED_KEY: result.carried.get(_CARRIED_KEY, ()) + notes},
    )


def reading_notes(result: Result) -> tuple[str, ...]:
    """Return what was assumed in reading a result, a sentence each."""
    notes, unit = result.carried.get(_CARRIED_KEY, ()), result.calibration.length_unit
    if has_pixel_size(result):
        return notes
    if is_unit_unstated(result):
        return (*notes, "The table names no unit, so its positions are taken as pixels.")
    return (*notes, f"There is no pixel size, so x and y stay in {unit} (--pixel-size gives one).")

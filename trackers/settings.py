"""Settings classes: each field feeds the command line, the settings file and the saved result."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, ValidationInfo

from trackers.calibration import Calibration
from trackers.errors import SpotlinkError


def _in_pixels(value: Any, info: ValidationInfo) -> Any:
    return (info.context or Calibration()).to_pixels(value) if isinstance(value, str) else value


Length = Annotated[float, Field(gt=0, le=1e6), BeforeValidator(_in_pixels)]
"""A positive length in x pixels. Users may give text with a unit, such as ``"0.4um"``."""


def _as_list(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return list(value) if isinstance(value, Iterable) else [value]


Listed = BeforeValidator(_as_list)
"""Lets a field of several values be given as one value, or as text such as ``"1,2,4"``."""


class Settings(BaseModel):
    """Frozen, keyword-only settings. A field left as None is estimated from the data."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    name: ClassVar[str]

    @classmethod
    def from_options(
        cls, options: Mapping[str, Any], calibration: Calibration | None = None
    ) -> Self:
        """Build settings from those of a user's options that are fields of this class.

        Parameters
        ----------
        options : mapping
            Values, or text as typed on a command line.
        calibration : Calibration, optional
            Converts physical lengths to pixels.
        """
        own = {key: value for key, value in options.items() if key in cls.model_fields}
        try:
            return cls.model_validate(own, context=calibration)
        except ValidationError as error:
            fault = error.errors()[0]
            reason = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
            subject = f"{flag(str(fault['loc'][0]))} {fault['input']}" if fault["loc"] else cls.name
            raise SpotlinkError(f"Cannot use {subject}: {reason.rstrip('.')}.") from None

    def filled(self, **estimates: Any) -> Self:
        """Return a copy in which the fields that are still None take the given estimates."""
        unset = {key: value for key, value in estimates.items() if getattr(self, key) is None}
        return self.model_copy(update=unset)

    def estimated(self, **estimates: float | None) -> Self:
        """Like `filled` for numbers, which are `rounded`. An estimate of None changes nothing."""
        return self.filled(**{k: rounded(v) for k, v in estimates.items() if v is not None})

    def record(self, given: "Settings") -> dict[str, Any]:
        """Describe these settings for a result, noting which the user's `given` ones left open."""
        options = self.model_dump(mode="json", exclude_none=True)
        estimated = [key for key in options if getattr(given, key) is None]
        return {"name": self.name, "options": options, "estimated": estimated}


def rounded(value: float) -> float:
    """Round an estimate to the digits that are shown, so that typing it in repeats the run."""
    return float(f"{value:.4g}")


def flag(field_name: str) -> str:
    """Return the command-line spelling of a field, such as ``--max-distance``."""
    return "--" + field_name.replace("_", "-")

"""Command-line options generated from the fields of settings classes."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import click

threads_option = click.option(
    "--threads", type=click.IntRange(min=1), help="Worker threads. [default: one per core]"
)
settings_option = click.option(
    "--settings", metavar="FILE", help="JSON file of options. Those given here take precedence."
)


class SettingsCommand(click.Command):
    """A command that also takes the fields of settings classes, which load only when it is used.

    Its callback gets each field as a keyword argument: None, or the text that was typed.
    """

    kinds: ClassVar[tuple[str, ...]] = ()

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Add the generated options, then parse as usual."""
        taken = {parameter.name for parameter in self.params}
        self.params += [option for option in _options(self.kinds) if option.name not in taken]
        return super().parse_args(ctx, args)


def command_with(*kinds: str) -> Callable[[Callable[..., Any]], click.Command]:
    """Declare a command with the options of any of ``"movie"``, ``"detector"``, ``"linker"``."""
    return click.command(cls=type("Command", (SettingsCommand,), {"kinds": kinds}))


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Return only the options that the user gave."""
    return {key: value for key, value in options.items() if value is not None}


def _options(kinds: Iterable[str]) -> list[click.Option]:
    from bridge.movies import MovieOptions
    from trackers import methods
    from trackers.settings import Settings, flag

    options = []
    for kind in kinds:
        classes: list[type[Settings]] = [MovieOptions]
        if kind == "detector":
            classes = [methods.detector_class(name) for name in methods.DETECTORS]
        elif kind == "linker":
            classes = [methods.linker_class(name) for name in methods.LINKERS]
        fields = {key: field for cls in classes[::-1] for key, field in cls.model_fields.items()}
        for key in dict.fromkeys(key for cls in classes for key in cls.model_fields):
            owners = [cls for cls in classes if key in cls.model_fields]
            only = f" [{', '.join(c.name for c in owners)}]" if len(owners) < len(classes) else ""
            names, text = flag(key), f"{fields[key].description}{only}"
            if fields[key].annotation in (bool, bool | None):
                option = click.Option([f"{names}/--no-{names[2:]}"], default=None, help=text)
            else:
                option = click.Option([names], metavar="VALUE", help=text)
            options.append(option)
    return list({option.name: option for option in options}.values())

"""Command-line options generated from the fields of settings classes."""

import os
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import click


def _use_fiji(context: click.Context, option: click.Parameter, folder: str | None) -> None:
    # In the environment, where worker processes find it too.
    if folder:
        os.environ["SPOTLINK_FIJI"] = folder


fiji_option = click.option(
    "--fiji",
    metavar="FOLDER",
    expose_value=False,
    callback=_use_fiji,
    help="The Fiji for the trackmate methods, and for movies that only Fiji opens.",
)
roi_option = click.option(
    "--roi", metavar="FILE", help="ImageJ area ROIs (.roi or .zip): keep only the spots inside."
)
workers_option = click.option(
    "--workers", type=click.IntRange(min=1), help="Local processes. [default: one per core]"
)
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers instead."
)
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

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the options in sections, those of only some methods last."""
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                title = parameter.section if isinstance(parameter, _FieldOption) else "Options"
                sections.setdefault(title, []).append(record)
        for title in sorted(sections, key=lambda title: title.startswith("Only")):
            with formatter.section(title):
                formatter.write_dl(sections[title])


class _FieldOption(click.Option):
    section: str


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

    options: dict[str, click.Option] = {}
    for kind in kinds:
        classes: list[type[Settings]] = [MovieOptions]
        if kind == "detector":
            classes = [methods.detector_class(name) for name in methods.DETECTORS]
        elif kind == "linker":
            classes = [methods.linker_class(name) for name in methods.LINKERS]
        for key in dict.fromkeys(key for cls in classes for key in cls.model_fields):
            owners = [cls for cls in classes if key in cls.model_fields]
            field, name = owners[0].model_fields[key], flag(key)
            if field.annotation in (bool, bool | None):
                names = f"{name}/--no-{name[2:]}"
                option = _FieldOption([names], default=None, help=field.description)
            else:
                option = _FieldOption([name], metavar="VALUE", help=field.description)
            option.section = kind.capitalize()
            if len(owners) < len(classes):
                option.section = f"Only for the {kind} {', '.join(cls.name for cls in owners)}"
            options.setdefault(key, option)
    return list(options.values())

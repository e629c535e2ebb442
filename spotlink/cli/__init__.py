"""The ``spotlink`` command. Commands import heavy packages only when they run."""

import signal
import sys
from pkgutil import resolve_name

import click

from spotlink import __version__
from trackers.errors import SpotlinkError

_COMMANDS = {
    "demo": "demo",
    "track": "tracking",
    "detect": "tracking",
    "link": "tracking",
    "convert": "convert",
    "measure": "analysis",
    "report": "analysis",
    "batch": "analysis",
    "score": "evaluation",
    "simulate": "evaluation",
    "compare": "evaluation",
    "train": "training",
    "explain": "training",
    "fiji": "fiji",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = _COMMANDS.get(cmd_name)
        return resolve_name(f"spotlink.cli.{module}:{cmd_name}") if module else None

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except SpotlinkError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{where}{error.strerror or error}.") from error
        except MemoryError as error:
            message = "Out of memory. Crop the movie, raise --threshold or lower --threads."
            raise click.ClickException(message) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="spotlink")
def spotlink() -> None:
    """Track viruses, vesicles and single molecules in fluorescence movies."""


def main() -> None:
    """Run the command line."""
    # Leave through the usual clean-up when told to stop, so that no partial file stays.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # A console that cannot show µ must not fail a finished run.
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    spotlink(prog_name="spotlink")

"""The commands that connect spotlink to Fiji."""

import os
import sys
from contextlib import redirect_stderr
from typing import TYPE_CHECKING, Any

import click

import spotlink
from spotlink.cli.display import showing_progress
from trackers.errors import SpotlinkError

if TYPE_CHECKING:
    from bridge.fiji.job import Job
    from trackers.result import Result

_folder_argument = click.argument("folder", metavar="[FIJI]", required=False)


@click.group()
def fiji() -> None:
    """Put spotlink in Fiji's menu, and check the connection.

    FIJI is Fiji's folder. By default it is taken from SPOTLINK_FIJI, or the usual places.
    """


@fiji.command()
@_folder_argument
def install(folder: str | None) -> None:
    """Add the command to Plugins > Tracking, in a Fiji or a plain ImageJ."""
    from bridge.fiji import menu
    from bridge.fiji.installation import locate

    command, examples = menu.install(locate(folder))
    click.echo(f"Wrote {command}\nIt calls {sys.executable}\nExamples are in {examples}")
    click.echo(f"Restart Fiji, open a movie and choose {menu.MENU}.")


@fiji.command()
@_folder_argument
def doctor(folder: str | None) -> None:
    """Check each link between Fiji and Python, and say how to mend it."""
    from bridge.fiji.doctor import examine

    broken = []
    for link, state, detail in examine(folder):
        click.echo(f"{state:<7}{link}: {detail}")
        broken += [link] * (state == "FAILED")
    if broken:
        raise SpotlinkError(f"To be mended as described above: {', '.join(broken)}.")


@fiji.command()
@click.argument("folder", required=False)
def download(folder: str | None) -> None:
    """Download a pinned Fiji (700 MB) into a new FOLDER, by default ~/Fiji."""
    from bridge.fiji.download import download

    with showing_progress():
        fetched = download(folder).folder
    click.echo(f'Fiji is in {fetched}. To add the menu command: spotlink fiji install "{fetched}"')


@fiji.command(hidden=True)
@click.argument("encoded")
def run(encoded: str) -> None:
    """Do a job for the menu command. The output ends in ``done``, or ``Error: message``."""
    from bridge.fiji.job import Job

    job = Job.parse(encoded)
    # A macro sees neither standard error nor the exit status.
    try:
        with redirect_stderr(sys.stdout):
            _track(job)
    except Exception as error:
        if isinstance(error, click.ClickException):
            message = error.format_message()
        elif isinstance(error, SpotlinkError | OSError):
            message = str(error)
        else:
            message = f"{type(error).__name__}: {error}"
        click.echo(f"Error: {message.replace(str(job.movie), job.title)}")
        sys.exit(1)
    click.echo("done")


def _track(job: "Job") -> None:
    """Do what ``spotlink track`` does, and hand the result back as well."""
    from bridge.files import check_output
    from spotlink.cli.tracking import _run, track
    from spotlink.tracking import merged_options

    def work(movie: str, settings: str | None = None, **given: Any) -> "Result":
        options = merged_options(settings, **given)
        job.check(options)
        result = spotlink.track(movie, **options)
        job.hand_back(result)
        click.echo(f"spotlink on {job.title}")
        return job.for_saving(result) if outputs else result

    # The parser insists on an output, and here there need be none.
    arguments = [str(job.movie), "--output=", *job.arguments(), "--progress=lines"]
    parsed = track.make_context("track", arguments, help_option_names=[]).params
    outputs = parsed.pop("outputs")[1:]
    for output in outputs:
        check_output(output, [job.fields.get("source")])
    if folder := parsed.pop("fiji", None) or job.fields.get("fiji"):
        os.environ["SPOTLINK_FIJI"] = folder
    _run(work, parsed.pop("movie"), outputs=outputs, **parsed)

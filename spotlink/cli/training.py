"""The commands train and explain."""

from typing import Any

import click

import spotlink
from spotlink.cli.display import progress_option, showing_progress
from spotlink.cli.options import command_with, given, settings_option, threads_option

_MEASURES = {
    "gap": ("missed_frames", "{:d} missed"),
    "coordinates": ("deviation", "{:.2f} pixels from the expected place"),
    "orientation": ("turn", "a turn of {:.0f} degrees"),
    "speed": ("speed_change", "a change of {:.0%}"),
    "intensity": ("intensity_change", "a change of {:.0%}"),
}


@command_with("movie", "detector", "linker")
@click.argument("marks", required=False)
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    required=True,
    help="What to train: .onnx for the CNN (--model), .toml for the Bayesian network (--network).",
)
@click.option("--movie", metavar="MOVIE", help="The movie that was marked. The CNN needs it.")
@click.option("--roi", metavar="FILE", help="ImageJ area ROIs within which the marks are complete.")
@click.option("--from-scratch", is_flag=True, help="Start the CNN from random weights.")
@click.option("--method", metavar="NAME", help="The DETECTOR-bn that the network is learned for.")
@settings_option
@threads_option
@progress_option
def train(marks: str | None, output: str, progress: str, **options: Any) -> None:
    """Train mssef-cnn on marked spots, or bn on true tracks.

    MARKS are Fiji point ROIs, a corrected TrackMate file, or any other file of spots or tracks.
    A frame that has any mark must have all of its spots marked. With no MARKS, the shipped
    Bayesian network is written to the .toml file, for editing.
    """
    with showing_progress(progress):
        report = spotlink.train(marks, output, **given(options))
    if report:
        click.echo(report)
    click.echo(f"Wrote {output}")


@command_with("linker")
@click.argument("tracks")
@click.argument("first", type=int, required=False)
@click.argument("second", type=int, required=False)
@click.option("-o", "--output", metavar="FILE", help="Write the table of pairs to this CSV file.")
@settings_option
def explain(
    tracks: str, first: int | None, second: int | None, output: str | None, **options: Any
) -> None:
    """Say why bn did or did not join two tracklets.

    FIRST and SECOND are the IDs of a spot in each. Without them, every pair of tracklets that was
    scored is listed as CSV.
    """
    from bridge.files import atomic_output, check_output

    if output:
        check_output(output, [tracks, options["settings"], options["network"]])
    pairs = spotlink.explain(tracks, first, second, **given(options))
    if output:
        with atomic_output(output) as temporary:
            pairs.to_csv(temporary, index=False, float_format="%.6g")
        click.echo(f"Wrote {len(pairs):,} pairs, {pairs['joined'].sum():,} joined, to {output}")
    elif first is None:
        click.echo(pairs.to_csv(index=False, float_format="%.6g", lineterminator="\n"), nl=False)
    else:
        click.echo(_described(pairs.iloc[0]))


def _described(pair: Any) -> str:
    lines = [
        f"From spot {pair['source']} in frame {pair['frame']} to spot {pair['target']}: "
        f"probability {pair['probability']:.3f}",
        f"  order: {pair['order']}",
        f"  overlap: {pair['overlap']}",
    ]
    for node, (column, wording) in _MEASURES.items():
        is_measured = pair[node] != "unknown" and pair[column] >= 0
        detail = f" ({wording.format(pair[column])})" if is_measured else ""
        lines.append(f"  {node}: {pair[node]}{detail}")
    return "\n".join([*lines, pair["reason"]])

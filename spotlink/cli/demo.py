"""The command demo."""

from pathlib import Path

import click

import spotlink
from spotlink.cli.display import progress_option, showing_progress, summary

_SCENE = {"size": 192, "frames": 40, "particles": 30, "snr": 5, "seed": 1}


@click.command()
@click.option("-o", "--output", metavar="DIR", default="spotlink-demo", show_default=True)
@progress_option
def demo(output: str, progress: str) -> None:
    """Track a small generated movie, and leave the movie, its tracks and a picture of them."""
    from bridge.formats import write_all
    from bridge.report.overlay import save_overlay

    folder = Path(output).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    with showing_progress(progress):
        movie, truth = spotlink.simulate("switching", output=folder / "demo.tif", **_SCENE)
        result = spotlink.track(folder / "demo.tif")
        xml, csv = write_all(result, [folder / "demo-tracks.xml", folder / "demo-tracks.csv"])
        save_overlay(result, movie, folder / "demo-tracks.png")
    click.echo(summary(result))
    beta = spotlink.score(truth, result).beta
    click.echo(f"Against the true tracks: beta = {beta:.2f}, where 1 is perfect")
    click.echo(f"Wrote demo.tif, its truth, {xml.name}, {csv.name} and demo-tracks.png in {folder}")
    click.echo(f"In Fiji, open {xml.name} with Plugins > Tracking > Load a TrackMate file")

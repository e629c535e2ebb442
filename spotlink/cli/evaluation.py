"""The commands score, simulate and compare."""

import json
import math
import time
from pathlib import Path
from typing import Any

import click

import spotlink
from spotlink.cli.display import progress_option, showing_progress
from spotlink.cli.options import (
    command_with,
    fiji_option,
    given,
    scheduler_option,
    threads_option,
    workers_option,
)
from trackers.runtime import running

_gate_option = click.option(
    "--gate", metavar="LENGTH", help="Points this far apart do not match. [default: 5 pixels]"
)
_MEANINGS = {
    "alpha": "how closely the true tracks are followed",
    "beta": "the same, less for spurious tracks",
    "jsc": "Jaccard similarity of the points",
    "jsc_theta": "Jaccard similarity of the tracks",
    "rmse": "error of the matched points, in pixels",
    "p_track": "share followed within 2 pixels, less for breaks",
    "precision": "share of the found spots that are true",
    "recall": "share of the true spots that are found",
}


@click.command()
@click.argument("truth")
@click.argument("found")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@_gate_option
@click.option("--pixel-size", metavar="VALUE", help="Such as 0.16um, if neither file gives it.")
def score(truth: str, found: str, as_json: bool, **options: Any) -> None:
    """Score tracks against the truth, as the 2012 challenge does.

    Both files may be in any format that spotlink reads. Gaps in FOUND earn nothing, so track with
    --fill-gaps.
    """
    from bridge.formats import reading_notes

    results = {path: spotlink.read(path) for path in (truth, found)}
    scores = spotlink.score(results[truth], results[found], **given(options))
    for path, result in results.items():
        for note in reading_notes(result):
            click.echo(f"{path}: {note}", err=True)
    if as_json:
        click.echo(json.dumps({k: None if math.isnan(v) else v for k, v in scores.items()}))
        return
    for name, meaning in _MEANINGS.items():
        click.echo(f"{name:<10} {scores[name]:.3f}  {meaning}")
    click.echo(f"Track points: {scores.tp:,} matched, {scores.fn:,} missed, {scores.fp:,} spurious")


class _SceneCommand(click.Command):
    """Also takes the fields of a scene, which load only when the command is used."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        from trackers.settings import flag
        from trackmate_compare.simulation import Scene

        taken = {parameter.name for parameter in self.params}
        self.params += [
            click.Option([flag(name)], metavar="VALUE", help=field.description)
            for name, field in Scene.model_fields.items()
            if name not in taken
        ]
        return super().parse_args(ctx, args)


@click.command(cls=_SceneCommand)
@click.argument("scene", required=False)
@click.option("-o", "--output", metavar="FILE", required=True, help="The movie: NAME.tif.")
@click.option("--truth", metavar="FILE", help="Where to write it. [default: NAME.truth.csv]")
@click.option("--tracks", metavar="FILE", help="Render these tracks in place of the scene's own.")
@click.option("--size", type=int, help="Width and height in pixels. The density stays the same.")
@click.option("--density", metavar="LEVEL", help="low, mid or high, as in the challenge.")
@threads_option
@progress_option
def simulate(
    scene: str | None, output: str, threads: int | None, progress: str, **options: Any
) -> None:
    """Simulate a movie, and write it with its true tracks.

    SCENE is brownian (the default), switching or directed; the challenge's vesicle, receptor,
    microtubule or virus; godinez-1 to godinez-9; spinning-disk or airyscan. Options change the
    scene: lengths are in pixels, and times in frames.
    """
    with showing_progress(progress), running(threads):
        movie, truth = spotlink.simulate(scene, output, **given(options))
    size = " x ".join(map(str, movie.frame_shape[::-1]))
    truth_path = options["truth"] or Path(output).with_suffix(".truth.csv")
    click.echo(f"Wrote {output}: {len(movie):,} frames of {size}")
    click.echo(f"Wrote {truth_path}: {truth.n_tracks:,} tracks, {len(truth.spots):,} points")


@command_with("movie", "detector", "linker")
@click.argument("movies", nargs=-1)
@click.option("--suite", metavar="NAME", help="quick, godinez, dmitrieva, challenge or sweep.")
@click.option("--truth", metavar="FILE", multiple=True, help="True tracks: one for each movie.")
@click.option(
    "--method",
    "--methods",
    "methods",
    metavar="LIST",
    multiple=True,
    help="Such as trackmate,auto,wide=log-lap:radius=4; or a settings file; or all. Repeatable.",
)
@click.option(
    "--result",
    "results",
    metavar="[LABEL=]FILE",
    multiple=True,
    help="Another tool's tracks; {name} stands for each movie's name. Repeatable.",
)
@click.option("-o", "--output", metavar="FOLDER", help="[default: comparison, or comparison-SUITE]")
@click.option("--tune", is_flag=True, help="Also search each method's settings, and save them.")
@click.option("--tune-only", metavar="LIST", multiple=True, help="Tune only these methods.")
@click.option(
    "--tune-on",
    metavar="WHAT",
    help="scored (each movie itself; the default), twins (a suite with other seeds), or a folder.",
)
@click.option("--budget", type=int, help="Trials in each search. [default: 100]")
@click.option("--min-length", type=click.IntRange(min=1), help="For every method. [default: 3]")
@_gate_option
@click.option("--seed", metavar="N", help="Another seed gives fresh simulated movies.")
@click.option("--size", metavar="N", help="Width and height of the simulated movies.")
@click.option("--frames", metavar="N", help="Length of the simulated movies.")
@click.option("--snr", metavar="LIST", help="Levels to simulate, such as 1,2,4,7.")
@click.option("--density", metavar="LIST", help="Levels to simulate, from low,mid,high.")
@click.option("--sigma", metavar="LIST", help="Spot sizes to simulate, in pixels.")
@click.option("--repeats", metavar="N", help="Simulated movies for each combination.")
@fiji_option
@workers_option
@scheduler_option
@progress_option
def compare(
    movies: tuple[str, ...],
    output: str | None,
    tune: bool,
    tune_only: tuple[str, ...],
    progress: str,
    **options: Any,
) -> None:
    """Compare trackers with TrackMate on the same movies, in tables and a report.

    Give --suite, or MOVIES with --truth, or a folder of NAME.tif and NAME.truth.* pairs. With no
    truth, the methods are compared with each other; truth with no movie is rendered into movies.
    A method's option goes to every method that has it. Run it again to resume.
    """
    started = time.perf_counter()
    suite = options["suite"]
    output = output or (f"comparison-{Path(suite).name}" if suite else "comparison")
    with showing_progress(progress):
        comparison = spotlink.compare(
            movies, output=output, tune=tune_only or tune, **given(options)
        )
    click.echo(comparison.summary())
    click.echo(f"Wrote {Path(output, 'report.html')} in {time.perf_counter() - started:.1f} s")
    if comparison.scores["failed"].all():
        raise click.ClickException("Every run failed. The reasons are above.")

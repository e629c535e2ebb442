"""The command convert."""

from typing import Any

import click

import spotlink


@click.command()
@click.argument("source", metavar="IN")
@click.argument("outputs", metavar="OUT...", nargs=-1, required=True)
@click.option("--format", "format_name", metavar="NAME", help="The output's format, listed above.")
@click.option("--pixel-size", metavar="SIZE", help="Such as 0.16um, or x,y,z as 0.1,0.1,0.3um.")
@click.option("--frame-interval", metavar="TIME", help="Such as 50ms.")
@click.option("--movie", metavar="MOVIE", help="The spots' movie, for TrackMate to open them over.")
@click.option("--edges", metavar="FILE", help="TrackMate's edge table, if IN is its spot table.")
@click.option("--hidden", is_flag=True, help="Include what a TrackMate file hides.")
def convert(source: str, outputs: tuple[str, ...], format_name: str | None, **options: Any) -> None:
    """Convert spots and tracks from one file format to another.

    IN is recognised by its content. OUT's suffix picks its format, unless --format names one.

    \b
    Read and written:
      trackmate  .xml  TrackMate's full XML, versions 3 to 8
      csv        .csv  spotlink's table; any with frame, x and y is read
      rois       .zip  ImageJ point ROIs; a single .roi is read too
      napari     .npy  napari's tracks array (.csv with --format)
      tracks           TrackMate's simple Tracks XML
      challenge        the 2012 particle tracking challenge's XML
      trackpy          trackpy's table, as CSV

    \b
    Read only:
      TrackMate's CSV exports, Manual Tracking, MTrackJ (.mdf), MOSAIC

    Simple Tracks XML and TrackMate's CSV give positions in physical units but no pixel size.
    Give --pixel-size or --movie to have them in pixels too.
    """  # noqa: D301
    from bridge import formats
    from bridge.files import check_output

    inputs = [source, options["edges"], options["movie"]]
    for output in outputs:
        formats.output_format(check_output(output, inputs), format_name)
    result = spotlink.read(source, **options)
    written = formats.write_all(result, outputs, format_name)
    click.echo(
        f"Read {len(result.spots):,} spots, {len(result.links):,} links, {result.n_tracks:,} tracks"
    )
    for note in formats.reading_notes(result):
        click.echo(f"  {note}")
    click.echo(f"Wrote {', '.join(map(str, written))}")

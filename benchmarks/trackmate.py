"""log-lap on the reference job, beside trackpy and, if SPOTLINK_FIJI is set, the real TrackMate.

Run on an idle machine: python -m benchmarks.trackmate [--frames N]
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import tifffile

import spotlink
from benchmarks.common import (
    REFERENCE_OPTIONS,
    brownian_movie,
    timed,
    timed_command,
    timed_process,
    trackpy_seconds,
)
from bridge.fiji import menu
from bridge.fiji.installation import VARIABLE, Installation, locate
from bridge.fiji.jvm import java_class, trackmate_class
from bridge.fiji.trackmate import FijiLapLinker, FijiLogDetector
from trackers.settings import flag

DETECTION = {key: REFERENCE_OPTIONS[key] for key in ("radius", "threshold")}
LINKING = {key: REFERENCE_OPTIONS[key] for key in ("max_distance", "max_missed")}

# A whole TrackMate run in plain Java, computing the same features as ours writes.
WHOLE_RUN = """
import fiji.plugin.trackmate.*;
import fiji.plugin.trackmate.features.edges.*;
import fiji.plugin.trackmate.features.spot.*;
import fiji.plugin.trackmate.features.track.*;
import fiji.plugin.trackmate.tracking.jaqaman.*;

public class WholeRun {
    public static void main(String[] args) throws Exception {
        var settings = new Settings(ij.IJ.openImage(args[0]));
        settings.detectorFactory = new fiji.plugin.trackmate.detection.LogDetectorFactory();
        settings.detectorSettings = settings.detectorFactory.getDefaultSettings();
        settings.detectorSettings.put("RADIUS", %(radius)f);
        settings.detectorSettings.put("THRESHOLD", %(threshold)f);
        settings.trackerFactory = new SparseLAPTrackerFactory();
        settings.trackerSettings = settings.trackerFactory.getDefaultSettings();
        settings.trackerSettings.put("LINKING_MAX_DISTANCE", %(max_distance)f);
        settings.trackerSettings.put("GAP_CLOSING_MAX_DISTANCE", %(max_distance)f);
        settings.trackerSettings.put("MAX_FRAME_GAP", %(max_missed)d + 1);
        settings.addSpotAnalyzerFactory(new SpotIntensityMultiCAnalyzerFactory<>());
        settings.addSpotAnalyzerFactory(new SpotContrastAndSNRAnalyzerFactory<>());
        settings.addEdgeAnalyzer(new EdgeTargetAnalyzer());
        settings.addEdgeAnalyzer(new EdgeSpeedAnalyzer());
        settings.addEdgeAnalyzer(new EdgeTimeLocationAnalyzer());
        settings.addEdgeAnalyzer(new DirectionalChangeAnalyzer());
        settings.addTrackAnalyzer(new TrackIndexAnalyzer());
        settings.addTrackAnalyzer(new TrackBranchingAnalyzer());
        settings.addTrackAnalyzer(new TrackDurationAnalyzer());
        settings.addTrackAnalyzer(new TrackLocationAnalyzer());
        settings.addTrackAnalyzer(new TrackSpeedStatisticsAnalyzer());
        settings.addTrackAnalyzer(new TrackSpotQualityFeatureAnalyzer());
        settings.addTrackAnalyzer(new TrackMotilityAnalyzer());
        var trackmate = new TrackMate(settings);
        trackmate.getModel().setLogger(Logger.VOID_LOGGER);
        if (!trackmate.process()) System.exit(1);
        var writer = new fiji.plugin.trackmate.io.TmXmlWriter(new java.io.File(args[1]));
        writer.appendModel(trackmate.getModel());
        writer.appendSettings(settings);
        writer.writeToFile();
        System.exit(0);
    }
}
"""

# Twice, since the first call also loads Groovy.
MENU_MACRO = """
open("%(movie)s");
times = "";
for (i = 0; i < 2; i++) {
    start = getTime();
    run("Track with spotlink", "method=log-lap %(fields)s save_to=[%(folder)s/menu.xml]");
    times += " " + (getTime() - start) / 1000;
}
File.saveString(times, "%(folder)s/times.txt");
"""


def our_steps(movie: Path) -> list[float]:
    """Time our detection and linking, compiled and with the movie already in memory."""
    frames = tifffile.imread(movie)
    detecting, spots = timed(lambda: spotlink.detect(frames, "log", **DETECTION))
    linking, _ = timed(lambda: spotlink.link(spots, "lap", **LINKING))
    return [detecting, linking]


def trackmate_steps(movie: Path) -> list[float]:
    """Time TrackMate's detection and tracking in a warm Java, with the movie already there."""
    settings = trackmate_class("Settings")(java_class("ij.IJ").openImage(str(movie)))
    FijiLogDetector(**DETECTION).configure(settings, 1)
    FijiLapLinker(**LINKING).configure(settings, 1)
    trackmate = trackmate_class("TrackMate")(settings)
    trackmate.getModel().setLogger(trackmate_class("Logger").VOID_LOGGER)
    detecting, detected = timed(trackmate.execDetection, repeats=2)
    trackmate.execSpotFiltering(False)
    linking, linked = timed(trackmate.execTracking, repeats=2)
    assert detected and linked, trackmate.getErrorMessage()
    return [detecting, linking]


def java_command(fiji: Installation, class_path: list[Path]) -> list[Any]:
    """Return the start of a command that runs Fiji's Java, headless."""
    return [
        fiji.java().home / "bin" / "java",
        "-Djava.awt.headless=true",
        "--add-opens=java.base/java.lang=ALL-UNNAMED",
        *("-cp", os.pathsep.join(map(str, class_path))),
    ]


def trackmate_process(fiji: Installation, movie: Path, folder: Path) -> tuple[float, float]:
    """Time a process that takes the movie to an XML file. Compiling it is not counted."""
    source = folder / "WholeRun.java"
    source.write_text(WHOLE_RUN % REFERENCE_OPTIONS)
    # Starting the rest of Fiji would add seconds that are not TrackMate's.
    command = java_command(fiji, [folder, *(j for j in fiji.jars() if "legacy" not in j.name)])
    java, *_, class_path = command
    timed_process([java.with_name("javac"), "-proc:none", "-cp", class_path, source], repeats=1)
    return timed_process([*command, "WholeRun", movie, folder / "theirs.xml"])


def menu_seconds(fiji: Installation, movie: Path, folder: Path) -> list[float]:
    """Time the menu command's first and second use, from a headless macro in a scratch Fiji."""
    (folder / "plugins").mkdir()
    (folder / "jars").symlink_to(fiji.folder / "jars")
    menu.install(Installation(folder), sys.executable)
    fields = " ".join(f"{key}={value}" for key, value in REFERENCE_OPTIONS.items())
    macro = folder / "menu.ijm"
    macro.write_text(MENU_MACRO % {"movie": movie, "fields": fields, "folder": folder})
    places = [f"-D{key}={folder}" for key in ("imagej2.dir", "fiji.dir", "user.home")]
    launch = ["net.imagej.Main", "--forbid-single-instance", "--headless", "-macro", macro]
    timed_process([*java_command(fiji, fiji.jars()), *places, *launch], repeats=1)
    return [float(word) for word in (folder / "times.txt").read_text().split()]


def print_row(name: str, figures: list[float], baseline: list[float]) -> None:
    """Print a table row, with each figure's ratio to ours."""
    cells = [
        f"{figure:.{2 if unit == 's' else 0}f} {unit} ({figure / own:.1f}x)"
        for figure, own, unit in zip(figures, baseline, ("s", "s", "s", "MB"), strict=False)
    ]
    print(f"| {name} | {' | '.join(cells + [''] * (4 - len(cells)))} |", flush=True)


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, help="A shorter movie, without trackpy.")
    frames = parser.parse_args().frames
    movie = brownian_movie(frames) if frames else brownian_movie()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        options = [f"{flag(key)}={value}" for key, value in REFERENCE_OPTIONS.items()]
        output = folder / "ours.xml"
        whole = timed_command("track", movie, "-o", output, "--method=log-lap", *options, repeats=3)
        fiji = locate() if os.environ.get(VARIABLE) else None
        if fiji:
            their_whole = trackmate_process(fiji, movie, folder)
            first, second = menu_seconds(fiji, movie, folder)

        own = [*our_steps(movie), *whole]
        print("| | Detect | Link | TIFF to XML | Peak memory |\n|---|---|---|---|---|")
        print_row("spotlink log-lap", own, own)
        if not frames:
            print_row("trackpy", list(trackpy_seconds()), own)
        if fiji:
            print_row(spotlink.Fiji().versions(), [*trackmate_steps(movie), *their_whole], own)
            print(f"\nspotlink:  {spotlink.read(output)}")
            print(f"TrackMate: {spotlink.read(folder / 'theirs.xml')}")
            print(
                f"Menu command: {second:.2f} s, {second - whole[0]:.2f} s over the bare command "
                f"({first - whole[0]:.2f} s on first use)"
            )


if __name__ == "__main__":
    main()

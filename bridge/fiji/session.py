"""A live Fiji in this Python process."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from bridge import formats
from bridge.fiji import images, installation, jvm, results
from bridge.fiji.download import download as download_fiji
from bridge.fiji.jvm import java_class, trackmate_class
from bridge.files import PathLike
from bridge.movies import MovieOptions, open_movie
from trackers.errors import SpotlinkError
from trackers.methods import check_options
from trackers.movie import Movie
from trackers.result import Result


class Fiji:
    """The user's Fiji, running in this process on its own Java. It ends when Python does.

    A process holds one Java: a second session joins the first, or one that PyImageJ started.

    Parameters
    ----------
    folder : path, optional
        By default ``SPOTLINK_FIJI``, or else the usual places.
    headless : bool
        False allows windows, for `show` and the ROI Manager.
    download : bool
        If there is no Fiji, fetch a pinned one (700 MB) into `folder`, or ``~/Fiji``.
        Nothing is downloaded otherwise.

    Examples
    --------
    >>> fiji = spotlink.Fiji()  # doctest: +SKIP
    >>> model = fiji.to_model(spotlink.track("movie.tif"))  # doctest: +SKIP
    """

    def __init__(
        self, folder: PathLike | None = None, *, headless: bool = True, download: bool = False
    ) -> None:
        if download and not jvm.is_running():
            jvm.require_pyimagej()
            if not (Path(folder).expanduser().exists() if folder else installation.find()):
                folder = download_fiji(folder).folder
        jvm.start(folder, headless=headless)

    def __repr__(self) -> str:
        return f"<Fiji in {jvm.running_folder()}>"

    @property
    def ij(self) -> Any:
        """PyImageJ's gateway, started at first use."""
        return jvm.gateway()

    def versions(self) -> str:
        """Name the versions of TrackMate, ImageJ and Java."""
        trackmate = trackmate_class("TrackMate").PLUGIN_NAME_VERSION
        java = java_class("java.lang.System").getProperty("java.version")
        return f"TrackMate {trackmate}, ImageJ {java_class('ij.IJ').getVersion()}, Java {java}"

    def to_imageplus(self, movie: Any, **options: Any) -> Any:
        """Copy one channel of a movie into a calibrated ``ij.ImagePlus``, with time as frames.

        Parameters
        ----------
        movie : path, array or Movie
        **options
            As for `spotlink.open_movie`.
        """
        return images.to_imageplus(self.to_movie(movie, **options))

    def to_movie(self, image: Any, **options: Any) -> Movie:
        """Return one channel of an ``ij.ImagePlus`` as a movie that reads from it on demand.

        Parameters
        ----------
        image : ij.ImagePlus
        **options
            As for `spotlink.open_movie`.
        """
        check_options("a movie", options, MovieOptions)
        return open_movie(image, MovieOptions.from_options(options))

    def to_model(self, result: Any) -> Any:
        """Return TrackMate's ``Model`` of a result, or of anything that `spotlink.read` takes."""
        return results.to_model(formats.read(result))

    def to_overlay(self, result: Any) -> Any:
        """Return an ``ij.gui.Overlay`` of a result's spots and tracks. This works headless."""
        overlay = java_class("ij.gui.Overlay")()
        for roi in results.to_rois(formats.read(result)):
            overlay.add(roi)
        return overlay

    def to_roi_manager(self, result: Any) -> Any:
        """Add a result's spots and tracks to the ROI Manager, and return that."""
        jvm.start(headless=False)
        manager = java_class("ij.plugin.frame.RoiManager").getRoiManager()
        no_image = java_class("ij.ImagePlus") @ None
        for roi in results.to_rois(formats.read(result)):
            manager.add(no_image, roi, -1)
        return manager

    def to_result(self, source: Any, image: Any = None) -> Result:
        """Return the spots and tracks in a Java object.

        Parameters
        ----------
        source : TrackMate, Model, RoiManager or Overlay
        image : ij.ImagePlus, optional
            Gives the pixel size and the axes, which only a ``TrackMate`` object knows by itself.
        """
        if isinstance(source, trackmate_class("TrackMate")):
            return results.from_model(source.getModel(), image or source.getSettings().imp)
        if isinstance(source, trackmate_class("Model")):
            return results.from_model(source, image)
        if isinstance(source, java_class("ij.gui.Overlay")):
            return results.from_rois(source.toArray(), image)
        if isinstance(source, java_class("ij.plugin.frame.RoiManager")):
            return results.from_rois(source.getRoisAsArray(), image)
        raise SpotlinkError(
            f"Cannot take spots from a {type(source).__name__}. "
            "Give a TrackMate, a Model, a RoiManager or an Overlay."
        )

    def show(self, result: Any, movie: Any = None) -> None:
        """Open a result in TrackMate's window, which stays for as long as Python runs.

        Parameters
        ----------
        result : Result, or anything that `spotlink.read` takes
        movie : path, array or Movie, optional
            By default, the one that the result came from.
        """
        jvm.start(headless=False)
        shown = formats.read(result)
        if movie is not None:
            opened = open_movie(movie)
            shown = formats.recalibrated(shown, opened.calibration, sets_pixel_size=True)
            shown = replace(shown, origin=opened.origin)
        results.open_in_trackmate(shown)

"""The process's one Java virtual machine, started on a local Fiji with no download."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from bridge.fiji.installation import Installation, locate
from bridge.files import PathLike
from trackers.errors import SpotlinkError

_OPTIONS = [
    "-Xrs",  # leaves Ctrl-C and SIGTERM to Python
    "-XX:MaxRAMPercentage=75",
    "-XX:+IgnoreUnrecognizedVMOptions",
    "--enable-native-access=ALL-UNNAMED",
    # ImageJ2 patches ImageJ, and TrackMate 7 saves its colours, by reflection.
    "--add-opens=java.base/java.lang=ALL-UNNAMED",
    "--add-opens=java.base/java.util=ALL-UNNAMED",
    "--add-opens=java.desktop/java.awt=ALL-UNNAMED",
]
_starting = threading.Lock()


def require_pyimagej() -> None:
    """Refuse to go on if the ``fiji`` extra is not installed."""
    if not (find_spec("imagej") and find_spec("scyjava")):
        raise SpotlinkError(
            "Running Fiji from Python needs PyImageJ. In spotlink's source folder, "
            'run: pip install ".[fiji]"'
        )


def is_running() -> bool:
    """Return whether this process has started Java."""
    if not find_spec("jpype"):
        return False
    import jpype

    return bool(jpype.isJVMStarted())


def start(folder: PathLike | None = None, *, headless: bool = True) -> None:
    """Start Java on a Fiji. If Java already runs, check that it is what was asked for."""
    with _starting:
        if not is_running():
            require_pyimagej()
            _launch(locate(folder), headless)
        elif folder and (wanted := locate(folder).folder) != running_folder():
            raise SpotlinkError(
                f"Java already runs on {running_folder() or 'another class path'}, and a process "
                f"can start it only once. Restart Python to use {wanted}."
            )
    if not headless and java_class("java.awt.GraphicsEnvironment").isHeadless():
        raise SpotlinkError(
            "Java runs without a display, so it cannot open windows. On a machine with one, "
            "restart Python and call spotlink.Fiji(headless=False) before anything else."
        )


def running_folder() -> Path | None:
    """Return the folder of the Fiji that Java runs on, where it is known."""
    plugins = java_class("java.lang.System").getProperty("plugins.dir")
    if not plugins:
        return None
    folder = Path(str(plugins)).resolve()  # Fiji's own launcher leaves "plugins" off
    return folder.parent if folder.name == "plugins" else folder


def java_class(name: str) -> Any:
    """Import a Java class, starting Java if need be."""
    if not is_running():
        start()
    import scyjava

    try:
        return scyjava.jimport(name)
    except TypeError as error:
        raise SpotlinkError(
            f"The running Java has no {name}. Restart Python with a complete Fiji; "
            "spotlink fiji doctor checks one."
        ) from error


def trackmate_class(name: str) -> Any:
    """Import a class by its name within TrackMate, such as ``"io.TmXmlReader"``."""
    return java_class(f"fiji.plugin.trackmate.{name}")


def has_class(name: str) -> bool:
    """Return whether a class is on the class path, without loading it."""
    loader = java_class("java.lang.ClassLoader").getSystemClassLoader()
    return loader.getResource(f"{name.replace('.', '/')}.class") is not None


@cache
def gateway() -> Any:
    """Return PyImageJ's gateway, which takes seconds to make."""
    is_headless = java_class("java.awt.GraphicsEnvironment").isHeadless()
    java_class("net.imagej.ImageJ")
    import scyjava

    # imglyb, which shares arrays with ImageJ2, fails on import if Fiji lacks its jar.
    when_jvm_starts = scyjava.when_jvm_starts
    if not has_class("net.imglib2.python.Helpers"):
        scyjava.when_jvm_starts = lambda _: None
    try:
        import imglyb  # noqa: F401
    finally:
        scyjava.when_jvm_starts = when_jvm_starts
    import imagej

    try:
        return imagej.init(mode="headless" if is_headless else "interactive")
    except OSError as error:  # macOS keeps windows to the main thread
        raise SpotlinkError(str(error)) from error


@contextmanager
def java_errors(doing: str) -> Iterator[None]:
    """Report what Java throws in the enclosed work as a failure in `doing` it."""
    throwable = java_class("java.lang.Throwable")
    try:
        yield
    except java_class("java.lang.OutOfMemoryError") as error:
        raise MemoryError(f"Java ran out of memory in {doing}.") from error
    except throwable as error:
        raise SpotlinkError(f"Fiji failed in {doing}: {error.toString()}") from error


def method(owner: Any, name: str, *argument_types: Any) -> Any:
    """Return a handle on a Java method, for `mapped`."""
    found = owner.class_.getMethod(name, *(kind.class_ for kind in argument_types))
    return java_class("java.lang.invoke.MethodHandles").publicLookup().unreflect(found)


def mapped(collection: Any, *handles: Any) -> np.ndarray:
    """Pass each item of a Java collection through `handles` in turn; return the numbers.

    The loop runs in Java, since a call from Python costs as much as a hundred there.
    """
    chain = handles[0]
    for handle in handles[1:]:
        chain = chain.asType(chain.type().changeReturnType(handle.type().parameterType(0)))
        chain = java_class("java.lang.invoke.MethodHandles").filterReturnValue(chain, handle)
    function = java_class("java.lang.invoke.MethodHandleProxies").asInterfaceInstance(
        java_class("java.util.function.ToDoubleFunction").class_, chain
    )
    return np.array(collection.stream().mapToDouble(function).toArray(), np.float64)


def _launch(fiji: Installation, headless: bool) -> None:
    import jpype
    import scyjava

    os.environ["JAVA_HOME"] = str(fiji.java().home)
    # Left alone, scyjava fetches a Java of its own, and jars for PyImageJ.
    scyjava.config.set_java_constraints(fetch="never", version="11+")
    scyjava.config.endpoints.clear()
    scyjava.config.add_classpath(*map(str, fiji.jars()))
    scyjava.config.add_kwargs(interrupt=False)
    own = [f"-Dplugins.dir={fiji.folder / 'plugins'}", f"-Dimagej.dir={fiji.folder}"]
    own += ["-Djava.awt.headless=true"] * headless
    try:
        # The user's own options come last, and so prevail.
        scyjava.start_jvm([*_OPTIONS, *own, *scyjava.config.get_options()])
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        # Once Java runs, this is only an imglyb that was imported early and lacks its jar.
        if not is_running():
            raise SpotlinkError(
                f"Java in {os.environ['JAVA_HOME']} did not start: {error}. "
                "Run: spotlink fiji doctor"
            ) from error
    # Python would wait at exit for the idle threads of ImageJ and its plug-ins. Java is left
    # running instead, without the one thread that calls into Python and would crash it.
    jpype.config.destroy_jvm = False
    scyjava.when_jvm_stops(java_class("org.jpype.ref.JPypeReferenceQueue").getInstance().stop)
    if has_class("net.imagej.legacy.LegacyService"):
        # ImageJ2 can patch ImageJ only before its first class is loaded.
        java_class("net.imagej.patcher.LegacyInjector").preinit()

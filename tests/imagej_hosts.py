"""Real ImageJs to run scripts in: Debian's, and the Fiji that SPOTLINK_FIJI names.

Each gets a scratch folder with the menu command installed, so the originals are never changed.
"""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from bridge.fiji import menu
from bridge.fiji.installation import VARIABLE, Installation, locate

DEBIAN_JARS = Path("/usr/share/java")
_FOLDER_PROPERTIES = ["plugins.dir", "imagej.dir", "imagej2.dir", "fiji.dir", "user.home"]

needs_fiji = pytest.mark.skipif(
    not os.environ.get(VARIABLE), reason=f"{VARIABLE} does not name a Fiji"
)


@dataclass
class Host:
    folder: Path
    java: str
    jars: list[Path]
    main: list[str]

    @property
    def scratch(self):
        """Java's temporary folder."""
        return self.folder / "tmp"

    def run(self, *arguments, display=True):
        """Run Java with these arguments; return what it printed."""
        if display and not shutil.which("xvfb-run"):
            pytest.skip("xvfb is not installed")
        self.scratch.mkdir(exist_ok=True)
        properties = dict.fromkeys(_FOLDER_PROPERTIES, self.folder)
        properties |= {"java.io.tmpdir": self.scratch, "java.awt.headless": not display}
        command = [
            *(["xvfb-run", "-a"] if display else []),
            *("timeout", "180", self.java, "-XX:TieredStopAtLevel=1"),
            *(f"--add-opens=java.{p}=ALL-UNNAMED" for p in ("base/java.lang", "desktop/java.awt")),
            *(f"-D{key}={value}" for key, value in properties.items()),
            *("-cp", os.pathsep.join(map(str, self.jars)), *map(str, arguments)),
        ]
        environment = os.environ | {"LC_ALL": "C.UTF-8"}
        process = subprocess.run(command, capture_output=True, encoding="utf-8", env=environment)
        assert process.returncode != 124, f"ImageJ hung:\n{process.stdout}{process.stderr}"
        return process.stdout + process.stderr

    def macro(self, text, argument, windows=False):
        """Run a macro unattended or, with `windows`, in the full interface."""
        path, log = self.folder / "test.ijm", self.folder / "log.txt"
        ending = f'File.saveString(getInfo("log"), "{log}"); run("Close All"); run("Quit");'
        path.write_text(f"{text}\n{ending if windows else ''}")
        if windows:
            output = self.run(*self.main, "-macro", path, argument)
            assert log.exists(), output
            return output + log.read_text()
        if self.main[0] == "ij.ImageJ":  # needs a display even then
            return self.run(*self.main, "-batch", path, argument)
        return self.run(*self.main, "--headless", "-macro", path, argument, display=False)

    def script(self, name, text, *arguments):
        """Run Groovy or Jython on the ImageJ classes."""
        (self.folder / name).write_text(text)
        main = "groovy.ui.GroovyMain" if name.endswith(".groovy") else "org.python.util.jython"
        return self.run(main, self.folder / name, *arguments)


def debian_imagej(folder, *languages, python=sys.executable):
    jars = [DEBIAN_JARS / f"{name}.jar" for name in ("ij", *languages)]
    if not shutil.which("java") or not all(jar.exists() for jar in jars):
        pytest.skip("Debian's imagej, groovy or jython is not installed")
    menu.install(Installation(folder), python)
    return Host(folder, "java", jars, ["ij.ImageJ", "-port0"])


def real_fiji(folder, python=sys.executable):
    fiji = locate()
    (folder / "plugins").mkdir(parents=True)
    (folder / "jars").symlink_to(fiji.folder / "jars")
    menu.install(Installation(folder), python)
    main = ["net.imagej.Main", "--forbid-single-instance"]
    return Host(folder, str(fiji.java().home / "bin" / "java"), fiji.jars(), main)


def printed(output, label):
    """Return the rest of each line that starts with `label`, split into words."""
    return [line.split()[1:] for line in output.splitlines() if line.startswith(f"{label} ")]

"""Putting the menu command into a Fiji or an ImageJ."""

import re
import sys
from importlib.resources import files
from pathlib import Path
from urllib.parse import quote_plus, unquote_plus

from bridge.fiji.installation import Installation
from bridge.files import atomic_output
from bridge.methods import METHOD_NAMES

MENU = "Plugins > Tracking > Track with spotlink"


def command_path(fiji: Installation) -> Path:
    """Return where the command belongs: as a Groovy script in Fiji, or else as a macro."""
    if fiji.jar("scripting-groovy"):
        return fiji.folder / "scripts" / "Plugins" / "Tracking" / "Track_with_spotlink.groovy"
    return fiji.folder / "plugins" / "Tracking" / "Track_with_spotlink.ijm"


def command_text(name: str, python: str) -> str:
    """Return the script called `name`, with the Python to call and the methods filled in."""
    template = (files("fiji_scripts") / "menu" / name).read_text(encoding="utf-8")
    # Percent-encoding leaves nothing that a script could take for code.
    text = template.replace("@PYTHON@", quote_plus(python, safe="/:"))
    return text.replace("@METHODS@", " ".join(METHOD_NAMES))


def recorded_python(text: str) -> str | None:
    """Return the Python that an installed script calls."""
    found = re.search(r'^PYTHON = "(.*)"', text, re.MULTILINE)
    return unquote_plus(found[1]) if found else None


def install(fiji: Installation, python: str = sys.executable) -> tuple[Path, Path]:
    """Write the command and the examples; return the command's path and the examples' folder."""
    command = command_path(fiji)
    # Outside plugins and scripts, which would put every example in the menu.
    examples = fiji.folder / "spotlink-examples"
    texts = {command: command_text(command.name, python)}
    for example in (files("fiji_scripts") / "examples").iterdir():
        # Users edit these, so one that is there stays.
        if example.is_file() and not (examples / example.name).exists():
            texts[examples / example.name] = example.read_text(encoding="utf-8")
    for path, text in texts.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_output(path) as temporary:
            temporary.write_text(text, encoding="utf-8")
    return command, examples

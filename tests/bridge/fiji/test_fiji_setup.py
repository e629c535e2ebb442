"""Finding, installing into, checking and downloading a Fiji. None of this starts Java."""

import functools
import hashlib
import http.server
import os
import platform
import stat
import sys
import threading
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.fiji import download, installation, jvm, menu
from bridge.fiji.installation import Installation, locate
from bridge.methods import METHOD_NAMES
from trackers.errors import SpotlinkError


@pytest.fixture(autouse=True)
def bare_machine(monkeypatch, tmp_path):
    monkeypatch.delenv("SPOTLINK_FIJI", raising=False)
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(installation, "_usual_places", lambda: [tmp_path / "Fiji"])


def lay_out(folder, trackmate="8.1.6", needs_java=21):
    """Make the folders and file names of a Fiji."""
    (folder / "plugins").mkdir(parents=True)
    (folder / "jars").mkdir()
    for name in ("scripting-groovy-1.0.0", "imagej-legacy-2.0.3", "TrackMate-Cellpose-1.0.0"):
        (folder / "jars" / f"{name}.jar").touch()
    with zipfile.ZipFile(folder / "jars" / f"TrackMate-{trackmate}.jar", "w") as jar:
        header = b"\xca\xfe\xba\xbe\0\0" + (44 + needs_java).to_bytes(2)
        jar.writestr("fiji/plugin/trackmate/TrackMate.class", header)
    return Installation(folder)


def add_java(home, version, system=None, machine=None):
    home.mkdir(parents=True)
    (home / "release").write_text(
        f'JAVA_VERSION="{version}"\nOS_NAME="{system or platform.system()}"\n'
        f'OS_ARCH="{machine or platform.machine()}"\n'
    )
    return home


def test_fiji_is_found_as_named_then_by_the_variable_then_in_the_usual_places(
    tmp_path, monkeypatch
):
    with pytest.raises(SpotlinkError, match="spotlink fiji download"):
        locate()
    usual, variable, named = (lay_out(tmp_path / name) for name in ("Fiji", "b", "c"))
    assert locate() == usual
    monkeypatch.setenv("SPOTLINK_FIJI", str(variable.folder))
    assert (locate(), locate("~/c")) == (variable, named)


@pytest.mark.parametrize("launcher", ["fiji-linux-x64", "Fiji.app/Contents/MacOS/fiji-macos"])
def test_a_launcher_stands_for_its_folder(tmp_path, launcher):
    fiji = lay_out(tmp_path / "Fiji")
    (fiji.folder / launcher).parent.mkdir(parents=True, exist_ok=True)
    (fiji.folder / launcher).touch()
    assert locate(fiji.folder / launcher) == locate(fiji.folder / launcher.split("/")[0]) == fiji


def test_a_wrong_folder_is_not_passed_over_for_another_fiji(tmp_path, monkeypatch):
    lay_out(tmp_path / "Fiji")
    monkeypatch.setenv("SPOTLINK_FIJI", str(tmp_path / "Fiji" / "gone.app"))
    with pytest.raises(SpotlinkError, match=r"\(from SPOTLINK_FIJI\) does not exist"):
        locate()


def test_fijis_own_java_comes_first_if_it_can_run_here(tmp_path, monkeypatch):
    fiji = lay_out(tmp_path / "Fiji")
    add_java(fiji.folder / "java/old/zulu8/jre", "1.8.0_322")
    add_java(fiji.folder / "java/other/zulu25", "25", machine="riscv64")
    add_java(fiji.folder / "java/foreign/zulu25", "25", system="Plan9")
    with pytest.raises(SpotlinkError, match=r"needs Java 21 or later.*found Java 8 in"):
        fiji.java()
    monkeypatch.setenv("JAVA_HOME", str(add_java(tmp_path / "jdk", "23.0.1")))
    assert fiji.java().version == 23
    own = add_java(fiji.folder / "java/macos-arm64/zulu21/zulu-21.jdk/Contents/Home", "21.0.7")
    assert fiji.java().home == own


def test_an_old_trackmate_is_refused(tmp_path):
    with pytest.raises(SpotlinkError, match="TrackMate 7 or later"):
        lay_out(tmp_path / "Fiji", "6.0.3").trackmate_jar()


def test_without_the_extra_the_message_names_the_command(monkeypatch):
    monkeypatch.setattr(jvm, "find_spec", lambda name: None)
    with pytest.raises(SpotlinkError, match=r'pip install "\.\[fiji\]"'):
        jvm.start()


def test_install_lists_the_methods_and_keeps_an_edited_example(tmp_path, run_cli):
    fiji = lay_out(tmp_path / "Fiji")
    assert run_cli("fiji", "install").exit_code == 0
    script = (fiji.folder / "scripts/Plugins/Tracking/Track_with_spotlink.groovy").read_text()
    assert " ".join(METHOD_NAMES) in script and menu.recorded_python(script) == sys.executable
    example = fiji.folder / "spotlink-examples" / "track_folder.ijm"
    example.write_text("mine")
    assert run_cli("fiji", "install").exit_code == 0
    assert example.read_text() == "mine"


@given(st.text(st.characters(codec="utf-8"), min_size=1))
def test_any_path_to_python_stays_text(folder):
    python = rf"C:\Users\{folder}\python.exe"
    script = menu.command_text("Track_with_spotlink.groovy", python)
    assert menu.recorded_python(script) == python
    line = next(line for line in script.splitlines() if line.startswith("PYTHON"))
    assert line.isascii() and line.count('"') == 2 and not {"$", "\\"} & set(line)


def test_doctor_passes_a_plain_imagej(tmp_path, run_cli):
    menu.install(Installation(tmp_path))
    result = run_cli("fiji", "doctor", tmp_path)
    assert result.exit_code == 0, result.output
    assert "followed a test spot" in result.output and "absent TrackMate" in result.output


def test_doctor_names_each_broken_link(tmp_path, run_cli):
    def failures():
        result = run_cli("fiji", "doctor")
        assert result.exit_code == 1
        return "\n".join(line for line in result.output.splitlines() if line.startswith("FAILED"))

    assert "Fiji: Found no Fiji" in failures()
    fiji = lay_out(tmp_path / "Fiji")
    assert "Menu command: There is no" in failures()
    script, _ = menu.install(fiji, "/no/such/python")
    assert "Python: Cannot run /no/such/python" in failures()
    script.write_text(script.read_text().replace("trackmate-kalman", ""))
    assert "from another version" in failures()


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """Serve a tiny stand-in for the pinned archive from this machine."""
    served = tmp_path / "served"
    served.mkdir()
    path = served / "fiji-latest-test-jdk.zip"
    with zipfile.ZipFile(path, "w") as zipped:
        for name, mode, content in [
            ("jars/a.jar", 0o644, ""),
            ("plugins/b.jar", 0o644, ""),
            ("java/bin/java", 0o755, "program"),
            ("java/link", stat.S_IFLNK | 0o777, "bin/java"),
        ]:
            member = zipfile.ZipInfo(f"Fiji/{name}")
            member.external_attr = mode << 16
            zipped.writestr(member, content)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(download, "ARCHIVE", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setitem(download.SHA256, "test", hashlib.sha256(path.read_bytes()).hexdigest())
        monkeypatch.setattr(download, "BUILDS", dict.fromkeys(download.BUILDS, "test"))
        yield path
        server.shutdown()


def test_a_download_lands_where_it_is_found(archive, tmp_path, run_cli):
    assert run_cli("fiji", "download").exit_code == 0
    link = locate().folder / "java" / "link"
    assert link.is_symlink() and link.read_text() == "program" and os.access(link, os.X_OK)
    assert "exists already" in run_cli("fiji", "download").output


def test_a_bad_download_leaves_nothing(archive, tmp_path, run_cli):
    archive.write_bytes(archive.read_bytes()[:-1])
    assert "wrong checksum" in run_cli("fiji", "download").output
    archive.unlink()
    assert "Cannot download" in run_cli("fiji", "download").output
    assert [path.name for path in tmp_path.iterdir()] == ["served"]

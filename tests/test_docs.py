"""Runs the manual's examples: each page's ``python`` blocks and ``spotlink`` lines, in order."""

import re
import shlex
from pathlib import Path

import pytest

import spotlink

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p)], ids=lambda page: page.name)
def test_examples_run(page, run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scene = {"size": 96, "frames": 20, "particles": 12, "snr": 6}
    spotlink.simulate("switching", output="movie.tif", truth="truth.csv", **scene)
    run_cli("track", "movie.tif", "-o", "tracks.xml", "-o", "tracks.csv")
    names = {}
    for language, code in examples(page):
        if language == "python":
            exec(code, names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if line.startswith("spotlink "):
                run = run_cli(*shlex.split(line, comments=True)[1:])
                assert run.exit_code == 0, f"{line}\n{run.output}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []

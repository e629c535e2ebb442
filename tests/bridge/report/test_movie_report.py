import os
import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

import spotlink
from bridge.report import player
from bridge.report.overlay import save_overlay
from tests.motions import brownian, seen
from tests.scenes import render, walkers

MARKUP = "</script><i id='injected'>$x^$"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """The report of one bright spot that moves 4 pixels to the right in each frame."""
    spots = pd.DataFrame({"track_id": 0, "frame": range(12), "x": np.arange(12) * 4 + 8, "y": 20})
    path = tmp_path_factory.mktemp("report") / "report.html"
    movie = render(spots, 12, (40, 64))
    return spotlink.report(spots.assign(region=MARKUP), path, movie=movie, frame_interval=0.5)


@pytest.fixture(scope="module")
def browser(page):
    webdriver = pytest.importorskip("selenium.webdriver")
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("chromium and chromedriver are not on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    options.add_experimental_option("prefs", {"download.default_directory": str(page.parent)})
    flags = ["headless", "no-first-run", "window-size=1200,900"]
    flags += [
        f"disable-{x}" for x in ("gpu", "quic", "background-networking", "component-update", "sync")
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("no-sandbox")
    for flag in flags:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        chrome.get(page.as_uri())
        yield chrome


def wait(browser, condition):
    from selenium.webdriver.support.wait import WebDriverWait

    WebDriverWait(browser, 30, 0.05).until(lambda _: condition())


def drawn(browser):
    """Return the mean x of the white pixels and the greatest x of the coloured ones, in pixels."""
    return browser.execute_script("""
        const { data, width } = pen.getImageData(0, 0, view.width, view.height);
        let [sum, count, coloured] = [0, 0, 0];
        for (let i = 0; i < data.length; i += 4) {
          const x = (((i / 4) % width) * 64) / width - 0.5;
          if (Math.abs(data[i] - data[i + 2]) > 50) coloured = Math.max(coloured, x);
          else if (data[i] > 150) [sum, count] = [sum + x, count + 1];
        }
        return [sum / count, coloured];""")


def test_the_slider_moves_the_movie_and_its_track(browser):
    from selenium.webdriver import Keys

    slider, clock = (browser.find_element("id", name) for name in ("slider", "clock"))
    for keys, frame in [(Keys.HOME, 0), (Keys.ARROW_RIGHT * 5, 5), (Keys.END, 11)]:
        slider.send_keys(keys)
        wait(browser, lambda frame=frame: clock.text == f"Frame {frame}, {frame / 2:g} s")
        assert drawn(browser) == pytest.approx([8 + 4 * frame] * 2, abs=0.6)
    browser.find_element("id", "play").click()
    wait(browser, lambda: not clock.text.startswith("Frame 11"))
    browser.find_element("id", "play").click()
    assert browser.get_log("browser") == []


def test_buttons_save_figures(browser, page):
    for suffix in ("png", "svg"):
        browser.find_element("css selector", f"[data-name=msd] [data-save={suffix}]").click()
        wait(browser, (page.parent / f"msd.{suffix}").exists)
    with Image.open(page.parent / "msd.png") as picture:
        assert picture.width > 1000
        assert picture.convert("L").getextrema() == (0, 255)
    assert "MSD (px²)" in (page.parent / "msd.svg").read_text(encoding="utf-8")


def test_users_text_stays_text(browser):
    assert browser.find_elements("id", "injected") == []
    assert MARKUP in browser.find_element("tag name", "body").text


def test_the_page_refers_to_nothing_outside_itself(page):
    addresses = re.findall(r'(?:src|href)="([^"]{0,5})', page.read_text(encoding="utf-8"))
    assert set(addresses) == {"data:"}


def test_a_long_dense_movie_gives_a_bounded_page(monkeypatch):
    monkeypatch.setattr(player, "PICTURE_BYTES", 1_000_000)
    monkeypatch.setattr(player, "MOST_MARKS", 2000)
    random, reads = np.random.default_rng(0), []
    noise = random.integers(0, 999, (1000, 900), np.uint16)
    movie = spotlink.Movie(
        read_frame=lambda t: reads.append(t) or noise, n_frames=2000, frame_shape=noise.shape
    )
    data = player.player_data(seen(random, brownian(random, (50, 2000, 2)) + 400), movie)
    assert sum(map(len, data["pictures"])) < 1_400_000
    assert 1000 < len(data["spots"]) + len(data["links"]) < 2500
    assert data["frames"][-1] == 1999
    assert len(reads) < 40


def test_the_command_finds_the_movie_and_saves_figures(run_cli, tmp_path):
    frames = render(walkers(grid=(1, 2, 2)), 12, (24, 40, 40))
    tifffile.imwrite(tmp_path / "movie.tif", frames, imagej=True, metadata={"axes": "TZYX"})
    result = spotlink.track(tmp_path / "movie.tif", "log-lap", radius=2.5, threshold=10)
    spotlink.write(result, tmp_path / "found.xml")
    outputs = "-o", tmp_path / "a.html", "--figures", tmp_path / "figures"
    assert run_cli("report", tmp_path / "found.xml", *outputs).exit_code == 0
    assert (tmp_path / "a.html").read_text(encoding="utf-8").count("data:image/jpeg") == 12
    assert {"tracks.png", "tracks.svg", "msd.svg"} <= {
        p.name for p in (tmp_path / "figures").iterdir()
    }
    assert "should end in .html" in run_cli("report", tmp_path / "found.xml", "-o", "a.pdf").output


@pytest.mark.parametrize("count", [0, 1])
def test_a_result_without_tracks_still_gets_a_page(tmp_path, count):
    result = spotlink.Result(walkers()[:count].drop(columns="track_id"))
    assert "no tracks" in spotlink.report(result, tmp_path / "a.html").read_text(encoding="utf-8")


def test_the_overlay_puts_tracks_where_they_are(tmp_path):
    spots = pd.DataFrame({"track_id": 0, "frame": [0, 1], "x": [10, 30], "y": [5, 5]})
    tall_pixels = spotlink.Calibration(pixel_height=2)
    result = replace(spotlink.Result.from_tracks(spots), calibration=tall_pixels)
    save_overlay(result, spotlink.Movie.from_array(np.zeros((2, 20, 60))), tmp_path / "a.png")
    with Image.open(tmp_path / "a.png") as picture:
        rows, columns = np.nonzero(np.ptp(np.asarray(picture)[..., :3], axis=2) > 50)
        assert picture.size == (1200, 800)
    assert (columns.mean(), rows.mean()) == pytest.approx((20.5 * 20, 5.5 * 40), abs=2)

"""A browser for the review page, and what it shows."""

import os
import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.made_up import DEGREE_M

BROWSERS = [
    *("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome"),
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    r"C:\Program Files\Google\Chrome\Application\chrome.exe",
]


@pytest.fixture(scope="module")
def browser():
    executable = next(filter(None, map(shutil.which, BROWSERS)), None)
    if not executable:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("the report's page is tested in Chromium or Chrome, and neither is installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture
def visit(browser):
    """Opens a report. The test fails if the page logs an error, or leaves a request in `page.requested`."""
    contexts, faults, requested = [], [], []

    def open_page(path, fragment="", **settings):
        contexts.append(browser.new_context(**{"viewport": {"width": 1440, "height": 900}} | settings, offline=True))
        page = contexts[-1].new_page()
        page.set_default_timeout(15_000)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("request", lambda r: r.url.startswith((path.as_uri(), "data:", "blob:")) or requested.append(r.url))
        page.requested = requested
        page.goto(path.as_uri() + fragment)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults + requested == []


def listed(page):
    return page.locator("#list .entry").evaluate_all("entries => entries.map(entry => entry.dataset.id)")


def pixels(page, selector):
    return np.array(re.findall(r"(-?[\d.]+),(-?[\d.]+)", page.locator(selector).first.get_attribute("d")), float)


def mercator(lon, lat):
    return np.column_stack([np.radians(lon), -np.log(np.tan(np.pi / 4 + np.radians(lat) / 2))])


def chart_values(page, series, line):
    """What a reader gets from a chart's line and its axis."""
    ticks = page.locator(f"[data-series={series}] .y-tick")
    ticks.first.wait_for()
    y, value = np.array(ticks.evaluate_all("all => all.map(t => [t.getAttribute('y') - 4, t.textContent])")).T
    slope = np.polyfit(y.astype(float), np.char.replace(value, ",", "").astype(float), 1)
    return np.polyval(slope, pixels(page, f"[data-series={series}] .{line}")[:, 1])


def assert_shows(page, finding, points, unit_m_per_s=1852 / 3600):
    """The list, the heading, the map and the speed plot are all of this finding."""
    trip = points[points["trajectory_id"] == finding.trajectory_id]
    expect(page.locator("#list [aria-current=true]")).to_have_attribute("data-id", finding.finding_id)
    assert finding.user_id in page.inner_text("#who")
    assert page.inner_text("#what") == finding.text
    plane, drawn = mercator(trip["lon"], trip["lat"]), pixels(page, "#track")
    scale = np.ptp(drawn, axis=0).sum() / np.ptp(plane, axis=0).sum()
    shift = (drawn - scale * plane).mean(0)
    assert drawn == pytest.approx(scale * plane + shift, abs=0.6)
    spot = [float(page.get_attribute("#spot", name)) for name in ("cx", "cy")]
    assert spot == pytest.approx(scale * mercator(finding.lon, finding.lat)[0] + shift, abs=0.6)
    assert (np.array(spot) > 0).all() and (spot < np.array([*page.locator("#map").bounding_box().values()][2:])).all()
    length, unit = page.inner_text("#scale").split()
    bar_m = page.locator("#scale").bounding_box()["width"] / scale * 6_371_000 * np.cos(np.radians(finding.lat))
    assert bar_m == pytest.approx(float(length) * {"NM": 1852, "km": 1000, "m": 1}[unit], rel=0.02)
    move_m = DEGREE_M * np.hypot(trip["lat"].diff(), trip["lon"].diff() * np.cos(np.radians(trip["lat"])))
    speed = (move_m / trip["time"].diff().dt.total_seconds() / unit_m_per_s).to_numpy()[1:]
    plotted = chart_values(page, "speed", "track")[1::2]
    assert plotted == pytest.approx(np.minimum(speed, plotted.max()), abs=plotted.max() / 100)
    assert plotted.max() >= np.median(speed) * 0.99


def download(page, button, folder):
    with page.expect_download() as started:
        page.click(button)
    started.value.save_as(folder / started.value.suggested_filename)
    return folder / started.value.suggested_filename

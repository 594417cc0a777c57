"""The review page, used in a browser as an analyst would."""

import json
import os
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from made_up import DEGREE_M, FIRST_DAY, crossings, made_up_scores, stored, write_made_up
from playwright.sync_api import expect, sync_playwright

import hf_lmtad
from hf_lmtad.report import Scored, Tables, write_page, write_report
from hf_lmtad.review import findings_table

MARKUP = ["</script><script>window.ran=1</script>", "<b>bold</b>", '<a href="x">link</a>', "<!--<script>", "&lt;%{x}"]
ODD = {
    "101-1": [("long_stop", 10, 14, 9.0)],
    "102-2": [("silence", 24, 27, 8.0), ("jump", 3, 4, 4.0)],
    "101-3": [("long_stop", 10, 14, 7.0)],
    "103-4": [("long_stop", 2, 6, 6.0)],
    "101-5": [("long_stop", 25, 29, 5.0)],
}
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


@pytest.fixture(scope="module")
def harbour(tmp_path_factory):
    """The report's path, and its findings by trip."""
    path = tmp_path_factory.mktemp("harbour") / "report.html"
    findings = write_made_up(path, crossings(), ODD)
    return path, findings[findings["category"] == "behaviour"].set_index("trajectory_id", drop=False)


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


def test_selection_map_and_plots_agree_through_filters_reload_and_back(visit, harbour):
    (path, found), points = harbour, crossings()
    page, ids = visit(path), found["finding_id"]
    assert listed(page) == ids.tolist()
    assert page.inner_text("#who") == "Gull 0 (101)"
    assert "Sat 2 Mar 2024, 09:10 to 09:13 UTC\N{MINUS SIGN}5" in page.inner_text("#head")
    assert page.inner_text("#behaviour-kinds").split() == ["long", "stop", "4", "silence", "1"]
    assert page.inner_text("#faults-kinds").split() == ["jump", "1"]

    page.click("#begin")
    assert_shows(page, found.loc["101-1"], points)
    assert chart_values(page, "speed", "middle") == pytest.approx(300 / 60 * 3600 / 1852, abs=0.1)
    assert page.locator("#overlay .way").count() >= 3
    page.keyboard.press("j")
    assert_shows(page, found.loc["102-2"], points)

    page.select_option("[name=kind]", "long_stop")  # which hides the selected one
    assert listed(page) == ids.drop("102-2").tolist()
    assert page.locator("#list [aria-current=true], #track").count() == 0
    page.locator("#list .entry").nth(1).click()
    page.click("summary")
    page.select_option("[name=mover]", "101")  # which keeps it
    assert listed(page) == ids[["101-1", "101-3", "101-5"]].tolist()
    assert_shows(page, found.loc["101-3"], points)
    page.fill("[name=from]", "2024-03-04T09:13")
    page.fill("[name=to]", "2024-03-06T09:24")
    for same in (page, visit(path, "#" + page.url.partition("#")[2])):
        same.reload()
        assert listed(same) == [ids["101-3"]]
        assert_shows(same, found.loc["101-3"], points)

    for _ in range(5):
        page.go_back()
    assert_shows(page, found.loc["102-2"], points)
    assert (listed(page), page.input_value("[name=kind]")) == (ids.tolist(), "")


def test_an_area_drawn_on_the_map_filters_the_list_and_its_exports(visit, harbour, tmp_path):
    path, found = harbour
    page = visit(path)
    page.click("#draw-area")
    box = page.locator("#map").bounding_box()
    page.mouse.move(box["x"] + 20, box["y"] + 10)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] - 20, box["y"] + box["height"] / 2, steps=2)
    page.mouse.up()
    northern = found.loc[["102-2", "101-5"]]
    assert listed(page) == northern["finding_id"].tolist()
    assert pd.read_csv(download(page, "#save-csv", tmp_path))["finding_id"].tolist() == listed(page)
    features = json.loads(download(page, "#save-geojson", tmp_path).read_text())["features"]
    assert [feature["properties"]["finding_id"] for feature in features] == listed(page)
    coordinates = np.array([feature["geometry"]["coordinates"] for feature in features])
    assert coordinates == pytest.approx(northern[["lon", "lat"]].to_numpy(), abs=1e-6)
    page.click("#chips a")
    assert len(listed(page)) == len(found)
    page.locator("#overlay .marker", has_text="Gull 2").click()
    assert_shows(page, found.loc["103-4"], crossings())


def test_verdicts_survive_a_reload_and_reach_the_runs_after(visit, harbour, tmp_path):
    (path, found), note = harbour, f'=its "berth",\n{MARKUP[0]} Zoë'
    page, ids = visit(path), found["finding_id"]
    for key in "jdn":
        page.keyboard.press(key)
    page.keyboard.insert_text(note)
    page.keyboard.press("Escape")
    page.keyboard.press("j")
    page.click("#confirm")
    page.reload()
    assert listed(page) == ids[["102-2", "103-4", "101-5"]].tolist()
    assert page.get_attribute("#confirm", "aria-pressed") == "true"
    assert page.inner_text("#count") == "3 findings · 1 dismissed · 1 muted"
    reviewed = download(page, "#save-verdicts", tmp_path)

    # The same data again mutes just what the page did.
    again = write_made_up(tmp_path / "again.html", crossings(), ODD, reviewed).set_index("finding_id")
    saved = pd.read_csv(reviewed, keep_default_na=False).set_index("finding_id")
    assert again["verdict"].to_dict() == saved["verdict"].to_dict()
    assert again.loc[ids, "verdict"].tolist() == ["dismissed", "confirmed", "muted", "", ""]
    page = visit(tmp_path / "again.html", f"#finding={ids['101-1']}")
    assert page.input_value("#note") == note
    page.keyboard.press("d")
    assert page.inner_text("#count") == "5 findings"

    # Next week's page holds none of these findings, but passes their verdicts on.
    write_made_up(tmp_path / "next.html", crossings(range(8, 12)), {"102-9": [("slow", 1, 5, 4.0)]}, reviewed)
    reviewed = download(visit(tmp_path / "next.html"), "#save-verdicts", tmp_path)
    repeat = {"101-13": [("long_stop", 11, 14, 9.0)]}
    assert write_made_up(tmp_path / "last.html", crossings(range(12, 16)), repeat, reviewed)["verdict"][0] == "muted"
    page = visit(tmp_path / "last.html")
    assert listed(page) == []
    page.get_by_role("link", name="1 muted").click()
    assert len(listed(page)) == 1


def test_findings_movers_and_events_link_to_each_other(visit, tmp_path):
    corpus = hf_lmtad.load_corpus(crossings())
    scores = made_up_scores(corpus, ODD)
    findings = findings_table(scores, corpus, positions=True)
    findings["event_id"] = findings["trajectory_id"].map({"101-1": "e-1"})
    movers = pd.DataFrame({"user_id": ["103", "101", "102"], "score": [3.0, 2.0, 1.0], "text": MARKUP[:3]})
    start = FIRST_DAY + pd.Timedelta(days=1, minutes=10)
    event = {"event_id": "e-1", "kind": "encounter", "start_time": start, "end_time": start + pd.Timedelta(hours=1)}
    event |= {"lat": 40.55, "lon": -74.05, "radius_m": 400, "user_ids": ["101", "102"], "score": 4, "text": MARKUP[2]}
    tables = Tables(findings, None, movers, pd.DataFrame([event | {"utc_offset_s": -4 * 3600}]))
    write_page(tmp_path / "report.html", Scored(corpus, scores, 3.0, None), tables, [], False)
    assert stored(tmp_path / "report.html")["events"][0]["start_time"].endswith("-04:00")  # its own clock

    page = visit(tmp_path / "report.html")
    page.click("#tabs >> text=Movers")
    assert listed(page) == ["103", "101", "102"]
    page.click("#list >> text=Gull 0")
    assert (page.inner_text("#who"), page.inner_text("#what")) == ("Gull 0 (101)", MARKUP[1])
    expect(page.locator("#history a")).to_have_count(3)
    page.locator("#history a").last.click()
    assert_shows(page, findings.iloc[0], crossings())
    page.click("#below >> text=encounter")
    assert (page.inner_text("#who"), page.inner_text("#what")) == ("Gull 0 (101) and Gull 1 (102)", MARKUP[2])
    assert listed(page) == [findings["finding_id"][0]]
    assert page.locator("#overlay .track").count() == 2
    page.click("#head >> text=Gull 1 (102) >> nth=-1")
    assert listed(page) == findings.query("user_id == '102' and kind == 'silence'")["finding_id"].tolist()


def test_a_models_events_and_movers_lead_to_each_other_and_to_findings(visit, detect_strictly, city, tmp_path):
    trips = with_a_meeting(city[city["trajectory_id"].isin(city["trajectory_id"].unique()[:300])])
    findings, events = detect_strictly.findings(trips), detect_strictly.events(trips)
    scores = detect_strictly.score(trips)
    movers = detect_strictly.movers(scores, events)
    page = visit(write_report(detect_strictly, trips, tmp_path / "report.html"))

    event = events.iloc[0]
    assert event.user_ids == ["cab-a", "cab-b"]
    page.click("#top-event a")
    assert (page.inner_text("#who"), page.inner_text("#what")) == ("cab-a and cab-b", event.text)
    members = findings[(findings["event_id"] == event.event_id) & (findings["category"] == "behaviour")]
    assert listed(page) == members["finding_id"].tolist() and set(members["user_id"]) == {"cab-a", "cab-b"}
    circle = [float(page.get_attribute("#overlay .event circle", name)) for name in ("cx", "cy", "r")]
    for track in ("#overlay .track >> nth=0", "#overlay .track >> nth=1"):
        assert np.linalg.norm(pixels(page, track) - circle[:2], axis=1).min() < circle[2]
    page.keyboard.press("j")
    assert_shows(page, members.iloc[0], trips, unit_m_per_s=1 / 3.6)
    page.click("#who a")
    assert page.locator("#below .entry", has_text="encounter").get_attribute("data-id") == event.event_id

    page.click("h1 a")
    page.click("#tabs >> text=Movers")
    assert (listed(page), page.inner_text("#who")) == (movers["user_id"].tolist(), movers["user_id"][0])
    mover = movers[movers["trajectories"] > 8].iloc[0]
    page.click(f"#list [data-id='{mover.user_id}']")
    assert page.inner_text("#what") == mover.text
    assert f"{mover.flagged} of {mover.trajectories} trips flagged" in page.inner_text("#head")
    oddest = scores[scores["user_id"] == mover.user_id].nlargest(8, "behaviour_score")
    assert page.locator("#oddest .line").all_inner_texts() == oddest["trajectory_id"].tolist()
    assert page.locator("#overlay .track").count() == 8


def with_a_meeting(trips):
    """Two more cabs repeat the first trip, ten minutes apart, and each waits 50 minutes half way."""
    trip = trips[trips["trajectory_id"] == trips["trajectory_id"].iloc[0]]
    trip = trip.iloc[np.sort(np.append(np.arange(len(trip)), [len(trip) // 2] * 200))]
    time = trip["time"].iloc[0] + pd.to_timedelta(15 * np.arange(len(trip)), "s")
    cabs = [
        trip.assign(trajectory_id=cab, user_id=cab, time=time + pd.Timedelta(minutes=later))
        for cab, later in (("cab-a", 0), ("cab-b", 10))
    ]
    return pd.concat([trips, *cabs], ignore_index=True)


def test_streets_load_only_after_the_button(visit, harbour):
    page = visit(harbour[0])
    tile = page.locator("#scale").screenshot()
    page.route(re.compile("^https:"), lambda route: route.fulfill(body=tile, content_type="image/png"))
    page.click("#zoom-in")
    assert page.requested == []
    host = re.search(r"\((.*)\) will learn", page.inner_text("#streets"))[1]
    page.evaluate("() => { CanvasRenderingContext2D.prototype.drawImage = () => console.info('a tile') }")
    with page.expect_console_message(lambda message: message.text == "a tile"):
        page.click("#streets")
    zoom, row, column = np.array([url.split("/")[-3:] for url in page.requested], int).T
    assert all(url.startswith(f"https://{host}/") for url in page.requested)
    x, y = (mercator(-74.045, 40.56)[0] / (2 * np.pi) + 0.5) * 2 ** zoom[0]
    assert (int(x), int(y)) in zip(column, row, strict=True)
    page.reload()
    page.requested.clear()
    expect(page.locator("#streets")).to_contain_text("will learn")


def test_a_phone_in_dark_mode(visit, harbour):
    path, found = harbour
    page = visit(path, viewport={"width": 360, "height": 740}, has_touch=True, is_mobile=True, color_scheme="dark")
    for link in ("#begin", "text=Next"):
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        page.tap(link)
    assert_shows(page, found.loc["102-2"], crossings())
    expect(page.locator("#dismiss")).to_be_in_viewport()
    expect(page.locator("#map")).to_be_in_viewport()
    assert (
        max(page.evaluate("[...document.getElementById('ground').getContext('2d').getImageData(5, 5, 1, 1).data]")[:3])
        < 90
    )


def test_a_models_findings_are_on_the_page(visit, detect_routes, city, tmp_path):
    trips = city[city["trajectory_id"].isin(city["trajectory_id"].unique()[:200])]
    findings = detect_routes.findings(trips, alert_rate=0.1)
    page = visit(write_report(detect_routes, trips, tmp_path / "report.html", alert_rate=0.1))
    assert f"Rows read: {len(trips):,}" in page.inner_text("#notes")
    for category, own in findings.groupby("category"):
        page.click(f"#tabs >> text={'Faults' if category == 'position' else 'Behaviour'}")
        assert listed(page) == own["finding_id"].tolist()
        page.keyboard.press("ArrowDown")
        assert_shows(page, own.iloc[0], trips, unit_m_per_s=1 / 3.6)


def test_markup_in_ids_and_places_stays_text(visit, tmp_path):
    times = pd.date_range("2024-01-01 08:00", periods=len(MARKUP), freq="h")
    visits = pd.DataFrame({"user_id": MARKUP[0], "time": times, "place": MARKUP, "lat": 47.0})
    corpus = hf_lmtad.load_corpus(visits.assign(lon=2 + visits.index / 100), kind="routine")
    scores = made_up_scores(corpus, {f"{MARKUP[0]}/2024-01-01": [(MARKUP[1], 1, 2, 5.0)]})
    tokens = pd.DataFrame({"trajectory_id": scores["trajectory_id"][0], "point": range(5), "seen": MARKUP})
    tokens = tokens.assign(field=MARKUP[1], expected="<i>x</i>", expected_probability=0.5, surprisal=9.0)
    scored = Scored(corpus, scores, None, lambda rows: tokens[::-1])
    write_page(tmp_path / "report.html", scored, Tables(findings_table(scores, corpus, positions=True)), MARKUP, False)

    page = visit(tmp_path / "report.html")
    assert all(text in page.inner_text("#notes") for text in MARKUP)
    page.click("#begin")
    assert page.inner_text("#who") == MARKUP[0]
    for selector in ("#visits", "#overlay", "#strips"):
        for text in MARKUP:
            expect(page.locator(selector)).to_contain_text(text)
    page.click("#who a")
    page.fill("[name=text]", MARKUP[1])
    assert MARKUP[0] in page.inner_text("#chips") and len(listed(page)) == 1
    assert page.locator("a[href='x'], main script, #visits i, #what b").count() == 0
    assert page.evaluate("window.ran") is None


def test_an_episode_of_days_with_places_only(visit, detect_days, town, tmp_path):
    visits = town.drop(columns=["lat", "lon"])
    episode = detect_days.episodes(detect_days.score(visits)).iloc[0]
    page = visit(write_report(detect_days, visits, tmp_path / "report.html"), "#kind=episode")
    page.locator("#list .entry", has_text=episode.user_id).first.click()
    assert f"{episode.days} days" in page.inner_text("#what") and episode.change[1:] in page.inner_text("#what")
    date = pd.Timestamp(re.search(r"\d{4}-\d\d-\d\d", page.inner_text("#origin"))[0])
    own = visits[(visits["user_id"] == episode.user_id) & (visits["time"].dt.normalize() == date)]
    assert page.locator("#visits td:first-child").all_inner_texts()[:-1] == own["time"].dt.strftime("%H:%M").tolist()
    expect(page.locator("#history .shade").first).to_be_visible()
    assert not page.is_visible("#map")


def test_nothing_scored_or_nothing_flagged(visit, detect_routes, city, tmp_path):
    page = visit(write_report(detect_routes, city.groupby("trajectory_id").head(1)[:3], tmp_path / "report.html"))
    assert page.inner_text("#who") == "Nothing could be scored"
    assert "Not scored, too short: 3" in page.inner_text("#notes")
    write_made_up(tmp_path / "report.html", crossings(range(2)), {}, columns={"score": np.arange(6.0)})
    page.reload()
    assert (page.inner_text("#who"), page.inner_text("#highest td >> nth=1")) == ("Nothing was flagged", "5.0")


def test_an_episode_that_begins_within_a_trip_is_drawn_from_there(visit, tmp_path):
    points = crossings()
    trip = points[points["trajectory_id"] == "101-3"]
    inside = np.array(hf_lmtad.load_corpus(points)["trajectory_id"]) == "101-3"
    columns = {"in_episode": inside, "episode_score": 12.0 * inside, "episode_change": "away"}
    columns |= {"episode_start": trip["time"].iloc[20], "episode_end": trip["time"].iloc[-1]}
    write_made_up(tmp_path / "report.html", points, {}, columns=columns)
    page = visit(tmp_path / "report.html")
    page.click("#begin")
    assert pixels(page, "#overlay .episode")[[0, -1]] == pytest.approx(pixels(page, "#track")[[20, -1]], abs=0.2)


def test_longitude_180_does_not_tear_the_map_or_an_area(visit, tmp_path):
    points = crossings()
    points = points.assign(lon=(points["lat"] - 40.55 + 360) % 360 - 180, lat=points["lon"] + 57)
    findings = write_made_up(tmp_path / "report.html", points, ODD).set_index("trajectory_id", drop=False)
    page = visit(tmp_path / "report.html", "#area=179.97,-18,180.01,-16")
    assert listed(page) == findings.loc[["101-1", "101-3", "103-4"], "finding_id"].tolist()
    page.click("#begin")
    finding = findings.loc["101-1"].copy()
    finding["lon"] %= 360
    assert_shows(page, finding, points.assign(lon=points["lon"] % 360))


def test_an_episode_of_trips_is_one_finding_with_all_its_tracks(visit, tmp_path):
    inside = np.isin(np.arange(24), [3, 4, 5])  # the corpus holds ship 101's trips first
    corpus_ids = hf_lmtad.load_corpus(points := crossings().sort_values("mmsi", kind="stable"))["trajectory_id"]
    assert list(np.array(corpus_ids)[inside]) == ["101-3", "101-4", "101-5"]
    columns = {"in_episode": inside, "episode_score": 12.0 * inside, "episode_change": "it hardly moves"}
    findings = write_made_up(tmp_path / "report.html", points, ODD, columns=columns)
    assert findings["trajectory_id"][findings["user_id"] == "101"].tolist() == ["101-3", "101-1"]
    page = visit(tmp_path / "report.html")
    page.click("#begin")
    assert page.inner_text("#what") == "A change that lasted 3 days. It hardly moves"
    assert page.locator("#overlay .episode").count() == 3
    assert_shows(page, findings.iloc[0], points)


AWKWARD = {
    "no times or movers": lambda points: points[["trajectory_id", "lat", "lon"]],
    "lost positions": lambda points: points.assign(lat=points["lat"].mask(points.index % 4 == 0)),
    "at anchor": lambda points: points.assign(lat=40.5, lon=-74.0),
    "at the pole": lambda points: points.assign(lat=89.99, lon=points.index % 30 * 12.0 - 180),
    "only odd trips": lambda points: points[points["trajectory_id"].isin(ODD)],
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_tracks_are_drawn(name, visit, tmp_path):
    odd = {trip: [(kind, 1, 3, score)] for trip, [(kind, _, _, score), *_] in ODD.items()}
    findings = write_made_up(tmp_path / "report.html", AWKWARD[name](crossings(range(6))), odd)
    page = visit(tmp_path / "report.html")
    page.keyboard.press("j")
    expect(page.locator("[data-series=surprisal] .odd")).to_have_attribute("d", re.compile("^M"))
    assert page.inner_text("#what") == findings["text"][0]
    assert re.findall("NaN|undefined|null|Infinity", page.inner_html("main")) == []
    assert np.abs(pixels(page, "#stretch")).max() < 1000


def test_a_silence_that_ends_a_trip_lasts_until_the_next_fix(visit, tmp_path):
    log = crossings(range(4)).drop(columns="trajectory_id")
    (silence,) = write_made_up(
        tmp_path / "report.html", log, {"101#2": [("silence", 29, 30, 5.0)]}, max_gap="1h"
    ).itertuples()
    assert silence.end_time == FIRST_DAY + pd.Timedelta(days=2)
    page = visit(tmp_path / "report.html")
    page.click("#begin")
    track = pixels(page, "#track")
    assert pixels(page, ".unheard")[:, 1] == pytest.approx(track[[-1, 0], 1])  # each day starts at one latitude

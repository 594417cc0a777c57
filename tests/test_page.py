"""The review page, used in a browser as an analyst would."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import hf_lmtad
from hf_lmtad.report import Scored, Tables, write_page, write_report
from hf_lmtad.review import findings_table
from tests.browsing import assert_shows, chart_values, download, listed, mercator, pixels
from tests.made_up import FIRST_DAY, MARKUP, ODD, crossings, made_up_scores, stored, write_made_up


@pytest.fixture(scope="module")
def harbour(tmp_path_factory):
    """The report's path, and its findings by trip."""
    path = tmp_path_factory.mktemp("harbour") / "report.html"
    findings = write_made_up(path, crossings(), ODD)
    return path, findings[findings["category"] == "behaviour"].set_index("trajectory_id", drop=False)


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
    write_page(tmp_path / "report.html", Scored(corpus, scores, 3.0, None), tables, False)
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

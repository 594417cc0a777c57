"""The review page with awkward data: markup, no findings, episodes and the date line."""

import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import hf_lmtad
from hf_lmtad.report import Scored, Tables, write_page, write_report
from hf_lmtad.review import findings_table
from tests.browsing import assert_shows, listed, pixels
from tests.made_up import FIRST_DAY, MARKUP, ODD, crossings, made_up_scores, write_made_up


def test_markup_in_ids_and_places_stays_text(visit, tmp_path):
    times = pd.date_range("2024-01-01 08:00", periods=len(MARKUP), freq="h")
    visits = pd.DataFrame({"user_id": MARKUP[0], "time": times, "place": MARKUP, "lat": 47.0})
    corpus = hf_lmtad.load_corpus(visits.assign(lon=2 + visits.index / 100), kind="routine")
    scores = made_up_scores(corpus, {f"{MARKUP[0]}/2024-01-01": [(MARKUP[1], 1, 2, 5.0)]})
    tokens = pd.DataFrame({"trajectory_id": scores["trajectory_id"][0], "point": range(5), "seen": MARKUP})
    tokens = tokens.assign(field=MARKUP[1], expected="<i>x</i>", expected_probability=0.5, surprisal=9.0)
    scored = Scored(corpus, scores, None, lambda rows: tokens[::-1], notes=MARKUP)
    write_page(tmp_path / "report.html", scored, Tables(findings_table(scores, corpus, positions=True)), False)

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
    odd, beyond_s = {"101#2": [("silence", 29, 30, 5.0)]}, 86_400 - 29 * 60
    (silence,) = write_made_up(tmp_path / "report.html", log, odd, beyond_s=beyond_s, max_gap="1h").itertuples()
    assert silence.end_time == FIRST_DAY + pd.Timedelta(days=2)
    page = visit(tmp_path / "report.html")
    page.click("#begin")
    track = pixels(page, "#track")
    assert pixels(page, ".unheard")[:, 1] == pytest.approx(track[[-1, 0], 1])  # each day starts at one latitude

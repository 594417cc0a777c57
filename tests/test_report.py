import json
import os
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from transformers import pipeline

import hf_lmtad
from hf_lmtad.report import Plots, write_page, write_report

MARKUP = ["</script><script>window.ran=1</script>", "<b>bold</b>", '<a href="x">link</a>', "<!--<script>", "&lt;%{x}"]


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
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def visit(browser):
    """Opens a report. The test fails if the page logs an error or asks for anything but itself."""
    context, faults = browser.new_context(viewport={"width": 1440, "height": 900}, offline=True), []

    def open_page(path):
        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("request", lambda r: r.url.startswith((path.as_uri(), "data:", "blob:")) or faults.append(r.url))
        page.goto(path.as_uri())
        return page

    yield open_page
    context.close()
    assert faults == []


def stored(path, name):
    return json.loads(re.search(f'<script id="{name}" type="application/json">(.*?)</script>', path.read_text())[1])


def first_figure(path, name):
    figure, parts = stored(path, "lists")["trajectories"][0]["figures"][name], stored(path, "parts")
    return [parts[i] for i in figure["data"]], parts[figure["layout"]]


def first_trips(city, count):
    return city[city["trajectory_id"].isin(city["trajectory_id"].unique()[:count])]


def made_up_scores(corpus, **columns):
    """Every trajectory is flagged for its second point, and the later ones score higher."""
    rows = corpus.select_columns(["trajectory_id", "user_id", "start_time", "n_points"]).with_format("pandas")[:]
    usual = {"score": np.arange(len(rows), dtype=float), "perplexity": 2.0, "p_value": 0.01, "status": "ok"}
    nats = {count: np.ones(count) for count in rows["n_points"].unique()}
    spans = [[{"start": 1, "end": 2, "kind": "jump", "text": "a jump"}]] * len(rows)
    flagged = {"is_anomaly": True, "reason": "A jump", "spans": spans, "surprisal": rows["n_points"].map(nats)}
    return rows.assign(**usual | flagged | columns)


def write_made_up(path, corpus, basemap=False, **columns):
    write_page(path, corpus, made_up_scores(corpus, **columns), 0.5, None, [], basemap)
    return path


def test_selecting_and_filtering_findings(visit, detect_routes, city, tmp_path):
    trips = first_trips(city, 100)
    scores = detect_routes.score(trips, alert_rate=0.2)
    best = scores.nlargest(2, "score")["trajectory_id"].tolist()
    page = visit(write_report(detect_routes, trips, tmp_path / "report.html", alert_rate=0.2))
    drawn = []
    for i, name in enumerate(best):
        page.locator("tbody tr").nth(i).click()
        assert page.inner_text("#name") == name
        line = page.evaluate("document.getElementById('map').data.at(-3).x")
        assert line == pytest.approx(trips.loc[trips["trajectory_id"] == name, "lon"].tolist(), abs=1e-5)
        drawn.append(page.locator("#map .scatterlayer .trace").last.inner_html())
    assert drawn[0] != drawn[1]
    page.keyboard.press("ArrowUp")
    assert page.inner_text("#name") == best[0]

    page.fill("#search", best[1].upper())
    assert page.locator("tbody tr:visible b").all_inner_texts() == [best[1]]
    page.fill("#search", "")
    kind = page.locator("#kind option").nth(1).get_attribute("value")
    page.select_option("#kind", kind)
    of_kind = scores["spans"].map(lambda spans: any(span["kind"] == kind.replace(" ", "_") for span in spans))
    assert set(page.locator("tbody tr:visible b").all_inner_texts()) == set(scores["trajectory_id"][of_kind])
    assert f"Rows read: {len(trips):,}" in page.inner_text("#notes")


def test_markup_in_ids_and_places_stays_text(visit, tmp_path):
    times = pd.date_range("2024-01-01 08:00", periods=len(MARKUP), freq="h")
    visits = pd.DataFrame({"user_id": MARKUP[0], "time": times, "place": MARKUP, "lat": 47.0})
    corpus = hf_lmtad.load_corpus(visits.assign(lon=2 + visits.index / 100), kind="routine")
    episode = {"in_episode": True, "episode_score": 3.0, "episode_change": MARKUP[2]}
    scores = made_up_scores(corpus, reason=MARKUP[1], **episode)
    tokens = pd.DataFrame({"trajectory_id": scores["trajectory_id"][0], "point": range(5), "seen": MARKUP})
    tokens = tokens.assign(field=MARKUP[1], expected=MARKUP[2], expected_probability=0.5, surprisal=1.0)
    write_page(tmp_path / "report.html", corpus, scores, None, lambda rows: tokens[::-1], [MARKUP[0]], False)

    page = visit(tmp_path / "report.html")
    assert page.inner_text("#name") == f"{MARKUP[0]}/2024-01-01"
    assert page.inner_text("#reason") == MARKUP[1]
    assert MARKUP[0] in page.inner_text("#notes")
    assert all(text in page.text_content("#steps") for text in MARKUP)
    for i, place in enumerate(MARKUP):
        page.evaluate("i => Plotly.Fx.hover('map', [{curveNumber: byId('map').data.length - 1, pointNumber: i}])", i)
        page.locator("#map .hoverlayer", has_text=place).wait_for(state="attached", timeout=5000)
    page.get_by_role("button", name="Episodes").click()
    assert (page.inner_text("#name"), page.inner_text("#reason")) == (MARKUP[0], MARKUP[2])
    assert page.locator("main a[*|href='x']").count() == 0
    assert page.evaluate("window.ran") is None


def test_days_with_places_only_and_an_empty_day(visit, detect_days, town, tmp_path):
    visits = town[town["user_id"] == town["user_id"].iloc[0]].drop(columns=["lat", "lon"])
    date = pd.to_datetime(visits["time"]).dt.strftime("%Y-%m-%d")
    visits = visits[(date < "2024-01-15") & (date != "2024-01-09")]
    page = visit(write_report(detect_days, visits, tmp_path / "report.html"))
    page.locator("tbody tr", has_text="2024-01-09").click()
    assert "0 visits" in page.inner_text("#about")
    assert "the day's end" in page.text_content("#steps")
    assert page.is_visible("#timeline") and not page.is_visible("#map")
    assert "no positions" in page.inner_text("#notes")


def test_nothing_scored(visit, detect_routes, city, tmp_path):
    page = visit(write_report(detect_routes, city.groupby("trajectory_id").head(1)[:3], tmp_path / "report.html"))
    assert page.inner_text("#name") == "Nothing could be scored"
    assert "Not scored, too short: 3" in page.inner_text("#notes")


def test_null_flags_are_ranked_anyway(detect_routes, city, tmp_path):
    trips = first_trips(city, 30)
    path = write_report(detect_routes, trips, tmp_path / "report.html", alert_rate=1e-6)
    listed = stored(path, "lists")["trajectories"]
    best = detect_routes.score(trips).nlargest(len(listed), "score")
    assert [entry["name"] for entry in listed] == best["trajectory_id"].tolist()
    assert not any(entry["flagged"] for entry in listed)
    assert "only ranked" in path.read_text()


def test_445_000_trajectories_fit_and_rare_reasons_stay(city, tmp_path):
    corpus = hf_lmtad.load_corpus(first_trips(city, 445))
    scores = made_up_scores(corpus).iloc[np.arange(445_000) % 445].reset_index(drop=True)
    scores = scores.assign(score=scores.index / 1000, is_anomaly=scores.index >= 440_000)
    scores["reason"] = scores["reason"].where(scores["is_anomaly"])
    scores.at[440_000, "spans"] = [{"start": 1, "end": 2, "kind": "silence", "text": "a silence"}]
    path = tmp_path / "report.html"
    write_page(path, corpus.select(np.arange(445_000) % 445), scores, 440.0, None, [], False)
    listed = stored(path, "lists")["trajectories"]
    assert path.stat().st_size < 15e6
    assert (listed[0]["rank"], listed[-1]["rank"], listed[-1]["kinds"]) == (1, 5000, ["silence"])
    assert f"{5000 - len(listed):,} of the 5,000 flagged are left out" in path.read_text()


def test_a_long_trip_in_metres_without_times_keeps_its_peak(tmp_path):
    along = np.arange(200_000.0)
    corpus = hf_lmtad.load_corpus(pd.DataFrame({"trajectory_id": "a", "x": along + 1, "y": 5.0}), crs="metres")
    path = write_made_up(tmp_path / "report.html", corpus, basemap=True, surprisal=[np.where(along == 123_457, 9, 1.0)])
    (line,), layout = first_figure(path, "surprisal")
    assert len(line["x"]) <= 2010 and line["x"][np.argmax(line["y"])] == 123_457
    assert layout["xaxis"]["title"]["text"] == "point"
    assert first_figure(path, "map")[1]["yaxis"]["scaleratio"] == 1
    assert "is thinned" in path.read_text()


@pytest.mark.parametrize("lon", [[179.98, 179.99, -179.99], [179.99, -179.99, -179.98]])
def test_longitude_180_does_not_tear_the_map(lon, tmp_path):
    corpus = hf_lmtad.load_corpus(pd.DataFrame({"trajectory_id": list("aaabbb"), "lon": lon * 2, "lat": -17.0}))
    traces, layout = first_figure(write_made_up(tmp_path / "report.html", corpus, is_anomaly=[False, True]), "map")
    assert all(179.9 < x < 180.1 for trace in traces for x in trace["x"])
    assert np.ptp(layout["xaxis"]["range"]) < 0.1


def test_only_a_basemap_allows_requests(city, tmp_path):
    corpus = hf_lmtad.load_corpus(first_trips(city, 3))
    for basemap, trace_type in ((False, "scatter"), (True, "scattermap")):
        path = write_made_up(tmp_path / "report.html", corpus, basemap)
        policy = re.search('Content-Security-Policy" content="(.*?)"', path.read_text())[1]
        assert policy.startswith("default-src &#39;none&#39;") and ("https:" in policy) == basemap
        assert {trace["type"] for trace in first_figure(path, "map")[0]} == {trace_type}


def test_route_plots_show_the_scores(detect_routes, city):
    plots = Plots(detect_routes, first_trips(city, 100), alert_rate=0.2)
    top = plots.scores.nlargest(1, "score").iloc[0]
    assert plots.surprisal(top["trajectory_id"]).data[0].y == pytest.approx(top["surprisal"][1:], abs=0.01)
    assert sum(trace.name == "span" for trace in plots.map(top["trajectory_id"]).data) == len(top["spans"]) > 0
    distribution = plots.distribution()
    flagged = plots.scores["is_anomaly"].sum()
    assert [sum(bar.y) for bar in distribution.data] == [100 - flagged, flagged]
    assert (plots.scores["score"] > distribution.layout.shapes[0].x0).sum() == flagged
    with pytest.raises(hf_lmtad.InputError, match="no trajectory_id 'absent'"):
        plots.map("absent")
    with pytest.raises(hf_lmtad.InputError, match="routines"):
        plots.timeline("taxi-01")


def test_routine_plots_show_the_days_and_steps(detect_days, town):
    visits = town[town["user_id"].isin(town["user_id"].unique()[:2])].replace(town["user_id"].iloc[0], "<b>")
    plots = Plots(detect_days, visits)
    days = plots.scores[plots.scores["user_id"] == "<b>"]
    timeline = plots.timeline("<b>")
    assert timeline.data[0].y == pytest.approx(days["score"].tolist(), abs=0.01)
    assert timeline.layout.title.text == "&lt;b&gt;"
    episodes = detect_days.episodes(days)
    assert sum(shape.type == "rect" for shape in timeline.layout.shapes) == len(episodes)
    day = days.iloc[0]
    grid = plots.steps(day["trajectory_id"]).data[0]
    assert np.nansum(np.array(grid.z, float), 1)[:-1] == pytest.approx(day["surprisal"], abs=0.05)
    assert plots.map(day["trajectory_id"]).data


def test_the_paper_recipe_draws_each_users_threshold(paper_routine_model, town):
    detect = pipeline("trajectory-anomaly", model=str(paper_routine_model))
    user = town["user_id"].iloc[0]
    plots = Plots(detect, town[town["user_id"] == user])
    threshold = next(shape.y0 for shape in plots.timeline(user).layout.shapes if shape.type == "line")
    assert threshold != detect.threshold
    assert (plots.scores["score"] > threshold).tolist() == plots.scores["is_anomaly"].tolist()
    assert len(plots.steps(plots.scores["trajectory_id"][0]).layout.yaxis.ticktext) == plots.scores["n_points"][0]

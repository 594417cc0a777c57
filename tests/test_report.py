import re
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import shapely
from transformers import pipeline

import hf_lmtad
from hf_lmtad.report import Plots, Scored, Tables, write_page, write_report
from hf_lmtad.report.page.coast import coast_near
from hf_lmtad.report.thinning import simplified
from hf_lmtad.review import findings_table
from tests.made_up import crossings, made_up_scores, positions, stored, write_made_up


def first_trips(city, count):
    return city[city["trajectory_id"].isin(city["trajectory_id"].unique()[:count])]


def only_detail(path):
    (detail,) = stored(path)["details"].values()
    return detail


def test_null_flags_are_ranked_anyway(detect_routes, city, tmp_path):
    trips = first_trips(city, 200)
    path = write_report(detect_routes, trips, tmp_path / "report.html", alert_rate=1e-6)
    listed = pd.DataFrame(stored(path)["findings"]["rows"], columns=stored(path)["findings"]["columns"])
    assert detect_routes.score(trips).nlargest(1, "score")["trajectory_id"].item() in set(listed["trajectory_id"])
    assert "only ranked" in path.read_text()


def test_445_000_trajectories_fit_and_rare_kinds_stay(city, tmp_path):
    corpus, rows = hf_lmtad.load_corpus(first_trips(city, 445)), np.arange(445_000) % 445
    scores = made_up_scores(corpus, {name: [("slow", 1, 9, 5.0)] for name in corpus["trajectory_id"][:12]})
    scores = scores.iloc[rows].reset_index(drop=True)
    scores.at[444_999, "spans"] = [scores["spans"][0][0] | {"kind": "silence", "score": 1.0}]
    findings, path = findings_table(scores, positions=True), tmp_path / "report.html"
    write_page(path, Scored(corpus.select(rows), scores, 3.0, None), Tables(findings), False)
    contents = stored(path)
    assert path.stat().st_size < 15e6
    weakest = dict(zip(contents["findings"]["columns"], contents["findings"]["rows"][-1], strict=True))
    assert weakest["kind"] == "silence" and weakest["finding_id"] in contents["details"]
    assert f"{12_001 - len(contents['findings']['rows']):,} of the 12,001 findings are only in" in path.read_text()


@pytest.mark.parametrize("seed", range(5))
def test_thinning_keeps_every_corner(seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 1000, (20, 2))
    line = np.concatenate([np.linspace(a, b, rng.integers(2, 400), endpoint=False) for a, b in pairwise(corners)])
    kept = simplified(line + rng.normal(0, 0.01, line.shape), 60)
    assert len(kept) == 60
    assert shapely.distance(shapely.points(line), shapely.LineString(line[kept])).max() < 0.1


def test_a_long_trip_keeps_its_corner_its_stop_and_its_peak(tmp_path):
    second = np.arange(100_000)
    along = second - np.clip(second - 70_001, 0, 700)  # a metre a second, but for one stop
    points = pd.DataFrame({"trajectory_id": "a", "time": pd.to_datetime(1.7e9 + second, unit="s")})
    points = points.assign(x=1.0 + np.minimum(along, 33_337), y=1.0 + np.maximum(along - 33_337, 0))
    nats = {"surprisal": [np.where(second == 12_345, 9, 1.0)]}
    write_made_up(tmp_path / "report.html", points, {"a": [("slow", 5, 9, 4.0)]}, columns=nats, crs="metres")
    trip = only_detail(tmp_path / "report.html")
    speed, surprisal = (series["values"] for series in trip["series"])
    assert len(speed) <= 350 and [33_338, 1] in positions(trip["line"], 0.01).round(2).tolist()
    assert set(speed[1:]) == {0, 3.6} and max(surprisal) == 9
    assert "is thinned" in (tmp_path / "report.html").read_text()


def test_what_is_usual_comes_from_the_other_trips_in_the_trades_units(tmp_path):
    points = crossings().rename(columns={"mmsi": "icao24"}).drop(columns="vessel_name").assign(altitude_m=3048.0)
    is_odd = points["trajectory_id"] == "101-1"
    points.loc[is_odd, "altitude_m"] = 304.8
    points.loc[is_odd, "time"] += pd.to_timedelta(np.arange(30), "min")  # half the speed
    write_made_up(tmp_path / "report.html", points, {"101-1": [("altitude", 0, 30, 4.0)]})
    speed, altitude, _ = only_detail(tmp_path / "report.html")["series"]
    assert (speed["unit"], altitude["unit"]) == ("knots", "ft")
    assert speed["values"][1:] == pytest.approx([4.86] * 29, abs=0.05)
    assert speed["low"][1:] == pytest.approx([9.72] * 29, abs=0.05)
    assert (set(altitude["values"]), set(altitude["low"])) == ({1000}, {10_000})


def test_the_coast_is_fine_near_the_data_and_whole_elsewhere():
    coast = coast_near(np.array([-74.0]), np.array([40.6]))
    rings = [shapely.Polygon(positions(ring, coast["unit"])) for ring in coast["land"] + coast["lakes"]]
    on_land = {"Staten Island": (-74.15, 40.58), "Central Park": (-73.968, 40.78), "Sahara": (10, 22)}
    on_water = {"Upper Bay": (-74.045, 40.665), "Lake Michigan": (-87, 43), "Indian Ocean": (80, -20)}
    for name, place in (on_land | on_water).items():
        assert shapely.contains_xy(rings, *place).sum() % 2 == (name in on_land), name


def test_the_browser_may_fetch_only_images_of_streets(tmp_path):
    for basemap in (False, True):
        write_made_up(tmp_path / "report.html", crossings(range(1)), {}, basemap=basemap)
        policy = re.search('Content-Security-Policy" content="(.*?)"', (tmp_path / "report.html").read_text())[1]
        assert policy.startswith("default-src &#39;none&#39;")
        assert re.findall(r"(\S+) data: https:", policy) == ["img-src"] and policy.count("https:") == 1
        assert stored(tmp_path / "report.html")["streets"] == basemap


def test_a_plotted_map_crosses_longitude_180_and_has_streets_only_if_asked(detect_routes, city):
    trips = first_trips(city, 3)
    trips = trips.assign(lon=(trips["lon"] - trips["lon"][:20].mean() + 360) % 360 - 180)
    for basemap, kind in ((False, "scatter"), (True, "scattermap")):
        figure = Plots(detect_routes, trips, basemap=basemap).map(trips["trajectory_id"].iloc[0])
        assert {trace.type for trace in figure.data} == {kind}
        east = [x for trace in figure.data for x in trace["lon" if basemap else "x"] if x is not None]
        assert np.ptp(east) < 0.5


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

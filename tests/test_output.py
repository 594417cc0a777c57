import csv
import io
import json

import geopandas
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hf_lmtad
from hf_lmtad.corpus import to_trajectories
from hf_lmtad.output import require_format, write_csv, write_scores
from hf_lmtad.scoring.corpora import score_corpus
from hf_lmtad.scoring.results import Results, Verdicts

FORMULAS = ["=1+1", "+x", "-x", "@x", "-1+1"]
TEXTS = ["007", "-5", "</script>", 'a "b", c\nd', "東京"]


def made_up(points, **options):
    """A corpus, and its results in three tables. Point 1 of each is in a span, and a lone point is not scored."""
    corpus = hf_lmtad.load_corpus(pd.DataFrame(points), **options)
    trips = to_trajectories(corpus)
    score = np.where(trips.lengths > 1, -1.5, np.nan)
    status, category = (np.full(len(trips), word, object) for word in ("ok", "position"))
    verdicts = Verdicts(-score, score, score / -3, score / -1.5, status, score - 1, score, category)
    surprisal = np.where(np.isin(np.arange(len(trips.x)), trips.offsets), np.nan, 0.25)
    spans = {i: [{"start": 1, "end": 2, "kind": "jump", "text": "=a"}] for i in np.flatnonzero(trips.lengths > 1)}
    table = Results(trips, verdicts, surprisal, spans, {}, np.empty(len(trips), object)).to_table()
    return [table[:1], table[1:1], table[1:]], corpus


@pytest.fixture(scope="module")
def named():
    ids = [*np.repeat(FORMULAS + TEXTS, 3), "lone"]
    times = pd.date_range("2024-01-01", periods=len(ids), freq="1500ms", tz="UTC")
    return made_up({"trajectory_id": ids, "lon": -8 + np.arange(len(ids)) / 1e4, "lat": 41.0, "time": times})


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_parquet_and_json_lines_are_exact(named, tmp_path):
    expected = pa.concat_tables(named[0])
    write_scores(*named, tmp_path / "scores.PARQUET")
    assert pq.read_table(tmp_path / "scores.PARQUET").to_pylist() == expected.to_pylist()
    write_scores(*named, tmp_path / "scores.jsonl")
    rows = [strict_json(line) for line in (tmp_path / "scores.jsonl").read_text().splitlines()]
    timed = [row | {name: pd.Timestamp(row[name]) for name in ("start_time", "end_time")} for row in rows]
    assert timed == expected.to_pylist()
    assert {row["trajectory_id"] for row in rows} == {*FORMULAS, *TEXTS, "lone"}


def test_csv_holds_no_formula(named, tmp_path, capsys):
    write_scores(*named, tmp_path / "scores.csv")
    write_scores(*named, "-")
    text = (tmp_path / "scores.csv").read_text(encoding="utf-8")
    assert capsys.readouterr().out == text
    rows = {row["trajectory_id"]: row for row in csv.DictReader(io.StringIO(text))}
    assert rows.keys() == {*(f"'{formula}" for formula in FORMULAS), *TEXTS, "lone"}
    assert (rows["007"]["score"], rows["007"]["reason"], rows["lone"]["score"]) == ("-1.5", "'=a", "")
    assert strict_json(rows["007"]["surprisal"]) == [None, 0.25, 0.25]
    (span,) = strict_json(rows["007"]["spans"])
    assert span.items() >= {"start": 1, "end": 2, "kind": "jump", "text": "=a"}.items()


def test_write_csv_guards_names_and_mixed_columns(tmp_path):
    write_csv(pd.DataFrame({"=name": [" =1", 3], "value": [-2.5, np.nan]}), tmp_path / "table.csv")
    with open(tmp_path / "table.csv") as file:
        assert list(csv.reader(file)) == [["'=name", "value"], ["' =1", "-2.5"], ["3", ""]]


def test_geojson_opens_in_gdal_and_is_cut_at_180(tmp_path):
    points = {"trajectory_id": list("aabcc"), "lon": [10, 10.1, 20, 179.9, -179.7], "lat": [1, 2, 3, 4, 8.0]}
    write_scores(*made_up(points), tmp_path / "scores.geojson")
    features = geopandas.read_file(tmp_path / "scores.geojson")
    assert features.geometry.to_wkt(rounding_precision=6).tolist() == [
        "LINESTRING (10 1, 10.1 2)",
        "POINT (20 3)",
        "MULTILINESTRING ((179.9 4, 180 5), (-180 5, -179.7 8))",
    ]
    assert features["span_kind"].fillna("").tolist() == ["jump", "", "jump"]


@pytest.mark.parametrize("per_point", [False, True])
def test_places_without_positions_have_null_geometry(per_point, tmp_path):
    visits = {"user_id": "u", "place": ["home", "pub"], "time": ["2024-01-01 08:00", "2024-01-03 08:00"]}
    write_scores(*made_up(visits), tmp_path / "days.geojson", per_point)
    features = strict_json((tmp_path / "days.geojson").read_text())["features"]
    assert [feature["geometry"] for feature in features] == [None] * (2 if per_point else 3)


def test_metres_are_refused_before_scoring(tmp_path):
    _, corpus = made_up({"trajectory_id": "a", "x": [1000, 2000], "y": 5000}, crs="metres")
    with pytest.raises(hf_lmtad.InputError, match="plain metres"):
        write_scores(map(pytest.fail, ["scored"]), corpus, tmp_path / "scores.geojson")


def test_points_carry_their_span(named, tmp_path):
    write_scores(*named, tmp_path / "points.geojson", per_point=True)
    points = geopandas.read_file(tmp_path / "points.geojson").sort_values("row")
    assert points["span_kind"].fillna("").tolist() == ["", "jump", ""] * 10 + [""]
    assert points.geometry.x.tolist() == pytest.approx(-8 + np.arange(31) / 1e4, abs=1e-9)


@pytest.mark.parametrize(("detect", "data"), [("detect_routes", "city"), ("detect_days", "town")])
def test_points_join_back_to_shuffled_input(detect, data, request, tmp_path):
    detect = request.getfixturevalue(detect)
    given = request.getfixturevalue(data)[:2000].sample(frac=1, random_state=0, ignore_index=True)
    corpus = hf_lmtad.load_corpus(given, like=detect.cut)
    write_scores(score_corpus(detect.detector, corpus), corpus, tmp_path / "points.parquet", per_point=True)
    points = pd.read_parquet(tmp_path / "points.parquet").set_index("row").sort_index()
    assert points[["user_id", "lat", "lon"]].to_numpy().tolist() == given[["user_id", "lat", "lon"]].to_numpy().tolist()
    for result in detect.score(given).itertuples():
        np.testing.assert_allclose(points["surprisal"][result.rows], result.surprisal)


@pytest.mark.parametrize("suffix", ["parquet", "csv", "jsonl", "geojson"])
def test_a_failure_leaves_the_earlier_file(suffix, named, tmp_path):
    def failing():
        yield named[0][0]
        raise KeyboardInterrupt

    out = tmp_path / f"scores.{suffix}"
    out.write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        write_scores(failing(), named[1], out)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_other_formats_are_refused():
    with pytest.raises(hf_lmtad.InputError, match=r"\.parquet"):
        require_format("scores.xlsx")

"""Input past a limit is refused in one line; input within it is read."""

import gzip
import json
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest

from hf_lmtad.corpus import Cut, from_records, load_corpus
from hf_lmtad.errors import InputError
from hf_lmtad.reading.limits import MAX_LINE_BYTES

NESTED = "[" * 50_000 + "]" * 50_000


def track(points):
    return {"lat": np.linspace(41, 42, points), "lon": np.full(points, 8.0)}


@pytest.mark.parametrize(
    "count",
    [
        lambda record: load_corpus(pd.DataFrame(record))[0]["n_points"],
        lambda record: load_corpus([record])[0]["n_points"],
        lambda record: len(from_records([record], Cut()).x),
    ],
    ids=["rows", "lists", "dict"],
)
def test_points_of_one_id(monkeypatch, count):
    monkeypatch.setattr("hf_lmtad.reading.limits.MAX_TRACK_POINTS", 4)
    assert count(track(4)) == 4
    with pytest.raises(InputError, match="over 4 points"):
        count(track(5))


def test_a_long_polyline_is_read(tmp_path):
    pairs = np.column_stack([np.full(100_000, 8.0), np.linspace(41, 42, 100_000)]).tolist()
    (tmp_path / "a.csv").write_text(f'TRIP_ID,POLYLINE\n1,"{json.dumps(pairs)}"\n')
    assert list(load_corpus(tmp_path / "a.csv")["n_points"]) == [100_000]


def test_long_lists_are_read_a_few_rows_at_a_time(monkeypatch):
    monkeypatch.setattr("hf_lmtad.reading.reader._BATCH_BYTES", 100)
    assert list(load_corpus([track(n) for n in (9, 1, 7)])["row"]) == [[0] * 9, [1], [2] * 7]


@pytest.mark.parametrize(
    ("name", "form"), [("a.csv.gz", "lat,lon,note\n1,2,%s\n"), ("a.jsonl.gz", '{"lat": 1, "lon": 2, "note": "%s"}\n')]
)
def test_line_length(tmp_path, name, form):
    (tmp_path / name).write_bytes(gzip.compress((form % ("x" * 3 * MAX_LINE_BYTES)).encode(), 1))
    with pytest.raises(InputError, match="over 32,000,000 bytes"):
        load_corpus(tmp_path / name)


def test_columns(tmp_path):
    (tmp_path / "a.csv").write_text("lat,lon" + ",a" * 50_000 + "\n1,2\n")
    with pytest.raises(InputError, match="over 5,000 columns"):
        load_corpus(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", NESTED),
        ("a.jsonl", f'{{"lat": {NESTED}, "lon": {NESTED}}}'),
        ("a.jsonl", '{"lat": [[41, 42], [43, 44]], "lon": [[8, 8], [9, 9]]}'),
        ("a.csv", f'POLYLINE\n"{NESTED.replace("[]", "[1]")}"\n'),
        ("a.geojson", f'{{"type": "FeatureCollection", "features": {NESTED}}}'),
        ("a.gpx", '<gpx version="1.1">' + "<trk>" * 50_000 + "</trk>" * 50_000 + "</gpx>"),
    ],
    ids=lambda value: value[:12],
)
def test_nesting(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=r"cannot read|lists of lists|pairs|no tracks"):
        load_corpus(tmp_path / name)


def peak_bytes_of_refusal(path, cause):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=cause):
            load_corpus(path)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["a.zip", "a.kmz", "a.xlsx"])
def test_a_zip_that_unpacks_too_far_is_not_unpacked(tmp_path, name):
    with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("a.csv", bytes(60_000_000))
    assert peak_bytes_of_refusal(tmp_path / name, "unpacks to 60,000,000 bytes") < 1_000_000


def test_zips_of_too_many_files_or_of_zips(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in "abc":
            archive.writestr(f"{name}.zip", "PK")
    with pytest.raises(InputError, match="unpack"):
        load_corpus(tmp_path / "a.zip")
    monkeypatch.setattr("hf_lmtad.reading.limits.MAX_ZIP_FILES", 2)
    with pytest.raises(InputError, match="in 3 files"):
        load_corpus(tmp_path / "a.zip")


def test_a_json_object_is_given_up_at_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("hf_lmtad.reading.json_records._CHUNK_CHARS", 1000)
    monkeypatch.setattr("hf_lmtad.reading.json_records.MAX_LINE_BYTES", 10_000)
    (tmp_path / "a.json").write_text('{"lat": [' + "41.5," * 2_000_000 + "1]}")
    assert peak_bytes_of_refusal(tmp_path / "a.json", "over 10,000 bytes") < 1_000_000


@pytest.mark.parametrize("wrap", ['{{"a": {}}}', '{{"a": [{}]}}'])
def test_json_depth(tmp_path, wrap):
    text = '{"lat": 41, "lon": 8}'
    for depth in range(1, 40):
        text = wrap.format(text)
        (tmp_path / "a.json").write_text(text)
        if depth == 14:
            assert load_corpus(tmp_path / "a.json")[0]["lat"] == [41]
    with pytest.raises(InputError, match="over 32 levels"):
        load_corpus(tmp_path / "a.json")

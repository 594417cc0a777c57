import numpy as np
import openpyxl
import pandas as pd
import pyogrio
import pytest

import hf_lmtad
from hf_lmtad.cli import main
from hf_lmtad.cli.findings import print_findings
from hf_lmtad.review import findings_table, read_reviewed, with_verdicts, write_findings

NOON = pd.Timestamp("2024-03-01 12:00", tz="UTC")
METRE = 1 / 111_195  # in degrees of latitude


def span(kind="long_stop", start=10, end=20, day=0, north_m=0, **other):
    """Points are a minute apart."""
    start_time, end_time = (NOON + pd.Timedelta(days=day, minutes=point) for point in (start, end - 1))
    return {
        **{"start": start, "end": end, "kind": kind, "text": f"a {kind}", "category": "behaviour"},
        **{"score": 5.0, "p_value": 0.01, "start_time": start_time, "end_time": end_time},
        **{"lat": 40.7 + north_m * METRE, "lon": -74.01, "x": None, "y": None},
    } | other


def result(*spans, user="ferry", trip="#1"):
    return {"trajectory_id": f"{user}{trip}", "user_id": user, "spans": list(spans)}


def judged(results, reviewed):
    return findings_table(results, reviewed=read_reviewed(reviewed))


def lmtad(*arguments):
    main([*map(str, arguments), "--quiet"])


def test_spans_of_one_stretch_are_one_finding():
    spike = span("jump", 12, 13, category="position", score=9.0)
    findings = findings_table(
        [result(spike, span(), span("slow", 8, 22, score=4.0), span("silence", 40, 41, score=3.0))]
    )
    assert findings["kind"].tolist() == ["long_stop", "silence", "jump"]
    stop = findings.iloc[0]
    assert (stop.other_kinds, stop.text, stop.start_time) == ("slow", "A long_stop. A slow", span()["start_time"])


def test_ids_follow_the_mover_and_the_stretch_not_the_file():
    def ids(*results):
        return findings_table(results)["finding_id"].tolist()

    assert ids(result(span())) == ids(result(span(score=1.0) | {"start": 3, "end": 13}, trip="#7"))
    untimed = span(start_time=None, end_time=None)
    distinct = [result(span()), result(span()), result(span(), user="tug"), result(span(day=1)), result(span("slow"))]
    assert len(set(ids(*distinct, result(untimed), result(untimed, trip="#2")))) == 7
    assert ids(result(untimed)) != ids(result(untimed, trip="#2"))


def test_only_the_same_mover_kind_and_place_are_muted():
    reviewed = findings_table([result(span())]).assign(verdict="dismissed", note="its berth")
    later = {
        "#same": result(span()),
        "#repeat": result(span(day=1, north_m=450)),
        "#elsewhere": result(span(day=2, north_m=550)),
        "#kind": result(span("silence", day=3)),
        "#mover": result(span(day=4), user="tug"),
    }
    findings = judged([one | {"trajectory_id": name} for name, one in later.items()], reviewed)
    verdicts = dict(zip(findings["trajectory_id"], findings["verdict"], strict=True))
    assert verdicts == dict.fromkeys(later, "") | {"#same": "dismissed", "#repeat": "muted"}
    assert findings["note"].tolist() == ["", "", "", "its berth", ""]  # those set aside come last
    assert findings["repeat_of"].iloc[-1] == reviewed["finding_id"][0]


def test_a_dismissal_lasts_through_each_days_table_until_it_is_withdrawn():
    first = findings_table([result(span())]).assign(verdict="dismissed")
    second = judged([result(span(day=1))], first)
    assert judged([result(span(day=2))], second)["verdict"].tolist() == ["muted"]
    withdrawn = pd.concat([first.assign(verdict="confirmed"), second])
    assert judged([result(span(day=2))], withdrawn)["verdict"].tolist() == [""]
    confirmed = pd.concat([first, second.assign(verdict="confirmed")])
    assert judged([result(span(day=1))], confirmed)["verdict"].tolist() == ["confirmed"]


def test_a_verdict_follows_a_stretch_whose_ends_have_moved():
    reviewed = findings_table([result(span())]).assign(verdict="confirmed", note="aground")
    assert judged([result(span(start=11, end=22))], reviewed).loc[0, ["verdict", "note"]].tolist() == [
        "confirmed",
        "aground",
    ]
    assert judged([result(span(start=18, end=30))], reviewed)["verdict"].tolist() == [""]


@pytest.mark.parametrize("user", ["007", "1372636858620000589", "=cmd|x", "Ærø"])
@pytest.mark.parametrize("name", ["semicolons.csv", "sheet.xlsx", "layer.geojson"])
def test_a_resaved_table_gives_the_same_verdicts(user, name, tmp_path):
    write_findings(findings_table([result(span(), user=user)]), tmp_path / "findings.csv")
    sheet = pd.read_csv(tmp_path / "findings.csv")  # which, like a spreadsheet, reads 007 as 7
    sheet = sheet.assign(verdict=" Dismissed", note='fine; see "log"\nof Zoë', mine=1)
    sheet = sheet.rename(columns={"note": "Note", "finding_id": 'ï»¿"finding_id"'})
    if user.isdigit():
        sheet["user_id"] = f"{int(user):.5G}"
    sheet[["start_time", "end_time"]] = "01.03.2024 12:10"
    if name.endswith(".csv"):
        sheet.to_csv(tmp_path / name, sep=";", decimal=",", encoding="utf-8-sig", lineterminator="\r\n", index=False)
    elif name.endswith(".xlsx"):
        book = openpyxl.Workbook()
        for row in [sheet.columns, *sheet.astype(object).where(sheet.notna(), None).to_numpy()]:
            book.active.append(list(row))
        book.save(tmp_path / name)
    else:
        pyogrio.write_dataframe(sheet, tmp_path / name)
    findings = judged([result(span(), span(day=1, start=50, end=60), user=user)], tmp_path / name)
    assert findings["verdict"].tolist() == ["dismissed", "muted"]
    assert findings["note"][0] == 'fine; see "log"\nof Zoë'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("finding_id,note\na,b", "no verdict column"),
        ("finding_id,verdict\na,maybe", "'maybe'; write confirmed or dismissed"),
        ("finding_id;verdict;lat\na;dismissed;40.712.345", "decimal mark"),
    ],
)
def test_a_table_that_cannot_be_followed_is_refused(text, message, tmp_path):
    (tmp_path / "reviewed.csv").write_text(text)
    with pytest.raises(hf_lmtad.InputError, match=message):
        read_reviewed(tmp_path / "reviewed.csv")
    with pytest.raises(hf_lmtad.InputError, match="no such file"):
        read_reviewed("folder/absent")


def test_the_file_opens_as_points_with_local_times_and_no_formulas(tmp_path):
    findings = findings_table([result(span(), user="=1+1")]).assign(utc_offset_s=-18_000.0)
    write_findings(findings.assign(verdict="confirmed", note="-ve"), tmp_path / "findings.csv")
    layer = pyogrio.read_dataframe(tmp_path / "findings.csv", X_POSSIBLE_NAMES="lon", Y_POSSIBLE_NAMES="lat")
    assert (layer.geometry[0].x, layer.geometry[0].y) == (-74.01, 40.7)
    assert layer.loc[0, ["start_time", "user_id"]].tolist() == ["2024-03-01T07:10:00-05:00", "'=1+1"]
    assert read_reviewed(tmp_path / "findings.csv")["note"].tolist() == ["-ve"]
    write_findings(findings_table([]), tmp_path / "none.csv")
    assert list(pd.read_csv(tmp_path / "none.csv")) == list(pd.read_csv(tmp_path / "findings.csv"))
    assert read_reviewed(tmp_path / "none.csv").empty


def test_findings_of_a_file_lie_at_their_own_points_and_keep_their_ids(detect_routes, city):
    trips = city["trajectory_id"].unique()
    early, late = (city[city["trajectory_id"].isin(some)] for some in (trips[:200], trips[100:300]))
    findings, others = (detect_routes.findings(points, alert_rate=0.1) for points in (early, late))
    scores = detect_routes.score(early, alert_rate=0.1)
    assert set(findings["trajectory_id"]) == set(scores["trajectory_id"][scores["is_anomaly"]])
    for finding in findings.itertuples():
        own = early[early["trajectory_id"] == finding.trajectory_id]
        own = own[own["time"].between(finding.start_time, finding.end_time)]
        assert np.hypot(own["lat"] - finding.lat, own["lon"] - finding.lon).min() < 1e-9
    assert not findings["text"].str.contains("near ").any()  # the time and place have their own columns
    shared = [set(table["finding_id"][table["trajectory_id"].isin(trips[100:200])]) for table in (findings, others)]
    assert shared[0] == shared[1] != set()
    assert detect_routes.findings(early.groupby("trajectory_id").head(1)).empty


def test_an_episode_is_one_finding(detect_days, town):
    findings, scores = detect_days.findings(town), detect_days.score(town)
    episodes, found = detect_days.episodes(scores), findings[findings["kind"] == "episode"]
    assert len(episodes) > 0
    assert sorted(zip(found["user_id"], found["start_time"].dt.normalize(), strict=True)) == sorted(
        zip(episodes["user_id"], episodes["start"], strict=True)
    )
    lone_days = scores["trajectory_id"][scores["is_anomaly"] & ~scores["in_episode"]]
    assert set(findings["trajectory_id"][findings["kind"] != "episode"]) == set(lone_days)


def test_commands_apply_verdicts_and_never_write_over_them(route_model, city, tmp_path):
    data, out = tmp_path / "trips.csv", tmp_path / "found"
    city[city["trajectory_id"].isin(city["trajectory_id"].unique()[:120])].to_csv(data, index=False)
    scoring = ("score", route_model, data, "--alert-rate", 0.1, "--out", tmp_path / "scores.csv", "--findings")
    out.mkdir()
    lmtad(*scoring, out / "findings.csv")
    lmtad(*scoring, out / "findings.csv")
    pd.read_csv(out / "findings.csv").assign(assignee="night shift").to_csv(tmp_path / "shared.csv", index=False)
    with pytest.raises(SystemExit, match="already exists"):
        lmtad(*scoring, tmp_path / "shared.csv")
    typed = pd.read_csv(out / "findings.csv").assign(verdict="dismissed", note="seen")
    typed.to_csv(out / "findings.csv", index=False)
    with pytest.raises(SystemExit, match="already exists"):
        lmtad(*scoring, out / "findings.csv")
    lmtad(*scoring, tmp_path / "next.csv", "--reviewed", out / "findings.csv")
    assert pd.read_csv(tmp_path / "next.csv")["verdict"].tolist() == ["dismissed"] * len(typed)

    lmtad("scan", data, "--out", out, "--overwrite", "--size", "tiny", "--steps", 2, "--reviewed", out / "findings.csv")
    assert pd.read_csv(out / "earlier-verdicts.csv")["finding_id"].tolist() == typed["finding_id"].tolist()


def test_without_positions_a_repeat_has_the_same_place_or_words():
    def day(number, text):
        return result(span("unexpected", day=number, lat=None, lon=None, text=text))

    reviewed = findings_table([day(0, "no visits")]).assign(verdict="dismissed")
    assert judged([day(1, "no visits"), day(2, "a late start")], reviewed)["verdict"].tolist() == ["", "muted"]
    later = findings_table([day(1, "no visits"), day(2, "a late start")]).assign(place=["Pub", "Gym"])
    assert with_verdicts(later, read_reviewed(reviewed.assign(place="Gym")))["verdict"].tolist() == ["", "muted"]
    untimed = [result(span(start_time=None, end_time=None), trip=trip) for trip in ("#1", "#2")]
    reviewed = findings_table(untimed[:1]).assign(verdict="dismissed")
    assert judged(untimed, reviewed)["verdict"].tolist() == ["dismissed", "muted"]


def test_a_scans_printout_leads_with_behaviour_and_counts_the_rest(tmp_path, capsys):
    spikes = [result(span("impossible", category="position", score=99.0, day=day), user="tug") for day in range(40)]
    stops = [result(span(day=day), user="ferry") for day in range(3)] + [result(span("slow"), user="-barge")]
    write_findings(
        judged(spikes + stops, findings_table(stops[:1]).assign(verdict="dismissed")), tmp_path / "findings.csv"
    )
    (tmp_path / "movers.csv").write_text("user_id,score,p_value,category,position_score,position_p_value\n")
    (tmp_path / "events.csv").write_text("kind,score\n")
    print_findings(pd.DataFrame({"is_anomaly": [True] * 44, "score": 1.0}), tmp_path)
    printed = capsys.readouterr().out
    assert printed.index("  -barge#1") < printed.index("40 (impossible 40)") < printed.index("1 dismissed, and 2 muted")
    assert printed.count("tug") == 3 and "ferry" not in printed


def test_a_run_of_bad_fixes_is_one_finding():
    fixes = [span("jump", start, start + 1, category="position", north_m=start) for start in (8, 20, 5, 9)]
    run, lone = findings_table([result(*fixes)]).itertuples()
    assert (run.start_time, run.end_time, run.lat) == (fixes[2]["start_time"], fixes[3]["end_time"], fixes[0]["lat"])
    assert lone.start_time == fixes[1]["start_time"]

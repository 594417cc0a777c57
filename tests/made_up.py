"""A small harbour with scores made by hand, so that what a report should show is known."""

import json
import re

import numpy as np
import pandas as pd

import hf_lmtad
from hf_lmtad.corpus import to_trajectories
from hf_lmtad.report import Scored, Tables, write_page
from hf_lmtad.review import findings_table, read_reviewed
from hf_lmtad.scoring.results import whereabouts

FIRST_DAY = pd.Timestamp("2024-03-01 14:00", tz="UTC")
FIXES = 30
DEGREE_M = 111_195
MARKUP = ["</script><script>window.ran=1</script>", "<b>bold</b>", '<a href="x">link</a>', "<!--<script>", "&lt;%{x}"]
ODD = {
    "101-1": [("long_stop", 10, 14, 9.0)],
    "102-2": [("silence", 24, 27, 8.0), ("jump", 3, 4, 4.0)],
    "101-3": [("long_stop", 10, 14, 7.0)],
    "103-4": [("long_stop", 2, 6, 6.0)],
    "101-5": [("long_stop", 25, 29, 5.0)],
}


def crossings(days=range(8), ships=("101", "102", "103")):
    """Each ship sails north from New York's Lower Bay once a day, 300 m a minute. Trips are named SHIP-DAY."""
    minute = np.arange(FIXES)
    return pd.concat(
        pd.DataFrame(
            {
                "trajectory_id": f"{ship}-{day}",
                "mmsi": ship,
                "vessel_name": f"Gull {lane}",
                "time": FIRST_DAY + pd.to_timedelta(day * 1440 + lane * 60 + minute, "min"),
                "lat": 40.52 + minute * 300 / DEGREE_M,
                "lon": -74.05 + lane * 0.004 + 0.001 * np.sin(minute / 5 + day),
            }
        )
        for day in days
        for lane, ship in enumerate(ships)
    ).reset_index(drop=True)


def made_up_scores(corpus, odd, beyond_s=0, **columns):
    """`odd` gives some trajectory ids their spans, each as (kind, start, end, score)."""
    points = to_trajectories(corpus)
    rows = corpus.select_columns(["trajectory_id", "user_id", "start_time", "n_points"]).with_format("pandas")[:]
    spans = [
        [
            {"start": start, "end": end, "kind": kind, "text": f"{kind} in {name}", "score": score, "p_value": 0.01}
            | {"category": "position" if kind == "jump" else "behaviour"}
            | whereabouts(points, first + start, first + end - 1, beyond_s)
            for kind, start, end, score in odd.get(name, [])
        ]
        for name, first in zip(rows["trajectory_id"], points.offsets, strict=False)
    ]
    usual = {
        "end_time": rows["start_time"] + pd.Timedelta(minutes=FIXES - 1),
        "spans": spans,
        "score": [own[0]["score"] if own else 0.5 for own in spans],
        "behaviour_score": [own[0]["score"] if own else 0.5 for own in spans],
        "odd_kinds": [own[0]["kind"] if own else None for own in spans],
        "is_anomaly": [bool(own) for own in spans],
        "category": [own[0]["category"] if own else "behaviour" for own in spans],
        "surprisal": [np.ones(count) for count in rows["n_points"]],
    }
    return rows.assign(**usual | {"p_value": 0.01, "status": "ok"} | columns)


def write_made_up(path, points, odd, reviewed=None, basemap=False, columns=(), beyond_s=0, **load_options):
    """Gives the findings."""
    corpus = hf_lmtad.load_corpus(points, **load_options)
    scores, earlier = made_up_scores(corpus, odd, beyond_s, **dict(columns)), read_reviewed(reviewed)
    findings = findings_table(scores, corpus, earlier, positions=True)
    write_page(path, Scored(corpus, scores, 3.0, None), Tables(findings, earlier), basemap)
    return findings


def stored(path):
    return json.loads(re.search('<script id="contents" type="application/json">(.*?)</script>', path.read_text())[1])


def positions(steps, unit):
    return np.reshape(steps, (-1, 2)).cumsum(0) * unit

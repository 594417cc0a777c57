"""Movers and events: the ranks of planted cases, the Suez blockage, shuffled data and cost. Prints Markdown."""

import argparse
import runpy
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from transformers import pipeline

import hf_lmtad
from benchmarks.runs import launch
from benchmarks.tables import print_table
from hf_lmtad.corpus import load_corpus
from hf_lmtad.files import staged

PLANTED, SUEZ = ["cab-fleet", "harbour-meetings"], "suez"
GROUNDED_SHIP, DEALS, SHIFTS, COPIES = "235", 20, 3, 10
DAY = pd.Timedelta(days=1)
FLEET_STEPS = [
    *(f"hf_lmtad.fleet.surveying.{name}" for name in ("traces_of", "events_table")),
    *(f"hf_lmtad.scanning.{name}" for name in ("with_disruption_ids", "with_event_ids", "movers_table")),
    "hf_lmtad.scanning.write_fleet_files",
    "hf_lmtad.pipeline.movers_table",
]


@contextmanager
def fleet_clock() -> Iterator[list[float]]:
    """Collects the CPU seconds of each call to a step that only the fleet's tables need."""
    spent_s: list[float] = []

    def timed(step: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            started = time.process_time()
            answer = step(*arguments)
            spent_s.append(time.process_time() - started)
            return answer

        return call

    with ExitStack() as stack:
        for name in FLEET_STEPS:
            stack.enter_context(patch(name, timed(resolve_name(name))))
        yield spent_s


def scan_cost(source: Path, folder: Path) -> dict[str, float]:
    """Scans into `folder`, unless that has been done."""
    path = folder.with_suffix(".json")
    if not path.exists():
        started = time.process_time()
        with fleet_clock() as spent_s:
            hf_lmtad.scan(source, folder, overwrite=True, progress=False)
        with staged(path) as draft:
            pd.Series({"all": time.process_time() - started, "fleet": sum(spent_s)}).to_json(draft)
    all_s, fleet_s = pd.read_json(path, typ="series")[["all", "fleet"]]
    return {"scan, CPU s": all_s, "of which the fleet's": fleet_s, "added, %": 100 * fleet_s / (all_s - fleet_s)}


def suspects_by_chance(detect: Any, scores: pd.DataFrame, rng: np.random.Generator) -> float:
    """The share of movers with p below 0.01, when the trips are dealt out anew."""
    deals = [detect.movers(scores.assign(user_id=rng.permutation(scores["user_id"]))) for _ in range(DEALS)]
    return float((pd.concat(deals)["p_value"] < 0.01).mean())


def days_in(points: pd.DataFrame) -> int:
    return int(np.ceil((points["time"].max() - points["time"].min()) / DAY))


def with_days_shifted(points: pd.DataFrame, mover: str, rng: np.random.Generator) -> pd.DataFrame:
    """Each mover by its own number of days. What passes the end comes round to the start, so traffic stays as dense."""
    days, code = days_in(points), pd.factorize(points[mover])[0]
    start = points.groupby("trajectory_id")["time"].transform("min") if "trajectory_id" in points else points["time"]
    day = (start - start.min()) // DAY
    shift = (day + rng.integers(days, size=code.max() + 1)[code]) % days - day
    # What came round gets another name, or its mover would seem to leap at the seam.
    return points.assign(**{mover: 2 * code + (shift < 0)}, time=points["time"] + shift * DAY)


def copied(points: pd.DataFrame) -> pd.DataFrame:
    """One copy after another in time, with the same movers."""
    copies = [points.assign(time=points["time"] + k * days_in(points) * DAY) for k in range(COPIES)]
    if "trajectory_id" in points:
        copies = [own.assign(trajectory_id=own["trajectory_id"].astype(str) + f"/{k}") for k, own in enumerate(copies)]
    return pd.concat(copies, ignore_index=True)


def surveyed(detect: Any, points: pd.DataFrame) -> tuple[pd.Series, float]:
    """The disruptions' scores, and the CPU seconds of the fleet's steps."""
    with fleet_clock() as spent_s:
        scores, events = detect.scores_and_events(load_corpus(points, like=detect.cut))
        detect.movers(scores)
    return events["score"][events["kind"] == "disruption"], sum(spent_s)


def on_changed_data(detect: Any, points: pd.DataFrame, mover: str, rng: np.random.Generator) -> dict[str, float]:
    shifted = pd.concat([surveyed(detect, with_days_shifted(points, mover, rng))[0] for _ in range(SHIFTS)])
    found, whole_s = surveyed(detect, points)
    tenth = points[pd.factorize(points[mover])[0] % COPIES == 0]
    tenth_s = surveyed(detect, tenth)[1]
    return {
        "disruptions": len(found),
        "with days shifted": len(shifted) / SHIFTS,
        "their highest score": found.max(),
        "the highest with days shifted": shifted.max(),
        "times as long for ten times the movers": whole_s / tenth_s,
        "for ten times the days": surveyed(detect, copied(points))[1] / whole_s,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("bench", type=Path, help="the folder that holds the sets and their grade_fleet.py")
    parser.add_argument("suez", type=Path, help="suez_ships.csv")
    parser.add_argument("--sets", nargs="+", choices=[*PLANTED, SUEZ], default=[*PLANTED, SUEZ], help="to measure")
    parser.add_argument("--out", type=Path, default="runs/fleets", help="where scans are kept, and reused from")
    args = parser.parse_args()
    torch.set_num_threads(1)  # or a step's CPU time would take in that of other threads
    grade = runpy.run_path(str(args.bench / "grade_fleet.py"))["grade_fleet"]
    for name in args.sets:
        source, folder = args.suez if name == SUEZ else args.bench / name / "points.parquet", args.out / name
        figures, rng = scan_cost(source, folder), np.random.default_rng(0)
        detect = pipeline("trajectory-anomaly", model=str(folder / "model"))
        scores = pd.read_parquet(folder / "scores.parquet")
        figures["movers with p < 0.01 by chance, %"] = 100 * suspects_by_chance(detect, scores, rng)
        print(f"## {name}\n")
        if name == SUEZ:
            events = pd.read_csv(folder / "events.csv", index_col="event_id").query("kind == 'disruption'")
            events["has the grounded ship"] = events["user_ids"].str.contains(f'"{GROUNDED_SHIP}"')
            print_table("disruptions", events[["score", "start_time", "lat", "lon", "has the grounded ship", "text"]])
            points = pd.read_csv(source).rename(columns={"ais_pos_timestamp": "time"})
            points["time"] = pd.to_datetime(points["time"], dayfirst=True)
        else:
            print_table("planted", grade(source.parent, folder).set_index("kind")[["user_ids", "rank"]], decimals=0)
            points = pd.read_parquet(source)
        (mover,) = points.columns.intersection(["user_id", "MMSI", "ID"])
        figures |= on_changed_data(detect, points, mover, rng)
        print_table("figures", pd.Series(figures).rename_axis("figure").to_frame("value"), decimals=2)


if __name__ == "__main__":
    launch(main)

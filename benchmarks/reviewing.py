"""Whether findings keep their ids in overlapping exports, and how soon a large report opens. Prints Markdown."""

import argparse
import shutil
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright
from transformers import pipeline

from benchmarks.tables import print_table

LEFT_OUT = pd.Timedelta(days=2)  # from the end of one export, and from the start of the other
ALERT_RATES, OPENINGS = (0.01, 0.1), 5
AFTER_A_PAINT = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def kept_ids(detect: Any, fixes: pd.DataFrame, alert_rate: float) -> dict[str, Any]:
    """Of the findings of either export that begin and end inside the overlap, the shares that the other one has."""
    times = pd.to_datetime(fixes["BaseDateTime"], utc=True)
    start, end = times.min().floor("D") + LEFT_OUT, times.max().ceil("D") - LEFT_OUT
    exports = fixes[times < end], fixes[times >= start]
    found = [detect.findings(export, alert_rate=alert_rate) for export in exports]
    count = ids = verdicts = 0
    for own, other in ((0, 1), (1, 0)):
        inside = found[own][(found[own]["start_time"] >= start) & (found[own]["end_time"] < end)]
        reviewed = inside.assign(
            verdict="confirmed", note=inside["finding_id"]
        )  # the note says whose verdict came back
        again = detect.findings(exports[other], alert_rate=alert_rate, reviewed=reviewed)
        count += len(inside)
        ids += inside["finding_id"].isin(found[other]["finding_id"]).sum()
        verdicts += inside["finding_id"].isin(again["note"]).sum()
    return {"findings": count, "same id": ids / count, "verdict kept": verdicts / count}


def opening_s(report: Path) -> list[float]:
    """Each time in a new browser context, from asking for the file until its list and map are painted."""
    seconds = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(OPENINGS):
            with browser.new_context(offline=True, viewport={"width": 1440, "height": 900}) as context:
                page = context.new_page()
                started = time.perf_counter()
                page.goto(report.resolve().as_uri())
                page.wait_for_selector("#overlay .marker", state="attached")
                page.evaluate(AFTER_A_PAINT)
                seconds.append(time.perf_counter() - started)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ids", nargs=2, metavar=("MODEL", "AIS"), help="a model, and a week of AIS")
    parser.add_argument("--page", type=Path, metavar="REPORT")
    arguments = parser.parse_args()
    if arguments.ids:
        detect, fixes = pipeline("trajectory-anomaly", model=arguments.ids[0]), pd.read_csv(arguments.ids[1])
        figures = pd.DataFrame([kept_ids(detect, fixes, rate) for rate in ALERT_RATES], ALERT_RATES)
        print_table("Findings inside the overlap", figures.rename_axis("alert rate"), decimals=2)
    if arguments.page:
        seconds = opening_s(arguments.page)
        figures = {"MB": arguments.page.stat().st_size / 1e6, "median s": np.median(seconds), "slowest s": max(seconds)}
        print_table("Opening the page", pd.DataFrame([figures], [arguments.page.name]).rename_axis("page"), decimals=1)


if __name__ == "__main__":
    main()

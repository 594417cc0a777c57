"""One function for each command, over the library's own calls."""

import logging
from pathlib import Path
from typing import Any

lazy import pandas as pd
lazy import torch

import hf_lmtad
from hf_lmtad.errors import InputError
from hf_lmtad.files import require_other_file, staged
from hf_lmtad.output.destinations import is_figures, is_report, require_writable, staged_file
lazy from hf_lmtad.checkpoint import hub
lazy from hf_lmtad.checkpoint.loading import load_detector, load_model_and_tokenizer
lazy from hf_lmtad.cli.demo import run_demo
lazy from hf_lmtad.cli.findings import print_findings
lazy from hf_lmtad.cli.scoring import score_to_file
lazy from hf_lmtad.cli.tokenizing import save_tokenizer
lazy from hf_lmtad.monitor import feed
lazy from hf_lmtad.monitor.alerts import Alerts
lazy from hf_lmtad.output import write_csv
lazy from hf_lmtad.review import read_reviewed

logger = logging.getLogger(__name__)


def _shows_progress() -> bool:
    return logger.isEnabledFor(logging.INFO)


def _detector(model: str) -> Any:
    return load_detector(model, "cuda" if torch.cuda.is_available() else "cpu")


def _pipeline(model: str) -> Any:
    return hf_lmtad.TrajectoryAnomalyPipeline(*load_model_and_tokenizer(model))


def demo(**options: Any) -> None:
    run_demo(progress=_shows_progress(), **options)


def scan(data: str, out: Path, **options: Any) -> None:
    scores = hf_lmtad.scan(data, out, progress=_shows_progress(), **options)
    print_findings(scores, out, alert_rate=options.get("alert_rate"))
    print(f"\nOpen {out / 'report.html'}. For tomorrow's data: lmtad score {out / 'model'} DATA --out scores.csv")


def train(data: str, out: Path, **options: Any) -> None:
    logger.info("Saved %s", hf_lmtad.train(data, out, progress=_shows_progress(), **options))


def tokenizer(data: str, out: Path, **options: Any) -> None:
    save_tokenizer(data, out, **options)


def score(model: str, data: str, out: str, **options: Any) -> None:
    score_to_file(model, data, out, progress=_shows_progress(), **options)


def watch(
    model: str,
    state: Path | None = None,
    kinds: list[str] | None = None,
    alerts: bool = False,
    reviewed: list[str] | None = None,
    **options: Any,
) -> None:
    if reviewed and not alerts:
        raise InputError("--reviewed applies to findings; add --alerts")
    findings = Alerts(read_reviewed(reviewed)) if alerts else None
    feed.watch(hf_lmtad.Monitor(_detector(model).only(kinds), alerts=findings, **options), state, findings)


def report(model: str, data: str, out: Path, overwrite: bool = False, **options: Any) -> None:
    require_other_file(out, data)
    require_writable(out, is_report, overwrite)
    hf_lmtad.write_report(_pipeline(model), data, out, overwrite=overwrite, progress=_shows_progress(), **options)
    logger.info("Wrote %s", out)


def calibrate(**options: Any) -> None:
    logger.info("Saved %s", hf_lmtad.calibrate(**options))


def evaluate(model: str | None, data: str, out: Path | None = None, overwrite: bool = False, **options: Any) -> None:
    if out:
        require_other_file(out, data, options.get("labels", data))
        require_writable(out, is_figures, overwrite)
    result = hf_lmtad.evaluate(_pipeline(model) if model else None, data, progress=_shows_progress(), **options)
    print(result)
    if out:
        tables = {"overall": result.overall, "kind": result.by_kind, "user": result.by_user}
        with staged_file(out, is_figures, overwrite) as draft:
            write_csv(pd.concat(tables, names=["by", "name"]).reset_index(), draft)


def simulate(place: str, out: Path, overwrite: bool = False, **options: Any) -> None:
    if unfit := options.keys() & ({"trips"} if place == "town" else {"people", "days"}):
        raise InputError(f"--{min(unfit)} does not apply to the {place}")
    if out.suffix not in (".csv", ".parquet"):
        raise InputError("--out must end in .csv or .parquet")
    if out.exists() and not overwrite:
        raise InputError(f"{out} already exists; choose another name or pass --overwrite")
    points = (hf_lmtad.simulate_town if place == "town" else hf_lmtad.simulate_city)(**options)
    with staged(out) as draft:
        (points.to_csv if out.suffix == ".csv" else points.to_parquet)(draft, index=False)
    logger.info("Wrote %s simulated points to %s", f"{len(points):,}", out)


def push(model: str, repo: str, **options: Any) -> None:
    commit = hub.push(_detector(model), repo, **options)
    print(commit.pr_url or commit.commit_url)

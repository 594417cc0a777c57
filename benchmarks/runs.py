"""One method trained once on one set. All that it makes is kept in its folder, so that work can be resumed."""

import argparse
import hashlib
import json
import logging
import pickle
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from transformers import pipeline

import hf_lmtad
from benchmarks.baselines.detector import MODELS, Baseline
from benchmarks.baselines.training import Budget
from hf_lmtad.corpus import load_corpus
from hf_lmtad.errors import InputError
from hf_lmtad.files import staged

logger = logging.getLogger(__name__)

METHODS = ["default", "paper", *MODELS]


@dataclass(frozen=True)
class Run:
    set_folder: Path
    method: str  # one of METHODS, or paper-FIELD for the paper recipe on another field of a routine
    seed: int
    training_file: Path
    budget: Budget  # for a neural baseline
    recipe_minutes: float | None

    @property
    def folder(self) -> Path:
        return self.set_folder / f"{self.method}-{self.seed}"

    @cached_property
    def record(self) -> dict[str, Any]:
        """How training went. Trains, unless that has been done."""
        path = self.folder / "training.json"
        if not path.exists():
            record = self._train() | {"data_sha256": _digest(self.training_file)}
            with staged(path) as draft:
                draft.write_text(json.dumps(record, indent=2))
        record = json.loads(path.read_text())
        if record["data_sha256"] != _digest(self.training_file):
            raise InputError(f"{self.folder} was trained on other data; delete it or choose another --out")
        return record

    @cached_property
    def detector(self) -> Any:
        if self.method in MODELS:
            return pickle.loads((self.folder / "model.pickle").read_bytes())
        return pipeline("trajectory-anomaly", model=str(self.folder / "model"))

    def cached(self, name: str, compute: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        """A table that is computed once for this run's model."""
        logger.info("%s: %s (trained for %.0f s)", self.folder, name, self.record["seconds"])
        path = self.folder / f"{name}.parquet"
        if not path.exists():
            with staged(path) as draft:
                compute().to_parquet(draft)
        return pd.read_parquet(path)

    def scores(self, test_file: Path) -> pd.DataFrame:
        return self.cached("scores", lambda: self.detector.score(load_corpus(test_file, like=self.detector.cut)))

    def _train(self) -> dict[str, Any]:
        logger.info("%s: training", self.folder)
        for stale in self.folder.glob("*.parquet"):
            stale.unlink()
        started, cpu_started = time.perf_counter(), time.process_time()
        if self.method in MODELS:
            baseline = Baseline(self.method, load_corpus(self.training_file), self.budget, self.seed)
            with staged(self.folder / "model.pickle") as draft:
                draft.write_bytes(pickle.dumps(baseline))
        else:
            recipe, *predict = self.method.split("-")
            hf_lmtad.train(
                self.training_file,
                self.folder / "model",
                recipe=recipe,
                seed=self.seed,
                minutes=self.recipe_minutes,
                predict=predict or None,
                overwrite=True,
            )
        seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started
        return {"seconds": seconds, "cpu_seconds": cpu_seconds, "threads": torch.get_num_threads()}


def parser_for(description: str | None, out: str, methods: Sequence[str] = METHODS) -> argparse.ArgumentParser:
    """The options that every comparison takes."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--methods", nargs="+", choices=methods, default=methods, help="the methods to compare")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0], help="figures are means over these")
    parser.add_argument("--minutes", type=_positive, default=5, help="training time of a neural baseline")
    parser.add_argument("--cpu-time", action="store_true", help="count --minutes in CPU time, for a busy machine")
    parser.add_argument("--recipe-minutes", type=_positive, help="training time of a recipe, if not its own choice")
    parser.add_argument("--out", type=Path, default=out, help="where runs are kept; those already there are reused")
    return parser


def planned(args: argparse.Namespace, set_folder: Path, training_file: Path) -> list[Run]:
    budget = Budget(60 * args.minutes, args.cpu_time)
    return [
        Run(set_folder, method, seed, training_file, budget, args.recipe_minutes)
        for method in args.methods
        for seed in args.seeds
    ]


def launch(main: Callable[[], None]) -> None:
    """Run a command, with progress on stderr and one line for a problem that the user can put right."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("benchmarks").setLevel(logging.INFO)
    try:
        main()
    except (InputError, FileNotFoundError) as error:
        raise SystemExit(f"error: {error}") from None


def _positive(text: str) -> float:
    if not float(text) > 0:
        raise argparse.ArgumentTypeError("must be above 0")
    return float(text)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

"""Store a tiny checkpoint of each kind, with a corpus, its scores and a monitor's state, for later releases to open.

Run it once for each new format version, and leave the folders of released versions as they are.
"""

import json
import shutil
import tempfile
from pathlib import Path

import pandas as pd
from transformers import pipeline

import hf_lmtad
from hf_lmtad.checkpoint.storage import FORMAT_VERSION
from hf_lmtad.model.network import SIZES, Size

FOLDER = Path(__file__).parents[1] / "tests" / "stored" / f"v{FORMAT_VERSION}"
STATES = FOLDER.with_name(f"monitor-v{FORMAT_VERSION}")
STORED_TRAJECTORIES, LIVE_POINTS = 12, 80
RESULTS = ["trajectory_id", "status", "perplexity", "score", "p_value", "is_anomaly"]


def main() -> None:
    FOLDER.mkdir(parents=True)
    STATES.mkdir()
    open_trajectories = {}
    SIZES["stored"] = Size(layers=1, heads=2, width=16, learning_rate=1e-2)
    for kind, points in (("route", hf_lmtad.simulate_city(300)), ("routine", hf_lmtad.simulate_town(8, 40))):
        corpus = hf_lmtad.load_corpus(points.drop(columns="label"))
        corpus.select(range(STORED_TRAJECTORIES)).save_to_disk(FOLDER / f"{kind}-corpus")
        for recipe in ("default", "paper"):
            name = f"{kind}-{recipe}"
            rate = 0.2 if recipe == "default" else None  # so that some of the few trajectories are flagged
            model = hf_lmtad.train(corpus, FOLDER / name, recipe=recipe, size="stored", steps=200, alert_rate=rate)
            scores = pipeline("trajectory-anomaly", model=str(model)).score(FOLDER / f"{kind}-corpus")
            scores[RESULTS].to_csv(FOLDER / f"{name}.csv", index=False)
        open_trajectories[kind] = store_state(kind, points.drop(columns="label")[:LIVE_POINTS])
    store_scan()
    (STATES / "expected.json").write_text(json.dumps(open_trajectories, indent=1) + "\n")


def store_scan() -> None:
    """Its scores of the stored corpus are the scan's own."""
    points = hf_lmtad.simulate_city(300).drop(columns="label")
    with tempfile.TemporaryDirectory() as folder:
        scores = hf_lmtad.scan(points, folder, size="stored", steps=200, alert_rate=0.2)
        shutil.copytree(Path(folder, "model"), FOLDER / "route-scan")
    scores[RESULTS][:STORED_TRAJECTORIES].to_csv(FOLDER / "route-scan.csv", index=False)


def store_state(kind: str, points: pd.DataFrame) -> dict[str, tuple[int, float]]:
    """Half of the points go into the first line, and the rest into a line of changes. Returns what is open."""
    monitor = pipeline("trajectory-anomaly", model=str(FOLDER / f"{kind}-default")).monitor(idle="never")
    monitor.update(points[: len(points) // 2])
    journal = monitor.journal(STATES / f"{kind}.json")
    monitor.update(points[len(points) // 2 :])
    journal.save()
    return {result["trajectory_id"]: (result["n_points"], result["perplexity"]) for result in monitor.finish_all()}


if __name__ == "__main__":
    main()

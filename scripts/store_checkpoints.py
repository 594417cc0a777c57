"""Store a tiny checkpoint of each kind, with a corpus and its scores, for the tests of later releases to open.

Run it once for each new format version, and leave the folders of released versions as they are.
"""

from pathlib import Path

from transformers import pipeline

import hf_lmtad
from hf_lmtad.checkpoint.storage import FORMAT_VERSION
from hf_lmtad.model.network import SIZES, Size

FOLDER = Path(__file__).parents[1] / "tests" / "stored" / f"v{FORMAT_VERSION}"
RESULTS = ["trajectory_id", "status", "perplexity", "score", "p_value", "is_anomaly"]


def main() -> None:
    FOLDER.mkdir(parents=True)
    SIZES["stored"] = Size(layers=1, heads=2, width=16, learning_rate=1e-2)
    for kind, points in (("route", hf_lmtad.simulate_city(300)), ("routine", hf_lmtad.simulate_town(8, 40))):
        corpus = hf_lmtad.load_corpus(points.drop(columns="label"))
        corpus.select(range(12)).save_to_disk(FOLDER / f"{kind}-corpus")
        for recipe in ("default", "paper"):
            name = f"{kind}-{recipe}"
            rate = 0.2 if recipe == "default" else None  # so that some of the few trajectories are flagged
            model = hf_lmtad.train(corpus, FOLDER / name, recipe=recipe, size="stored", steps=200, alert_rate=rate)
            scores = pipeline("trajectory-anomaly", model=str(model)).score(FOLDER / f"{kind}-corpus")
            scores[RESULTS].to_csv(FOLDER / f"{name}.csv", index=False)


if __name__ == "__main__":
    main()

"""Train the bundled demo model on the simulated town, and copy its card to model_cards/."""

import shutil
from pathlib import Path

import hf_lmtad
from hf_lmtad.checkpoint.loading import load_detector
from hf_lmtad.checkpoint.storage import seal, summary_of, write_checkpoint

ROOT = Path(__file__).parents[1]


def main() -> None:
    visits = hf_lmtad.simulate_town().drop(columns="label")
    folder = hf_lmtad.train(visits, ROOT / "hf_lmtad" / "demo_model", overwrite=True)
    detector = load_detector(folder)
    detector.calibration.is_demo = True
    seal(detector, summary_of(detector))
    write_checkpoint(detector, folder)
    shutil.copy(folder / "README.md", ROOT / "model_cards" / "demo-town.md")


if __name__ == "__main__":
    main()

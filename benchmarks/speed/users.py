"""What training and scoring cost as a simulated town grows from 1,000 users to 100,000."""

import tempfile
from functools import partial

from transformers import pipeline

import hf_lmtad
from benchmarks.speed.measuring import cost_of, seconds_of

UPDATES, DAYS_SCORED = 100, 5000


def main() -> None:
    for people, days in ((1000, 60), (100_000, 7)):
        # Past 10,000 people the town has more venues, whose cost would hide that of the users.
        visits = hf_lmtad.simulate_town(people, days)[["user_id", "time", "place"]]
        corpus = hf_lmtad.load_corpus(visits)
        with tempfile.TemporaryDirectory() as folder:
            cost = cost_of(partial(hf_lmtad.train, corpus, folder, steps=UPDATES, overwrite=True, progress=False))
            detect = pipeline("trajectory-anomaly", model=folder)
            detect.score(some := corpus.select(range(DAYS_SCORED)))
            day_us = 1e6 * seconds_of(partial(detect.score, some)) / DAYS_SCORED
        print(
            f"{people:,} users: {UPDATES} updates and calibration take {cost.seconds:.0f} s and {cost.peak_mb:.0f} MB;"
            f" {detect.model.num_parameters():,} parameters; scoring takes {day_us:.0f} µs a day"
        )


if __name__ == "__main__":
    main()

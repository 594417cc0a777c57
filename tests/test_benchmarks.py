import json
import math
import sys
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks import agents, behaviour, detection, porto, prefixes
from benchmarks.baselines import autoencoders
from benchmarks.baselines.counting import MARKOV_PRIOR, CellCounts, MarkovChain, UserCounts
from benchmarks.baselines.tokens import END, Sequences
from benchmarks.baselines.training import Budget, train_autoencoder
from hf_lmtad.corpus import load_corpus
from hf_lmtad.errors import InputError
from hf_lmtad.simulation import simulate_city, simulate_town

GRADER = """
import pandas as pd

def grade(folder, scores, column="score"):
    table = pd.read_parquet(folder / "truth.parquet").merge(scores)
    figures = {"pr_auc": (column, "mean"), "false_alarms": ("is_anomaly", "mean"), "spanned": ("is_anomaly", "mean")}
    return table.groupby("kind").agg(**figures).astype(float)
"""


def sequences(rows, users=None):
    user = np.array(users or [0] * len(rows))
    return Sequences(np.concatenate(rows), np.array([len(row) for row in rows]), user, 0 * user)


def run(command, *arguments, monkeypatch):
    monkeypatch.setattr("sys.argv", ["benchmark", *map(str, arguments)])
    command.main()


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench")
    (folder / "city").mkdir()
    points = simulate_city(300, anomaly_share=0.1)
    is_test = points.trajectory_id > "trip-200"
    points[~is_test].to_parquet(folder / "city/train.parquet")
    points[is_test].to_parquet(folder / "city/test.parquet")
    truth = points[is_test].groupby("trajectory_id").agg(kind=("label", "first")).reset_index()
    truth.to_parquet(folder / "city/truth.parquet")
    (folder / "grade.py").write_text(GRADER)
    return folder


@pytest.mark.parametrize("seed", range(5))
def test_counting_baselines_agree_with_counting_by_hand(seed):
    rng = np.random.default_rng(seed)
    training, test = ([[*rng.integers(2, 8, rng.integers(6)), END] for _ in range(10)] for _ in range(2))
    singles = Counter(token for row in training for token in row)
    pairs = Counter(pair for row in training for pair in zip([END, *row], row, strict=False))
    share = {token: (singles[token] + 1) / (singles.total() + 8) for token in range(8)}

    def surprisal(before, token):
        return -math.log((pairs[before, token] + MARKOV_PRIOR * share[token]) / (singles[before] + MARKOV_PRIOR))

    markov = [np.mean(list(map(surprisal, [END, *row], row, strict=False))) for row in test]
    rarest = [np.mean(sorted(-math.log(share[token]) for token in row)[-3:]) for row in test]
    assert MarkovChain(sequences(training), 8).score(sequences(test))[0] == pytest.approx(markov)
    assert CellCounts(sequences(training), 8).score(sequences(test))[0] == pytest.approx(rarest)


@pytest.mark.parametrize("model", [UserCounts, MarkovChain])
def test_one_users_habit_is_odd_for_another(model):
    habits = [[2, 3, END], [4, 5, END]]
    own, swapped = model(sequences(habits * 20, [1, 2] * 20), 6).score(sequences(habits, [1, 1]))[0]
    assert swapped > own + 0.1


@pytest.mark.parametrize("model_type", [autoencoders.SAE, autoencoders.VSAE, autoencoders.GMVSAE])
def test_autoencoders_learn_routes(model_type, monkeypatch):
    ticks = iter(range(1000))
    monkeypatch.setattr(Budget, "clock", lambda self: next(ticks))
    routes = [[*range(2, 10), END], [*range(10, 15), END]]
    odd = [[2, 3, 4, 12, 6, 7, 8, 9, END], [14, 13, 12, 11, 10, END]]
    training = sequences(routes * 8)
    torch.manual_seed(0)
    model = model_type(training, 15)
    train_autoencoder(model, training, sequences(routes), Budget(25), seed=0)
    score, surprisal = model.score(sequences(routes + odd))
    assert roc_auc_score([0, 0, 1, 1], score) == 1 and surprisal[15:24].argmax() == 3
    assert model.score(sequences(odd[1:]))[0] == pytest.approx(score[3], rel=0.05)  # padding does not count


def test_paired_leads_find_the_worse_method():
    kinds = pd.Series(["odd"] * 100 + ["normal"] * 2000)
    noise, odd = np.random.default_rng(0).normal(size=len(kinds)), (kinds == "odd").to_numpy()
    scores = {"default": [noise + odd], "same": [noise + odd] * 2, "better": [noise + 2 * odd], "blind": [noise]}
    leads = detection.paired_leads(kinds, scores)["odd"]
    lead = average_precision_score(odd, noise + odd) - average_precision_score(odd, noise)
    assert leads["same"] == "+0.000 [+0.000, +0.000]" and leads["blind"].startswith(f"{lead:+.3f} [+")
    assert leads.str.contains("worse").to_dict() == {"same": False, "better": True, "blind": False}


def test_runs_are_reused_but_not_for_other_data(bench, tmp_path, monkeypatch, capsys):
    options = ("--methods", "markov", "counts", "--out", tmp_path)
    run(detection, bench, "--sets", "city", *options, monkeypatch=monkeypatch)
    printed = capsys.readouterr().out
    assert "| markov | 1 |" in printed

    monkeypatch.setattr("benchmarks.runs.Baseline", lambda *_: pytest.fail("trained again"))
    run(detection, bench, "--sets", "city", "--report-only", "--seeds", 0, 1, *options, monkeypatch=monkeypatch)
    assert capsys.readouterr().out == printed
    run(prefixes, bench / "city", "--kinds", "detour", *options, monkeypatch=monkeypatch)
    assert "| method | 20% |" in capsys.readouterr().out and (tmp_path / "city/prefixes.html").exists()

    with pytest.raises(InputError, match="trained on other data"):
        run(agents, bench / "city/test.parquet", *options[:-1], tmp_path / "city", monkeypatch=monkeypatch)


def test_table_2_keeps_busy_routes_and_tests_on_unseen_trips(tmp_path, monkeypatch, capsys):
    ends = [0] * 40 + [1] * 30 + [2] * 29
    lines = [np.linspace((-8.6, 41.15), (-8.62, 41.16 + 0.01 * end), 20).round(6).tolist() for end in ends]
    trips = pd.DataFrame({"TRIP_ID": range(99), "TIMESTAMP": 1372636853, "POLYLINE": map(json.dumps, lines)})
    trips.to_csv(tmp_path / "train.csv", index=False)
    corpus = load_corpus(tmp_path / "train.csv")
    assert sorted(int(corpus[int(i)]["trajectory_id"]) for i in porto.on_busy_routes(corpus, 30)) == list(range(70))

    run(
        porto,
        tmp_path / "train.csv",
        "--min-trips",
        30,
        "--methods",
        "markov",
        "--out",
        tmp_path,
        monkeypatch=monkeypatch,
    )
    assert "| markov |" + " 1.00 |" * 12 in capsys.readouterr().out
    training, test = (
        set(pd.read_parquet(tmp_path / name).trajectory_id.str.split("/").str[1])
        for name in ("train.parquet", "test.parquet")
    )
    assert len(training) == 56 and len(test) == 14 and not training & test


def test_table_1_labels_the_last_fortnight_of_the_named_agents(tmp_path, monkeypatch, capsys):
    visits = simulate_town(5, 100)
    skipped = (visits.user_id == "person-2") & (visits.place == "Workplace") & (visits.time.dt.day_of_year > 86)
    names = {"user_id": "UserId", "time": "CheckinTime", "place": "VenueType"}
    visits[~skipped][list(names)].rename(columns=names).to_csv(tmp_path / "checkins.tsv", sep="\t", index=False)
    options = (tmp_path / "checkins.tsv", "--methods", "markov", "--out", tmp_path)
    run(agents, *options, "--agents", "person-2", monkeypatch=monkeypatch)

    scores = pd.read_parquet(tmp_path / "markov-0/scores.parquet").query("user_id == 'person-2'")
    pr_auc = average_precision_score(np.arange(100) >= 86, scores.score)
    assert f"| {pr_auc:.2f} |\n| average |" in capsys.readouterr().out
    with pytest.raises(InputError, match="no agent"):
        run(agents, *options, monkeypatch=monkeypatch)


def test_counts_stand_in_for_the_model_in_the_behaviour_benchmark(bench, tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.behaviour.Settings", partial(behaviour.Settings, steps=1))
    monkeypatch.setattr("sys.path", list(sys.path))
    run(behaviour, bench, "--sets", "city", "--out", tmp_path, monkeypatch=monkeypatch)
    figures = pd.read_parquet(tmp_path / "city" / "behaviour-0.parquet").set_index(["figure", "column"])["value"]
    by_counts = figures["with counts"]
    assert by_counts["mean"] > by_counts["normal"] + 1  # this grader gives mean scores
    assert by_counts["mean"] != figures["behaviour_score", "mean"]
    assert figures["1 fix in 4", "scored"] == 1

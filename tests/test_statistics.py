import itertools

import numpy as np
import pytest

from hf_lmtad.model.windows import windows_of
from hf_lmtad.scoring import episodes, statistics
from hf_lmtad.scoring.calibration import calibrate
from hf_lmtad.scoring.corpora import parts_of
from hf_lmtad.scoring.rules import Channel

KINDS = np.array([statistics.SUM, statistics.MEAN, statistics.TOP, statistics.PEAKS, statistics.BURST, statistics.SUM])
KS = np.array([1, 1, 10, 2, 1])


def by_definition(values):
    def top(some, k):
        return sum(sorted([*some, *[0] * k])[-k:]) / k

    echoed = values + 0.3 * np.append(0, values[:-1])
    stretches = [values[a:b].sum() for a in range(len(values) + 1) for b in range(a, len(values) + 1)]
    return [values.sum(), values.mean(), top(values, 10), top(echoed, 2), max(stretches), values.sum()]


@pytest.mark.parametrize("seed", range(10))
def test_statistics_match_their_definitions_however_they_are_split(seed):
    rng = np.random.default_rng(seed)
    values, state = rng.normal(0, 3, rng.integers(2, 30)), statistics.new_state(1, 5, 6)
    for part in np.split(values, [rng.integers(len(values))]):
        _, totals = statistics.run(np.tile(part, (6, 1)), np.array([0, len(part)]), KINDS, KS, state)
    np.testing.assert_allclose(totals[0], by_definition(values))
    first, end = statistics.strongest_stretch(values)
    assert values[first:end].sum() == pytest.approx(totals[0, 4])


def test_windows_score_every_step_once():
    offsets = np.cumsum([0, *range(60)])
    starts, lengths, repeated = windows_of(offsets, 16, 8)
    scored = np.concatenate([np.arange(s + r, s + n) for s, n, r in zip(starts, lengths, repeated, strict=True)])
    assert scored.tolist() == list(range(offsets[-1]))
    assert lengths.max() == 16


def calibrated(values):
    channel = Channel("only", statistics.SUM, is_scaled=False, fenced=True)
    return calibrate([channel], values[:, None], values[:, None], np.arange(len(values) + 1), 0.01)


@pytest.mark.parametrize(("held_out", "has_flags"), [(98, False), (99, True), (999, True)])
def test_p_values_and_flags_are_conformal(held_out, has_flags):
    values = np.random.default_rng(0).permutation(held_out).astype(float)
    scores = np.array([-1, 5, 5.5, held_out - 10.5, held_out - 1, 1e6])
    calibration = calibrated(values)
    p_value, flag = calibration.judge(scores, np.empty(6, object), None, finished=True)
    expected = np.array([(1 + (values >= score).sum()) / (held_out + 1) for score in scores])
    np.testing.assert_allclose(p_value, expected)
    np.testing.assert_array_equal(flag, expected <= 0.01 if has_flags else np.nan)
    if has_flags:
        np.testing.assert_array_equal(flag, scores > calibration.score_threshold())


def test_anomalies_among_the_held_out_do_not_set_the_threshold():
    rng = np.random.default_rng(0)
    normal = rng.normal(10, 2, 2000)
    threshold = calibrated(np.append(normal, rng.normal(25, 2, 100))).score_threshold()
    assert threshold == pytest.approx(np.quantile(normal, 0.99), abs=0.3)


@pytest.mark.parametrize("count", [250, 2000])
@pytest.mark.parametrize("draw", ["normal", "exponential", "gumbel"])
def test_clean_data_keeps_its_alert_rate_whatever_its_tail(draw, count):
    sample = getattr(np.random.default_rng(0), draw)
    fresh = sample(scale=3, size=50_000)
    rates = [(fresh > calibrated(sample(scale=3, size=count)).score_threshold()).mean() for _ in range(30)]
    assert 0.005 < np.mean(rates) < 0.02


def test_someone_who_is_always_odd_has_not_changed():
    user, usual = np.repeat([0, 1], 400), np.random.default_rng(0).random(400)
    tempered = episodes._for_user(np.append(usual, usual**3), user)
    assert np.mean(usual**3 < 0.01) > 0.2
    assert np.mean(tempered[user == 1] < 0.01) < 0.1
    np.testing.assert_allclose(tempered[user == 0], usual, atol=0.02)


def test_episode_odds_equal_a_sum_over_all_paths():
    evidence, start, stay = np.array([-0.5, 3, 4, -0.6, 5, -0.6, -0.6]), 1e-4, 0.85
    chance = {(0, 0): 1 - start, (0, 1): start, (1, 0): 1 - stay, (1, 1): stay}
    weights = np.zeros((2, len(evidence)))
    for path in itertools.product((0, 1), repeat=len(evidence)):
        weight = (start / (1 - stay)) ** path[0] * np.prod([chance[pair] for pair in itertools.pairwise(path)])
        weights[path, range(len(path))] += weight * np.exp(evidence @ path)
    ours = episodes._log_odds(evidence, np.arange(7), np.array([0, 7]), start)
    np.testing.assert_allclose(ours, np.log(weights[1] / weights[0]), atol=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_parts_cover_the_rows_and_split_no_user(seed):
    rng = np.random.default_rng(seed)
    users = (np.arange(300) // 10 + (rng.random(300) < 0.02)).astype(str).astype(object)
    parts = parts_of(rng.integers(0, 9, 300), 100, users)
    assert np.concatenate([np.arange(300)[part] for part in parts]).tolist() == list(range(300))
    assert len(parts) > 3
    assert sum(len(set(users[part])) for part in parts) == len(set(users))

import itertools

import numpy as np
import pytest

from hf_lmtad.model.windows import windows_of
from hf_lmtad.recipes import folds
from hf_lmtad.recipes.base import POSITION, Statistic
from hf_lmtad.recipes.scales import HIGH_NATS, Scale, Tail
from hf_lmtad.scoring.allowance import fit_allowance
from hf_lmtad.scoring.calibration import Calibration, calibrate
from hf_lmtad.scoring.episodes import of_days
from hf_lmtad.scoring.held_out import HeldOut
from hf_lmtad.scoring.threads import parts_of


def two_highest(values):
    return sum(sorted([*values, 0, 0])[-2:]) / 2


DEFINITIONS = {
    folds.SUM: np.sum,
    folds.MEAN: np.mean,
    folds.HIGHEST: np.max,
    folds.TWO_HIGHEST: two_highest,
    folds.TWO_PEAKS: lambda values: two_highest(values + 0.3 * np.append(0, values[:-1])),
    folds.BURST: lambda values: max(
        values[a:b].sum() for a in range(len(values) + 1) for b in range(a, len(values) + 1)
    ),
}


@pytest.mark.parametrize("seed", range(10))
def test_folds_match_their_definitions_however_they_are_split(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(0, 3, rng.integers(2, 30))
    early, late = np.split(values, [rng.integers(len(values))])
    for how, definition in DEFINITIONS.items():
        state = np.zeros(1, folds.STATE)
        # An open step, however high, leaves no trace; and NaN is no evidence.
        folds.fold(how, np.append(early, 99), np.array([0, len(early) + 1]), state, True)
        value, peak = folds.fold(how, np.append(np.nan, late), np.array([0, len(late) + 1]), state, True)
        assert value[0] == pytest.approx(definition(values))
        assert peak[0] == pytest.approx(max(definition(values[:end]) for end in range(1, len(values) + 1)))
    if values.max() > 0:
        assert values[slice(*folds.strongest_stretch(values))].sum() == pytest.approx(DEFINITIONS[folds.BURST](values))


def test_windows_score_every_step_once():
    offsets = np.cumsum([0, *range(60)])
    starts, lengths, repeated = windows_of(offsets, 16, 8)
    scored = np.concatenate([np.arange(s + r, s + n) for s, n, r in zip(starts, lengths, repeated, strict=True)])
    assert scored.tolist() == list(range(offsets[-1]))
    assert lengths.max() == 16


def held_out(values, sizes=None):
    sizes = np.full((len(values), 3), np.nan) if sizes is None else sizes
    return HeldOut(values, values, sizes, np.ones(len(values), bool))


def calibrated(values):
    return calibrate([Statistic("only", Scale(), is_fenced=True)], held_out(values[:, None]), 0.01)


def flags(calibration, values, sizes=None):
    scores = calibration.score(values, held_out(values, sizes).sizes, finished=True)
    return calibration.judge(scores, np.empty(len(values), object), None, finished=True)


def test_a_tail_gives_the_log_of_rarity_but_makes_nothing_of_what_is_too_small():
    values = np.random.default_rng(0).exponential(2, 100_000)
    oddness = Tail(material=0, least_unit=0.1, most_unit=9).fit(values).oddness(np.array([6.0, 14.0]))
    np.testing.assert_allclose(oddness, [3, 7], atol=0.1)
    tiny = Tail(material=1, least_unit=0.5, most_unit=9).fit(values / 1000)
    assert tiny.oddness(values / 1000).max() < HIGH_NATS - 1


def test_long_trips_get_their_share_of_flags_and_no_more():
    rng = np.random.default_rng(0)

    def trips(count):
        chances = np.exp(rng.normal(3, 1, count))
        return rng.gumbel(np.log(chances))[:, None], np.log(chances)[:, None] * [1, np.nan, np.nan]

    calibration = calibrate([Statistic("only", Scale())], held_out(*trips(3000)), 0.05)
    values, sizes = trips(50_000)
    by_length = flags(calibration, values, sizes)[1][np.argsort(sizes[:, 0])]
    assert all(0.03 < fifth.mean() < 0.07 for fifth in np.split(by_length, 5))
    assert by_length[-1000:].mean() < 0.12
    assert (values[:, 0] > np.quantile(values, 0.95))[np.argsort(sizes[:, 0])][-1000:].mean() > 0.2


def test_decisive_values_are_flagged_outside_the_alert_rate_and_kinds_get_all_of_it():
    rng = np.random.default_rng(0)
    statistics = [Statistic("a", Scale()), Statistic("b", Scale())]
    statistics.append(Statistic("fault", Scale(), category=POSITION, is_decisive=True))

    def trips(count):
        return np.column_stack([rng.exponential(size=(count, 2)), np.where(rng.random(count) < 0.2, -9, np.nan)])

    calibration = Calibration.from_dict(calibrate(statistics, held_out(trips(5000)), 0.05).to_dict(), statistics)
    values = trips(20_000)
    is_faulty, flag = ~np.isnan(values[:, 2]), flags(calibration, values)[1]
    assert flag[is_faulty].all()
    assert flag[~is_faulty].mean() == pytest.approx(0.05, abs=0.012)
    only_a = flags(calibration.only("a"), values)[1] > 0
    assert only_a.mean() == pytest.approx(0.05, abs=0.012)
    assert values[only_a, 0].min() > values[~only_a, 0].max()


@pytest.mark.parametrize(("count", "has_flags"), [(98, False), (99, True), (999, True)])
def test_p_values_and_flags_are_conformal(count, has_flags):
    values = np.random.default_rng(0).permutation(count).astype(float)
    scores = np.array([-1, 5, 5.5, count - 10.5, count - 1, 1e6])
    calibration = calibrated(values)
    p_value, flag = flags(calibration, scores[:, None])
    expected = np.array([(1 + (values >= score).sum()) / (count + 1) for score in scores])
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
    tempered = of_days._for_user(np.append(usual, usual**3), user)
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
    ours = of_days._log_odds(evidence, np.arange(7), np.array([0, 7]), start)
    np.testing.assert_allclose(ours, np.log(weights[1] / weights[0]), atol=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_parts_cover_the_rows_and_split_no_user(seed):
    rng = np.random.default_rng(seed)
    users = (np.arange(300) // 10 + (rng.random(300) < 0.02)).astype(str).astype(object)
    parts = parts_of(rng.integers(0, 9, 300), 100, users)
    assert np.concatenate([np.arange(300)[part] for part in parts]).tolist() == list(range(300))
    assert len(parts) > 3
    assert sum(len(set(users[part])) for part in parts) == len(set(users))


def test_the_allowance_follows_length_but_does_not_excuse_what_is_odd_for_being_long():
    rng, original = np.random.default_rng(0), np.ones(5000, bool)
    duration = rng.normal(6, 1, 5000)
    by_chance = fit_allowance(duration + rng.gumbel(size=5000), {"duration": duration}, original)
    assert np.diff(by_chance.of({"duration": np.array([5, 7])})) == pytest.approx(2, abs=0.5)
    has_pit_stop = rng.random(5000) < 0.06
    duration = rng.normal(4.3, 0.02, 5000) + 0.25 * has_pit_stop
    score = rng.gumbel(size=5000) + 9 * has_pit_stop
    after = score - fit_allowance(score, {"duration": duration}, original).of({"duration": duration})
    assert has_pit_stop[np.argsort(-after)[:250]].mean() > 0.95

"""Movers, ranked by how much more often their trajectories are odd than those of the others."""

from typing import NamedTuple

import numpy as np
import pandas as pd
lazy from scipy.stats import binom, hypergeom

from hf_lmtad.corpus import Cut
from hf_lmtad.errors import InputError
from hf_lmtad.recipes.base import BEHAVIOUR, POSITION
from hf_lmtad.words import one_in

_NEEDED = ("user_id", "is_anomaly", "category", "behaviour_score", "position_score", "odd_kinds")
_ODD_SHARES = (0.1, 0.03, 0.01)  # of all trajectories: so that "often a little" and "seldom but very" both show
# Real movers differ a little, which enough trips would prove. The score asks for this many times the others' rate.
_MATERIAL_RATIO = 2
_NAMED_BELOW_P = 0.05
_PHRASES = {
    BEHAVIOUR: "odd in various ways",
    POSITION: "a faulty unit, perhaps: positions that are hard to believe",
    "long_way": "long way round",
    "turn_back": "turned back",
    "unexpected": "unexpected visits",
    "unlike_user": "more like someone else",
}


class _Standing(NamedTuple):
    """Of each mover, in one category."""

    score: np.ndarray
    p_value: np.ndarray
    text: np.ndarray


def movers_table(scores: pd.DataFrame, cut: Cut) -> pd.DataFrame:
    """A row for each mover, the most unusual first. Trajectories with a `disruption_id` count for nobody."""
    if missing := [name for name in _NEEDED if name not in getattr(scores, "columns", ())]:
        raise InputError(f"movers needs the table that score returns, and this one has no column {missing[0]}")
    scores = scores[scores["user_id"].notna()]
    mover, user_ids = pd.factorize(scores["user_id"].astype("str"), sort=True)
    is_flagged = scores["is_anomaly"].to_numpy(bool, na_value=False)
    is_excused = scores["disruption_id"].notna().to_numpy() if "disruption_id" in scores else False
    counts = scores["category"].notna().to_numpy() & ~np.asarray(is_excused)
    behaviour, position = (
        _standing(scores[counts], mover[counts], len(user_ids), category, "trips" if cut.kind == "route" else "days")
        for category in (BEHAVIOUR, POSITION)
    )
    is_faulty = (position.text != "") & (position.score > behaviour.score)
    table = pd.DataFrame(
        {
            "user_id": user_ids,
            "trajectories": np.bincount(mover, minlength=len(user_ids)),
            "flagged": np.bincount(mover[is_flagged], minlength=len(user_ids)),
            "score": behaviour.score,
            "p_value": behaviour.p_value,
            "category": pd.array(np.where(is_faulty, POSITION, BEHAVIOUR), "str"),
            "text": pd.array(list(map(_sentences, behaviour.text, position.text, is_faulty, strict=True)), "str"),
            "position_score": position.score,
            "position_p_value": position.p_value,
        }
    )
    return table.sort_values(["score", "p_value"], ascending=[False, True], kind="stable", ignore_index=True)


def _standing(scores: pd.DataFrame, mover: np.ndarray, movers: int, category: str, noun: str) -> _Standing:
    """The chance of so many odd trajectories, were all dealt to the movers at random, for the rarest sort of odd."""
    own, total = np.bincount(mover, minlength=movers), len(mover)
    score, least_p, tests = np.zeros(movers), np.ones(movers), 0
    odd, usual, kinds = np.zeros(movers, int), np.ones(movers), np.full(movers, category, object)
    for kind, is_odd in _sorts_of_odd(scores, category):
        found, tests = np.bincount(mover[is_odd], minlength=movers), tests + 1
        others = (is_odd.sum() - found + 0.5) / (total - own + 1)
        nats = -binom.logsf(found - 1, own, np.minimum(_MATERIAL_RATIO * others, 1))
        # Far out, the tail is too small for a float, and its first term stands for it.
        nats = np.where(np.isinf(nats), -binom.logpmf(found, own, np.minimum(_MATERIAL_RATIO * others, 1)), nats)
        pairs, back = np.unique([found, own], axis=1, return_inverse=True)  # the tail is slow, and many are alike
        least_p = np.minimum(least_p, hypergeom.sf(pairs[0] - 1, total, is_odd.sum(), pairs[1])[back])
        best = nats > score
        score[best], odd[best], kinds[best] = nats[best], found[best], kind
        usual[best] = ((is_odd.sum() - found) / np.maximum(total - own, 1))[best]
    p_value, text = np.minimum(least_p * max(tests, 1), 1), np.full(movers, "", object)
    for i in np.flatnonzero((p_value < _NAMED_BELOW_P) & (np.exp(-score) < _NAMED_BELOW_P)):
        phrase = _PHRASES.get(kinds[i], kinds[i].replace("_", " "))
        compared = f"usually {one_in(usual[i])}" if usual[i] else f"on none of the others' {total - own[i]:,}"
        text[i] = f"{phrase} on {odd[i]:,} of {own[i]:,} {noun}; {compared}"
    return _Standing(score, p_value, text)


def _sorts_of_odd(scores: pd.DataFrame, category: str) -> list[tuple[str, np.ndarray]]:
    """Which trajectories are odd: to each degree, in each kind and in any."""
    is_flagged = scores["is_anomaly"].to_numpy(bool, na_value=False)
    is_fault = is_flagged & (scores["category"] == POSITION).to_numpy(bool, na_value=False)
    share_as_high = scores[f"{category}_score"].astype(float).rank(method="max", ascending=False, pct=True).to_numpy()
    degrees = [is_fault if category == POSITION else is_flagged, *(share_as_high <= share for share in _ODD_SHARES)]
    sorts = [(category, is_odd) for is_odd in degrees]
    if category == BEHAVIOUR:
        code, lists = pd.factorize(scores["odd_kinds"].astype("str").fillna(""))
        in_kinds = pd.Series(lists).str.get_dummies(",").drop(columns="", errors="ignore").astype(bool)
        by_kind = [
            (kind, own.to_numpy()[code] & is_odd) for kind, own in in_kinds.items() for is_odd in (True, *degrees[2:])
        ]
        # A faulty unit makes for odd behaviour too, which is not the mover's.
        sorts = [(kind, is_odd & ~is_fault) for kind, is_odd in by_kind + sorts]
    return [(kind, is_odd) for kind, is_odd in sorts if is_odd.any()]


def _sentences(behaviour: str, position: str, is_faulty: bool) -> str:
    texts = [text for text in ((position, behaviour) if is_faulty else (behaviour, position)) if text]
    return ". ".join(text[0].upper() + text[1:] for text in texts) or "No odder than chance would make it"

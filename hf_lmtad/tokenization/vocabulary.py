"""Tokens and their ids. Ids are append-only, so a vocabulary can grow under a trained model."""

from collections.abc import Mapping, Sequence
from itertools import repeat

import numpy as np

from hf_lmtad.corpus.trajectories import Trajectories
from hf_lmtad.errors import InputError
from hf_lmtad.tokenization.fields import Field, field_named
from hf_lmtad.tokenization.geometry import MISSING
from hf_lmtad.tokenization.lookup import Lookup
from hf_lmtad.tokenization.scheme import Scheme, count_visitors, thinned

SPECIAL = ("[PAD]", "[SOT]", "[EOT]", "[UNK]")
PAD, SOT, EOT = range(3)
OURS = "stride."  # begins the tokens of strides, which hold codes of our own and no text from the data
MAX_TOKENS = 500_000
# Past these, a field's rarest values share its unknown token. Each predicted token costs time at every step.
MOST_PREDICTED, MOST_OTHERS = 4000, 50_000


def _ids_by_value(name: str, ids: Mapping[str, int]) -> dict[str, int]:
    prefix = f"{name}:"
    return {token[len(prefix) :]: i for token, i in ids.items() if token.startswith(prefix)}


class FieldIds:
    """One field's tokens: `name:value` for each known value, and `name?` for all others."""

    def __init__(self, field: Field, ids: Mapping[str, int]) -> None:
        self.field = field
        self.unknown = ids[f"{field.name}?"]
        known = _ids_by_value(field.name, ids)
        self.ids = np.array([*known.values(), self.unknown])
        if field.words:
            codes = np.array([*map(int, known), MISSING])
            self._by_code = Lookup(codes, np.append(self.ids[:-1], PAD), self.unknown)
        else:
            self._by_text: dict[str | None, int] = dict([(None, PAD), *known.items()])

    def encode(self, points: Trajectories) -> np.ndarray:
        """Ids, with PAD where the data has no value."""
        values = self.field.values(points)
        if self.field.words:
            return self._by_code(values)
        return np.fromiter(map(self._by_text.get, values.tolist(), repeat(self.unknown)), np.int32, len(values))

    def or_unknown(self, ids: np.ndarray) -> np.ndarray:
        return np.where(ids == PAD, self.unknown, ids)


class Vocabulary:
    def __init__(self, scheme: Scheme, tokens: Sequence[str]) -> None:
        self.scheme, self.tokens = scheme, list(tokens)
        self.ids = {token: i for i, token in enumerate(self.tokens)}
        self.columns = {name: FieldIds(field_named(name, scheme), self.ids) for name in _names(scheme)}
        self._by_name: dict[str, Mapping[str, int]] = {}

    def ids_by_value(self, name: str) -> Mapping[str, int]:
        if name not in self._by_name:  # it takes a pass over all tokens
            self._by_name[name] = _ids_by_value(name, self.ids)
        return self._by_name[name]

    def predicted_ids(self) -> list[np.ndarray]:
        return [self.columns[name].ids for name in self.scheme.predict]

    def describe(self, token_id: int) -> tuple[str, str]:
        """A token's field, and its value in the data's own words."""
        token = self.tokens[token_id]
        if token in SPECIAL:
            end = "the end" if self.scheme.kind == "route" else "the day's end"
            return self.scheme.predict[0], end if token_id == EOT else token
        name, _, value = token.partition(":")
        if name not in self.columns:
            return name[:-1], "a rare or new one"
        words = self.columns[name].field.words
        return name, words(int(value)) if words else value


def _names(scheme: Scheme) -> tuple[str, ...]:
    return scheme.predict + scheme.context


def tokens_of(field: Field, points: Trajectories, most: int, fewest_visitors: int) -> list[str]:
    """The field's unknown token, and those of its commonest values."""
    owner = np.arange(len(points)) if field.per_trajectory else points.owner
    values, visitors = count_visitors(field.values(points), owner)
    common = np.argsort(-visitors, kind="stable")[: min(most, (visitors >= fewest_visitors).sum())]
    chosen = [*field.usual_codes, *sorted(values[common].tolist())]
    return [f"{field.name}?", *(f"{field.name}:{value}" for value in chosen)]


def grow_tokens(tokens: Sequence[str], scheme: Scheme, points: Trajectories, more: Sequence[str]) -> list[str]:
    """`tokens`, followed by those that these trajectories add to the scheme's fields, and by `more`."""
    points, _ = thinned(points, scheme.thin_s)
    grown, is_default = dict.fromkeys([*SPECIAL, *tokens]), scheme.recipe == "default"
    for name in _names(scheme):
        field = field_named(name, scheme)
        most = MOST_PREDICTED if is_default and name in scheme.predict else MOST_OTHERS
        # Values seen once teach the model how likely a new one is.
        fewest = 2 if is_default and field.is_sparse else 1
        grown |= dict.fromkeys(tokens_of(field, points, MAX_TOKENS if name == "user" else most, fewest))
    grown |= dict.fromkeys(more)
    if len(grown) > MAX_TOKENS:
        raise InputError(f"the vocabulary would pass its limit of {MAX_TOKENS:,} tokens; train on fewer users")
    return list(grown)

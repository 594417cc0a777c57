"""Which tokens may name a person, a vehicle or an animal."""

from hf_lmtad.errors import InputError
from hf_lmtad.recipes.route.movers import MOVER
from hf_lmtad.tokenization.vocabulary import OURS, Vocabulary


def fields_with_user_text(vocabulary: Vocabulary) -> list[str]:
    """The fields whose tokens hold text from the data, rather than codes of our own.

    Any such text may be an id, and neither a column's name nor its values can prove otherwise: a call sign, a driver
    or `home of 17` names a mover as well as its id does.
    """
    coded = {name for name, column in vocabulary.columns.items() if column.field.words} | {"weekday"}
    stated = (token for token in vocabulary.tokens if ":" in token and not token.startswith(OURS))
    return sorted({token.partition(":")[0] for token in stated} - coded)


def known_movers(vocabulary: Vocabulary) -> list[int]:
    """The tokens of movers with a history of their own, which a model can do without. A column's tokens must stay."""
    return [] if MOVER in vocabulary.columns else list(vocabulary.ids_by_value(MOVER).values())


def require_no_user_text(vocabulary: Vocabulary) -> None:
    """For transformers' own uploads, which are public by default and never ask whether a repository is."""
    if fields_with_user_text(vocabulary):
        raise InputError("this tokenizer may hold user ids; upload it with its model, by detect.push_to_hub")

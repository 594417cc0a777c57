"""`lmtad tokenizer`, which the scripts in tokenizer_builders/ call."""

from pathlib import Path
from typing import Any

from hf_lmtad.corpus import load_corpus
from hf_lmtad.files import require_replaceable, staged_folder
from hf_lmtad.tokenizer import TOKENIZER_FILES
from hf_lmtad.training.parts import build_tokenizer
from hf_lmtad.training.settings import split_options

_SHOWN_STEPS = 12


def save_tokenizer(data: str, out: Path, overwrite: bool = False, **options: Any) -> None:
    require_replaceable(out, overwrite, TOKENIZER_FILES)
    _, load_options = split_options(options)
    corpus = load_corpus(data, **load_options)
    tokenizer = build_tokenizer(corpus, **{name: options[name] for name in options.keys() - load_options.keys()})
    with staged_folder(out, overwrite, TOKENIZER_FILES) as draft:
        tokenizer.save_pretrained(draft)
    first = tokenizer(corpus[0], max_length=_SHOWN_STEPS)
    print(f"Saved {len(tokenizer):,} tokens in {out}. The first trajectory begins:")
    print(tokenizer.decode(first.get("labels", first["input_ids"])))

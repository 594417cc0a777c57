"""The Hugging Face tokenizer. It carries all that is needed to read, cut and tokenize new data."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoTokenizer, PreTrainedConfig, PreTrainedTokenizerFast

from hf_lmtad.corpus import Cut, Trajectories
from hf_lmtad.errors import InputError
from hf_lmtad.recipes import Recipe, recipe_for
from hf_lmtad.recipes.personal import require_no_user_text
from hf_lmtad.tokenization.fields import field_named, is_built_in
from hf_lmtad.tokenization.scheme import Scheme, check_scales, is_stated, sample_of
from hf_lmtad.tokenization.steps import Steps
from hf_lmtad.tokenization.vocabulary import OURS, SPECIAL, Vocabulary, grow_tokens

COUNTS_FILE = "counts.safetensors"


class TrajectoryTokenizer(PreTrainedTokenizerFast):
    """Tokens are `field:value`, and text is split at tabs. `steps` goes from arrays to ids without any text.

    It must define no `__init__`, or transformers reloads it as BPE.
    """

    vocab_files_names = {"tokenizer_file": "tokenizer.json", "counts_file": COUNTS_FILE}  # noqa: RUF012

    @classmethod
    def fit(
        cls,
        points: Trajectories,
        cut: Cut,
        recipe: str = "default",
        predict: Sequence[str] = (),
        context: Sequence[str] = (),
        scales: Mapping[str, float] | None = None,
    ) -> TrajectoryTokenizer:
        """Fit scales and a vocabulary. The columns kept as `features` are context unless they are predicted."""
        if taken := [name for name in cut.features if is_built_in(name) or ":" in name or name.startswith(OURS)]:
            raise InputError(f"a feature cannot be named {taken[0]!r}; rename the column")
        check_scales(scales := scales or {})
        asked = Scheme(cut.kind, recipe, points.geographic, tuple(predict), (*context, *cut.features))
        scheme = recipe_for(asked).fit_scheme(sample_of(points), asked, scales)
        _require_fields(points, scheme, asked=[*predict, *context])
        return cls._build(points, scheme, cut, None)

    def grown(self, points: Trajectories) -> TrajectoryTokenizer:
        """With the users, places and cells of these trajectories added. Old ids keep their meaning."""
        return self._build(points, self.recipe.grow_scheme(sample_of(points), self.scheme), self.cut, self)

    @classmethod
    def _build(
        cls, points: Trajectories, scheme: Scheme, cut: Cut, earlier: TrajectoryTokenizer | None
    ) -> TrajectoryTokenizer:
        recipe = recipe_for(scheme)
        known = earlier.vocabulary.tokens if earlier else []
        tokens = grow_tokens(known, scheme, points, recipe.more_tokens(points, scheme))
        tokenizer = cls._of(tokens, {"scheme": asdict(scheme), "cut": cut.to_dict()})
        tokenizer.counts = recipe(tokenizer.vocabulary, cut, earlier.counts if earlier else {}).count(points)
        return tokenizer

    def with_tokens(self, tokens: Sequence[str], counts: dict[str, np.ndarray]) -> TrajectoryTokenizer:
        tokenizer = self._of(tokens, self.init_kwargs["lmtad"])
        tokenizer.counts = counts
        return tokenizer

    @classmethod
    def _of(cls, tokens: Sequence[str], settings: dict[str, Any]) -> TrajectoryTokenizer:
        backend = Tokenizer(models.WordLevel({token: i for i, token in enumerate(tokens)}, unk_token="[UNK]"))
        backend.pre_tokenizer = pre_tokenizers.Split("\t", "removed")
        return cls(
            tokenizer_object=backend,
            **dict(zip(("pad_token", "bos_token", "eos_token", "unk_token"), SPECIAL, strict=True)),
            split_special_tokens=True,  # or a place named "[PAD]" would become padding
            lmtad=settings,
        )

    @cached_property
    def scheme(self) -> Scheme:
        return Scheme.from_dict(self.init_kwargs["lmtad"]["scheme"])

    @cached_property
    def cut(self) -> Cut:
        return Cut.from_dict(self.init_kwargs["lmtad"]["cut"])

    @cached_property
    def vocabulary(self) -> Vocabulary:
        ids = self.get_vocab()
        return Vocabulary(self.scheme, sorted(ids, key=ids.__getitem__))

    @cached_property
    def counts(self) -> dict[str, np.ndarray]:
        """The recipe's plain counts, such as of traffic and habits."""
        # Taken out, or the path would be saved with the settings.
        if not (path := self.init_kwargs.pop("counts_file", None)):
            raise InputError(f"this checkpoint is damaged: it has no {COUNTS_FILE}")
        return load_file(path)

    @cached_property
    def recipe(self) -> Recipe:
        return recipe_for(self.scheme)(self.vocabulary, self.cut, self.counts)

    def steps(self, points: Trajectories, finished: bool = True) -> Steps:
        return self.recipe.steps(points, finished)

    def push_to_hub(self, *args: Any, **kwargs: Any) -> Any:
        require_no_user_text(self.vocabulary)
        return super().push_to_hub(*args, **kwargs)

    def save_pretrained(self, save_directory: str | os.PathLike[str], **kwargs: Any) -> tuple[str, ...]:
        if kwargs.get("push_to_hub"):
            require_no_user_text(self.vocabulary)
        arrays, path = self.counts, os.path.join(save_directory, COUNTS_FILE)
        written = super().save_pretrained(save_directory, **kwargs)
        save_file(arrays, path)
        return (*written, path)


def _require_fields(points: Trajectories, scheme: Scheme, asked: Sequence[str]) -> None:
    for name in asked:
        field = field_named(name, scheme)
        if name in scheme.predict and (field.per_trajectory or name == "gap"):
            raise InputError(f"{name} can be context, but cannot be predicted")
        if not is_stated(field.values(points)).any():
            raise InputError(f"this data has no {name}")


class _Config(PreTrainedConfig):
    """Never used: AutoTokenizer finds a class by name only once some config has been registered with it."""

    model_type = "lmtad-tokenizer"


AutoTokenizer.register(_Config, tokenizer_class=TrajectoryTokenizer, exist_ok=True)

"""The Hugging Face tokenizer. It carries all that is needed to read, cut and tokenize new data."""

import os
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoTokenizer, BatchEncoding, PreTrainedConfig, PreTrainedTokenizerFast
from transformers.tokenization_utils_base import TruncationStrategy
from transformers.utils import to_py_obj

from hf_lmtad.corpus import Cut, Trajectories
from hf_lmtad.errors import InputError
from hf_lmtad.recipes import Recipe, recipe_for
from hf_lmtad.recipes.personal import require_no_user_text
from hf_lmtad.tokenization.encodings import (
    depth_of,
    is_trajectories,
    plain_sequences,
    points_of,
    readable,
    summed_sequences,
)
from hf_lmtad.tokenization.fields import field_named, is_built_in
from hf_lmtad.tokenization.scheme import Scheme, check_scales, is_stated, sample_of
from hf_lmtad.tokenization.steps import Steps
from hf_lmtad.tokenization.vocabulary import OURS, PAD, SPECIAL, Vocabulary, grow_tokens

COUNTS_FILE, SCAN_FILE = "counts.safetensors", "scan.safetensors"
TOKENIZER_FILES = frozenset({"tokenizer.json", "tokenizer_config.json", COUNTS_FILE})

# Kept beside each tokenizer and not in it, where their closures would spoil its pickle and its `datasets` fingerprint.
_vocabularies: WeakKeyDictionary[Any, Vocabulary] = WeakKeyDictionary()
_recipes: WeakKeyDictionary[Any, Recipe] = WeakKeyDictionary()


class TrajectoryTokenizer(PreTrainedTokenizerFast):
    """Call it on a trajectory, a list of them, or text. Tokens are `field:value`, and text is split at tabs.

    It must define no `__init__`, or transformers reloads it as BPE.
    """

    # A pipeline is given only a model and its tokenizer, and it is tokenizers that can have more files fetched.
    vocab_files_names = {"tokenizer_file": "tokenizer.json", "counts_file": COUNTS_FILE, "scan_file": SCAN_FILE}  # noqa: RUF012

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
        counted = Counter(earlier.counted if earlier else {}) + Counter(trajectories=len(points), points=len(points.x))
        settings = {"scheme": asdict(scheme), "cut": cut.to_dict(), "counted": dict(counted)}
        tokenizer = cls.of(tokens, settings, earlier.counts if earlier else {})
        tokenizer.counts = recipe(tokenizer.vocabulary, cut, tokenizer.counts).count(points)
        return tokenizer

    @classmethod
    def of(cls, tokens: Sequence[str], settings: dict[str, Any], counts: dict[str, np.ndarray]) -> TrajectoryTokenizer:
        backend = Tokenizer(models.WordLevel({token: i for i, token in enumerate(tokens)}, unk_token="[UNK]"))
        backend.pre_tokenizer = pre_tokenizers.Split("\t", "removed")
        tokenizer = cls(
            tokenizer_object=backend,
            **dict(zip(("pad_token", "bos_token", "eos_token", "unk_token"), SPECIAL, strict=True)),
            split_special_tokens=True,  # or a place named "[PAD]" would become padding
            lmtad=settings,
        )
        tokenizer.counts = counts
        return tokenizer

    @cached_property
    def scheme(self) -> Scheme:
        return Scheme.from_dict(self.init_kwargs["lmtad"]["scheme"])

    @cached_property
    def cut(self) -> Cut:
        return Cut.from_dict(self.init_kwargs["lmtad"]["cut"])

    @property
    def counted(self) -> dict[str, int]:
        """How many `trajectories` and `points` it was fitted to, if it says."""
        return self.init_kwargs["lmtad"].get("counted", {})

    @property
    def vocabulary(self) -> Vocabulary:
        if self not in _vocabularies:
            ids = self.get_vocab()
            _vocabularies[self] = Vocabulary(self.scheme, sorted(ids, key=ids.__getitem__))
        return _vocabularies[self]

    @cached_property
    def counts(self) -> dict[str, np.ndarray]:
        """The recipe's plain counts, such as of traffic and habits."""
        # Taken out, or the path would be saved with the settings.
        if not (path := self.init_kwargs.pop("counts_file", None)):
            raise InputError(f"this checkpoint is damaged: it has no {COUNTS_FILE}")
        return load_file(path)

    @property
    def recipe(self) -> Recipe:
        if self not in _recipes:
            _recipes[self] = recipe_for(self.scheme)(self.vocabulary, self.cut, self.counts)
        return _recipes[self]

    def __getstate__(self) -> dict[str, Any]:
        return {"counts": self.counts} | vars(self)

    def steps(self, points: Trajectories, finished: bool = True) -> Steps:
        return self.recipe.steps(points, finished)

    def __call__(self, text: Any = None, *args: Any, **options: Any) -> BatchEncoding:
        """A dict of lists, a list of such dicts, a corpus or a batch of its rows -> model inputs.

        With the paper recipe, `input_ids` are a stock GPT-2's. Otherwise they are (steps, fields), to be summed, and
        `labels` are the (steps, heads) ids that each step predicts, or 0 for none. Text is tokenized as usual.
        """
        if not is_trajectories(text):
            return super().__call__(text, *args, **options)
        points, is_batch = points_of(text, self.cut)
        return self._encode_points(points, is_batch, *args, **options)

    def _encode_points(
        self,
        points: Trajectories,
        is_batch: bool,
        *,
        padding: bool | str = False,
        truncation: bool | str | None = None,
        max_length: int | None = None,
        return_tensors: str | None = None,
        **pad_options: Any,
    ) -> BatchEncoding:
        if self.recipe.is_plain:
            (lesson,) = self.recipe.lessons(points, None)
            encoded = plain_sequences(lesson.inputs, lesson.offsets)
        else:
            encoded = summed_sequences(self.steps(points))
        strategies = self._get_padding_truncation_strategies(padding, truncation, max_length)
        if strategies[1] != TruncationStrategy.DO_NOT_TRUNCATE:
            kept = slice(strategies[2]) if self.truncation_side == "right" else slice(-strategies[2], None)
            encoded = {name: [ids[kept] for ids in each] for name, each in encoded.items()}
        batch = self.pad(encoded, padding, max_length, return_tensors=return_tensors, verbose=False, **pad_options)
        return batch if is_batch or return_tensors else BatchEncoding({name: own[0] for name, own in batch.items()})

    def pad(self, encoded_inputs: Any, *args: Any, return_tensors: str | None = None, **options: Any) -> BatchEncoding:
        """Also pads steps of several tokens, and their labels, so that transformers' collators work on them."""
        if isinstance(encoded_inputs, list | tuple) and encoded_inputs and isinstance(encoded_inputs[0], Mapping):
            encoded_inputs = {name: [row[name] for row in encoded_inputs] for name in encoded_inputs[0]}
        if self.recipe.is_plain or "labels" not in encoded_inputs:  # text has none
            return super().pad(encoded_inputs, *args, return_tensors=return_tensors, **options)
        ids = to_py_obj(encoded_inputs["input_ids"])
        if depth_of(ids[:1]) == 2 and ids[0]:  # one trajectory
            batch = self.pad([encoded_inputs], *args, **options)
            return BatchEncoding({name: own[0] for name, own in batch.items()}, tensor_type=return_tensors)
        # The stock method lays out each step's number, from 1, and so has its way with every option.
        numbers = [list(range(1, len(steps) + 1)) for steps in ids]
        padded = {**encoded_inputs, **super().pad({"input_ids": numbers}, *args, **options)}
        laid_out = padded["input_ids"]
        for name, width in (("input_ids", len(self.vocabulary.columns)), ("labels", len(self.scheme.predict))):
            padded[name] = [
                [steps[number - 1] if number else [PAD] * width for number in own]
                for steps, own in zip(to_py_obj(encoded_inputs[name]), laid_out, strict=True)
            ]
        return BatchEncoding(padded, tensor_type=return_tensors)

    def decode(self, token_ids: Any, skip_special_tokens: bool = False, **_: Any) -> str | list[str]:
        """Tokens in words, between tabs. Steps of several tokens get a line each."""
        ids = to_py_obj(token_ids)
        depth = depth_of(ids)
        if depth > (1 if self.recipe.is_plain else 2):
            return self.batch_decode(ids, skip_special_tokens)
        if depth == 2:
            return "\n".join(filter(None, self.batch_decode(ids, skip_special_tokens)))
        tokens = self.convert_ids_to_tokens(ids if depth else [ids], skip_special_tokens)
        return "\t".join(readable(token, self.vocabulary) for token in tokens if token is not None)

    def batch_decode(self, sequences: Any, skip_special_tokens: bool = False, **_: Any) -> list[Any]:
        return [self.decode(ids, skip_special_tokens) for ids in to_py_obj(sequences)]

    def push_to_hub(self, *args: Any, **kwargs: Any) -> Any:
        require_no_user_text(self.vocabulary)
        return super().push_to_hub(*args, **kwargs)

    def save_pretrained(self, save_directory: str | os.PathLike[str], **kwargs: Any) -> tuple[str, ...]:
        if kwargs.get("push_to_hub"):
            require_no_user_text(self.vocabulary)
        arrays, path = self.counts, os.path.join(save_directory, COUNTS_FILE)
        written = super().save_pretrained(save_directory, **kwargs)
        save_file(arrays, path)
        shutil.copymode(written[0], path)  # it is written for its owner alone, whatever the umask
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

"""`help()` shows every keyword that a function takes, and no other."""

import inspect
import pydoc
import re
from dataclasses import fields

import pytest

import hf_lmtad
from hf_lmtad.corpus.options import Options
from hf_lmtad.tokenization.scheme import SCALES
from hf_lmtad.training.settings import Settings

LOADING = {field.name for field in fields(Options)}
TRAINING = {*(field.name for field in fields(Settings)), *SCALES} - {"scales", "models", "threads_each"}


@pytest.mark.parametrize(
    ("name", "shared"),
    [
        ("train", LOADING | TRAINING),
        ("scan", LOADING | TRAINING),
        ("calibrate", LOADING),
        ("load_corpus", LOADING),
        ("build_tokenizer", {*LOADING, *SCALES, "recipe", "predict", "context"}),
    ],
)
def test_help_gives_each_keyword_a_line(name, shared):
    function = getattr(hf_lmtad, name)
    own = function.__code__.co_varnames[: function.__code__.co_argcount + function.__code__.co_kwonlyargcount]
    shown = inspect.signature(function).parameters
    assert shown.keys() == {*own, *shared}, "hf_lmtad/keywords.py is out of date"
    text = pydoc.render_doc(function, renderer=pydoc.plaintext)
    assert [keyword for keyword in shown if not re.search(rf"^ +{keyword}: \S+ \S+ \S+", text, re.MULTILINE)] == []

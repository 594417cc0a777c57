"""Mistyped paths and reading options, reported before the seconds that importing torch takes."""

import glob
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hf_lmtad.errors import InputError
from hf_lmtad.files import is_hub_dataset, require_checkpoint
from hf_lmtad.keywords import LoadKeywords
lazy from hf_lmtad.corpus.options import parse_options


def require_inputs(arguments: Mapping[str, Any]) -> None:
    for name in ("model", "continue_from"):
        if arguments.get(name):
            require_checkpoint(arguments[name])
    if data := arguments.get("data"):
        path = Path(data).expanduser()
        if not (is_hub_dataset(data) or path.exists() or any(glob.iglob(str(path), recursive=True))):
            raise InputError(f"{data}: no such file or folder")
    if reading := {name: value for name, value in arguments.items() if name in LoadKeywords.__optional_keys__}:
        parse_options(reading)

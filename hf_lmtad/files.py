"""Outputs that appear whole or not at all."""

import glob
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hf_lmtad.errors import InputError


@contextmanager
def staged(target: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write a file or folder at; it replaces `target` only if the block succeeds."""
    target = Path(target).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{target.name}.", dir=target.parent) as scratch:
        draft = Path(scratch, target.name)
        yield draft
        if target.is_dir():
            if not draft.is_dir():
                raise InputError(f"{target} is a folder; give a file name")
            target.rename(Path(scratch, f"{target.name}.replaced"))
        draft.replace(target)


@contextmanager
def staged_folder(folder: str | os.PathLike[str], overwrite: bool, ours: frozenset[str]) -> Iterator[Path]:
    """`staged`, with `require_replaceable` at the last moment, as the folder may have been filled meanwhile."""
    with staged(folder) as draft:
        yield draft
        require_replaceable(folder, overwrite, ours)


def require_replaceable(folder: str | os.PathLike[str], overwrite: bool, ours: frozenset[str]) -> None:
    """Refuse a folder with anything in it, unless asked to overwrite and all of it, at any depth, is in `ours`."""
    folder = Path(folder)
    if folder.is_file():
        raise InputError(f"{folder} is a file; give a folder")
    for path in folder.rglob("*"):
        if (name := path.relative_to(folder).as_posix()) not in ours:
            raise InputError(f"{folder} holds other files ({name}); choose a new or empty folder")
    if any(folder.glob("*")) and not overwrite:
        raise InputError(f"{folder} already exists; choose another folder or pass --overwrite")


def inside(folder: str, names: frozenset[str]) -> frozenset[str]:
    """A folder and these names in it, for `ours`."""
    return frozenset({folder, *(f"{folder}/{name}" for name in names)})


def require_other_file(out: str | os.PathLike[str], *inputs: str | os.PathLike[str]) -> None:
    """Refuse an output that is one of the inputs, or lies in an input folder, where the next run would read it."""
    target = Path(out).resolve()
    for source in inputs:
        matches = [Path(source), *map(Path, glob.glob(os.fspath(source), recursive=True))]
        if any(target.is_relative_to(match.resolve()) for match in matches):
            raise InputError(f"{out} is part of the input; choose another name or folder for the output")

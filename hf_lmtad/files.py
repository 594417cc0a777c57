"""Paths: outputs that appear whole or not at all, and names that are no path."""

import errno
import glob
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hf_lmtad.errors import InputError

# The libraries that write weights and tokens raise errors of their own, with only these words to tell the cause.
_NO_ROOM = (
    *map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)),
    "file write failed",
    "unexpected pos",
    "iostream error",
)

HUB_DATASETS = "hf://datasets/"


@contextmanager
def staged(target: str | os.PathLike[str], follow_link: bool = True) -> Iterator[Path]:
    """Yield a path to write a file or folder at; it replaces `target` only if the block succeeds.

    Other hard links to `target` keep the old content. So does what a symbolic link names, without `follow_link`.
    """
    target = Path(target).resolve() if follow_link else Path(target).absolute()
    with explaining_full_disk(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{target.name}.", dir=target.parent) as scratch:
            draft = Path(scratch, target.name)
            yield draft
            _flush(draft)
            _replace(target, draft)


def _flush(draft: Path) -> None:
    """Some file systems report a full disk only now, and a power cut must not leave empty files for the old ones."""
    for path in (draft, *draft.rglob("*")):
        if path.is_file():
            with path.open("r+b") as file:
                os.fsync(file)


def _replace(target: Path, draft: Path) -> None:
    if target.is_dir() and not draft.is_dir():
        raise InputError(f"{target} is a folder; give a file name")
    if target.exists():
        shutil.copymode(target, draft)  # what its owner hid from others stays hidden
    aside = draft.with_name(f"{draft.name}.replaced")
    try:
        if target.is_dir():
            target.rename(aside)
        draft.replace(target)
    finally:
        if aside.exists() and not target.exists():
            aside.rename(target)


@contextmanager
def explaining_full_disk(place: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if any(words in str(error) for words in _NO_ROOM):
            # In the system's own words, so that an outer block names its place instead of a draft's.
            raise InputError(f"cannot write {place}: {os.strerror(errno.ENOSPC)}; free some and try again") from error
        raise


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
        path = Path(source).expanduser()
        matches = [path, *map(Path, glob.glob(str(path), recursive=True))]
        if any(target.is_relative_to(match.resolve()) for match in matches):
            raise InputError(f"{out} is part of the input; choose another name or folder for the output")


def require_checkpoint(name: str) -> None:
    if not Path(name, "config.json").is_file() and not may_be_hub_id(name):
        absent = "" if Path(name).exists() else ": no such folder"
        raise InputError(f"{name} is not a checkpoint{absent}; lmtad train makes one")


def is_hub_dataset(name: str) -> bool:
    """A name with a dot is taken for a file's, as in `data/trips.csv`."""
    return name.startswith(HUB_DATASETS) or (may_be_hub_id(name) and "." not in Path(name).name)


def may_be_hub_id(name: str) -> bool:
    """A mistyped local path must not be sent to the Hub."""
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name)) and not Path(name).parent.exists()

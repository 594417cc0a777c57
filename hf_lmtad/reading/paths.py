"""A file, folder, pattern or Hub dataset -> the files to read."""

import glob
import logging
import os
from collections.abc import Iterable
from pathlib import Path

from datasets.data_files import get_data_patterns, sanitize_patterns
from datasets.utils.metadata import MetadataConfigs
lazy from huggingface_hub import DatasetCard, snapshot_download

from hf_lmtad.errors import InputError
from hf_lmtad.files import HUB_DATASETS, is_hub_dataset
from hf_lmtad.reading.delimited import CONVERSIONS
from hf_lmtad.reading.streams import suffix_of

logger = logging.getLogger(__name__)

JSON = (".json", ".jsonl", ".ndjson", ".geojson")
LAYERS = (".gpkg", ".shp", ".fgb")
SUFFIXES = (".csv", ".tsv", ".tab", *JSON, *LAYERS, ".parquet", ".pq", ".xlsx", ".ods", ".gpx", ".kml", ".plt")
ARCHIVES = (".zip", ".kmz")
_NOT_DATA = (".", "_", "~$", "dataset_info", "readme", "license", "licence")


def paths_of(name: str) -> list[Path]:
    path = Path(name).expanduser()
    if path.is_file():
        return [path]
    if path.is_dir():
        return _files_in(path)
    if is_hub_dataset(name):
        return _download(name.removeprefix(HUB_DATASETS))
    if matches := sorted(glob.glob(str(path), recursive=True)):
        return [file for match in map(Path, matches) for file in (_files_in(match) if match.is_dir() else [match])]
    raise InputError(f"{name}: no such file or folder")


def data_files(names: Iterable[Path], where: Path) -> list[Path]:
    """Of the files in a folder or an archive, those with data. Text files and archives count only among no others."""
    names = sorted(name for name in names if not any(part.lower().startswith(_NOT_DATA) for part in name.parts))
    for suffixes in (SUFFIXES, ARCHIVES, tuple(CONVERSIONS), (".txt",)):
        if files := [name for name in names if suffix_of(name) in suffixes]:
            break
    else:
        raise InputError(f"{where} holds no files of a known format ({', '.join(SUFFIXES)})")
    if len(kinds := sorted(set(map(suffix_of, files)))) > 1:
        remedy = f"choose with a pattern such as '{where / '**' / f'*{kinds[0]}'}'" if where.is_dir() else "unpack it"
        raise InputError(f"{where} mixes {' and '.join(kinds)} files; {remedy}")
    return files


def _files_in(folder: Path) -> list[Path]:
    names = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return [folder / name for name in data_files(names, folder)]


def _download(name: str) -> list[Path]:
    """A Hub dataset's own files, so that they are read by the same rules as local ones."""
    parts = name.split("/", 2)
    repository, pattern = "/".join(parts[:2]), "".join(parts[2:])
    patterns = [pattern] if pattern else ["README.md", *(f"*{suffix}*" for suffix in (*SUFFIXES, *ARCHIVES))]
    try:
        folder = snapshot_download(repository, repo_type="dataset", allow_patterns=patterns)
    except Exception as error:  # the client raises its HTTP library's errors as well as its own
        cause = type(error).__name__
        raise InputError(f"{name} is neither a local path nor a Hub dataset that can be fetched ({cause})") from error
    return paths_of(os.path.join(folder, pattern)) if pattern else _train_split(Path(folder), repository)


def _train_split(folder: Path, repository: str) -> list[Path]:
    """The files that `datasets` would take: by the card's default configuration, or else by their names."""
    remedy, card = f"name the files as {HUB_DATASETS}{repository}/PATTERN", folder / "README.md"
    config = {}
    if card.is_file() and (configs := MetadataConfigs.from_dataset_card_data(DatasetCard.load(card).data)):
        if (default := configs.get_default_config_name()) is None:
            raise InputError(f"{repository} has the configurations {', '.join(configs)}; {remedy}")
        config = configs[default]
    base = folder / config.get("data_dir", "")
    splits = sanitize_patterns(config["data_files"]) if "data_files" in config else get_data_patterns(str(base))
    if "train" not in splits and len(splits) > 1:
        raise InputError(f"{repository} has no train split, only {', '.join(map(str, splits))}; {remedy}")
    if len(splits) > 1:
        logger.info("Reading the train split; for others, %s", remedy)
    # Matched against the downloaded files only, as a card's patterns could point anywhere.
    patterns = splits.get("train") or next(iter(splits.values()))
    names = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    chosen = [
        name for name in names if any((folder / name).full_match(Path(glob.escape(str(base)), p)) for p in patterns)
    ]
    return [folder / name for name in data_files(chosen, folder)]

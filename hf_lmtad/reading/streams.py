"""Files as bytes and text. The standard library unpacks them, because it checks their lengths and checksums."""

import bz2
import codecs
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from compression import zstd
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hf_lmtad.errors import InputError
from hf_lmtad.reading import limits

BLOCK_CHARS = 8_000_000
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".zst": zstd.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGE = (EOFError, gzip.BadGzipFile, zlib.error, zstd.ZstdError, lzma.LZMAError, zipfile.BadZipFile)


def suffix_of(path: Path) -> str:
    """That of the format, under any compression."""
    return (path.with_suffix("") if path.suffix.lower() in _OPENERS else path).suffix.lower()


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn a library's complaint about a file into one line."""
    try:
        yield
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged or cut short ({error}); fetch or export it again") from None
    except UnicodeError:
        raise InputError(f"cannot decode {path} as text; name its encoding, as in --encoding cp1251") from None
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"cannot read {path}: {(str(error).splitlines() or ['?'])[0][:300]}") from None


@contextmanager
def open_bytes(path: Path) -> Iterator[Any]:
    with explained(path), _OPENERS.get(path.suffix.lower(), open)(path, "rb") as stream:
        yield stream


def _as_western_letter(error: Any) -> tuple[str, int]:
    """An accent in an otherwise plain file is Windows-1252. A whole word of such bytes is some other alphabet."""
    ahead = error.object[error.start : error.start + 4]
    if len(ahead) == 4 and min(ahead) > 127:
        raise error
    return ahead[:1].decode("cp1252"), error.start + 1


codecs.register_error("lmtad-western", _as_western_letter)


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[io.TextIOWrapper]:
    """With every kind of line end as a line feed."""
    with open_bytes(path) as stream:
        is_utf16 = stream.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)  # Excel's "Unicode text"
        usual = "utf-16" if is_utf16 else "utf-8-sig"
        yield io.TextIOWrapper(stream, encoding or usual, "strict" if encoding else "lmtad-western")


def next_lines(stream: io.TextIOWrapper, size: int, path: Path) -> str:
    """About `size` characters, up to the end of a line."""
    text, rest = stream.read(size), stream.readline(limits.MAX_LINE_BYTES)
    if len(rest) == limits.MAX_LINE_BYTES:
        raise InputError(f"{path} has a line of over {limits.MAX_LINE_BYTES:,} bytes; give each point a line")
    return text + rest


def count_lines(data: bytes) -> int:
    """Through numpy, as `bytes.count` took a tenth of the time of reading a file."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n"))) + (not data.endswith(b"\n"))


@contextmanager
def open_zip(path: Path) -> Iterator[zipfile.ZipFile]:
    """Refused by the sizes that it declares, which zipfile holds it to."""
    with explained(path), zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        size = sum(member.file_size for member in members)
        most = min(limits.MAX_ZIP_BYTES, max(limits.SMALL_ZIP_BYTES, limits.MAX_ZIP_RATIO * path.stat().st_size))
        if size > most or len(members) > limits.MAX_ZIP_FILES:
            raise InputError(
                f"{path} unpacks to {size:,} bytes in {len(members):,} files, and the limit for it is {most:,} bytes"
                f" in {limits.MAX_ZIP_FILES:,}; if you trust it, unpack it first"
            )
        if any(member.flag_bits & 1 or member.compress_type not in (0, 8, 12, 14, 93) for member in members):
            raise InputError(f"{path} has a password, or a compression that Python lacks; unpack it first")
        yield archive

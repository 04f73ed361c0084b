"""Reads bytes, text and numbers the same way in every format, and notices when they run out."""

import codecs
import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from ...mesh import MeshError

CUT_SHORT = "it ends early: the file is cut short, or a count in it is too large"
_MOST_INCLUDES = 1000


def decoded(data: bytes) -> str:
    return data.decode("utf-8-sig", "backslashreplace")


def read_text(path: Path) -> str:
    return path.read_text("utf-8-sig", "backslashreplace")


@contextlib.contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Open a file at the first byte after any byte-order mark, with line ends that hold LF."""
    with path.open("rb") as file:
        start = file.read(4096)
        file.seek(len(codecs.BOM_UTF8) if start.startswith(codecs.BOM_UTF8) else 0)
        if b"\r" not in start or b"\n" in start or b"\0" in start:
            yield file
            return
        with tempfile.TemporaryFile() as copy:  # `np.fromfile` needs a real file
            copy.write(file.read().replace(b"\r", b"\n"))
            copy.seek(0)
            yield copy


def companion(path: Path, name: str) -> Path:
    """Return a file that `path` names, which must be an ordinary file."""
    other = path.parent / name.replace("\\", "/")
    if not other.is_file():
        raise MeshError(f"it needs the file {other}, which is missing")
    return other


def text_with_includes(path: Path, include: re.Pattern[str]) -> str:
    """Return a newline and a deck's text, with each match of `include` replaced by its file."""
    count = 0

    def expand(file: Path, parents: tuple[Path, ...]) -> str:
        nonlocal count
        count += 1
        if file.resolve() in parents or count > _MOST_INCLUDES:
            raise MeshError(f"it includes itself, or more than {_MOST_INCLUDES} files")

        def included(match: re.Match[str]) -> str:
            name = match[1].strip().strip("\"'")
            beside = file if (file.parent / name).exists() else path
            return expand(companion(beside, name), (*parents, file.resolve()))

        return include.sub(included, "\n" + read_text(file))

    return expand(path, ())


class Lines:
    """Text lines over a binary file, for meshio's readers that mix lines with `np.fromfile`.

    On a text file that mix loses its place at CRLF line ends.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.ended = False

    def readline(self) -> str:
        if self.ended:  # some of meshio's loops would wait for another line forever
            raise MeshError(CUT_SHORT)
        line = self.file.readline()
        self.ended = not line
        return decoded(line)


def check_count(file: IO[bytes], size: int) -> None:
    """Refuse a count that needs more than the bytes that are left."""
    if size < 0 or (size > 4096 and size > os.fstat(file.fileno()).st_size - file.tell()):
        raise MeshError(CUT_SHORT)


def read_numbers(file: Any, dtype: Any = float, count: Any = 1, sep: str = "") -> np.ndarray:
    """Read exactly `count` numbers, as `np.fromfile` does."""
    file = file.file if isinstance(file, Lines) else file
    dtype, count = np.dtype(dtype), int(count)
    check_count(file, count * (1 if sep else dtype.itemsize))
    if sep and dtype.kind in "iub" and dtype.itemsize < 8:
        dtype = np.dtype(np.int64)  # too large an index must not wrap round
    values = np.fromfile(file, dtype, count, sep)
    if len(values) != count:
        raise MeshError(CUT_SHORT)
    return values


def parse_numbers(text: str | bytes, dtype: Any = float) -> np.ndarray:
    """Return the numbers in a text that holds nothing else."""
    text = text.strip()  # NumPy reads blank text as one number
    return np.fromstring(text, dtype, sep=" ") if text else np.empty(0, dtype)


def without_comments(text: str) -> str:
    return re.sub("#.*", "", text)

"""Writes files whole or not at all."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise OSError now if `path` cannot be written later."""
    target = Path(path).resolve()
    if target.is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a folder")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {target.parent} does not exist")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"cannot write {path}: the folder {target.parent} is read-only")


@contextlib.contextmanager
def written_whole(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path of the same name, and move it to `path` if the block succeeds.

    Companion files written beside it, such as the .h5 of an .xdmf, move first.
    """
    check_writable(path)
    target = Path(path).resolve()
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".femop-") as folder:
        draft = Path(folder, Path(path).name)
        yield draft
        for companion in set(draft.parent.iterdir()) - {draft}:
            companion.replace(target.with_name(companion.name))
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)

"""Opening and replacing files, so that a failure has a clear message and loses nothing."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gapgraph.errors import FileError

PathLike = str | os.PathLike[str]


def existing(path: PathLike) -> Path:
    """The path, if it names a readable file with something in it."""
    path = Path(path).expanduser()
    try:
        with path.open("rb") as file:
            if not file.read(1):
                raise FileError(f"{path} is empty")
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from error
    return path


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a draft to write; once it is whole and on disk, it takes the place of `path` in one step."""
    final = Path(path).expanduser().resolve()  # through a link, replace what it points to
    if final.exists() and not final.is_file():
        raise FileError(f"cannot write {path}: it is not an ordinary file")
    draft = final.with_name(f".draft-{os.urandom(6).hex()}{final.suffix}")
    try:
        draft.touch(exist_ok=False)
        try:
            if final.exists():
                shutil.copymode(final, draft)  # before writing, so that a private file is never readable
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            draft.replace(final)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror or error}") from error

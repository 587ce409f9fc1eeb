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
    with _explained("read", path):
        path = _expanded(path)
        _check_ordinary(path)
        with path.open("rb") as file:
            if not file.read(1):
                raise FileError(f"{path} is empty")
    return path


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a draft to write; once it is whole and on disk, it takes the place of `path` in one step."""
    with _explained("write", path):
        final = Path(os.path.realpath(_expanded(path)))  # through a link, replace what it points to
        _check_ordinary(final)
        draft = final.with_name(f".draft-{os.urandom(6).hex()}{final.suffix}")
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


def _expanded(path: PathLike) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib's raises for a name such as ~$model.gap)


def _check_ordinary(path: Path) -> None:
    """A pipe cannot be read twice, and a device must not be replaced."""
    if path.exists() and not path.is_file():
        raise OSError("it is a folder" if path.is_dir() else "it is a pipe or a device, not an ordinary file")


@contextmanager
def _explained(action: str, path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(f"cannot {action} {path}: {error.strerror or error}") from error

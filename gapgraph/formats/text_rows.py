"""Columns of numbers as lines of text."""

from collections.abc import Sequence
from itertools import chain
from typing import TextIO

import numpy as np

FIELDS = {"i": "%d", "f": "%.9g", "U": "%s", "O": "%s"}  # nine digits give any float32 back exactly
ROWS_AT_ONCE = 2**14


def write_rows(file: TextIO, template: str, columns: Sequence[np.ndarray]) -> None:
    """One formatting call for many rows is several times quicker than one for each."""
    for start in range(0, len(columns[0]), ROWS_AT_ONCE):
        parts = [column[start : start + ROWS_AT_ONCE].tolist() for column in columns]
        file.write(template * len(parts[0]) % tuple(chain.from_iterable(zip(*parts, strict=True))))

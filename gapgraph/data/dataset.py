"""What every reader gives."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows and their targets, ready for `train`, `predict` and `reduce`."""

    X: Any  # a DataFrame of raw columns, an array, or a CSR array
    y: Any = None  # a Series, an array, or a CSR array of labels; None if there is no target
    input_names: tuple[str, ...] | None = None  # where the file has names, but X is no DataFrame
    label_names: tuple[str, ...] | None = None  # likewise, for the columns of y
    notes: tuple[str, ...] = ()  # what the reader decided, for the user to check

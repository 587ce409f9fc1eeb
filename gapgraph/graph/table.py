"""How the columns of a user's table become numbers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Column:
    """One column of a table: a number, or a category with one input unit for each of its values."""

    name: str

    @property
    def width(self) -> int:
        """How many input units the column becomes."""
        return 1

    @property
    def unit_names(self) -> list[str]:
        """What those units are called."""
        return [self.name]


def fit_columns(frame: pd.DataFrame) -> tuple[Column, ...]:
    """Describe each column, from training rows."""
    return tuple(Column(str(name)) for name in frame.columns)


def encode_table(frame: pd.DataFrame, columns: tuple[Column, ...]) -> np.ndarray:
    """The numbers for the input units, before their shift and scale."""
    return frame.rename(columns=str)[[column.name for column in columns]].to_numpy(np.float64)

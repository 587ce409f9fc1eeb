"""What every reader is asked for, and what it gives."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gapgraph.graph.network import Network


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows and their targets, ready for `train`, `predict` and `reduce`."""

    X: Any  # a DataFrame of raw columns, an array, or a CSR array
    y: Any = None  # a Series or DataFrame, an array, or a CSR array of labels; None if there is no target
    input_names: tuple[str, ...] | None = None  # where the file has names, but X is no DataFrame
    label_names: tuple[str, ...] | None = None  # likewise, for the columns of y
    input_shape: tuple[int, ...] | None = None  # of one row before it was flattened, such as (28, 28)
    header: tuple[str, ...] | None = None  # all of a table's columns, the target's included
    notes: tuple[str, ...] = ()  # what the reader decided, for the user to check


@dataclass(frozen=True)
class Request:
    """The arguments of `read_data`, and the notes that gather while the file is read."""

    path: Path
    targets: tuple[str, ...] = ()
    net: Network | None = None
    ignore: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    sheet: str | None = None
    decimal: str | None = None
    charset: str | None = None
    notes: list[str] = field(default_factory=list)

    def input_names(self) -> list[str]:
        """The columns that the network takes, if they have names."""
        if self.net is None:
            return []
        if self.net.encoding.columns is not None:
            return [column.name for column in self.net.encoding.columns if column.width]
        names = self.net.units.name[self.net.index(self.net.inputs)].tolist()
        return names if all(names) else []

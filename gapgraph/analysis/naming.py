"""What to call units in front of a user, and how to find the units that a user means."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gapgraph.errors import NetworkError
from gapgraph.graph.network import Network

if TYPE_CHECKING:
    import pandas as pd

UnitChoice = int | str | Iterable[int | str] | np.ndarray
MOST_NAMED = 5
_LONGEST_NAME = 30


def unit_labels(net: Network, units: ArrayLike | None = None) -> list[str]:
    """Each unit's name; failing that an output's class, an input's or output's column number, or the id.

    >>> net = gg.Network.random([2, 1, 2]).with_names(["age"], [0])
    >>> unit_labels(net)
    ['age', 'input 1', 'hidden 2', 'output 0', 'output 1', 'bias']
    """
    rows = np.arange(len(net.units)) if units is None else net.index(units)
    ids, roles = net.units.id[rows], net.units.role[rows]
    numbers = ids.copy()
    for role, columns in (("input", net.inputs), ("output", net.outputs)):
        numbers[roles == role] = np.searchsorted(columns, ids[roles == role])
    classes = net.encoding.classes or ()

    def fallback(role: str, number: int) -> str:
        if role == "output" and len(classes) == len(net.outputs):
            return f"class {classes[number]}"
        return role if role == "bias" else f"{role} {number}"

    described = zip(net.units.name[rows], roles.tolist(), numbers.tolist(), strict=True)
    return [name or fallback(role, number) for name, role, number in described]


def unit_frame(net: Network, **columns: Any) -> pd.DataFrame:
    """A table by id, without the bias unit: each unit's name, role and layer, and then these columns."""
    import pandas as pd

    described = {"name": unit_labels(net), "role": net.units.role, "layer": net.units.layer}
    return pd.DataFrame(described | columns, pd.Index(net.units.id, name="id")).drop(net.bias)


def find_units(net: Network, units: UnitChoice) -> np.ndarray:
    """The ids of units that are given by id or by label. A label that several units share gives them all.

    >>> find_units(gg.Network.random([2, 1, 2]), ["output 1", 0]).tolist()
    [4, 0]
    """
    if isinstance(units, np.ndarray) and units.dtype.kind in "iu":
        return net.units.id[net.index(units)]
    wanted = list(units) if isinstance(units, Iterable) and not isinstance(units, str) else [units]
    by_label = defaultdict(list)
    if any(isinstance(unit, str) for unit in wanted):
        for label, unit in zip(unit_labels(net), net.units.id.tolist(), strict=True):
            by_label[label].append(unit)
    for unit in wanted:
        if isinstance(unit, str) and unit not in by_label:
            examples = " or ".join(map(repr, unit_labels(net, [net.inputs[0], net.outputs[0]])))
            raise NetworkError(f"no unit is called {unit!r}; the labels are like {examples}")
    ids = [found for unit in wanted for found in (by_label[unit] if isinstance(unit, str) else [unit])]
    return net.units.id[net.index(ids)]


def listing(names: Sequence[str], total: int) -> str:
    """The first few of `total` names, each cut short if it is long."""
    shown = [name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}..." for name in names[:MOST_NAMED]]
    return ", ".join(shown) + (f" and {total - len(shown):,} more" if total > len(shown) else "")

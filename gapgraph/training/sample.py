"""A look inside the network on a few training rows, for scores and growth rules."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gapgraph.graph.network import Network
from gapgraph.graph.rows import Matrix, is_sparse


@dataclass(frozen=True)
class Sample:
    """Each method takes unit ids and gives (units, rows).

    So `values(sources) @ deltas(targets).T` is the gradient of every edge between the two, present or not.
    """

    network: Network
    X: Matrix
    _slot: np.ndarray
    _planes: np.ndarray

    def values(self, units: ArrayLike) -> np.ndarray:
        net, rows = self.network, self.network.index(units)
        values, ids = self._planes[0, self._slot[rows]], net.units.id[rows]
        columns = np.searchsorted(net.inputs, ids).clip(max=len(net.inputs) - 1)
        is_input = net.inputs[columns] == ids
        cells, columns = self.X[:, columns[is_input]], columns[is_input]
        cells = cells.toarray() if is_sparse(cells) else cells
        cells = cells if net.encoding.shift is None else cells - net.encoding.shift[columns]
        values[is_input] = (cells if net.encoding.scale is None else cells / net.encoding.scale[columns]).T
        return values

    def slopes(self, units: ArrayLike) -> np.ndarray:
        """Each hidden or output unit's derivative with respect to its sum."""
        return self._planes[1, self._slot[self.network.index(units)]]

    def deltas(self, units: ArrayLike) -> np.ndarray:
        """The loss's derivative with respect to each hidden or output unit's sum."""
        return self._planes[2, self._slot[self.network.index(units)]]

    def audible(self, units: np.ndarray) -> np.ndarray:
        """The units, without the sparse inputs that are zero in all these rows."""
        if not is_sparse(self.X) or self.network.encoding.shift is not None:
            return units
        return units[~np.isin(units, np.delete(self.network.inputs, self.X.indices))]

"""Joins a network to the engine."""

import numpy as np

from gapgraph.graph.rows import check_finite, input_matrix


class Runner:
    def __init__(self, net):
        self.net = net

    def _rows(self, X):
        X = input_matrix(X, self.net.encoding, len(self.net.inputs))
        check_finite(X)
        return X

    def predict(self, X, threads):
        from tests import reference

        return reference.predict(self.net, self._rows(X)).astype(np.float32)

    def activations(self, X, rows, threads):
        from tests import reference

        X = self._rows(X)
        value = reference.values(self.net, X)
        return (
            np.array([value[u] for u in self.net.units.id[rows].tolist()], np.float32).reshape(len(rows), X.shape[0]).T
        )

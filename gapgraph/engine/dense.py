"""Chains of layers that are too full to gain from sparsity go through BLAS."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from llvmlite.binding import get_host_cpu_features

from gapgraph.engine.compile import kernel
from gapgraph.engine.forward import activate, softmax
from gapgraph.engine.plan import Columns, Graph, activation_code
from gapgraph.engine.threads import scratch
from gapgraph.engine.tiles import PACK, Cells, cells_of, encode_run

PRODUCTS_PER_CYCLE = 26 if get_host_cpu_features().get("avx512f") else 14
TOO_SMALL_FOR_THREADS = 400_000  # products; BLAS runs such a job on one thread, whatever it is told
_MOST_CELLS = 2**22  # in one layer's values at a time
_setting_threads = threading.Lock()


def chain_of(graph: Graph, layer: np.ndarray) -> list[np.ndarray] | None:
    """The units of each layer, if the labels in `layer` show a chain in which a layer's units act alike."""
    units = np.delete(np.arange(len(layer)), graph.bias)
    units = units[np.argsort(layer[units], kind="stable")]
    chain = np.split(units, np.flatnonzero(np.diff(layer[units])) + 1)
    if len(chain) < 2 or not np.array_equal(chain[0], graph.inputs) or not np.array_equal(chain[-1], graph.outputs):
        return None
    for sources, targets in zip(chain, [*chain[1:], units[:0]], strict=True):
        if any((column[sources] != column[sources[0]]).any() for column in (graph.activation, graph.threshold)):
            return None
        if not np.isin(layer[graph.target[_edges_from(graph, sources)]], layer[targets[:1]]).all():
            return None
    return chain


def _edges_from(graph: Graph, units: np.ndarray) -> np.ndarray:
    counts = graph.start[units + 1] - graph.start[units]
    return np.arange(counts.sum()) + (graph.start[units] - np.cumsum(counts) + counts).repeat(counts)


class Chain:
    def __init__(self, graph: Graph, units: list[np.ndarray], inputs: Columns, ends_in_softmax: bool) -> None:
        self._inputs, self._layers, self._widest = inputs, [], max(map(len, units))
        place, biases = np.zeros(len(graph.depth), np.int64), np.zeros(len(graph.depth), np.float32)
        from_bias = _edges_from(graph, np.array([graph.bias]))
        biases[graph.target[from_bias]] = graph.weight[from_bias]
        for sources, targets in pairwise(units):
            place[targets], edges = np.arange(len(targets)), _edges_from(graph, sources)
            weights = np.zeros((len(sources), len(targets)), np.float32)
            rows = np.arange(len(sources)).repeat(graph.start[sources + 1] - graph.start[sources])
            weights[rows, place[graph.target[edges]]] = graph.weight[edges]
            activation = *activation_code(graph.activation[targets[0]]), float(graph.threshold[targets[0]])
            self._layers.append((weights, (biases[targets], *activation, ends_in_softmax and targets is units[-1])))

    def run(self, X: np.ndarray) -> tuple[np.ndarray, bool]:
        """The outputs, and whether all of X was finite."""
        at_once = max(1, min(len(X), _MOST_CELLS // self._widest))
        rooms, cells, alarm = scratch(2, (at_once * self._widest // PACK + 2) * PACK), cells_of(X), 0.0
        out = np.empty((len(X), self._layers[-1][0].shape[1]), np.float32)
        for first in range(0, len(X), at_once):
            n_rows, (used, room) = min(at_once, len(X) - first), rooms
            alarm += _encode(cells, self._inputs, first, n_rows, used)
            values = used[: n_rows * X.shape[1]].reshape((n_rows, -1), order="C" if cells.column_step == 1 else "F")
            for weights, finish in self._layers:
                values = np.dot(values, weights, np.ndarray((n_rows, weights.shape[1]), np.float32, room))
                _finish(room, n_rows, *finish)
                used, room = room, used
            out[first : first + n_rows] = values
        return out, not alarm


@kernel
def _encode(X: Cells, inputs: Columns, first: int, n_rows: int, out: np.ndarray) -> float:
    """Some rows as the input units take them, in the order that X is stored in."""
    n_columns, alarm = len(inputs.shift), 0.0
    by_rows = X.column_step == 1
    length = n_columns if by_rows else n_rows
    for run in range(n_rows if by_rows else n_columns):
        at, column = ((first + run) * n_columns, -1) if by_rows else (run * X.column_step + first, run)
        alarm += encode_run(X, at, inputs, column, out[run * length : (run + 1) * length])
    return alarm


@kernel
def _finish(
    sums: np.ndarray, n_rows: int, biases: np.ndarray, kind: int, parameter: float, threshold: float, across: bool
) -> None:
    for first in range(0, n_rows * len(biases), len(biases)):
        stop, row = first + len(biases), sums[first:]
        for column in range(len(biases)):
            row[column] += biases[column]
        activate(sums, sums[:0], first, stop, kind, parameter, threshold)
        if across:
            softmax(sums, first, stop, 1)


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def blas_threads(threads: int) -> Iterator[None]:
    """BLAS has one setting for the whole process, so callers that change it take turns."""
    if all(library.num_threads == threads for library in _blas().lib_controllers):
        yield
    else:
        with _setting_threads, _blas().limit(limits=threads):
            yield

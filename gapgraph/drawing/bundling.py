"""A network summed up as blocks of units and bundles of edges."""

from typing import NamedTuple

import numpy as np

from gapgraph.analysis.liveness import weight_edges
from gapgraph.drawing.colouring import Colouring
from gapgraph.drawing.columns import columns, heading, members
from gapgraph.graph.network import Network

_MOST_COLUMNS = 180
_MOST_BRANCHES = 3  # side by side in a column
_MOST_BUNDLES = 500


class Block(NamedTuple):
    name: str
    column: int
    units: np.ndarray  # by kind
    live: int

    @property
    def size(self) -> int:
        return int(self.units.sum())


class Bundle(NamedTuple):
    source: int  # a block's number
    target: int
    weights: np.ndarray  # by kind; all 0 for mere wiring
    live: int
    mean: float  # size of its edges' weights

    @property
    def size(self) -> int:
        return int(self.weights.sum())


def bundle_up(colouring: Colouring) -> tuple[list[Block], list[Bundle]]:
    """The blocks from left to right, and the bundles between them. Of very many shortcuts, only the largest."""
    audit, net = colouring.audit, colouring.audit.net
    blocks: list[Block] = []
    block_of = np.zeros(len(net.units), int)
    for column, layer in enumerate(members(net, columns(net, _MOST_COLUMNS))):
        for rows in _branches(net, layer):
            block_of[rows] = len(blocks)
            kinds = np.bincount(colouring.unit_kind[rows])
            blocks.append(Block(heading(net, rows), column, kinds, int(audit.live_units[rows].sum())))
    spans = [
        (blocks[found.target].column - blocks[found.source].column, found) for found in _bundles(colouring, block_of)
    ]
    spans.sort(key=lambda spanning: (spanning[0] > 1, -spanning[1].size))
    return blocks, [found for span, found in spans if span][:_MOST_BUNDLES]


def _branches(net: Network, rows: np.ndarray) -> list[np.ndarray]:
    """Convolutions that share a layer, as a projection does with the main path, told apart by their kernels' sizes."""
    capacity = net.units.capacity[rows]
    sizes = np.unique(capacity)[::-1]
    return [rows[capacity == size] for size in sizes] if len(sizes) <= _MOST_BRANCHES else [rows]


def _bundles(colouring: Colouring, block_of: np.ndarray) -> list[Bundle]:
    audit, net = colouring.audit, colouring.audit.net
    n, kinds, count = int(block_of.max()) + 1, len(colouring.edge_paints), net.edges.count
    pair = (block_of[net.source_index] * n + block_of[net.target_index]) * weight_edges(net)  # biases go to (0, 0)
    weights = np.bincount(pair * kinds + colouring.edge_kind, count, n * n * kinds).reshape(-1, kinds).astype(int)
    live = np.bincount(pair, audit.live_edges if count is None else audit.live_edges * count, n * n)
    sizes, edges = np.bincount(pair, np.abs(net.edges.weight), n * n), np.bincount(pair)
    return [
        Bundle(at // n, at % n, weights[at], int(live[at]), sizes[at] / edges[at])
        for at in np.flatnonzero(edges).tolist()
    ]

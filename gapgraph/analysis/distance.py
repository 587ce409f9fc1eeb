"""The topology distance of Liu et al. (2020), for any two networks.

Hidden units are paired layer by layer, at the least Jaccard distance between their sets of sources.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from gapgraph.analysis.canonical import canonical_ranks
from gapgraph.analysis.layers import layer_groups
from gapgraph.analysis.liveness import weight_edges
from gapgraph.errors import SettingError
from gapgraph.graph.network import Network

MOST_CANDIDATES = 2**28  # pairs of units in one layer that share a neighbour
_TIE_BREAK = 1e-6
_GRAIN = 2**16  # of the similarities in a sparse matching, whose bidding creeps on smaller differences
_INPUTS, _OUTPUTS = 0, 2**40


class _Wiring(NamedTuple):
    """A network's edges without biases or weights, on units in canonical order."""

    stage: np.ndarray  # rising: the inputs, the hidden layers and junctions as they come, the outputs
    sources: sparse.csr_array  # a row for each unit

    def fingerprint(self) -> tuple[bytes, ...]:
        return self.stage.tobytes(), self.sources.indptr.tobytes(), self.sources.indices.tobytes()


def layer_distances(a: Network, b: Network) -> np.ndarray:
    """For each layer behind the inputs, the mean distance between paired units; an unpaired one counts in full."""
    first, second = sorted(map(_wiring, (a, b)), key=_Wiring.fingerprint)  # so that a and b may swap
    stages = np.union1d(first.stage, second.stage)
    if first.fingerprint() == second.fingerprint():
        return np.zeros(len(stages) - 1)
    partner = _pair_units(first, second, stages)
    paired, fan_in = np.flatnonzero(partner >= 0), [np.diff(wiring.sources.indptr) for wiring in (first, second)]
    shared = _translated(first.sources[paired], partner, len(second.stage)) * second.sources[partner[paired]]
    similarity = _jaccard(shared.sum(axis=1), fan_in[0][paired], fan_in[1][partner[paired]])
    layer = [np.searchsorted(stages, wiring.stage) for wiring in (first, second)]
    width = np.maximum(*(np.bincount(side) for side in layer))
    with_sources = np.maximum(*(np.bincount(side, fan > 0) for side, fan in zip(layer, fan_in, strict=True)))
    return ((with_sources - np.bincount(layer[0][paired], similarity)) / width)[1:]


def _wiring(net: Network) -> _Wiring:
    role, is_weight = net.units.role, weight_edges(net)
    inner = (role == "hidden") | (role == "junction")
    stage = np.select([role == "input", role == "output"], [_INPUTS, _OUTPUTS], _OUTPUTS + 1)
    stage[inner] = 1 + np.unique_inverse(layer_groups(net)[0][inner]).inverse_indices
    rank, n = canonical_ranks(net, stage).astype(np.int32), len(stage) - 1  # the bias comes last, and is left out
    ends = rank[net.target_index[is_weight]], rank[net.source_index[is_weight]]
    return _Wiring(np.sort(stage)[:n], sparse.csr_array((np.ones(len(ends[0]), np.float32), ends), (n, n)))


def _pair_units(a: _Wiring, b: _Wiring, stages: np.ndarray) -> np.ndarray:
    """For each unit of `a`, its partner in `b`, or -1. Inputs and outputs pair by column."""
    place = np.arange(len(a.stage)) - np.searchsorted(a.stage, a.stage)
    partner = np.searchsorted(b.stage, a.stage) + place
    partner[partner >= np.searchsorted(b.stage, a.stage, "right")] = -1
    bounds = np.column_stack([np.searchsorted(w.stage, stages, side) for w in (a, b) for side in ("left", "right")])
    layers = [(slice(i, j), slice(k, m)) for i, j, k, m in bounds[1:-1].tolist() if (j - i) * (m - k) > 1]
    for own, _ in layers:
        partner[own] = -1
    sources = a.sources, b.sources
    if not any(_has_twins(side[rows]) for layer in layers for side, rows in zip(sources, layer, strict=True)):
        sweeps = [(layers, [sources])]
    else:  # their sources cannot say which is which, so their targets must, once those have partners too
        sides = [sources, (a.sources.T.tocsr(), b.sources.T.tocsr())]
        sweeps = [(layers, sides), (layers[::-1], sides[::-1]), (layers, sides)][2 * (len(layers) == 1) :]
    for sweep, sides in sweeps:
        for own, other in sweep:
            main, *tie_breaks = (_similarities(ours[own], theirs[other], partner) for ours, theirs in sides)
            rows, columns = _best_pairs(sum((_TIE_BREAK * more for more in tie_breaks), main))
            partner[own] = -1
            partner[own.start + rows] = other.start + columns
    return partner


def _has_twins(rows: sparse.csr_array) -> bool:
    sets = np.split(rows.indices, rows.indptr[1:-1])
    return len({members.tobytes() for members in sets}) < len(sets)


def _translated(rows: sparse.csr_array, partner: np.ndarray, n_units: int) -> sparse.csr_array:
    """Sets of units as sets of their partners."""
    columns = partner[rows.indices]
    known = columns >= 0
    starts = np.append(0, np.cumsum(known))[rows.indptr]
    return sparse.csr_array((rows.data[known], columns[known], starts), (rows.shape[0], n_units))


def _jaccard(shared: np.ndarray, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    return shared / np.maximum(ours + theirs - shared, 1, dtype=np.float64)


def _similarities(
    ours: sparse.csr_array, theirs: sparse.csr_array, partner: np.ndarray
) -> np.ndarray | sparse.csr_array:
    """The Jaccard similarity of each of our sets to each of theirs; sparse if the layers are wide and few overlap."""
    sizes, n_pairs = (np.diff(ours.indptr), np.diff(theirs.indptr)), ours.shape[0] * theirs.shape[0]
    ours = _translated(ours, partner, theirs.shape[1])
    (our_units, our_fans), (their_units, their_fans) = (np.unique_counts(side.indices) for side in (ours, theirs))
    common, here, there = np.intersect1d(our_units, their_units, assume_unique=True, return_indices=True)
    overlaps = int(our_fans[here] @ their_fans[there])
    if min(overlaps, n_pairs) > MOST_CANDIDATES:
        raise SettingError(
            f"layers of {len(sizes[0]):,} and {len(sizes[1]):,} units are too wide to pair: "
            f"over {MOST_CANDIDATES:,} pairs share a neighbour"
        )
    if n_pairs * len(common) < 200 * overlaps:  # BLAS does that many products in the time of one sparse step
        shared = ours[:, common].toarray() @ theirs[:, common].toarray().T
    else:
        shared = ours @ theirs.T
        if n_pairs > max(2**22, 8 * overlaps) or n_pairs > MOST_CANDIDATES:
            found = shared.tocoo()
            values = _jaccard(found.data, sizes[0][found.row], sizes[1][found.col])
            return sparse.csr_array((values, found.coords), found.shape)
        shared = shared.toarray()
    return _jaccard(shared, sizes[0][:, None], sizes[1])


def _best_pairs(similarity: np.ndarray | sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the pairing with the greatest sum."""
    if isinstance(similarity, np.ndarray):
        return linear_sum_assignment(similarity, maximize=True)
    n_rows, n_columns = similarity.shape
    similarity.data = np.ceil(similarity.data * _GRAIN) + 1
    or_none = sparse.hstack([similarity, sparse.eye_array(n_rows)], "csr")  # each row may stay single
    rows, columns = min_weight_full_bipartite_matching(or_none, maximize=True)
    return rows[columns < n_columns], columns[columns < n_columns]

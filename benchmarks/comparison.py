"""Comparing two networks, beside networkx for the edges and SciPy for the distance."""

from functools import partial

import networkx as nx
import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import gapgraph as gg
from benchmarks.analysis import growth, sparse_network
from benchmarks.harness import against_peers, best_times


def distance(a, b):
    return gg.compare(a, b).distance


def scipy_distance(first, second):
    """The same measure from the dense masks of two chains with equal widths."""
    partner, means = slice(None), []
    for number, (ours, theirs) in enumerate(zip(first, second, strict=True), 1):
        costs = cdist(ours, np.ascontiguousarray(theirs[:, partner]), "jaccard")
        partner = linear_sum_assignment(costs)[1] if number < len(first) else np.arange(len(ours))
        means.append(costs[np.arange(len(ours)), partner].mean())
    return np.mean(means)


def masks(sizes, seed):
    rng = np.random.default_rng(seed)
    return [rng.random(shape) < 0.1 for shape in zip(sizes[1:], sizes, strict=False)]


def rows(small):
    scale = 100 if small else 1
    nets = [sparse_network(width // scale) for width in (3000, 30_000)]
    pairs = [(net, gg.prune(net, net.n_edges // 2)) for net in nets]
    graphs = [gg.to_networkx(net) for net in pairs[0]]
    calls = {"gapgraph": lambda: gg.compare(*pairs[0]).shared, "networkx": lambda: nx.intersection(*graphs).size()}
    assert calls["gapgraph"]() == calls["networkx"]()
    yield against_peers(f"shared edges, {nets[0].n_edges:,} edges", best_times(calls, rounds=2), at_least=3)
    yield growth("shared edges", *(partial(gg.compare, *pair) for pair in pairs))
    yield growth("distance to a pruned copy", *(partial(distance, *pair) for pair in pairs))
    strangers = [(net, sparse_network(len(net.inputs), seed=1)) for net in nets]
    yield growth("distance to a stranger", *(partial(distance, *pair) for pair in strangers))

    for sizes in [[784, 300, 100, 10], [784, 1000, 1000, 1000, 10]][: 1 if small else 2]:
        arrays = masks(sizes, 0), masks(sizes, 1)
        pair = [gg.Network.from_layers(layers) for layers in arrays]
        calls = {"gapgraph": partial(distance, *pair), "SciPy": partial(scipy_distance, *arrays)}
        assert abs(calls["gapgraph"]() - calls["SciPy"]()) < 0.01  # tied pairings differ
        yield against_peers(f"distance, {'-'.join(map(str, sizes))} at 10%", best_times(calls, rounds=2), at_least=3)

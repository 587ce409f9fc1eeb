"""Edge counts against sets, and the topology distance against a plain version and its promised properties."""

import numpy as np
import pytest
from scipy import linalg, sparse
from scipy.optimize import linear_sum_assignment

import gapgraph as gg
from gapgraph.graph.columns import Edges
from tests import reference


def shuffled(net, seed):
    """The same network with its hidden units renumbered."""
    new = np.arange(net.next_id)
    new[net.hidden] = np.random.default_rng(seed).permutation(net.hidden.copy())
    edges = Edges(new[net.edges.source], new[net.edges.target], net.edges.weight)
    return gg.Network(net.units.replace(id=new[net.units.id]), edges)


def masks(seed, sizes, densities):
    rng, shapes = np.random.default_rng(seed), zip(sizes[1:], sizes, strict=False)
    return [rng.random(shape) < density for shape, density in zip(shapes, densities, strict=True)]


def plain_distance(first, second):
    """One hidden layer: sets of inputs, the narrower layer padded with empty ones. Outputs pair by column."""
    a, b = ([set(np.flatnonzero(row)) for row in layers[0]] for layers in (first, second))
    a, b = a + [set()] * (len(b) - len(a)), b + [set()] * (len(a) - len(b))
    costs = np.array([[len(x ^ y) / max(len(x | y), 1) for y in b] for x in a])
    rows, partner = linear_sum_assignment(costs)
    pairs = [
        (set(partner[np.flatnonzero(x)]), set(np.flatnonzero(y))) for x, y in zip(first[1], second[1], strict=True)
    ]
    return costs[rows, partner].mean(), np.mean([len(x ^ y) / len(x | y) for x, y in pairs])


@pytest.mark.parametrize("seed", range(6))
def test_distance_equals_the_plain_version(seed):
    first, second = masks(seed, [900, 9, 4], [0.3, 0.6]), masks(seed + 99, [900, 7 + seed, 4], [0.4, 0.6])
    found = gg.compare(gg.Network.from_layers(first), gg.Network.from_layers(second))
    assert found.layer_distances == pytest.approx(plain_distance(first, second))
    assert found.distance == pytest.approx(np.mean(plain_distance(first, second)))


def test_wide_sparse_layers_are_paired_as_well_as_dense_ones():
    first, second = (sparse.random_array((2100, 9000), density=4e-4, format="csr", rng=seed) != 0 for seed in (0, 1))
    shared = (first.astype(float) @ second.T).toarray()
    either = first.sum(axis=1)[:, None] + second.sum(axis=1) - shared
    costs = (either - shared) / np.maximum(either, 1)
    found = gg.compare(*(gg.Network.from_layers([mask, np.ones((1, 2100))]) for mask in (first, second)))
    assert found.layer_distances[0] == pytest.approx(costs[linear_sum_assignment(costs)].mean(), abs=1e-3)


def test_a_wide_layer_with_twins_and_dense_outputs():
    first = sparse.random_array((20_000, 20_000), density=1e-4, rng=0)
    net = gg.Network.from_layers([first, np.ones((2, 20_000))])
    assert 0 < gg.compare(net, shuffled(net.keep_edges(np.arange(net.n_edges) > 0), 0)).distance < 1e-3


DENSITIES = [(0.02, 0.04, 0.1), (0.1, 0.1, 0.1), (1, 0.05, 1), (0.05, 1, 0.3), (0, 0.05, 0), (1, 1, 1)]


@pytest.mark.parametrize("densities", DENSITIES)
@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_hidden_units_never_matters(densities, seed):
    a = gg.Network.from_layers(masks(seed, [6, 30, 20, 3], densities))
    b = gg.Network.from_layers(masks(seed + 9, [6, 25, 24, 3], (0.1, 0.1, 0.3)))
    assert gg.compare(a, shuffled(a, 0)).distance == 0
    assert 0 < gg.compare(a, b).distance == gg.compare(shuffled(b, 1), shuffled(a, 2)).distance <= 1


def test_symmetric_and_regular_wiring():
    def ring(n):
        return np.eye(n) + np.roll(np.eye(n), 1, 0)

    rng = np.random.default_rng(0)
    regular = sum(np.roll(np.eye(24), 8 * n, 0) @ linalg.block_diag(*[rng.permutation(ring(8))] * 3) for n in range(2))
    for middle in (np.eye(24), linalg.block_diag(ring(4), ring(8), ring(12)), regular * rng.normal(size=(24, 24))):
        net = gg.Network.from_layers([np.ones((24, 3)), middle, np.ones((2, 24))])
        assert [gg.compare(net, shuffled(net, seed)).distance for seed in range(4)] == [0] * 4


@pytest.mark.parametrize("seed", range(10))
def test_any_two_graphs_have_a_distance(seed):
    a, b = reference.random_dag(seed), reference.random_dag(seed + 50, inputs=4, hidden=seed, outputs=5)
    assert 0 < gg.compare(a, b).distance == gg.compare(shuffled(b, 0), shuffled(a, 0)).distance <= 1


@pytest.mark.parametrize("densities", [(1, 0.2, 0.4), (1, 1, 0.3), (0.05, 0.2, 0.9), (0.3, 0.3, 0.3)])
def test_a_small_change_is_a_small_distance(densities):
    net = gg.Network.from_layers(masks(0, [8, 40, 30, 10], densities))
    changed = net.keep_edges(np.arange(net.n_edges) != net.n_edges - 1)
    assert 0 < gg.compare(net, shuffled(changed, 0)).distance < 0.01


def test_nothing_in_common_is_1_and_weights_do_not_count():
    assert gg.compare(gg.Network.from_layers([np.eye(2)]), gg.Network.from_layers([1 - np.eye(2)])).distance == 1
    assert gg.compare(gg.Network.random([5, 4, 3], seed=1), gg.Network.random([5, 4, 3], seed=2)).distance == 0


def test_edges_of_one_lineage(tmp_path):
    a = gg.Network.random([6, 5, 3], edges=30)
    gg.save(gg.prune(a.remove_units(a.hidden[:1]).add_units(2), edges=33), tmp_path / "b.gap")
    b = gg.load(tmp_path / "b.gap")
    before, after = (set(reference.graph_of(net).edges) for net in (a, b))
    found = gg.compare(a, b)
    for change, edges in {"shared": before & after, "added": after - before, "removed": before - after}.items():
        rows = found.edge_table().query(f"change == '{change}'")
        assert set(zip(rows.source, rows.target, strict=True)) == edges and getattr(found, change) == len(edges) > 0


def test_ids_of_strangers_are_not_trusted_unless_asked():
    a, b = gg.Network.from_layers([[[1, 1]]]), gg.Network.from_layers([[[1, 0]]])
    assert gg.compare(a, b).shared is None
    with pytest.raises(gg.GapgraphError, match="same_lineage=True"):
        gg.compare(a, b).edge_table()
    assert gg.compare(a, b, same_lineage=True).removed == 1
    with pytest.raises(gg.GapgraphError, match="different units"):
        gg.compare(a, gg.Network.random([1, 2]), same_lineage=True)

import json
import tracemalloc

import numpy as np
import pytest
import scipy.sparse

import gapgraph as gg
from gapgraph.reduction.reducer import importance
from gapgraph.reduction.similarity import similarity
from tests import reference


def rows(n, width, seed=0):
    return np.random.default_rng(seed).normal(size=(n, width))


def test_the_angles_of_gedeon_and_harris(public_data):
    paper = json.loads((public_data / "gedeon-harris-1991.json").read_text())
    table = np.clip(paper["activations"], 1e-6, 1 - 1e-6)
    net = gg.Network.from_layers([np.log(table / (1 - table)).T, np.ones((1, 6))], activation="sigmoid")
    found = gg.angles(net, np.eye(16))
    for pair, printed in paper["angles"].items():
        first, second = (int(unit) - 1 for unit in pair.split("-"))
        assert abs(found[first, second] - printed) <= 1.3
    assert len(gg.reduce(net, np.eye(16), method="distinctiveness").network.hidden) == 3


@pytest.mark.parametrize("seed", range(5))
def test_angles_equal_those_of_the_reference_values(seed):
    net, X = reference.random_dag(seed, density=0.5, shifted=True), rows(2500, 5)
    values, centres = reference.values(net, X), 0.5 * (net.units.activation[net.index(net.hidden)] == "sigmoid")
    vectors = np.array([values[unit] for unit in net.hidden.tolist()]) - centres[:, None]
    with np.errstate(invalid="ignore"):
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    wanted = np.degrees(np.arccos(np.clip(vectors @ vectors.T, -1, 1)))
    np.testing.assert_allclose(gg.angles(net, X), wanted, atol=0.01)
    np.testing.assert_allclose(gg.angles(net, scipy.sparse.csr_array(X)), wanted, atol=0.01)


def test_memory_does_not_grow_with_the_rows():
    net, peaks = gg.Network.random([4, 100, 2]), []
    for X in (rows(3000, 4), rows(3000, 4), rows(60_000, 4)):
        tracemalloc.start()
        gg.angles(net, X)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


def test_pairs_and_constants_are_named_by_id():
    weights = [[[1, 0], [1.05, 0], [0, 2], [0, -2], [0, 0]], np.ones((1, 5))]
    found = similarity(gg.Network.from_layers(weights, [[0, 0, 0, 0, 1], None], "sigmoid"), rows(200, 2))
    assert [pair[:2] for pair in found.similar] == [(2, 3)]
    assert [pair[:2] for pair in found.complementary] == [(4, 5)]
    assert found.constant.tolist() == [6]


def test_few_rows_do_not_make_everything_look_dependent():
    assert similarity(gg.Network.random([20, 30, 2], activation="tanh"), rows(10, 20)).groups == ()


def test_measures_equal_their_definitions_in_pytorch():
    torch = pytest.importorskip("torch")
    weights, X, y = [rows(6, 4, 1), rows(5, 6, 2), rows(3, 5, 3)], rows(80, 4), np.arange(80) % 3
    first = torch.tanh(torch.tensor(X, requires_grad=True) @ torch.tensor(weights[0]).T)
    second = torch.tanh(middle := first @ torch.tensor(weights[1]).T)
    loss = torch.nn.functional.cross_entropy(
        last := second @ torch.tensor(weights[2]).T, torch.tensor(y), reduction="sum"
    )
    *blames, into_middle, into_last = (g.numpy() for g in torch.autograd.grad(loss, [first, second, middle, last]))
    values, blame = torch.cat([first, second], 1).detach().numpy(), np.hstack(blames)
    toward = -np.hstack([np.sign(into_middle) @ weights[1], np.sign(into_last) @ weights[2]])
    net = gg.Network.from_layers(weights, activation="tanh", output="softmax")
    for name, terms in {"relevance": -values * blame, "contribution": values * toward, "badness": blame**2}.items():
        wanted = terms.sum(axis=0)
        np.testing.assert_allclose(importance(net, X, y, name), wanted, rtol=1e-3, atol=1e-3)
        worst = net.hidden[np.argmax(wanted) if name == "badness" else np.argmin(wanted)]
        assert gg.reduce(net, X, y, keep=0.9, method=name, delete=True).removals[0].unit == worst


def test_a_measure_says_what_it_lacks():
    net, X = gg.Network.random([4, 6, 2]), rows(50, 4)
    with pytest.raises(gg.GapgraphError, match="gathered during training"):
        gg.reduce(net, X, keep=0.5, method="sensitivity")
    with pytest.raises(gg.GapgraphError, match="give y"):
        importance(net, X)


def test_sensitivity_is_the_sum_over_a_units_edges():
    X = rows(100, 4)
    net = gg.train(X, X[:, 0] > 0, gg.Fixed(gg.Network.random([4, 6, 2], output="softmax"), epochs=5)).network
    touching = [(net.edges.source == unit) | (net.edges.target == unit) for unit in net.hidden]
    wanted = [net.edges.sensitivity[edges].sum() for edges in touching]
    np.testing.assert_allclose(importance(net, X, method="sensitivity"), wanted, rtol=1e-4)
    assert gg.reduce(net, X, keep=[5], method="sensitivity").removals[0].unit == net.hidden[np.argmin(wanted)]

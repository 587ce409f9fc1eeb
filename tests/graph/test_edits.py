"""Random sequences of edits keep a network equal to a networkx model of it, and never reuse an id."""

import itertools

import networkx as nx
import numpy as np
import pytest

import gapgraph as gg
from tests import reference


class Model:
    """A network beside a plain graph. Each edit is made on both."""

    def __init__(self, net, rng):
        self.net, self.rng, self.graph = net, rng, reference.graph_of(net)
        self.roles = dict(zip(net.units.id.tolist(), net.units.role.tolist(), strict=True))  # of every id ever used

    def some(self, things):
        things = list(things)
        return [things[place] for place in self.rng.permutation(len(things))[: self.rng.integers(4)]]

    def add_edges(self):
        for source, target in self.some(itertools.product(self.graph, repeat=2)):
            weight = self.rng.integers(-4, 5) / 4
            into_input = self.roles[target] in ("input", "bias")
            if into_input or self.graph.has_edge(source, target) or nx.has_path(self.graph, target, source):
                with pytest.raises(gg.GapgraphError):
                    self.net.add_edges([source], [target], [weight])
            else:
                self.net = self.net.add_edges([source], [target], [weight])
                self.graph.add_edge(source, target, weight=weight)

    def remove_edges(self):
        edges = self.some(self.graph.edges)
        self.net = self.net.remove_edges([edge[0] for edge in edges], [edge[1] for edge in edges])
        self.graph.remove_edges_from(edges)

    def remove_units(self):
        units = self.some(unit for unit in self.graph if self.roles[unit] == "hidden")
        self.net = self.net.remove_units(units)
        self.graph.remove_nodes_from(units)

    def add_units(self):
        outputs = self.net.outputs.tolist()
        if any(self.roles[unit] == "hidden" for output in outputs for unit in self.graph[output]):
            return  # a unit between that one and the outputs would close a cycle
        n, cascade = self.rng.integers(3), bool(self.rng.integers(2))
        self.net = self.net.add_units(n, self.rng, cascade=cascade)
        new, grown = self.net.hidden[len(self.net.hidden) - n :].tolist(), reference.graph_of(self.net)
        assert not self.roles.keys() & new
        for unit in new:
            earlier = [old for old in self.graph if self.roles[old] != "output"]
            sources = earlier if cascade else list(grown.predecessors(unit))
            assert self.net.bias in sources and len(sources) > 1
            edges = [*itertools.product(sources, [unit]), *itertools.product([unit], outputs)]
            self.graph.add_edges_from((*edge, grown.edges[edge]) for edge in edges)
            self.roles[unit] = "hidden"

    def prune(self):
        budget = self.rng.integers(self.graph.size() // 2, self.graph.size() + 3)
        self.net = gg.prune(self.net, budget)
        ranked = sorted(self.graph.edges, key=lambda edge: (-abs(self.graph.edges[edge]["weight"]), edge))
        self.graph.remove_edges_from(ranked[budget:])

    def with_weights(self):
        weights = self.rng.integers(-4, 5, self.graph.size()) / 8
        self.net = self.net.with_weights(weights)
        nx.set_edge_attributes(self.graph, dict(zip(sorted(self.graph.edges), weights, strict=True)), "weight")

    def check(self):
        assert nx.utils.graphs_equal(reference.graph_of(self.net), self.graph)
        assert self.net.units.role.tolist() == [self.roles[unit] for unit in sorted(self.graph)]
        for depth, units in enumerate(nx.topological_generations(self.graph)):
            assert set(self.net.depth[self.net.index(units)]) == {depth}


EDITS = [Model.add_edges] * 3 + [
    Model.remove_edges,
    Model.remove_units,
    Model.add_units,
    Model.prune,
    Model.with_weights,
]


@pytest.mark.parametrize("seed", range(30))
def test_random_edits(seed, tmp_path):
    rng = np.random.default_rng(seed)
    first = reference.random_dag(seed, inputs=3, hidden=5) if seed % 2 else gg.Network.random([3, 4, 3, 2], 20, seed)
    model, X = Model(first, rng), rng.normal(size=(4, 3))
    for step in range(40):
        rng.choice(EDITS)(model)
        if step % 10 == 9:
            gg.save(model.net, tmp_path / "net.gap")
            model.net, saved = gg.load(tmp_path / "net.gap"), model.net
            assert model.net == saved
            expected = reference.predict(model.net, X)
            for version in (model.net, gg.compact(model.net)):
                np.testing.assert_allclose(version.predict(X), expected, rtol=1e-4, atol=1e-4)
        model.check()
    assert model.net.lineage == first.lineage


@pytest.mark.parametrize(
    ("options", "sources", "targets", "layer"),
    [
        ({}, [2, 3], [6], 2),
        ({"layer": 1}, [0, 1], [4, 5], 1),
        ({"layer": 2, "insert": True}, [2, 3], [4, 5], 2),
        ({"insert": True}, [4, 5], [6], 3),
        ({"cascade": True}, [0, 1, 2, 3, 4, 5], [6], 3),
    ],
)
def test_where_a_new_unit_goes(options, sources, targets, layer):
    net = gg.Network.random([2, 2, 2, 1], activation="tanh").add_units(1, **options)
    graph = reference.graph_of(net)
    assert (list(graph.predecessors(8)), list(graph.successors(8))) == ([*sources, net.bias], targets)
    assert (net.units.layer[-1], net.units.activation[-1]) == (layer, "tanh")
    assert (net.units.layer[net.source_index] < net.units.layer[net.target_index]).all()

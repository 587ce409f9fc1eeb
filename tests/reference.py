"""A slow, obvious float64 network, and random graphs to try it on. Shares no code with the engine."""

import networkx as nx
import numpy as np
from scipy import special

from gapgraph import Encoding, Network
from gapgraph.graph.columns import Edges, Units

FUNCTIONS = {
    "identity": lambda x, _: x,
    "relu": lambda x, _: np.maximum(x, 0),
    "leaky_relu": lambda x, leak=None: np.where(x > 0, x, (0.01 if leak is None else leak) * x),
    "sigmoid": lambda x, _: special.expit(x),
    "tanh": lambda x, _: np.tanh(x),
    "bipolar": lambda x, _: 2 * special.expit(x) - 1,
    "gelu": lambda x, _: x * special.ndtr(x),
    "gelu_tanh": lambda x, _: x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))),
    "silu": lambda x, _: x * special.expit(x),
    "elu": lambda x, alpha: np.where(x > 0, x, (1 if alpha is None else alpha) * np.expm1(np.minimum(x, 0))),
}
ACTIVATIONS = [*FUNCTIONS, "leaky_relu:0.2", "elu:0.5"]


def activate(name, total):
    kind, _, parameter = name.partition(":")
    return FUNCTIONS.get(kind, FUNCTIONS["identity"])(total, float(parameter) if parameter else None)


def graph_of(net, weights=None):
    graph = nx.DiGraph()
    graph.add_nodes_from(net.units.id.tolist())
    weights = net.edges.weight if weights is None else weights
    graph.add_weighted_edges_from(
        zip(net.edges.source.tolist(), net.edges.target.tolist(), weights.tolist(), strict=True)
    )
    return graph


def values(net, X, weights=None):
    """Every unit's value for each row, by id. Softmax outputs give their sums."""
    X = np.asarray(X.toarray() if hasattr(X, "toarray") else X, np.float64)
    X = X if net.encoding.shift is None else X - net.encoding.shift
    X = X if net.encoding.scale is None else X / net.encoding.scale
    value = dict(zip(net.inputs.tolist(), X.T, strict=True)) | {net.bias: np.ones(len(X))}
    row = {unit: row for row, unit in enumerate(net.units.id.tolist())}
    graph = graph_of(net, weights)
    for unit in nx.topological_sort(graph):
        if unit not in value:
            total = sum((w * value[source] for source, _, w in graph.in_edges(unit, "weight")), np.zeros(len(X)))
            active = activate(net.units.activation[row[unit]], total)
            value[unit] = np.where(np.abs(active) < net.units.threshold[row[unit]], 0, active)
    return value


def outputs(net, X, weights=None):
    value = values(net, X, weights)
    result = np.stack([value[unit] for unit in net.outputs.tolist()], axis=1)
    across = {"softmax": special.softmax, "log_softmax": special.log_softmax}
    kind = net.units.activation[net.units.role == "output"][0]
    return across[kind](result, axis=1) if kind in across else result


def predict(net, X):
    result = outputs(net, X)
    result = result if net.encoding.target_scale is None else result * net.encoding.target_scale
    return result if net.encoding.target_shift is None else result + net.encoding.target_shift


def loss(net, X, Y, kind, weights=None):
    """The mean over rows of the loss, summed over outputs."""
    P = outputs(net, X, weights)
    if kind == "squared":
        return 0.5 * np.sum((P - Y) ** 2) / len(P)
    if kind == "softmax":
        return -np.sum(special.xlogy(Y, P)) / len(P)
    return -np.sum(special.xlogy(Y, P) + special.xlogy(1 - Y, 1 - P)) / len(P)


def random_dag(seed, inputs=5, hidden=12, outputs=3, density=0.3, activations=ACTIVATIONS, output=None, shifted=False):
    """Scattered ids, shortcuts, biases, and often dead units and outputs that feed other outputs."""
    rng = np.random.default_rng(seed)
    roles = np.repeat(["bias", "input", "hidden", "output"], [1, inputs, hidden, outputs])
    ids = rng.choice(3 * len(roles), len(roles), replace=False)
    names = np.where(np.isin(roles, ["bias", "input"]), "identity", rng.choice(activations, len(roles))).astype(object)
    if output is not None:
        names[roles == "output"] = output
    present = np.triu(rng.random((len(roles),) * 2) < density, 1)
    present[:, : 1 + inputs] = False
    if output in ("softmax", "log_softmax"):
        present[roles == "output"] = False
    source, target = np.nonzero(present)
    weights = rng.normal(size=len(source)) / np.sqrt(present.sum(axis=0)[target])
    layers = np.concatenate([[0] * (1 + inputs), 1 + np.arange(hidden), [hidden + 1] * outputs])
    encoding = Encoding(rng.normal(size=inputs) * (rng.random(inputs) < 0.7), rng.uniform(0.5, 2, inputs))
    units, edges = Units(ids, roles, layers, names), Edges(ids[source], ids[target], weights)
    return Network(units, edges, encoding if shifted else Encoding())

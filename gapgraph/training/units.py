"""Adding hidden units during training, within a limit on their edges."""

from collections.abc import Sequence

import numpy as np

from gapgraph.graph.builders import share_out
from gapgraph.graph.columns import Edges, Units
from gapgraph.graph.placement import place_units
from gapgraph.graph.pruning import highest
from gapgraph.graph.rows import Matrix, is_sparse
from gapgraph.training.growth import layers_of
from gapgraph.training.sample import places_among
from gapgraph.training.trainer import Trainer

_NEIGHBOURS = 30


def add_to_layers(trainer: Trainer, counts: Sequence[int], room: int, activation: str) -> None:
    """Add so many units to each hidden layer. Together they get at most `room` edges, and all if those fit."""
    net, (sources, *_, outputs) = trainer.network, layers_of(trainer)
    new, labels = net.next_id + np.arange(sum(counts)), np.arange(1, len(counts) + 1).repeat(counts)
    old_labels, edges = net.units.layer[net.index(net.hidden)], net.edges
    for layer in range(1, len(counts) + 1):
        targets = outputs if layer == len(counts) else net.hidden[old_labels == layer + 1]
        edges = edges.extended(_connections(trainer, new[labels == layer], sources, targets, room // len(new)))
        sources = np.concatenate([net.hidden[old_labels == layer], new[labels == layer]])
    trainer.network = net.replace(units=net.units.extended(Units(new, "hidden", labels, activation)), edges=edges)


def add_to_cascade(trainer: Trainer, count: int, room: int, activation: str) -> None:
    """Add units that read the inputs and every earlier hidden unit, and feed the outputs."""
    net, (inputs, *_, outputs) = trainer.network, layers_of(trainer)
    new = net.next_id + np.arange(count)
    earlier, later = new[np.stack(np.triu_indices(count, 1))[:, : room // 2]]
    edges = _connections(trainer, new, np.concatenate([inputs, net.hidden]), outputs, (room - len(later)) // count)
    edges = net.edges.extended(edges.extended(Edges(earlier, later, 0.0)))
    trainer.network = net.replace(units=place_units(net.units, new, None, False, True, activation).units, edges=edges)


def _connections(trainer: Trainer, new: np.ndarray, sources: np.ndarray, targets: np.ndarray, each: int) -> Edges:
    """A bias for each new unit, and edges from the sources and to the targets: `each` in all, at most."""
    net, problem, rng = trainer.network, trainer.problem, trainer.rng
    sizes = np.array([len(sources), len(targets)])
    fan_in, fan_out = share_out(max(each - 1, 2), np.sqrt(sizes), sizes).tolist()
    source, target = np.tile(sources[:fan_in], (len(new), 1)), np.tile(targets[:fan_out], (len(new), 1))
    if fan_in + fan_out < sizes.sum():
        near = [_neighbourhood(problem.X, rng) for _ in new]
        source = _sampled(sources, fan_in, net.inputs, problem.X, problem.input_usage, near, rng)
        target = _sampled(targets, fan_out, net.outputs, problem.Y, problem.output_usage, near, rng)
    # Incoming weights give each sum a spread of about 1; outgoing ones are small, so the outputs move little.
    column, is_input = places_among(net.inputs, source)
    active = np.where(is_input, problem.input_usage[column], 1).sum(axis=1, keepdims=True)
    incoming = rng.uniform(-1, 1, source.shape) * np.sqrt(3 / np.maximum(active, 1))
    outgoing = rng.uniform(-0.1, 0.1, target.shape) / np.sqrt(len(new))
    return Edges(
        np.concatenate([source.ravel(), new.repeat(fan_out), np.full(len(new), net.bias)]),
        np.concatenate([new.repeat(fan_in), target.ravel(), new]),
        np.concatenate([incoming.ravel(), outgoing.ravel(), rng.uniform(-1, 1, len(new)) / np.sqrt(max(fan_in, 1))]),
    )


def _neighbourhood(X: Matrix, rng: np.random.Generator) -> np.ndarray:
    """A random row, and if rows are sparse those that share most with it."""
    seed = rng.integers(X.shape[0], size=1)
    return np.flatnonzero(highest(X @ X[seed].toarray()[0], _NEIGHBOURS)) if is_sparse(X) else seed


def _sampled(
    units: np.ndarray,
    fan: int,
    ends: np.ndarray,
    cells: Matrix,
    usage: np.ndarray,
    near: list[np.ndarray],
    rng: np.random.Generator,
) -> np.ndarray:
    """For each neighbourhood, `fan` of the units. Where `ends` are sparse columns, those it uses are the likeliest."""
    chosen, odds = np.empty((len(near), fan), units.dtype), np.ones(len(units))
    column, is_end = places_among(ends, units)
    for number, rows in enumerate(near):
        if is_sparse(cells):
            odds = np.where(is_end, (usage + np.bincount(cells[rows].indices, minlength=len(ends)))[column], 1)
        chosen[number] = units[highest(odds / rng.standard_exponential(len(units)), fan)]
    return chosen

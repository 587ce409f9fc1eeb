"""The mutable side of training: weights and the optimiser's memory, on a structure that can be swapped."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from gapgraph.engine import updates
from gapgraph.engine.forward import NOISE
from gapgraph.engine.learning import GRADIENT, LEARN, SCORE, Crew, Lesson, learn
from gapgraph.engine.losses import LOSSES
from gapgraph.engine.plan import WIDEST, columns
from gapgraph.engine.program import Program
from gapgraph.engine.threads import in_threads, scratch
from gapgraph.engine.tiles import carve, cells_of, tile_memory, tile_sizes
from gapgraph.errors import DivergenceError
from gapgraph.graph.network import Network
from gapgraph.graph.rows import is_sparse
from gapgraph.graph.running import COMMON, graph_of
from gapgraph.training.history import Stage
from gapgraph.training.optimizers import Optimizer
from gapgraph.training.problem import Examples, Problem
from gapgraph.training.sample import Sample

_WORTH_A_THREAD = 60_000  # cycles of one batch's forward pass
_BETWEEN_INTERRUPTS = 500_000_000  # cycles of forward passes in one kernel call, during which Ctrl-C waits
_SAMPLE_CELLS = 2**24


@dataclass(frozen=True)
class Learning:
    """How the weights learn."""

    loss: str
    optimizer: Optimizer
    batch_size: int
    dropout: float = 0.0  # of the inputs
    limit: Callable[[np.ndarray], np.ndarray] | None = None  # transforms the weights after each epoch


@dataclass
class _Tally:
    epochs: float = 0
    peak_edges: int = 0
    multiplications: int = 0


class Trainer:
    """What a score, a growth rule or any other part of a method is handed."""

    def __init__(
        self,
        net: Network,
        problem: Problem,
        validation: Examples | None,
        learning: Learning,
        rng: np.random.Generator,
        threads: int,
    ) -> None:
        self.problem, self.validation, self.learning, self.rng = problem, validation, learning, rng
        self.error = math.nan  # on the training rows, as they were last seen
        self._threads, self._tally = threads, _Tally()
        self._noise = np.zeros(0, np.float32)
        if learning.dropout:
            kept = rng.permutation(NOISE + WIDEST) >= learning.dropout * (NOISE + WIDEST)
            self._noise = (kept / kept.mean()).astype(np.float32)
        self.restore(net, _fresh_state(net.edges.weight))

    def restore(self, net: Network, state: np.ndarray) -> None:
        """Go on from this network, with a column of the optimiser's state for each edge."""
        self._engine = _Engine(self, net, state)  # in one step, so that Ctrl-C finds the two matching

    @property
    def state(self) -> np.ndarray:
        return self._engine.state

    @property
    def network(self) -> Network:
        """The network as it stands. Assign an edited one: the edges that stay keep the optimiser's memory."""
        return self._engine.network()

    @network.setter
    def network(self, net: Network) -> None:
        old = self._engine.structure.edges.find(net.edges.source, net.edges.target)
        state = _fresh_state(net.edges.weight)
        for row, old_row in zip(state, self.state, strict=True):
            row[old >= 0] = old_row[old[old >= 0]]
        self.restore(net, state)

    def keep_edges(self, mask: np.ndarray) -> None:
        if not mask.all():
            self.restore(self.network.keep_edges(mask), self.state.compress(mask, axis=1))

    @property
    def mean_square_gradient(self) -> np.ndarray:
        """Each edge's running mean; 0 for one that has not been trained yet."""
        return self.state[updates.SQUARE] / np.maximum(self.state[updates.SQUARE_AGE], np.float32(1e-30))

    def learn(self, epochs: float, pace: float = 1.0) -> None:
        """Go through the rows in a fresh order each epoch, with the learning rate multiplied by `pace`."""
        engine, n_rows, limit = self._engine, self.problem.X.shape[0], self.learning.limit
        batch_size, rule = min(self.learning.batch_size, n_rows), self.learning.optimizer.rule(pace)
        self._tally.peak_edges = max(self._tally.peak_edges, engine.structure.n_edges)
        for done in range(math.ceil(epochs)):
            n_batches = math.ceil(min(epochs - done, 1) * n_rows / batch_size)
            order = self.rng.permutation(n_rows)[: n_batches * batch_size] if batch_size < n_rows else np.arange(n_rows)
            salt = int(self.rng.integers(2**62)) if len(self._noise) else 0
            loss, products = engine.run(engine.lesson, order, LEARN, rule, salt)
            if limit is not None:
                engine.set_weights(limit(engine.program.plan.weight))
            self.error = self._as_error(loss, len(order))
            self._tally.epochs += len(order) / n_rows
            self._tally.multiplications += 3 * products

    def validation_error(self) -> float | None:
        return None if self.validation is None else self._error_on(self.validation)

    def _error_on(self, examples: Examples) -> float:
        lesson = self._engine.lesson._replace(X=cells_of(examples.X), Y=cells_of(examples.Y), noise=self._noise[:0])
        loss, _ = self._engine.run(lesson, np.arange(examples.X.shape[0]), SCORE)
        return self._as_error(loss, examples.X.shape[0])

    def _as_error(self, loss: float, n_rows: int) -> float:
        if not math.isfinite(loss):
            raise _diverged(self.learning)
        if self.learning.loss == "squared":
            return math.sqrt(2 * loss / n_rows / self.problem.Y.shape[1])
        return loss / n_rows

    def sample(self, n_rows: int = 512) -> Sample:
        """Every unit's value and derivatives on some random training rows; fewer if the network is huge."""
        engine, available = self._engine, self.problem.X.shape[0]
        n_rows = min(n_rows, available, max(WIDEST, _SAMPLE_CELLS // len(engine.program.plan.unit)))
        rows = np.sort(self.rng.choice(available, n_rows, replace=False))
        planes = np.concatenate([engine.planes(rows[at : at + WIDEST]) for at in range(0, n_rows, WIDEST)], axis=2)
        return Sample(self.network, self.problem.X[rows], engine.program.slot, planes)

    def end_stage(self) -> Stage:
        """The record of all that happened since the last one."""
        net, tally, self._tally = self.network, self._tally, _Tally()
        error = self._error_on(Examples(self.problem.X, self.problem.Y)) if math.isnan(self.error) else self.error
        sizes = net.n_edges, max(tally.peak_edges, net.n_edges), len(net.hidden)
        return Stage(round(tally.epochs, 6), error, self.validation_error(), *sizes, tally.multiplications, net)


def _fresh_state(weights: np.ndarray) -> np.ndarray:
    state = np.zeros((updates.STATE_ROWS, len(weights)), np.float32)
    state[updates.BIRTH] = weights
    return state


def _diverged(learning: Learning) -> DivergenceError:
    return DivergenceError(
        f"training diverged: its numbers grew without bound under {learning.optimizer}. "
        "Lower the rate, or scale the inputs and targets to about 1"
    )


class _Engine:
    """One structure, planned for the kernels when it is first run."""

    def __init__(self, trainer: Trainer, net: Network, state: np.ndarray) -> None:
        self.structure, self.state = net, state
        self._problem, self._learning = trainer.problem, trainer.learning
        self._threads, self._noise = trainer._threads, trainer._noise
        self._stale = False

    def network(self) -> Network:
        if self._stale:
            weight, (birth, work) = self.program.plan.weight, self.state[[updates.BIRTH, updates.WORK]]
            if not np.abs(weight).max(initial=0) < 1e15:
                raise _diverged(self._learning)
            with np.errstate(all="ignore"):
                karnin = np.nan_to_num(work * weight / (weight - birth), posinf=0, neginf=0)
            self.structure, self._stale = self.structure.with_weights(weight, karnin), False
        return self.structure

    @cached_property
    def program(self) -> Program:
        graph, encoding = graph_of(self.structure), self.structure.encoding
        if self._learning.loss != "squared":  # the loss takes the outputs' sums
            activation, threshold = graph.activation.astype("U32"), graph.threshold.copy()
            activation[graph.outputs], threshold[graph.outputs] = "identity", 0
            graph = graph._replace(activation=activation, threshold=threshold)
        slotted = np.ones(len(graph.depth), bool)
        slotted[graph.inputs] = np.diff(graph.start)[graph.inputs] > 0
        if is_sparse(self._problem.X):
            shifted = False if encoding.shift is None else encoding.shift != 0
            slotted[graph.inputs] &= (self._problem.input_usage > COMMON) | shifted
        return Program(graph, slotted, encoding.shift, encoding.scale)

    @cached_property
    def lesson(self) -> Lesson:
        net, program, loss = self.structure, self.program, self._learning.loss
        rows = net.index(net.outputs)
        outputs = columns(program.slot[rows], net.encoding.target_shift, net.encoding.target_scale)
        n_softmax = len(rows) * (loss == "softmax" or net.units.activation[rows[0]] == "softmax")
        X, Y = cells_of(self._problem.X), cells_of(self._problem.Y)
        return Lesson(X, program.inputs, Y, outputs, list(LOSSES).index(loss), int(n_softmax), self._noise)

    @cached_property
    def _pace(self) -> tuple[int, int, int, int]:
        """The batch size, the threads and the tile's width that suit it, and the rows for one kernel call."""
        X = self._problem.X
        batch_size = min(self._learning.batch_size, X.shape[0])
        _, width, cycles = self.program.choose(X, batch_size)
        threads = max(1, min(self._threads, int(cycles / _WORTH_A_THREAD), -(-batch_size // min(width, 32))))
        if threads > 1:
            width = self.program.choose(X, -(-batch_size // threads)).width
        return batch_size, threads, width, batch_size * math.ceil(_BETWEEN_INTERRUPTS / cycles)

    @cached_property
    def _gradients(self) -> np.ndarray:
        return np.zeros((self._pace[1], self.structure.n_edges), np.float32)

    def _crew(self, threads: int, width: int, gradients: np.ndarray) -> Crew:
        sizes = tile_sizes(self.program.n_slots, max(self._problem.X.shape[1], self._problem.Y.shape[1]), width)
        return Crew(width, sizes, scratch(threads, tile_memory(sizes, 3)), gradients)

    def run(
        self, lesson: Lesson, order: np.ndarray, goal: int, rule: updates.Rule = updates.NO_RULE, salt: int = 0
    ) -> tuple[float, int]:
        """The summed loss of these rows, and the products with a non-zero source."""
        batch_size, threads, width, at_once = self._pace
        crew, loss, products = self._crew(threads, width, self._gradients), 0.0, 0
        for first in range(0, len(order), at_once):
            self._stale |= goal == LEARN
            job = self.program.plan, lesson, order[first : first + at_once], batch_size, salt + first, goal, rule
            for own_loss, own_products in in_threads(partial(learn, *job, self.state, crew), threads):
                loss, products = loss + own_loss, products + own_products
        return loss, products

    def planes(self, rows: np.ndarray) -> np.ndarray:
        """Values, slopes and deltas for one tile of rows, as (3, slots, rows)."""
        crew, lesson = self._crew(1, WIDEST, self._gradients), self.lesson._replace(noise=self._noise[:0])
        job = self.program.plan, lesson, rows, WIDEST, 0, GRADIENT, updates.NO_RULE, self.state, crew
        in_threads(partial(learn, *job), 1)
        self._gradients[0] = 0
        tile, n_slots = carve.py_func(crew.memory[0], crew.sizes, 3), len(self.program.plan.unit)
        return np.stack([plane[: n_slots * WIDEST].reshape(n_slots, WIDEST)[:, : len(rows)] for plane in tile[:3]])

    def set_weights(self, weights: np.ndarray) -> None:
        plan = self.program.plan
        plan.weight[:] = weights
        plan.weight.take(plan.pull_edge, out=plan.pull_weight)

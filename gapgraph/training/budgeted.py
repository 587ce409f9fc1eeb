"""What the methods that build a network within a budget of edges share, with defaults that follow from the data."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from gapgraph.engine.activations import ACTIVATIONS, parse_activation
from gapgraph.errors import SettingError, check_choice, check_count, check_range
from gapgraph.graph.network import Network
from gapgraph.graph.pruning import prune
from gapgraph.graph.rows import Rows
from gapgraph.training.binding import Learning
from gapgraph.training.optimizers import Adam, Optimizer, as_optimizer
from gapgraph.training.problem import Problem, new_problem
from gapgraph.training.scores import Score, as_score

_LOSS_OF_TASK = {"classify": "softmax", "multilabel": "logistic", "regress": "squared"}
_OUTPUT_OF_TASK = {"classify": "softmax", "multilabel": "sigmoid", "regress": "identity"}


@dataclass(frozen=True)
class Budgeted:
    """A setting that is None is chosen from the shape and sparsity of the data."""

    edges: int  # the most that the trained network has, biases included
    _: KW_ONLY
    epochs: float | None = None  # in the whole run
    batch_size: int | None = None
    optimizer: Optimizer | str | None = None
    dropout: float | None = None  # of the inputs
    activation: str = "relu"
    score: Score | str = "tempered"
    limit: Callable[[np.ndarray], np.ndarray] | None = None  # transforms the weights after each epoch

    def __post_init__(self) -> None:
        check_count("edges", self.edges)
        check_choice("activation", parse_activation(self.activation)[0], ACTIVATIONS)
        as_score(self.score)
        if self.epochs is not None:
            check_range("epochs", self.epochs, 1e-9)
        if self.batch_size is not None:
            check_count("batch_size", self.batch_size)
        if self.optimizer is not None:
            as_optimizer(self.optimizer)
        if self.dropout is not None:
            check_range("dropout", self.dropout, 0, 0.99)

    def problem(self, X: Rows, y: Any, task: str | None) -> Problem:
        problem = new_problem(X, y, task)
        least = problem.Y.shape[1] + np.count_nonzero(problem.has_examples) + 1
        if self.edges < least:
            raise SettingError(
                f"edges must be at least {least:,}, not {self.edges:,}: "
                f"each of the {problem.Y.shape[1]:,} outputs needs a bias and a path from an input"
            )
        return problem

    def epochs_for(self, problem: Problem) -> float:
        return self.epochs or 100

    def learning_for(self, problem: Problem) -> Learning:
        optimizer = as_optimizer(self.optimizer or Adam(0.005, 0.01))
        dropout = 0.1 if self.dropout is None else self.dropout
        return Learning(
            _LOSS_OF_TASK[str(problem.encoding.task)], optimizer, self.batch_size or 64, dropout, self.limit
        )

    def first_network(
        self, problem: Problem, hidden: list[int], edges: int | None, rng: np.random.Generator
    ) -> Network:
        """Random layers, whose outputs start at the answer that ignores the inputs."""
        task, sizes = str(problem.encoding.task), [problem.X.shape[1], *hidden, problem.Y.shape[1]]
        most = sum(a * b for a, b in pairwise(sizes)) + sum(sizes[1:])
        net = Network.random(
            sizes, most if edges is None else min(edges, most), rng, self.activation, _OUTPUT_OF_TASK[task]
        )
        net = net.keep_edges((net.edges.source != net.bias) | ~np.isin(net.edges.target, net.outputs))
        if edges is not None:
            net = prune(net, max(edges - sizes[-1], 0))
        n_rows = problem.X.shape[0]
        share = (problem.mean_target * n_rows + 0.5) / (n_rows + 1)
        prior = 0.0 if task == "regress" else np.log(share / (1 - share if task == "multilabel" else share.mean()))
        return problem.dressed(net.add_edges(net.bias, net.outputs, prior))

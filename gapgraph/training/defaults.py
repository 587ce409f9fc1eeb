"""Settings that follow from the shape and sparsity of the data, as chosen on validation rows of eleven data sets."""

import numpy as np

from gapgraph.graph.rows import is_sparse
from gapgraph.training.knobs import K
from gapgraph.training.optimizers import Adam
from gapgraph.training.problem import Problem

_MOST_WORK = 1.5e12  # rows times edges, summed over the epochs: a few minutes
_EDGES_AN_OUTPUT = 5  # what an output's loss costs, in edges


def batch_size(problem: Problem) -> int:
    return 64 if problem.X.shape[0] < 20_000 else 128


def epochs(problem: Problem, edges: int) -> float:
    """100, or more where that makes too few steps, or fewer where it takes too long."""
    n_rows, n_outputs = problem.Y.shape
    steps = K.get("steps", 4000) * (1 if is_sparse(problem.X) else K.get("dsteps", 4))
    wanted = np.clip(steps * batch_size(problem) / n_rows, K.get("least", 100), 1000)
    return round(float(min(wanted, max(_MOST_WORK / n_rows / (edges + _EDGES_AN_OUTPUT * n_outputs), 3))))


def optimizer(problem: Problem, steps: float) -> Adam:
    """The decay makes a weight forget in about a tenth of the run, however long that is."""
    rate = 0.005 if is_sparse(problem.X) or problem.X.shape[0] >= 20_000 else K.get("lr", 0.01)
    return Adam(rate, weight_decay=min(K.get("forget", 10) / (rate * steps), K.get("wdmax", 0.5)))


def dropout(problem: Problem, edges: int) -> float:
    """Much where there are many edges for each row, and little where each of a few inputs counts."""
    n_rows = problem.X.shape[0]
    return float(min(K.get("do", 0.25), K.get("dor", 0.4) * np.sqrt(edges / n_rows), np.count_nonzero(problem.input_usage) / K.get("doi", 200)))


def tries_direct_edges(problem: Problem) -> bool:
    """A word often tells a label all by itself. But among billions of pairs, a sample of rows cannot find which."""
    return is_sparse(problem.X) and np.count_nonzero(problem.input_usage) * problem.Y.shape[1] <= 2**24

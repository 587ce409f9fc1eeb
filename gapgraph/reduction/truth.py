"""A user's targets, laid out like the outputs that should predict them."""

from typing import Any

import numpy as np

from gapgraph.graph.encoding import Encoding
from gapgraph.graph.network import Network
from gapgraph.graph.rows import is_sparse


def truth_for(y: Any, n_rows: int, n_outputs: int, encoding: Encoding) -> tuple[np.ndarray, str]:
    """A (rows, outputs) matrix, in which a class is a 1 among zeros, and the task that it sets."""
    from gapgraph.training.problem import problem_for

    # Targets are read as training reads them, for which only the outputs of this stand-in matter.
    outputs = Network.random([1, n_outputs]).replace(encoding=Encoding(task=encoding.task, classes=encoding.classes))
    values = problem_for(outputs, np.zeros((n_rows, 1)), y, None).Y
    values = values.toarray() if is_sparse(values) else values
    if encoding.task != "regress" and ((values == 0) | (values == 1)).all():
        return values.astype(np.float32), "classify" if (values.sum(axis=1) == 1).all() else "multilabel"
    values = values if encoding.target_shift is None else values - encoding.target_shift
    scale = 1 if encoding.target_scale is None else np.where(encoding.target_scale, encoding.target_scale, 1)
    return (values / scale).astype(np.float32), "regress"

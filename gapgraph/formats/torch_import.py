"""A live PyTorch module as a network. It runs once on one row, and each of its operations is traced as it happens."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from gapgraph.errors import GapgraphError, NetworkError, import_extra
from gapgraph.graph.network import Network

torch = import_extra("torch", "torch")


def to_array(tensor: Any) -> np.ndarray:
    """A tensor's values, whatever its device, layout and precision."""
    tensor = tensor.detach().cpu()
    tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    return np.asarray((tensor.float() if tensor.is_floating_point() and tensor.element_size() < 4 else tensor).numpy())

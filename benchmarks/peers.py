"""The same network in each of the other libraries, each used as well as we know how, on one thread."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime
import scipy.sparse
import torch
from onnx import TensorProto, helper, numpy_helper

from benchmarks.networks import Layers

Predict = Callable[[np.ndarray], np.ndarray]

torch.set_num_threads(1)
warnings.filterwarnings("ignore", "Sparse")

_IN_NUMPY = {
    "relu": lambda x: np.maximum(x, 0, out=x),
    "tanh": lambda x: np.tanh(x, out=x),
    "leaky_relu:0.05": lambda x: np.maximum(x, 0.05 * x, out=x),
}
IN_TORCH = {
    "relu": torch.relu_,
    "tanh": torch.tanh_,
    "leaky_relu:0.05": lambda x: torch.nn.functional.leaky_relu_(x, 0.05),
}
_IN_ONNX = {"relu": ("Relu", {}), "tanh": ("Tanh", {}), "leaky_relu:0.05": ("LeakyRelu", {"alpha": 0.05})}


def through(layers: Layers, x: Any, product: Callable, activations: dict, join: Callable) -> Any:
    """Apply `product(number, x)` and the activation, layer by layer."""
    for number in range(len(layers.weights) - 1):
        hidden = activations[layers.activation](product(number, x))
        x = join([x, hidden]) if layers.cascade else hidden
    return product(len(layers.weights) - 1, x)


def in_numpy(layers: Layers) -> Predict:
    weights = [np.ascontiguousarray(matrix.T) for matrix in layers.weights]

    def product(number: int, x: np.ndarray) -> np.ndarray:
        sums = x @ weights[number]
        return np.add(sums, layers.biases[number], out=sums)

    return lambda X: through(layers, X.astype(np.float32, copy=False), product, _IN_NUMPY, np.hstack)


def in_scipy(layers: Layers) -> Predict:
    weights = [scipy.sparse.csr_array(matrix) for matrix in layers.weights]
    biases = [bias[:, None] for bias in layers.biases]

    def product(number: int, x: np.ndarray) -> np.ndarray:
        sums = weights[number] @ x
        return np.add(sums, biases[number], out=sums)

    return lambda X: through(layers, np.ascontiguousarray(X.T, np.float32), product, _IN_NUMPY, np.vstack).T


def in_scipy_for_sparse_rows(layers: Layers) -> Predict:
    first, later = scipy.sparse.csr_array(layers.weights[0].T), [*map(scipy.sparse.csr_array, layers.weights)]

    def product(number: int, x: Any) -> np.ndarray:
        sums = later[number] @ x if number else (x @ first).toarray(order="F").T
        return np.add(sums, layers.biases[number][:, None], out=sums)

    return lambda X: through(layers, X, product, _IN_NUMPY, np.vstack).T


def in_torch(layers: Layers) -> Predict:
    weights, biases = [*map(torch.from_numpy, layers.weights)], [*map(torch.from_numpy, layers.biases)]

    def product(number: int, x: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.linear(x, weights[number], biases[number])

    return lambda X: through(layers, torch.from_numpy(X).float(), product, IN_TORCH, torch.hstack).numpy()


def in_torch_csr(layers: Layers) -> Predict:
    matrices = map(scipy.sparse.csr_array, layers.weights)  # for their 32-bit indices, which are the quicker
    weights = [
        torch.sparse_csr_tensor(*map(torch.from_numpy, (m.indptr, m.indices, m.data)), m.shape) for m in matrices
    ]
    biases = [torch.from_numpy(bias)[:, None] for bias in layers.biases]

    def product(number: int, x: torch.Tensor) -> torch.Tensor:
        return torch.addmm(biases[number], weights[number], x)

    def predict(X: np.ndarray) -> np.ndarray:
        columns = torch.from_numpy(X).float().T.contiguous()
        return through(layers, columns, product, IN_TORCH, torch.vstack).numpy().T

    return predict


def in_onnx_runtime(layers: Layers) -> Predict:
    nodes, (kind, attributes) = [], _IN_ONNX[layers.activation]
    constants = [numpy_helper.from_array(matrix, f"w{number}") for number, matrix in enumerate(layers.weights)]
    constants += [numpy_helper.from_array(bias, f"b{number}") for number, bias in enumerate(layers.biases)]

    def node(kind: str, inputs: list[str], **attributes: Any) -> str:
        nodes.append(helper.make_node(kind, inputs, [f"n{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    last = through(
        layers,
        "X",
        lambda number, x: node("Gemm", [x, f"w{number}", f"b{number}"], transB=1),
        {layers.activation: lambda x: node(kind, [x], **attributes)},
        lambda parts: node("Concat", parts, axis=1),
    )
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, None])] for name in ("X", last)]
    graph = helper.make_graph(nodes, "peer", *ends, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda X: session.run(None, {"X": np.ascontiguousarray(X, np.float32)})[0]


PEERS = {
    "NumPy": in_numpy,
    "ONNX Runtime": in_onnx_runtime,
    "PyTorch": in_torch,
    "PyTorch CSR": in_torch_csr,
    "SciPy": in_scipy,
}

"""What each of PyTorch's low-level operations does to signals. Modules and functions all come down to these."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gapgraph.errors import NetworkError, import_extra
from gapgraph.formats.tracing.formulas import Formula, as_signal, is_computed, subtract
from gapgraph.formats.tracing.signals import Shape, Signal, concatenate, rearranged
from gapgraph.formats.tracing.tracer import Tracer, swap_transposed

torch = import_extra("torch", "torch")

STEPS = {name: name for name in ("relu", "sigmoid", "tanh", "silu", "mul", "pow", "erf", "exp", "abs")}
STEPS |= {name: name for name in ("hardswish", "hardsigmoid", "softplus", "mish", "celu")}
STEPS |= {"maximum": "max", "minimum": "min", "clamp_min": "max", "clamp_max": "min", "_prelu_kernel": "leaky_relu"}
RESHAPES = {"view", "_unsafe_view", "_reshape_alias", "squeeze", "unsqueeze", "clone", "detach", "alias"}
COPYING = {"t", "transpose", "permute", "expand", "repeat", "select", "slice", "split", "split_with_sizes", "unbind"}
COPYING |= {"index", "index_select", "gather", "flip", "roll", "constant_pad_nd"}
RESIZING = ("max_pool", "avg_pool", "adaptive_", "_adaptive_", "upsample_", "reflection_pad", "replication_pad")
SHAPED_LIKE = {"empty_like", "zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full"}


@dataclass
class Call:
    """One operation, with signals and arrays in place of its tensors, and the shape of its result."""

    tracer: Tracer
    function: Any
    args: list[Any]
    options: dict[str, Any]
    shape: Shape
    module: str  # the class of the module that makes the call

    @property
    def name(self) -> str:
        return str(self.function.overloadpacket.__name__).rstrip("_")

    @property
    def label(self) -> str:
        return f"the PyTorch operation {self.name.removeprefix('native_').strip('_')} (in {self.module})"

    @property
    def x(self) -> Signal:
        return as_signal(self.args[0])

    def constant(self, place: int, default: Any = None) -> Any:
        """An argument that must not depend on the module's input."""
        value = self.args[place] if place < len(self.args) else None
        if is_computed(value) or (isinstance(value, list) and any(map(is_computed, value))):
            raise NetworkError(f"{self.label} of two computed values, as in attention, is not supported")
        return default if value is None else value

    def formula(self, step: str, *operands: Any) -> Formula:
        return Formula(self.tracer, self.label, step, *operands)


def apply(call: Call) -> Sequence[Any]:
    """The signals of the call's results; none if they are constants."""
    if call.name in SHAPED_LIKE:
        return []
    if call.name in RESHAPES:
        return [call.args[0] if call.args[0].shape == call.shape else call.x.reshape(call.shape)]
    if call.name in COPYING:
        return _copied(call)
    if call.name in STEPS:
        return [call.formula(STEPS[call.name], *call.args)]
    if call.name.startswith(RESIZING):
        return [_resized(call)]
    if call.name in OPERATIONS:
        return [OPERATIONS[call.name](call)]
    raise NetworkError(f"{call.label} is not supported")


def _copied(call: Call) -> list[Signal]:
    if call.name == "constant_pad_nd" and call.constant(2):
        raise NetworkError(f"{call.label} is supported only with zeros")

    def tensors(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(tensors, value))
        return torch.from_numpy(value) if isinstance(value, np.ndarray) else value

    def move(places: np.ndarray) -> list[np.ndarray]:
        others = [call.constant(place) for place in range(1, len(call.args))]
        moved = call.function(*tensors([places, *others]), **call.options)
        return [tensor.numpy() for tensor in (moved if isinstance(moved, Sequence) else [moved])]

    return rearranged([call.x], move)


def _resized(call: Call) -> Signal:
    if call.shape[:2] != call.x.shape[:2]:
        raise NetworkError(f"{call.label} is supported only over the sides of feature maps")
    return call.tracer.resized(call.x, call.shape[2:])


def _product(call: Call, first: int = 0) -> Signal:
    """A matrix product, with the weights on either side."""
    left, right = call.args[first : first + 2]
    if is_computed(left):
        return call.tracer.dense(as_signal(left), call.constant(first + 1).T)
    return call.tracer.dense(as_signal(right).moveaxis(0, -1), left).moveaxis(-1, 0)


def _biased_product(call: Call) -> Any:
    product = (
        call.tracer.affine(_product(call, 1), alpha) if (alpha := call.options.get("alpha")) else _product(call, 1)
    )
    added, beta = call.args[0], call.options.get("beta", 1)
    return call.formula("add", product, _times(call, added, beta))


def _times(call: Call, value: Any, factor: Any) -> Any:
    if factor == 1:
        return value
    return call.formula("mul", value, factor) if is_computed(value) else np.multiply(value, factor)


def _sum(call: Call) -> Formula:
    left, right = call.args[:2][:: -1 if call.name == "rsub" else 1]
    right = _times(call, right, call.constant(2, call.options.get("alpha", 1)))
    return call.formula("add", left, right) if call.name == "add" else subtract(call.tracer, call.label, left, right)


def _convolution(call: Call) -> Signal:
    kernel, transposed, groups = (call.constant(place) for place in (1, 6, 8))
    kernel = swap_transposed(kernel, groups) if transposed else kernel
    return call.tracer.convolve(call.x, kernel, call.constant(2), call.shape[2:], groups)


def _batch_norm(call: Call) -> Signal:
    gain, bias, mean, variance, training = (call.constant(place) for place in range(1, 6))
    if training:
        raise NetworkError("a normalisation by the statistics of each batch or row is not supported")
    return call.tracer.normalize(call.x, 1, mean, variance.astype(np.float64) + call.args[7], gain, bias)


def _reduction(call: Call) -> Signal:
    return call.tracer.reduced(call.x, call.constant(1, []), call.label).reshape(call.shape)


def _stack(call: Call) -> Signal:
    return rearranged(list(map(as_signal, call.args[0])), lambda *parts: [np.stack(parts, call.constant(1, 0))])[0]


def _elu(call: Call) -> Formula:
    inner = _times(call, call.args[0], call.constant(3, 1))
    return _times(call, call.formula("elu", inner, call.constant(1, 1)), call.constant(2, 1))


def _unless(call: Call, unsupported: object, result: Any) -> Any:
    if unsupported:
        raise NetworkError(f"{call.label} is not supported with rounding")
    return result


OPERATIONS: dict[str, Callable[[Call], Any]] = {
    **dict.fromkeys(["add", "sub", "rsub"], _sum),
    **dict.fromkeys(["mean", "sum", "amax"], _reduction),
    **dict.fromkeys(["native_batch_norm", "cudnn_batch_norm"], _batch_norm),
    "mm": _product,
    "addmm": _biased_product,
    "convolution": _convolution,
    "cat": lambda call: concatenate(list(map(as_signal, call.args[0])), call.constant(1, 0)),
    "stack": _stack,
    "_to_copy": lambda call: _unless(
        call, not call.options.get("dtype", torch.float32).is_floating_point, call.args[0]
    ),
    "div": lambda call: _unless(call, call.options.get("rounding_mode"), call.formula("div", *call.args)),
    "reciprocal": lambda call: call.formula("div", 1, call.args[0]),
    "neg": lambda call: _times(call, call.args[0], -1),
    "leaky_relu": lambda call: call.formula("leaky_relu", call.args[0], call.constant(1, 0.01)),
    "elu": _elu,
    "gelu": lambda call: call.formula("gelu_tanh" if call.options.get("approximate") == "tanh" else "gelu", *call.args),
    "hardtanh": lambda call: call.formula("clip", call.args[0], call.constant(1, -1), call.constant(2, 1)),
    "clamp": lambda call: call.formula("clip", call.args[0], call.constant(1, -np.inf), call.constant(2, np.inf)),
    "_softmax": lambda call: call.tracer.softmax(call.x, call.args[1:2]),
    "_log_softmax": lambda call: call.tracer.softmax(call.x, call.args[1:2], "log_softmax"),
}

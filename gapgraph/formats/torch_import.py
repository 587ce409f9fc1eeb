"""A live PyTorch module as a network. It runs on one row, and each of its operations is traced as it happens."""

import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from gapgraph.errors import NetworkError, import_extra
from gapgraph.formats.torch_export import NetworkModule
from gapgraph.formats.torch_operators import Call, apply
from gapgraph.formats.tracing.assembly import assemble
from gapgraph.formats.tracing.formulas import as_signal, is_computed
from gapgraph.formats.tracing.signals import Shape, checked
from gapgraph.formats.tracing.tracer import Tracer
from gapgraph.graph.network import Network

torch = import_extra("torch", "torch")
_dispatch = import_extra("torch.utils._python_dispatch", "torch")
_trees = import_extra("torch.utils._pytree", "torch")

USUAL_SIDES = (32, 28, 64, 224, 8, 16, 96, 128, 256, 299)  # of images, tried before all the others up to 300


def from_torch(model: Any, input_shape: Sequence[int] | None = None) -> Network:
    """The network that a module computes in eval mode, with its wiring and activations. The module is not changed.

    `input_shape` is that of one row, such as (3, 32, 32). It is needed only where the first layer does not tell it.

    >>> from torch import nn
    >>> gg.from_torch(nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3), nn.ReLU(), nn.Linear(3, 2)))
    <Network: 4 inputs, 3 hidden, 2 outputs, 23 edges>
    """
    if not isinstance(model, torch.nn.Module):
        raise NetworkError(f"from_torch takes a torch.nn.Module, not a {type(model).__name__}; load opens saved files")
    if isinstance(model, NetworkModule):
        return model.network()
    with _evaluating(model):
        row = _example(model, input_shape)
        tracer = Tracer([row.shape])
        with _Recorder(tracer, row) as recorder, np.errstate(all="ignore"):
            returned = model(row)
        with np.errstate(all="ignore"):
            values = list(map(recorder.value, _trees.tree_leaves(returned)))
            kept = [place for place, value in enumerate(values) if is_computed(value)]
            if not kept:
                raise NetworkError("the module returns no tensor that PyTorch computed from its input")
            net = assemble(tracer, [as_signal(values[place]) for place in kept])
        if not tracer.by_channel and net.obstacle is None:
            _check_agreement(net, model, row, kept)
    return net


def _check_agreement(net: Network, model: Any, row: Any, kept: list[int]) -> None:
    """A trace misses what leaves PyTorch on the way, as through `.numpy()`. Another row shows that."""
    row = torch.randn(row.shape, generator=torch.Generator().manual_seed(0)).to(row)
    found = net.predict(to_array(row).reshape(1, -1), threads=1)[0]
    returned = _trees.tree_leaves(model(row))
    expected = np.concatenate([to_array(returned[place]) for place in kept], axis=None)
    rounding = max(torch.finfo(row.dtype).eps, np.finfo(np.float32).eps) ** (1 / 3)
    if found.shape != expected.shape or np.abs(found - expected).max() > rounding * max(np.abs(expected).max(), 1):
        raise NetworkError(
            "the module's outputs do not follow from its PyTorch operations alone: "
            "it may compute with .numpy() or .tolist(), or keep state between calls"
        )


def to_array(tensor: Any) -> np.ndarray:
    """A tensor's values, whatever its device, layout and precision."""
    tensor = tensor.detach().cpu()
    tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    return np.asarray((tensor.float() if tensor.is_floating_point() and tensor.element_size() < 4 else tensor).numpy())


@contextmanager
def _evaluating(model: Any) -> Iterator[None]:
    modes = {module: module.training for module in model.modules()}
    try:
        with torch.inference_mode(False), torch.no_grad():
            model.eval()
            yield
    finally:
        for module, training in modes.items():
            module.training = training


def _example(model: Any, input_shape: Sequence[int] | None) -> Any:
    """A batch of one row that the module accepts."""
    weights = [weight for weight in model.parameters() if not torch.nn.parameter.is_lazy(weight) and weight.ndim > 1]
    if not weights:
        raise NetworkError("the module has no weight matrix")
    failures = []
    for shape in _likely_shapes(weights) if input_shape is None else [tuple(np.atleast_1d(input_shape))]:
        row = weights[0].new_zeros(checked((1, *shape)))
        try:
            model(row)
        except Exception as error:  # the module's own code may raise anything
            failures.append(f"{tuple(row.shape)} it raises {type(error).__name__}: {str(error)[:150]}")
        else:
            return row
    raise NetworkError(f"give from_torch the input_shape of one row of this module: on a batch of shape {failures[0]}")


def _likely_shapes(weights: list[Any]) -> Iterator[Shape]:
    """Modules need not be declared in the order in which they run, so each weight may be the first."""
    firsts = list(dict.fromkeys((weight.shape[1], weight.ndim - 2) for weight in weights))
    for sides in (USUAL_SIDES, range(1, 301)):
        for width, rank in firsts if sides is USUAL_SIDES else firsts[:1]:
            yield from dict.fromkeys((width, *[side] * rank) for side in sides)


class _Recorder(_dispatch.TorchDispatchMode):  # type: ignore[name-defined]
    """Lets each operation run, and keeps the signal of every tensor that depends on the input."""

    def __init__(self, tracer: Tracer, row: Any) -> None:
        super().__init__()
        self.tracer = tracer
        self.writes: dict[int, int] = {}  # how often each piece of memory was changed in place
        self.traced = {id(row): (row, tracer.inputs[0], 0)}  # holding a tensor keeps its id from being reused

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = function.overloadpacket.__name__, kwargs or {}
        if torch.Tag.nondeterministic_seeded in function.tags and "attention" not in name:
            raise NetworkError(f"the module draws random numbers ({name}) even in eval mode, as F.dropout(x) does")
        if not any(is_computed(self._lookup(leaf)) for leaf in _trees.tree_leaves((args, kwargs))):
            return function(*args, **kwargs)
        values, options = _trees.tree_map(self.value, (list(args), kwargs))
        if name.endswith("_") and not is_computed(values[0]):
            values[0] = np.array(values[0])  # it shares its memory with the tensor that is about to change
        result = function(*args, **kwargs)
        tensors = [leaf for leaf in _trees.tree_leaves(result) if isinstance(leaf, torch.Tensor)]
        shape = tuple(tensors[0].shape) if tensors else ()
        signals = apply(Call(self.tracer, function, values, options, shape, _calling_module()))
        if name.endswith("_"):
            self.writes[_memory(result)] = self.writes.get(_memory(result), 0) + 1
        for tensor, signal in zip(tensors, signals, strict=False):
            self.traced[id(tensor)] = tensor, signal, self.writes.get(_memory(tensor), 0)
        return result

    def _lookup(self, leaf: Any) -> Any:
        if not isinstance(leaf, torch.Tensor):
            return None
        _, signal, writes = self.traced.get(id(leaf), (leaf, None, 0))
        if writes != self.writes.get(_memory(leaf), 0):
            raise NetworkError("the module changes a tensor in place through a view of it: write y = f(x) instead")
        return signal

    def value(self, leaf: Any) -> Any:
        """A tensor's signal, or else its values."""
        return self._lookup(leaf) or (to_array(leaf) if isinstance(leaf, torch.Tensor) else leaf)


def _calling_module() -> str:
    """For messages, since users know their modules and not the operations that those come down to."""
    owners = (frame.f_locals.get("self") for frame, _ in traceback.walk_stack(None))
    return next(type(owner).__name__ for owner in owners if isinstance(owner, torch.nn.Module))


def _memory(tensor: Any) -> int:
    return int(tensor.untyped_storage().data_ptr()) if tensor.layout == torch.strided else id(tensor)

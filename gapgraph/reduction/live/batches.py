"""From whatever a user passes as batches to calls of the model, some of which are held out."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from gapgraph.errors import DataError
from gapgraph.reduction.subject import held_rows

_PIECES = 10  # that one large batch is cut into, at least
_PIECE_ROWS = 256
_FEW_BATCHES = 4


class Batch(NamedTuple):
    """The arguments of one call, and the targets of its rows."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    y: np.ndarray | None

    @property
    def tensors(self) -> list[torch.Tensor]:
        return [value for value in (*self.args, *self.kwargs.values()) if torch.is_tensor(value) and value.ndim]

    @property
    def rows(self) -> int:
        return len(self.tensors[0])

    def take(self, rows: Any) -> "Batch":
        """A copy of some rows; a tensor of another length is common to all of them."""

        def part(value: Any) -> Any:
            by_row = torch.is_tensor(value) and value.ndim and len(value) == self.rows
            return value[rows].clone() if by_row else value

        kwargs = {name: part(value) for name, value in self.kwargs.items()}
        return Batch(tuple(map(part, self.args)), kwargs, None if self.y is None else self.y[rows])


def read_batches(model: torch.nn.Module, batches: Any, y: Any, seed: int) -> list[Batch]:
    """The batches in a random order, cut up if they are too few to hold one out."""
    if torch.is_tensor(batches) or isinstance(batches, np.ndarray | Mapping):
        batches = [batches]
    elif isinstance(batches, torch.utils.data.Dataset):
        batches = torch.utils.data.DataLoader(batches, batch_size=64)
    if not isinstance(batches, Iterable):
        raise DataError(f"batches must be a tensor, or an iterable of tensors, tuples or dicts; not {batches!r}")
    calls = [batch for batch in (_call(model, given) for given in batches) if batch.rows]
    if not calls:
        raise DataError("cannot reduce a model without rows, and batches has none")
    if y is not None:
        y, ends = _array(y), np.cumsum([batch.rows for batch in calls])
        if y.shape[:1] != (ends[-1],):
            raise DataError(f"y needs one target for each of the {ends[-1]:,} rows, but has shape {y.shape}")
        calls = [batch._replace(y=part) for batch, part in zip(calls, np.split(y, ends[:-1]), strict=True)]
    rng = np.random.default_rng(seed)
    if len(calls) < _FEW_BATCHES:
        calls = [batch.take(rows) for batch in calls for rows in _pieces(batch.rows, rng)]
    return [calls[place] for place in rng.permutation(len(calls))]


def _pieces(n_rows: int, rng: np.random.Generator) -> list[np.ndarray]:
    return np.array_split(rng.permutation(n_rows), min(n_rows, max(_PIECES, n_rows // _PIECE_ROWS)))


def count_held(batches: list[Batch], judged: bool) -> int:
    """How many of the first batches to keep out of the fit."""
    ends = np.cumsum([batch.rows for batch in batches])
    return min(int(np.searchsorted(ends, held_rows(ends[-1], judged))) + 1, len(batches) - 1)


def _call(model: torch.nn.Module, given: Any) -> Batch:
    def tensor(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value
        return torch.tensor(value, dtype=next(model.parameters()).dtype if value.dtype.kind == "f" else None)

    if isinstance(given, Mapping):
        kwargs = {name: tensor(value) for name, value in given.items()}
        args, y = [], kwargs.pop("labels", None)
    else:
        args, kwargs = list(map(tensor, given if isinstance(given, tuple | list) else [given])), {}
        y = args.pop() if len(args) > 1 and _ends_in_targets(model, args) else None
    batch = Batch(tuple(args), kwargs, None if y is None else _array(y))
    if not batch.tensors:
        raise DataError(f"each batch must be a tensor, or a tuple or dict of tensors; found {type(given).__name__}")
    if not batch.tensors[0].isfinite().all():  # a later one may be a mask of -inf
        raise DataError("the batches hold a value that is missing or infinite")
    return batch


def _ends_in_targets(model: torch.nn.Module, args: list[Any]) -> bool:
    """Whether the last of a tuple is what a DataLoader adds: `forward` has no place for it, or needs none."""

    def takes(count: int) -> bool:
        try:
            inspect.signature(model.forward).bind(*args[:count])
        except TypeError:
            return False
        return True

    return not takes(len(args)) or (takes(len(args) - 1) and np.ndim(args[-1]) == 1)


def _array(y: Any) -> np.ndarray:
    return y.detach().cpu().numpy() if torch.is_tensor(y) else np.asarray(y)

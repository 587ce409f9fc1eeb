"""Sparse text: svmlight (LIBSVM), and the extreme-classification format, which adds a line of sizes."""

import io
import re
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from gapgraph.data.dataset import Dataset, Request
from gapgraph.data.source import MOST_COLUMNS
from gapgraph.errors import DataError, FileError, SettingError

SIZES = re.compile(r"\s*(\d{1,18})[ \t]+(\d{1,18})[ \t]+(\d{1,18})[ \t]*\n")


def read_svmlight(text: str, request: Request) -> Dataset:
    """Each line is its labels, with commas between, and then index:value pairs."""
    if request.targets:
        raise SettingError(f"{request.path} has its labels at the start of each line: leave out --target")
    if sizes := SIZES.match(text):
        return _read_extreme(text[sizes.end() :], request.path, *map(int, sizes.groups()))
    X, labels = _parse(text, request.path, first_line=1)
    first = _first_index(X, request)
    X = X[:, first:]
    if request.net:
        width = len(request.net.inputs)
        if X.shape[1] > width:
            if not request.input_names():
                raise DataError(f"{request.path} has {X.shape[1]:,} features, but the network takes {width:,}")
            request.notes.append(f"left out the features above {width + first - 1}, which training never met")
        X.resize(X.shape[0], width)
    names = tuple(f"feature {index + first}" for index in range(X.shape[1]))
    return Dataset(X, _targets(labels, request), input_names=names)


def _read_extreme(text: str, path: Path, n_rows: int, n_inputs: int, n_labels: int) -> Dataset:
    lines = text.removesuffix("\n").split("\n")
    filled = [line for line in lines if line.strip()]
    # An empty line is a row without labels or features, unless the rows add up without it.
    rows = filled if len(filled) == n_rows else lines
    if len(rows) != n_rows:
        raise FileError(f"{path} declares {n_rows:,} rows, but holds {len(filled):,}")
    _check_width(max(n_inputs, n_labels), path)
    blank = "" if rows is filled else "0:0"
    X, labels = _parse("\n".join(line.strip() or blank for line in lines), path, first_line=2)
    if X.shape[1] > n_inputs:
        raise FileError(f"{path} declares {n_inputs:,} features, but uses the index {X.shape[1] - 1}")
    X.resize(X.shape[0], n_inputs)
    X.eliminate_zeros()
    return Dataset(X, _label_matrix(labels, n_labels, path))


def _parse(text: str, path: Path, first_line: int) -> tuple[Any, list[tuple[float, ...]]]:
    try:
        X, labels = _load(text)
    except (ValueError, OverflowError) as error:
        lines, start = text.split("\n"), first_line
        while len(lines) > 1:  # scikit-learn does not say where, so halve the file until one line is left
            half = len(lines) // 2
            try:
                _load("\n".join(lines[:half]))
                lines, start = lines[half:], start + half
            except (ValueError, OverflowError):
                lines = lines[:half]
        raise FileError(f"{path}, line {start}: expected labels, then index:value in rising order ({error})") from error
    _check_width(X.shape[1], path)
    return scipy.sparse.csr_array(X), labels


def _load(text: str) -> Any:
    from sklearn.datasets import load_svmlight_file

    return load_svmlight_file(io.BytesIO(text.encode()), dtype=np.float32, multilabel=True, zero_based=True)


def _check_width(width: int, path: Path) -> None:
    if width > MOST_COLUMNS:
        raise FileError(f"{path} needs {width:,} columns; the limit is {MOST_COLUMNS:,}")


def _first_index(X: Any, request: Request) -> int:
    """Whether features count from 0 or from 1. A file for a network must count as its training file did."""
    uses_zero = bool((X.indices == 0).any())
    trained = {"feature 0": 0, "feature 1": 1}.get(next(iter(request.input_names()), ""))
    if trained is not None:
        return trained
    if uses_zero or request.net is None or X.shape[1] > len(request.net.inputs):
        return 0 if uses_zero or X.shape[1] == 1 else 1
    raise DataError(
        f"nothing in {request.path} tells whether its features count from 0 or from 1: "
        f"give one row the pair 0:0 or {len(request.net.inputs)}:0"
    )


def _targets(labels: list[tuple[float, ...]], request: Request) -> Any:
    if not any(labels):
        return None
    known = len(request.net.outputs) if request.net and request.net.encoding.task == "multilabel" else 0
    if known or any(len(row) != 1 for row in labels):
        return _label_matrix(labels, None, request.path, at_least=known)
    y = np.array(labels)[:, 0]
    return y.astype(np.int64) if ((y == y.round()) & (np.abs(y) < 2**53)).all() else y


def _label_matrix(labels: list[tuple[float, ...]], width: int | None, path: Path, at_least: int = 0) -> Any:
    columns = np.fromiter(chain.from_iterable(labels), np.float64)
    rows = np.repeat(np.arange(len(labels)), [len(row) for row in labels])
    limit = MOST_COLUMNS if width is None else width
    if (wrong := ~((columns >= 0) & (columns < limit) & (columns == columns.round()))).any():
        raise FileError(
            f"{path}: row {rows[wrong][0] + 1} has the label {columns[wrong][0]:g}, "
            f"but where rows have several labels or none, labels are whole numbers from 0 to {limit - 1:,}"
        )
    shape = (len(labels), max(at_least, int(columns.max()) + 1) if width is None else width)
    matrix = scipy.sparse.csr_array((np.ones(len(rows), bool), (rows, columns.astype(np.int32))), shape)
    return matrix.astype(np.float32)

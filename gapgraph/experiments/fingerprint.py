"""A name for a trial that is the same in every process, and changes with the function's code or its settings."""

import functools
import hashlib
import inspect
import pickle
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import joblib
import numpy as np

from gapgraph.graph.rows import is_sparse


def fingerprint(value: object) -> str:
    """A digest of a setting or a function."""
    return hashlib.sha256(repr(_describe(value, ())).encode(errors="backslashreplace")).hexdigest()[:32]


def _describe(value: Any, within: tuple[int, ...]) -> Any:
    """The value as nested lists of plain values. `within` holds the objects around it, to end cycles."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | bytes | int | float | complex | PurePath):
        return value
    if id(value) in within:
        return "itself"
    parts = _parts(value)
    described = [_describe(part, (*within, id(value))) for part in parts]
    return [type(value).__name__, sorted(described, key=repr) if isinstance(value, set | frozenset) else described]


def _parts(value: Any) -> Any:
    match value:
        case list() | tuple() | set() | frozenset():
            return value
        case Mapping():
            return value.items()
        case FunctionType():
            return value.__code__, value.__defaults__, value.__kwdefaults__, _captured(value)
        case CodeType():  # the source as Python compiled it: there is one in a notebook too, and comments do not count
            return value.co_code, value.co_consts, value.co_names, value.co_varnames, value.co_exceptiontable
        case functools.partial():
            return value.func, value.args, value.keywords
        case MethodType():
            return value.__func__, value.__self__
        case ModuleType() | type():
            return [value.__name__]
        case _ if is_sparse(value):  # its pickle also holds flags, which change as it is used
            matrix = value.tocsr().sorted_indices()
            return matrix.shape, matrix.data, matrix.indices, matrix.indptr
    callables = (inspect.getattr_static(value, name, None) for name in ("__call__", "__wrapped__"))
    code = [part for part in callables if isinstance(part, FunctionType)]
    try:
        return [*code, joblib.hash(value)]
    except (pickle.PicklingError, TypeError, AttributeError, RuntimeError):  # a local class, a lock, an open file
        return [*code, getattr(value, "__dict__", None)]


def _captured(function: FunctionType) -> dict[str, Any]:
    """A closure's variables, which are settings too; but not those that it only keeps a count or a log in."""
    source, captured = "", {}
    with suppress(OSError):
        source = inspect.getsource(function.__code__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        written = rf"nonlocal .*\b{name}\b|(?<![\w.]){name}(\.(append|add|extend)\(|\[[^]]*\] *\+=)"
        with suppress(ValueError):  # the variable has no value yet
            if not re.search(written, source):
                captured[name] = cell.cell_contents
    return captured

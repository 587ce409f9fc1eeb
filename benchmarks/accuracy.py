"""Default GAP beside its rivals on public data: scores on the test rows, as the mean of three seeds.

Each trial has a process of its own and one thread, two trials at a time. Times are processor times.
"""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import gapgraph as gg
from benchmarks.harness import Row, duration, in_fresh_process, peak_memory, public_data


class Task(NamedTuple):
    """The rivals' settings were chosen on validation rows, as were the defaults that all the sparse methods share."""

    files: tuple[str, ...]
    edges: int
    target: float | None  # for default GAP
    dense: tuple[int, float, float]  # epochs, rate and dropout
    evolved: dict[str, Any]  # for SET and the fixed random network
    rigged: dict[str, Any]
    pruned: list[int]


_MNIST = "mnist/train-images-idx3-ubyte.gz", "mnist/t10k-images-idx3-ubyte.gz"
_BIBTEX, _DELICIOUS = ((f"{name}/{name}-train.arff", f"{name}/{name}-test.arff") for name in ("bibtex", "delicious"))
_FOR_SPARSE_ROWS = {"hidden": [40], "share": 0.5}, {"hidden": [400]}, [60]
TASKS = {
    "Digits": Task((), 400, 97, (200, 0.003, 0.2), {"hidden": [40]}, {"hidden": [40]}, [100]),
    "Bibtex": Task(_BIBTEX, 5000, 61, (10, 0.003, 0.25), *_FOR_SPARSE_ROWS),
    "Delicious": Task(_DELICIOUS, 10_000, 65, (30, 0.001, 0.1), *_FOR_SPARSE_ROWS),
    "RCV1": Task(("rcv1/rcv1subset1.txt",), 20_000, None, (20, 0.003, 0.25), *_FOR_SPARSE_ROWS),
    "MNIST": Task(_MNIST, 3200, 97.3, (30, 0.002, 0.2), {"hidden": [100]}, {"hidden": [100, 50]}, [300, 100]),
}
DENSE = "dense MLP"


def split(task: Task, seed: int) -> list[Any]:
    """Training rows, test rows, and the targets of each."""
    if not task.files:
        X, y = load_digits(return_X_y=True)
        return train_test_split(np.float32(X / 16), y, stratify=y, random_state=1000 + seed)
    first, *others = (gg.read_data(public_data() / name) for name in task.files)
    if others:
        return [first.X, others[0].X, first.y, others[0].y]
    return [first.X[:3000], first.X[3000:], first.y[:3000], first.y[3000:]]


def methods(task: Task, n_inputs: int, n_outputs: int) -> dict[str, Any]:
    width = (task.edges - n_outputs) // (n_inputs + n_outputs + 1)
    return {
        "GAP": gg.GAP(task.edges),
        "SET": gg.SET(task.edges, **task.evolved),
        "RigL": gg.RigL(task.edges, **task.rigged),
        "gradual pruning": gg.GradualPruning(task.edges, hidden=task.pruned),
        "fixed random": gg.SET(task.edges, **task.evolved | {"share": 0}),
        "small dense": gg.GradualPruning(task.edges, hidden=[width]) if width else None,
    }


def trial(task: Task, name: str, seed: int) -> tuple[float, ...] | None:
    """The score (P@1 or accuracy), the seconds and the bytes that training took, and the peak of edges."""
    X, X_test, y, y_test = split(task, seed)
    if name == DENSE:
        from benchmarks.dense_mlp import train_dense

        def fit(n_rows: int | None) -> tuple[Callable, int]:
            return train_dense(X[:n_rows], y[:n_rows], *((1, 0.01, 0) if n_rows else task.dense), seed)
    elif method := methods(task, X.shape[1], 10 if y.ndim == 1 else y.shape[1])[name]:

        def fit(n_rows: int | None) -> tuple[Callable, int]:
            run = gg.train(X[:n_rows], y[:n_rows], gg.GAP(task.edges, epochs=1) if n_rows else method, None, seed, 1)
            return run.network.predict, run.history.peak_edges
    else:
        return None
    fit(200)  # loads the compiled code
    start = time.process_time()
    predict, peak_edges = fit(None)
    seconds, memory, top = time.process_time() - start, peak_memory(), predict(X_test).argmax(axis=1)
    return (
        100 * np.mean(top == y_test if y.ndim == 1 else y_test[np.arange(len(top)), top]),
        seconds,
        memory,
        peak_edges,
    )


def rows(small: bool) -> Iterator[Row]:
    for label, task in TASKS.items():
        if task.files and (small or not public_data()):
            continue
        results = {}
        with ThreadPoolExecutor(2) as pool:
            names, seeds = (["GAP", DENSE], [0]) if small else ([*methods(task, 1, 1), DENSE], range(3))
            trials = {
                name: [pool.submit(in_fresh_process, trial, task, name, seed) for seed in seeds] for name in names
            }
            for name, futures in trials.items():
                if futures[0].result() is not None:
                    results[name] = np.mean([future.result() for future in futures], axis=0)
        yield from _report(label, task, results)


def _report(label: str, task: Task, results: dict[str, np.ndarray]) -> Iterator[Row]:
    (ours, our_seconds, *_), (dense, dense_seconds, *_) = results["GAP"], results[DENSE]
    targets = {"GAP": task.target or dense - 1} | ({"gradual pruning": 98.0} if label == "MNIST" else {})
    for name, (score, seconds, memory, peak_edges) in results.items():
        figures = f"{score:.2f} in {duration(seconds)}, {memory / 1e6:.0f} MB, peak {peak_edges:,.0f} edges"
        goal = {"target": f"{targets[name]:.1f}", "met": bool(score >= targets[name])} if name in targets else {}
        if name in ("SET", "RigL") and label in ("Bibtex", "Delicious", "RCV1"):
            goal = {"target": "behind GAP", "met": bool(score < ours)}
        yield Row(f"{label}, {task.edges:,} edges: {name}", *(("", figures) if name == DENSE else (figures,)), **goal)
    if label == "RCV1":
        ratio = dense_seconds / our_seconds
        yield Row(
            "RCV1: training time",
            duration(our_seconds),
            f"{DENSE} {duration(dense_seconds)}",
            ratio,
            "10x",
            ratio >= 10,
        )

"""A sweep on two workers beside one, and what a sweep adds to each trial."""

import time
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import gapgraph as gg
from benchmarks.harness import Row, against_peers, best_times, duration


def paper_trial(k, seed):
    run = gg.train(np.eye(16), np.eye(16), gg.GAP.paper(k=k), seed=seed)
    return {"rms": run.history[-1].error}


def idle_trial(seed):
    return {"square": seed**2}


def timed_sweep(n_jobs, n_seeds):
    with TemporaryDirectory() as store:
        start = time.perf_counter()
        table = gg.sweep(paper_trial, {"k": [5, 11]}, store, n_jobs, seeds=n_seeds)
        return table, time.perf_counter() - start


def two_workers(n_seeds):
    paper_trial(11, 0)  # compiles
    (alone, one), (shared, two) = (timed_sweep(n_jobs, n_seeds) for n_jobs in (1, 2))
    pd.testing.assert_frame_equal(alone, shared, check_exact=True)
    case = f"{len(alone)} training runs on two workers, their start included"
    return against_peers(case, {"gapgraph": two, "one worker": one}, at_least=1.7)


def overhead(n_trials):
    with TemporaryDirectory() as store:
        calls = {
            "fresh": lambda: gg.sweep(
                idle_trial, {}, store, 1, seeds=n_trials, version=np.random.default_rng().random()
            ),
            "resumed": lambda: gg.sweep(idle_trial, {}, store, 1, seeds=n_trials),
        }
        times = best_times(calls, rounds=1)
    each = {name: duration(total / n_trials) for name, total in times.items()}
    return Row(f"{n_trials:,} empty trials, each", "{fresh} to run and store, {resumed} to resume".format_map(each))


def rows(small):
    yield two_workers(1 if small else 400)
    yield from map(overhead, (10,) if small else (100, 1000))

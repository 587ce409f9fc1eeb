"""100,000 inputs by 100,000 outputs, in 200 topics: a size that no dense network fits."""

import time
from collections.abc import Iterator

import numpy as np
import scipy.sparse

import gapgraph as gg
from benchmarks.harness import Row, duration, in_fresh_process, peak_memory

_SIZE = 500  # inputs, and outputs, of a topic


def draw_rows(n_rows: int, n_topics: int, rng: np.random.Generator) -> tuple:
    """Each row has 30 inputs and 10 labels of one topic."""
    topic = rng.integers(n_topics, size=n_rows)

    def draw(count: int) -> scipy.sparse.csr_array:
        columns = np.array([own * _SIZE + np.sort(rng.choice(_SIZE, count, replace=False)) for own in topic], np.int32)
        parts = np.ones(columns.size, np.float32), columns.ravel(), np.arange(n_rows + 1, dtype=np.int32) * count
        return scipy.sparse.csr_array(parts, (n_rows, n_topics * _SIZE))

    return draw(30), draw(10), topic


def trial(n_topics: int) -> tuple[float, float, int, int]:
    rng = np.random.default_rng(0)
    (X, Y, _), (fresh, _, topic) = draw_rows(250 * n_topics, n_topics, rng), draw_rows(5000, n_topics, rng)
    start = time.perf_counter()
    run = gg.train(X, Y, gg.GAP(edges=5000 * n_topics), threads=2)
    seconds = time.perf_counter() - start
    right = np.mean(run.network.predict_top(fresh)[0][:, 0] // _SIZE == topic)
    return right, seconds, run.history.peak_edges, peak_memory()


def rows(small: bool) -> Iterator[Row]:
    n_topics = 2 if small else 200
    right, seconds, peak_edges, memory = in_fresh_process(trial, n_topics)
    case = f"{n_topics * _SIZE:,} inputs and outputs, GAP at {5000 * n_topics:,} edges"
    yield Row(f"{case}: top label from the right topic", f"{right:.1%}", target="90%", met=right >= 0.9)
    yield Row("Its training, two threads", duration(seconds), target="600 s", met=seconds <= 600)
    yield Row(
        f"The whole process, with a peak of {peak_edges:,} edges",
        f"{memory / 1e9:.2f} GB",
        target="2 GB",
        met=memory < 2e9,
    )

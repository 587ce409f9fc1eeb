"""Against Table 1 and the equations of Briedis and Gedeon."""

import numpy as np
import pytest

import gapgraph as gg
from gapgraph.training.optimizers import ExponentialLimit, SquareDecay

BITS = np.eye(16)


def table_row(**settings):
    runs = [gg.train(BITS, BITS, gg.GAP.paper(**settings), seed=seed) for seed in range(25)]
    assert all((run.history.peak_edges, run.history[-1].network) == (65, run.network) for run in runs)
    audits = [gg.analyze(run.network) for run in runs]
    return {
        "connections": np.mean([audit.matched_connections for audit in audits]),
        "rms": np.mean([run.history[-1].error for run in runs]),
        "multiplications": np.mean([run.history.multiplications for run in runs]),
        "perfect": np.mean([(audit.matched_connections, audit.imbalance) == (16, 0) for audit in audits]),
    }


@pytest.mark.parametrize(
    ("limit", "connections", "rms", "multiplications", "perfect"),
    [
        ("abbreviated", 12.86, 0.1587, 5.93e4, 0),
        ("decay", 15.34, 0.0716, 1.26e6, 0.24),
        ("exponential", 15.98, 0.0151, 1.24e6, 0.82),
    ],
)
def test_table_1(limit, connections, rms, multiplications, perfect):
    row = table_row(limit=limit)
    assert row["connections"] == pytest.approx(connections, abs=0.8)
    assert row["rms"] == pytest.approx(rms, abs=0.035)
    assert row["multiplications"] == pytest.approx(multiplications, rel=0.4)
    assert row["perfect"] == pytest.approx(perfect, abs=0.3)


def test_regrowing_dead_units_is_nearly_always_perfect():
    assert table_row(recycle=True)["perfect"] >= 0.9


def test_the_limits_are_equations_2_and_3():
    weights = np.array([-20.0, -1, 0, 3])
    np.testing.assert_allclose(SquareDecay(0.02)(weights), [-12, -0.98, 0, 2.82])
    np.testing.assert_allclose(
        ExponentialLimit(11)(weights), 11 * (1 - np.exp(-np.abs(weights) / 11)) * np.sign(weights)
    )


def test_validation_rows_end_stages_and_stop_growth():
    free = gg.train(BITS, BITS, gg.GAP.paper())
    misled = gg.train(BITS, BITS, gg.GAP.paper(patience=2), validation=(BITS, np.roll(BITS, 1, axis=0)))
    assert [stage.units for stage in free.history] == [*range(1, 17), 16]
    assert len(misled.history) < 8
    assert misled.history[1].epochs < free.history[1].epochs
    assert misled.network.n_edges == 32

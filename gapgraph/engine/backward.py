"""The backward pass over one tile. It goes by source, so one load serves an edge's gradient and its source's delta."""

import numpy as np

from gapgraph.engine.compile import Single, inlined_part, part
from gapgraph.engine.forward import loose_input
from gapgraph.engine.lanes import NATIVE, count_nonzero, load, splat, store, total, totals
from gapgraph.engine.plan import BIAS, Columns, Plan
from gapgraph.engine.tiles import Cells, Tile


@part
def backward(
    plan: Plan,
    inputs: Columns,
    X: Cells,
    rows: np.ndarray,
    noise: np.ndarray,
    salt: int,
    tile: Tile,
    width: int,
    gradient: np.ndarray,
) -> int:
    """Add these rows' gradient, after `forward` and `score`. Gives the number of products with a non-zero source."""
    products = 0
    for step in plan.steps[::-1]:
        for slot in range(step.first, step.stop):
            products += _back_through(plan, slot, True, step.is_output, tile, width, gradient)
    for slot in range(BIAS, plan.steps[0].first):
        products += _back_through(plan, slot, False, False, tile, width, gradient)
    for lane in range(len(rows) if plan.spreads else 0):
        deltas = tile.deltas[lane:]
        for at in range(X.row_start[rows[lane]], X.row_start[rows[lane] + 1]):
            unit, value = loose_input(plan, inputs, X, at, noise, salt, lane)
            first, stop = plan.start[np.uint64(unit)], plan.start[np.uint64(unit + 1)]
            if value:
                _back_in_one_row(plan, first, stop, value, deltas, width, gradient)
                products += stop - first
    return products


@inlined_part
def _back_through(
    plan: Plan, slot: int, has_delta: bool, is_output: bool, tile: Tile, width: int, gradient: np.ndarray
) -> int:
    """The gradient of the edges that leave a slot, and its own delta. An output's starts from the loss's derivative."""
    unit, at, zero = np.uint32(plan.unit[np.uint64(slot)]), slot * width, splat(0, NATIVE)
    first, stop, values, deltas = plan.start[unit], plan.start[unit + 1], tile.values, tile.deltas
    if width == 1:
        value, slope = values[slot], tile.slopes[slot] if has_delta else np.float32(0)
        error = _back_in_one_row(plan, first, stop, value, deltas, 1, gradient) if value or slope else np.float32(0)
        deltas[slot] = (error + deltas[slot] if is_output else error) * slope
        return (stop - first) * (value != 0)
    active = 0
    for lane in range(0, width if first < stop else 0, NATIVE):
        active += count_nonzero(load(values, at + lane, zero) * load(tile.live, lane, zero))
    for lane in range(0, width if has_delta and not is_output else 0, NATIVE):
        store(deltas, at + lane, zero)
    _back_in_lanes(plan, first, stop if has_delta or active else first, at, has_delta, tile, width, gradient)
    for lane in range(at, at + width if has_delta else at, NATIVE):
        store(deltas, lane, load(deltas, lane, zero) * load(tile.slopes, lane, zero))
    return (stop - first) * active


@inlined_part
def _back_in_one_row(
    plan: Plan, first: int, stop: int, value: float, deltas: np.ndarray, width: int, gradient: np.ndarray
) -> Single:
    error = np.float32(0)
    for edge in range(np.uint64(first), np.uint64(stop)):
        delta = deltas[plan.target[edge] * np.uint64(width)]
        gradient[edge] += value * delta
        error += delta * plan.weight[edge]
    return error


@inlined_part
def _back_in_lanes(
    plan: Plan, first: int, stop: int, at: int, has_delta: bool, tile: Tile, width: int, gradient: np.ndarray
) -> None:
    """Four edges at a time: each sum over lanes is a long chain, and four of them keep the processor busy."""
    values, deltas, zero, fours_end = tile.values, tile.deltas, splat(0, NATIVE), stop - (stop - first) % 4

    def target(edge: int) -> tuple[int, float]:
        return plan.target[np.uint64(edge)] * width, plan.weight[np.uint64(edge)]

    for edge in range(first, fours_end, 4):
        (t0, w0), (t1, w1), (t2, w2), (t3, w3) = target(edge), target(edge + 1), target(edge + 2), target(edge + 3)
        g0 = g1 = g2 = g3 = zero
        for lane in range(0, width, NATIVE):
            value = load(values, at + lane, zero)
            d0, d1 = load(deltas, t0 + lane, zero), load(deltas, t1 + lane, zero)
            d2, d3 = load(deltas, t2 + lane, zero), load(deltas, t3 + lane, zero)
            g0, g1, g2, g3 = g0 + value * d0, g1 + value * d1, g2 + value * d2, g3 + value * d3
            if has_delta:
                store(deltas, at + lane, load(deltas, at + lane, zero) + d0 * w0 + d1 * w1 + d2 * w2 + d3 * w3)
        sums = totals((g0, g1, g2, g3))
        store(gradient, edge, load(gradient, edge, sums) + sums)
    for edge in range(fours_end, stop):
        (t0, w0), g0 = target(edge), zero
        for lane in range(0, width, NATIVE):
            d0 = load(deltas, t0 + lane, zero)
            g0 += load(values, at + lane, zero) * d0
            if has_delta:
                store(deltas, at + lane, load(deltas, at + lane, zero) + d0 * w0)
        gradient[np.uint64(edge)] += total(g0)

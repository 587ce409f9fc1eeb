"""The backward pass over one tile. It goes by source, so one load serves an edge's gradient and its source's delta."""

import numpy as np

from gapgraph.engine.compile import part
from gapgraph.engine.forward import loose_input
from gapgraph.engine.lanes import Lanes, count_nonzero, load, splat, store, total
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
    if width == 1:
        products = _back_through_slots(plan, tile, width, gradient, splat(0, 1))
    elif width == 16:
        products = _back_through_slots(plan, tile, width, gradient, splat(0, 16))
    elif width == 32:
        products = _back_through_slots(plan, tile, width, gradient, splat(0, 32))
    else:
        products = _back_through_slots(plan, tile, width, gradient, splat(0, 64))
    for lane in range(len(rows) if plan.spreads and len(X.row_start) else 0):
        for at in range(X.row_start[rows[lane]], X.row_start[rows[lane] + 1]):
            unit, value = loose_input(plan, inputs, X, at, noise, salt, lane)
            if value:
                products += _back_to_input(plan, unit, splat(value, 1), tile.deltas[lane:], width, gradient)
    return products


@part
def _back_through_slots(plan: Plan, tile: Tile, width: int, gradient: np.ndarray, zero: Lanes) -> int:
    live, deltas, products = load(tile.live, 0, zero), tile.deltas, 0
    for number in range(len(plan.steps) - 1, -1, -1):
        step = plan.steps[number]
        for slot in range(step.first, step.stop):
            at, unit = slot * width, plan.unit[slot]
            value, slope = load(tile.values, at, zero) * live, load(tile.slopes, at, zero)
            error = load(deltas, at, zero) if step.is_output else zero
            first, stop = plan.start[unit], plan.start[unit + 1]
            if first < stop and (count_nonzero(value) or count_nonzero(slope)):
                for edge in range(np.uint64(first), np.uint64(stop)):
                    delta = load(deltas, plan.target[edge] * width, zero)
                    gradient[edge] += total(value * delta)
                    error += delta * plan.weight[edge]
                products += count_nonzero(value) * (stop - first)
            store(deltas, at, error * slope)
    for slot in range(BIAS, plan.steps[0].first):
        value = load(tile.values, slot * width, zero) * live
        active = count_nonzero(value)
        if active:
            products += active * _back_to_input(plan, plan.unit[slot], value, deltas, width, gradient)
    return products


@part
def _back_to_input(plan: Plan, unit: int, value: Lanes, deltas: np.ndarray, width: int, gradient: np.ndarray) -> int:
    first, stop = plan.start[np.uint64(unit)], plan.start[np.uint64(unit + 1)]
    for edge in range(np.uint64(first), np.uint64(stop)):
        gradient[edge] += total(value * load(deltas, plan.target[edge] * width, value))
    return stop - first

"""The rules by which a gradient moves the weights. Each keeps its memory of an edge in one column of `state`."""

from typing import NamedTuple

import numpy as np

from gapgraph.engine.compile import part

MOMENTUM, ADAM, RPROP = range(3)

# The rows of `state`. An edge starts with zeros, but for BIRTH.
BIRTH, WORK = 0, 1  # for Karnin's sensitivity: the first weight, and the sum of -gradient * change
SQUARE, SQUARE_AGE = 2, 3  # the running mean of the gradient's square, and 1 - its decay ** the edge's age
MEAN, MEAN_AGE = 4, 5  # the same for the gradient
LAST_CHANGE, STEP = 4, 5  # RPROP's use of those two rows
STATE_ROWS = 6

_F = np.float32
_TINY = _F(1e-30)  # running means are cut to zero here, before they become denormal and slow


class Rule(NamedTuple):
    kind: int
    rate: float  # RPROP's first step
    mean_decay: float = 0.9
    square_decay: float = 0.999
    weight_decay: float = 0.0
    largest_step: float = 1.0  # of RPROP


NO_RULE = Rule(MOMENTUM, 0.0)  # for a kernel call that moves no weight


@part
def update(rule: Rule, gradient: np.ndarray, weight: np.ndarray, state: np.ndarray, first: int, biases: np.ndarray) -> None:
    """Move a run of weights, whose columns of `state` begin at `first`. The gradient is of the mean loss.

    The edges from `biases[0]` to `biases[1]` do not decay: that would raise a rare label's chance towards a half.
    """
    run = slice(first, first + len(weight))
    work, square, square_age = state[WORK][run], state[SQUARE][run], state[SQUARE_AGE][run]
    rate, kept, new, new_square = _F(rule.rate), _F(rule.mean_decay), _F(1 - rule.mean_decay), _F(1 - rule.square_decay)
    shrinkage = _F(rule.rate * rule.weight_decay)
    first_bias, stop_bias = np.int32(biases[0] - first), np.int32(biases[1] - first)
    for edge in range(len(weight)):
        squared = square[edge] + new_square * (gradient[edge] * gradient[edge] - square[edge])
        square[edge] = _F(0) if squared < _TINY else squared
        square_age[edge] += new_square * (_F(1) - square_age[edge])
    if rule.kind == RPROP:
        _rprop(rule, gradient, weight, work, state[STEP][run], state[LAST_CHANGE][run])
        return
    mean, mean_age = state[MEAN][run], state[MEAN_AGE][run]
    for edge in range(len(weight)):
        averaged = kept * mean[edge] + new * gradient[edge]
        mean[edge] = _F(0) if abs(averaged) < _TINY else averaged
        mean_age[edge] += new * (_F(1) - mean_age[edge])
    for edge in range(len(weight)):
        # Adam corrects its means by each edge's own age, or a new edge would step too far.
        size = mean_age[edge] * (np.sqrt(square[edge] / square_age[edge]) + _F(1e-8)) if rule.kind == ADAM else new
        is_bias = (first_bias <= np.int32(edge)) & (np.int32(edge) < stop_bias)
        change = -rate * mean[edge] / size - (_F(0) if is_bias else shrinkage) * weight[edge]
        weight[edge] += change
        work[edge] -= gradient[edge] * change


@part
def _rprop(
    rule: Rule, gradient: np.ndarray, weight: np.ndarray, work: np.ndarray, step: np.ndarray, last_change: np.ndarray
) -> None:
    """RPROP+ (Riedmiller and Braun 1993): a step that overshot is taken back."""
    for edge in range(len(weight)):
        size, sign = step[edge] or rule.rate, np.sign(gradient[edge])
        if sign * last_change[edge] > 0:
            size, change, last_change[edge] = max(size * 0.5, 1e-6), -last_change[edge], 0
        else:
            size = min(size * 1.2, rule.largest_step) if sign * last_change[edge] < 0 else size
            change = last_change[edge] = -sign * size
        step[edge] = size
        weight[edge] += change
        work[edge] -= gradient[edge] * change

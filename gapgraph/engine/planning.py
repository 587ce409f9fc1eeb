"""From a graph to a plan: a slot for each unit, and the steps in which the slots are computed."""

from typing import NamedTuple

import numpy as np

from gapgraph.engine.activations import ACTIVATIONS, parse_activation
from gapgraph.engine.plan import BIAS, STEP, Plan
from gapgraph.engine.segments import sort_into_segments

_LONGEST_STEP = 1024  # its sums stay in the second-level cache
_SOURCES_IN_CACHE = (1024, 120)  # slots of the widest tile that the second and the first level of cache hold
_PULLING_COSTS = 0.6  # an edge of a single row, as a share of what spreading it costs


class Graph(NamedTuple):
    """Units by number, and edges sorted by source."""

    start: np.ndarray  # unit u's edges are start[u] to start[u + 1]
    target: np.ndarray
    weight: np.ndarray
    depth: np.ndarray
    activation: np.ndarray  # names; one that spans the outputs counts as the identity here
    threshold: np.ndarray
    inputs: np.ndarray
    outputs: np.ndarray
    bias: int


def make_plan(graph: Graph, slotted: np.ndarray) -> tuple[Plan, np.ndarray]:
    """The plan, and each unit's slot. `slotted` is a mask over the units that includes every target of an edge."""
    computed = slotted.copy()
    computed[graph.inputs] = computed[graph.bias] = False
    given = np.concatenate([[graph.bias, graph.bias], graph.inputs[slotted[graph.inputs]]])  # SPARE, BIAS, inputs
    ordered, steps = _steps(graph, np.flatnonzero(computed), len(given))
    unit = np.concatenate([given, ordered]).astype(np.int32)
    slot = np.zeros(len(slotted), np.uint32)
    slot[unit[BIAS:]] = np.arange(BIAS, len(unit))
    start, target, weight = graph.start.astype(np.int64), slot.take(graph.target), graph.weight.copy()
    source = slot.repeat(np.diff(start))
    spreads = not source.all()
    segments, pull_edge = sort_into_segments(steps, source, target, spreads, _SOURCES_IN_CACHE)
    by_target = segments, source.take(pull_edge), weight.take(pull_edge), pull_edge
    return Plan(steps, unit, graph.inputs.astype(np.int32), spreads, start, target, weight, *by_target), slot


def for_single_rows(plan: Plan) -> Plan:
    """The same plan for dense rows that come one at a time, and whose weights will not change."""
    steps, fan_out = plan.steps.copy(), np.diff(plan.start)[plan.unit]
    source = np.zeros(len(plan.weight), np.uint32)
    source[plan.pull_edge] = plan.pull_source
    segments, pull_edge = sort_into_segments(steps, source, plan.target, plan.spreads, caches=())
    may_be_silent = (steps["kind"] == _activation_code("relu")[0]) | (steps["threshold"] > 0)
    chance = np.where(may_be_silent, 0.5, 1).repeat(steps["stop"] - steps["first"])
    usually_active = fan_out[steps["first"][0] :] @ chance
    by_target = {"pull_source": source[pull_edge], "pull_weight": plan.weight[pull_edge], "pull_edge": pull_edge}
    most_spread = int(_PULLING_COSTS * len(pull_edge) - usually_active)
    return plan._replace(steps=steps, segments=segments, most_spread=most_spread, **by_target)


def _steps(graph: Graph, computed: np.ndarray, first_slot: int) -> tuple[np.ndarray, np.ndarray]:
    """The computed units in the order of their slots, and the steps that they form."""
    names = graph.activation[computed]
    # Sorting text is slow, so only the first name of each run is looked up.
    changes = np.concatenate([[True], names[1:] != names[:-1]])[: len(names)]
    spellings, spelling = np.unique(names[changes], return_inverse=True)
    spelling = spelling[np.cumsum(changes) - 1]
    is_output = np.zeros(len(graph.depth), bool)
    is_output[graph.outputs] = True
    # Outputs that feed nothing come last, side by side, where a softmax finds them.
    depth = np.where(is_output & (np.diff(graph.start) == 0), len(graph.depth), graph.depth)
    keys = np.array([graph.threshold[computed], spelling, is_output[computed], depth[computed]])
    order = np.lexsort(keys)
    ordered, places = computed[order], np.arange(len(order))
    opens = np.diff(keys[:, order], prepend=-1).any(axis=0)
    firsts = np.flatnonzero((places - np.maximum.accumulate(places * opens)) % _LONGEST_STEP == 0)
    steps = np.zeros(len(firsts), STEP)
    steps["first"], steps["stop"] = first_slot + firsts, first_slot + np.append(firsts[1:], len(order))
    steps["is_output"], steps["threshold"] = is_output[ordered[firsts]], graph.threshold[ordered[firsts]]
    steps["kind"], steps["parameter"] = np.array([*map(_activation_code, spellings)])[spelling[order[firsts]]].T
    return ordered, steps


def _activation_code(name: str) -> tuple[int, float]:
    """The kind and the parameter by which kernels know an activation."""
    kind, parameter = parse_activation(name)
    return list(ACTIVATIONS).index(kind if kind in ACTIVATIONS else "identity"), parameter

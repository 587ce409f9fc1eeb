"""A graph laid out for the kernels.

A tile holds `width` rows: slot s is `tile[s * width : (s + 1) * width]`. The slots are SPARE, BIAS, the inputs that
are held in lanes, and then the computed units, each after all that feed it.
"""

from typing import NamedTuple

import numpy as np

from gapgraph.engine.activations import ACTIVATIONS, parse_activation
from gapgraph.engine.compile import graph_loop
from gapgraph.engine.lanes import BLOCK

SPARE, BIAS = 0, 1  # SPARE takes the columns that have no slot
WIDEST = 64

# A step is a run of slots that do not feed each other and share an activation.
STEP = np.dtype(
    [(end + name, np.int32) for name in ("", "_source", "_segment") for end in ("first", "stop")]
    + [(name, np.int32) for name in ("is_output", "kind")]
    + [(name, np.float32) for name in ("parameter", "threshold")]
)
# A segment is a run of edges into one slot, which may resume a sum that is already there.
SEGMENT = np.dtype([(name, np.uint32) for name in ("slot", "first", "stop", "resumes")])

_LONGEST_STEP = 1024  # its sums stay in the second-level cache
_SOURCES_IN_CACHE = (1024, 120)  # slots of the widest tile that the second and the first level of cache hold
_PULLING_COSTS = 0.6  # an edge of a single row, as a share of what spreading it costs
_SHORTEST_SEGMENT = 6  # below this mean length, resuming sums costs more than the cache saves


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


class Columns(NamedTuple):
    """Which slot each column of a matrix belongs to. A slot holds (cell - shift) * factor."""

    slot: np.ndarray  # padded with SPARE to whole blocks
    shift: np.ndarray
    factor: np.ndarray
    plain: bool  # no shift and no factor
    slotted: np.ndarray  # the columns that have a slot


class Plan(NamedTuple):
    steps: np.ndarray
    unit: np.ndarray  # of each slot
    input_unit: np.ndarray  # of each column
    spreads: bool  # some inputs have edges but no slot: each of their non-zero cells is spread by itself
    # The edges by source, in the graph's order.
    start: np.ndarray
    target: np.ndarray  # slots
    weight: np.ndarray
    # The edges between slots again, by target.
    segments: np.ndarray
    pull_source: np.ndarray  # slots
    pull_weight: np.ndarray
    pull_edge: np.ndarray
    # A single row whose non-zero inputs have more edges than this leaves so few units silent that it is pulled too.
    most_spread: int = np.iinfo(np.int64).max


def make_plan(graph: Graph, slotted: np.ndarray) -> tuple[Plan, np.ndarray]:
    """The plan, and each unit's slot. `slotted` is a mask over the units that includes every target of an edge."""
    computed = slotted.copy()
    computed[graph.inputs] = computed[graph.bias] = False
    given = np.concatenate([[graph.bias, graph.bias], graph.inputs[slotted[graph.inputs]]])
    ordered, steps = _steps(graph, np.flatnonzero(computed), len(given))
    unit = np.concatenate([given, ordered]).astype(np.int32)
    slot = np.zeros(len(slotted), np.uint32)
    slot[unit[BIAS:]] = np.arange(BIAS, len(unit))
    start, target, weight = graph.start.astype(np.int64), slot.take(graph.target), graph.weight.copy()
    source = slot.repeat(np.diff(start))
    spreads = not source.all()
    segments, pull_edge = _segments(steps, source, target, spreads, _SOURCES_IN_CACHE)
    by_target = segments, source.take(pull_edge), weight.take(pull_edge), pull_edge
    return Plan(steps, unit, graph.inputs.astype(np.int32), spreads, start, target, weight, *by_target), slot


def for_single_rows(plan: Plan) -> Plan:
    """The same plan for dense rows that come one at a time, and whose weights will not change."""
    steps, fan_out = plan.steps.copy(), np.diff(plan.start)[plan.unit]
    source = np.zeros(len(plan.weight), np.uint32)
    source[plan.pull_edge] = plan.pull_source
    segments, pull_edge = _segments(steps, source, plan.target, plan.spreads, caches=())
    may_be_silent = (steps["kind"] == activation_code("relu")[0]) | (steps["threshold"] > 0)
    usually_active = fan_out[steps["first"][0] :] @ np.where(may_be_silent, 0.5, 1).repeat(
        steps["stop"] - steps["first"]
    )
    by_target = {"pull_source": source[pull_edge], "pull_weight": plan.weight[pull_edge], "pull_edge": pull_edge}
    most_spread = int(_PULLING_COSTS * len(pull_edge) - usually_active)
    return plan._replace(steps=steps, segments=segments, most_spread=most_spread, **by_target)


def columns(slot: np.ndarray, shift: np.ndarray | None = None, scale: np.ndarray | None = None) -> Columns:
    """Columns whose slots hold (cell - shift) / scale."""
    padded = np.concatenate([slot, np.full(-len(slot) % BLOCK, SPARE)]).astype(np.int64)
    shifts = np.zeros(len(slot)) if shift is None else np.array(shift)
    factors = np.ones(len(slot)) if scale is None else 1 / scale
    return Columns(padded, shifts, factors, shift is None and scale is None, np.flatnonzero(slot).copy())


def _steps(graph: Graph, computed: np.ndarray, first_slot: int) -> tuple[np.ndarray, np.ndarray]:
    """The computed units in the order of their slots, and the steps that they form."""
    names = graph.activation[computed]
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
    steps["kind"], steps["parameter"] = np.array([*map(activation_code, spellings)])[spelling[order[firsts]]].T
    return ordered, steps


def activation_code(name: str) -> tuple[int, float]:
    """The kind and the parameter by which kernels know an activation."""
    kind, parameter = parse_activation(name)
    return list(ACTIVATIONS).index(kind if kind in ACTIVATIONS else "identity"), parameter


def _segments(
    steps: np.ndarray, source: np.ndarray, target: np.ndarray, spreads: bool, caches: tuple[int, ...]
) -> tuple[np.ndarray, ...]:
    """Sort the edges between slots into segments, and tell each step its own.

    A step with enough edges takes its sources in several passes, so that each pass reads from the nearest cache.
    """
    sizes = steps["stop"] - steps["first"]
    step_of = np.concatenate([np.zeros(steps["first"][0], int), np.arange(len(steps)).repeat(sizes)])
    lowest, highest, n_edges = _sources_of_steps(source, target, step_of, len(steps))
    span, passes = np.maximum(highest - lowest, 0), np.ones(len(steps), int)
    for sources in caches:
        needed = span // sources + 1
        passes = np.where((n_edges >= _SHORTEST_SEGMENT * needed * sizes) & (sizes >= 8), needed, passes)
    pass_length = span // passes + 1
    bounds = np.concatenate([[0], np.cumsum(passes * sizes)])
    key = _segment_of_edges(source, target, step_of, bounds[:-1] - steps["first"], lowest, pass_length, sizes)
    step = np.arange(len(steps)).repeat(passes * sizes)
    pass_number, offset = np.divmod(np.arange(bounds[-1]) - bounds[step], sizes[step])
    lengths = np.bincount(key + 1, minlength=bounds[-1] + 1)[1:]
    # Segments of equal length follow each other, so that the processor foresees where each loop ends.
    order = np.argsort((np.cumsum(offset == 0) << 32) + lengths, kind="stable")
    segments = np.zeros(len(order), SEGMENT)
    segments["slot"], segments["resumes"] = (steps["first"][step] + offset)[order], (pass_number > 0) | spreads
    segments["stop"] = np.cumsum(lengths[order])
    segments["first"] = segments["stop"] - lengths[order]
    steps["first_segment"], steps["stop_segment"] = bounds[:-1], bounds[1:]
    steps["first_source"], steps["stop_source"] = np.minimum(lowest, highest + 1), highest + 1
    next_place = np.empty(len(order), np.int64)
    next_place[order] = segments["first"]
    return segments, _deal_out(key, next_place, int(lengths.sum()))


@graph_loop
def _sources_of_steps(source: np.ndarray, target: np.ndarray, step_of: np.ndarray, n_steps: int) -> np.ndarray:
    """For each step its lowest source, its highest, and how many edges it has, all without the biases."""
    found = np.zeros((3, n_steps), np.int64)
    found[0] = len(step_of)
    for edge in range(len(source)):
        if source[edge] > BIAS:
            step = step_of[target[edge]]
            found[0, step] = min(found[0, step], source[edge])
            found[1, step] = max(found[1, step], source[edge])
            found[2, step] += 1
    return found


@graph_loop
def _segment_of_edges(
    source: np.ndarray,
    target: np.ndarray,
    step_of: np.ndarray,
    base: np.ndarray,
    lowest: np.ndarray,
    pass_length: np.ndarray,
    sizes: np.ndarray,
) -> np.ndarray:
    """Segments are numbered by step, pass and target; -1 is for an edge from an input without a slot."""
    key = np.full(len(source), -1, np.int32)
    for edge in range(len(source)):
        if source[edge] != SPARE:
            step = step_of[target[edge]]
            pass_number = np.uint32(max(source[edge] - lowest[step], 0)) // np.uint32(pass_length[step])
            key[edge] = base[step] + pass_number * sizes[step] + target[edge]
    return key


@graph_loop
def _deal_out(key: np.ndarray, next_place: np.ndarray, count: int) -> np.ndarray:
    """A counting sort."""
    edges = np.empty(count, np.uint32)
    for edge in range(len(key)):
        if key[edge] >= 0:
            edges[next_place[key[edge]]] = edge
            next_place[key[edge]] += 1
    return edges

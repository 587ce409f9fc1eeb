"""The order in which a tile pulls its edges: by step, then by pass over the step's sources, then by target."""

import numpy as np

from gapgraph.engine.compile import graph_loop
from gapgraph.engine.plan import BIAS, SEGMENT, SPARE

_SHORTEST_SEGMENT = 6  # below this mean length, resuming sums costs more than the cache saves
_SMALLEST_STEP = 8  # with fewer slots, a step hardly reads a source twice


def sort_into_segments(
    steps: np.ndarray, source: np.ndarray, target: np.ndarray, spreads: bool, caches: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """The segments, and the edges between slots in their order. Writes each step's segments and sources to `steps`.

    A step with enough edges takes its sources in several passes, so that each pass reads from the nearest cache.
    `caches` gives the sources that each level holds, largest first.
    """
    sizes = steps["stop"] - steps["first"]
    step_of = np.concatenate([np.zeros(steps["first"][0], int), np.arange(len(steps)).repeat(sizes)])
    lowest, highest, n_edges = _sources_of_steps(source, target, step_of, len(steps))
    span, passes = np.maximum(highest - lowest, 0), np.ones(len(steps), int)
    for sources in caches:
        needed = span // sources + 1
        passes = np.where((n_edges >= _SHORTEST_SEGMENT * needed * sizes) & (sizes >= _SMALLEST_STEP), needed, passes)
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

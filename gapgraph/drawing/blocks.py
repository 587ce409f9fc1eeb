"""The diagram that shows layers as blocks and their edges as bundles, in as many rows as it takes."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gapgraph.analysis.liveness import weight_edges
from gapgraph.drawing.colouring import Colouring
from gapgraph.drawing.columns import columns, heading, members
from gapgraph.drawing.page import Figure, key, line_key
from gapgraph.drawing.scene import Box, Line, Meaning, Point, Scene, Text, rectangle, stacked, straight
from gapgraph.drawing.style import ALARM, INK, LIVE, MUTED, PAPER, brief, counted, percent

_MOST_BLOCKS = 180
_MOST_IN_ROW = 32
_MOST_BUNDLES = 400
_ROOMY = 90  # from this distance between blocks, their captions are written out
_SUM = 13  # diameter


class _Block(NamedTuple):
    name: str
    units: np.ndarray  # by kind
    live: int

    @property
    def size(self) -> int:
        return int(self.units.sum())


class _Bundle(NamedTuple):
    source: int
    target: int
    weights: np.ndarray  # by kind; all 0 for mere wiring
    live: int
    mean: float  # size of its edges' weights

    @property
    def size(self) -> int:
        return int(self.weights.sum())


def blocks(colouring: Colouring, widest: float = 1080) -> Figure:
    """Its size depends only on the number of layers, and past 180 of them not even on that."""
    net = colouring.audit.net
    column, edges = columns(net, _MOST_BLOCKS), weight_edges(net)
    parts = [
        _Block(heading(net, rows), np.bincount(colouring.unit_kind[rows]), int(colouring.audit.live_units[rows].sum()))
        for rows in members(net, column)
    ]
    bundles, left_out = _bundles(colouring, column, edges)
    breaks = _breaks(len(parts), bundles, int(_MOST_IN_ROW * widest / 1080))
    strip = _Strip(colouring, parts, bundles, pitch=min(190, widest / max(np.diff(breaks))))
    body = stacked([strip.row(first, last) for first, last in pairwise(breaks)], gap=20)

    keys = colouring.legend(edges, bundled=True)
    if any(not bundle.size for bundle in bundles):
        keys["wiring"] = line_key("passed on without weights", LIVE, 1.3)
    if any(part.name == "sum" for part in parts):
        keys["sum"] = key("sum", *_sum(5, 0))
    unit = "units" if net.edges.count is None else "units (channels, in a convolution)"
    notes = [f"A block is a layer, with its {unit} counted below it. A bundle has its weights counted above it."]
    notes[0] += " Heights and widths follow the square roots of those counts."
    if len(breaks) > 2:
        notes.append("Each row starts again from the block that ends the row above.")
    if left_out:
        notes.append(f"No bundle shows the {counted(left_out, 'weight')} inside blocks or in the smallest shortcuts.")
    return Figure(body, keys=keys, notes=notes)


def _bundles(colouring: Colouring, column: np.ndarray, edges: np.ndarray) -> tuple[list[_Bundle], int]:
    """The bundles to draw, and the number of weights in none of them."""
    audit, net = colouring.audit, colouring.audit.net
    n, kinds = int(column.max()) + 1, len(colouring.edge_paints)
    pair = (column[net.source_index] * n + column[net.target_index]) * edges  # biases land in the unused pair (0, 0)
    count = net.edges.count
    weights = np.bincount(pair * kinds + colouring.edge_kind, count, n * n * kinds).reshape(-1, kinds).astype(int)
    live = np.bincount(pair, audit.live_edges if count is None else audit.live_edges * count, n * n)
    sizes, lines = np.bincount(pair, np.abs(net.edges.weight), n * n), np.bincount(pair, minlength=n * n)
    found = [
        _Bundle(*divmod(at, n), weights[at], int(live[at]), sizes[at] / lines[at])
        for at in np.flatnonzero(lines).tolist()
        if at // n != at % n
    ]
    found.sort(key=lambda bundle: (bundle.target - bundle.source > 1, -bundle.size))
    return found[:_MOST_BUNDLES], audit.weights - sum(bundle.size for bundle in found[:_MOST_BUNDLES])


def _breaks(n: int, bundles: list[_Bundle], most: int) -> list[int]:
    """The blocks that start and end rows: evenly spread, but where no shortcut passes over if that is near."""
    passing = np.zeros(n)
    for bundle in bundles:
        passing[bundle.source + 1 : bundle.target] += 1
    even = np.linspace(0, n - 1, -(-(n - 1) // most) + 1)
    distance = np.abs(np.arange(n) - even[1:-1, None])
    return [0, *np.where(distance <= 3, passing + distance / 4, np.inf).argmin(axis=1).tolist(), n - 1]


class _Strip:
    """The blocks in one long line, to be cut into rows."""

    def __init__(self, colouring: Colouring, parts: list[_Block], bundles: list[_Bundle], pitch: float) -> None:
        self.colouring, self.parts, self.bundles, self.pitch = colouring, parts, bundles, pitch
        self.roomy, self.width = pitch >= _ROOMY, min(36, 0.36 * pitch)
        sizes = np.array([part.size for part in parts])
        tallest = min(260, 1.6 * pitch + 24)
        self.heights = np.maximum(tallest * np.sqrt(sizes / sizes.max()), 14)
        room = [self.heights[[b.source, b.target]].min() / b.size**0.5 for b in bundles if b.size]
        self.scale = 0.9 * min(room, default=1)
        self.heights[[part.name == "sum" for part in parts]] = _SUM

    def row(self, first: int, last: int) -> Scene:
        marks: list[Line | Box | Text] = []
        floor = self.heights[first : last + 1].max() / 2
        for bundle in self.bundles:
            if bundle.source < last and bundle.target > first:
                marks += self._bundle(bundle, first, last)
        for number in range(first, last + 1):
            marks += self._block(number, (number - first) * self.pitch, floor, is_repeat=0 < first == number)
        tops = [y - mark.pen / 2 for mark in marks if isinstance(mark, Line) for _, y in mark.points]
        top, margin = min([-floor, *tops]) - 16, 48 if self.roomy else 22
        row = Scene((last - first) * self.pitch + 2 * margin, floor - top + (58 if self.roomy else 32))
        row.place(Scene(0, 0, marks), margin, -top)
        return row

    def _block(self, number: int, x: float, floor: float, is_repeat: bool) -> Iterator[Box | Text]:
        part, height = self.parts[number], float(self.heights[number])
        tip = [part.name, f"{part.live:,} of {counted(part.size, 'unit')} live"]
        meaning = None if is_repeat else Meaning("block", {"id": number}, tip)
        if part.name == "sum":
            disc, *cross = _sum(x, 0)
            yield from (disc._replace(meaning=meaning), *cross)
            return
        top = -height / 2
        for kind in np.flatnonzero(part.units):
            paint, share = self.colouring.unit_paints[kind], height * part.units[kind] / part.size
            yield rectangle(x - self.width / 2, top, self.width, share, paint.flat or paint.colour)
            top += share
        yield Box(x, 0, self.width, height, None, LIVE, 0.7, meaning=meaning)
        dead, is_end = part.size - part.live, part.name in ("inputs", "outputs")
        loss = f"{dead:,} " + {"inputs": "unused", "outputs": "cut off"}.get(part.name, "dead")
        colour = ALARM if part.name == "outputs" else MUTED
        if self.roomy:
            yield Text(x, floor + 18, part.name, 12, "middle", bold=True)
            yield Text(x, floor + 34, counted(part.size, "unit"), 11, "middle")
            yield Text(x, floor + 49, loss * bool(dead), 11, "middle", colour)
        else:
            yield Text(x, floor + 12, brief(part.size), 10, "middle")
            yield Text(x, floor + 25, loss * bool(dead), 8.5, "middle", colour)
            yield Text(x, -height / 2 - 9, part.name * is_end, 10, "middle", bold=True)

    def _bundle(self, bundle: _Bundle, first: int, last: int) -> Iterator[Line | Text]:
        ends = f"{self.parts[bundle.source].name} → {self.parts[bundle.target].name}"
        data = {"source": bundle.source, "target": bundle.target, "weight": f"{bundle.mean:.3g}"}
        tip = [ends, f"{bundle.live:,} of {counted(bundle.size, 'weight')} live" if bundle.size else "no weights"]
        meaning, is_shortcut = Meaning("bundle", data, tip), bundle.target - bundle.source > 1
        width = max(self.scale * bundle.size**0.5 / (3 if is_shortcut else 1), 1.3)
        if not bundle.size:
            yield Line(self._course(bundle, first, last, 0), LIVE, width, meaning=meaning)
            return
        offset = -width / 2
        for kind in np.flatnonzero(bundle.weights)[::-1]:
            pen, paint = width * bundle.weights[kind] / bundle.size, self.colouring.edge_paints[kind]
            yield Line(
                self._course(bundle, first, last, offset + pen / 2), paint.flat or paint.colour, pen, meaning=meaning
            )
            offset += pen
        x = (bundle.source - first + 0.5) * self.pitch
        if is_shortcut:
            return
        if self.roomy:
            yield Text(x, -width / 2 - 9, f"{bundle.size:,}" + " weights" * (self.pitch > 140), 11, "middle")
            if bundle.live < bundle.size:
                yield Text(x, width / 2 + 10, f"{percent(bundle.live, bundle.size)} live", 11, "middle", MUTED)
        else:
            yield Text(x, -width / 2 - 6, brief(float(f"{bundle.size:.2g}")), 8, "middle", MUTED)

    def _course(self, bundle: _Bundle, first: int, last: int, offset: float) -> list[Point]:
        """Straight to the next block, or over those between. Past the row's ends, it runs off the side."""
        source, target = bundle.source, bundle.target
        x0, x1 = (max(source - first, -0.5) * self.pitch, (min(target, last + 0.5) - first) * self.pitch)
        if target - source == 1:
            return straight((x0, offset), (x1, offset))
        level = offset - self.heights[source : target + 1].max() / 2 - 8 - 9 * np.log2(target - source - 0.5)
        x0, x1, bend = x0 + offset, x1 - offset, 0.45 * self.pitch
        y0, y1 = (-self.heights[end] / 2 if first <= end <= last else level for end in (source, target))
        rise = [(x0, y0), (x0, level), (x0, level), (x0 + bend, level)]
        return [*rise, *straight(rise[-1], (x1 - bend, level))[1:], (x1, level), (x1, level), (x1, y1)]


def _sum(x: float, y: float) -> list[Box]:
    return [Box(x, y, _SUM, _SUM, PAPER, LIVE, 1.2, round=True), Box(x, y, 7, 1.2, INK), Box(x, y, 1.2, 7, INK)]

"""The diagram that shows layers as blocks and their edges as bundles, in as many rows as it takes."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from gapgraph.analysis.liveness import weight_edges
from gapgraph.drawing.bundling import Block, Bundle, bundle_up
from gapgraph.drawing.colouring import Colouring
from gapgraph.drawing.page import Figure, key, line_key
from gapgraph.drawing.scene import Box, Line, Mark, Meaning, Point, Scene, Text, flowing, rectangle, stacked, straight
from gapgraph.drawing.style import ALARM, INK, LIVE, MUTED, PAPER, brief, counted, percent

_LEAST_PITCH = 33  # the distance between columns
_ROOMY_PITCH = 90  # from here on, captions are written out
_SUM = 13  # diameter


def blocks(colouring: Colouring, widest: float) -> Figure:
    """Its size depends only on the number of layers, and past 180 of them not even on that."""
    audit, strip = colouring.audit, _Strip(colouring, widest)
    body = stacked([strip.row(first, last) for first, last in pairwise(strip.breaks)], gap=16)
    keys = colouring.legend(weight_edges(audit.net), bundled=True)
    if any(not bundle.size for bundle in strip.bundles):
        keys["wiring"] = line_key("passed on without weights", LIVE, 1.3)
    if any(block.name == "sum" for block in strip.blocks):
        keys["sum"] = key("sum", *_sum(5, 0))
    units = "units" if audit.net.edges.count is None else "units (channels, in a convolution)"
    notes = [f"Blocks are layers, sized by the square root of their {units}; bundles, by that of their weights."]
    if any(block.name.startswith("layers") for block in strip.blocks):
        notes[0] += " Neighbouring layers share a block."
    if len(strip.breaks) > 2:
        notes[0] += " Each row starts again where the row above ends."
    if left_out := audit.weights - sum(bundle.size for bundle in strip.bundles):
        notes.append(f"No bundle shows the {counted(left_out, 'weight')} inside blocks or in the smallest shortcuts.")
    return Figure(body, keys=keys, notes=notes)


class _Strip:
    """The blocks in one long line, to be cut into rows. The main path is at height 0, and branches stand above it."""

    def __init__(self, colouring: Colouring, widest: float) -> None:
        self.colouring, (self.blocks, self.bundles) = colouring, bundle_up(colouring)
        self.column = np.array([block.column for block in self.blocks])
        self.breaks = self._breaks(int(widest / _LEAST_PITCH))
        self.pitch = min(190, widest / max(np.diff(self.breaks)))
        self.roomy, self.width = self.pitch >= _ROOMY_PITCH, min(36, 0.36 * self.pitch)

        sizes = np.array([block.size for block in self.blocks])
        self.height = np.maximum(min(260, 1.6 * self.pitch + 24) * np.sqrt(sizes / sizes.max()), 14)
        room = [self.height[[b.source, b.target]].min() / b.size**0.5 for b in self.bundles if b.size]
        self.scale = 0.9 * min(room, default=1)
        self.height[[block.name == "sum" for block in self.blocks]] = _SUM
        self.y = np.zeros(len(sizes))
        for upper in np.flatnonzero(np.diff(self.column) == 0) + 1:
            self.y[upper] = self.y[upper - 1] - self.height[upper - 1 : upper + 1].mean() - 6
        self.top = self.y - self.height / 2

    def _breaks(self, most: int) -> list[int]:
        """The columns that start and end rows: evenly spread, but where no shortcut passes over if that is near."""
        last = int(self.column[-1])
        passing = np.bincount(self.column).astype(float)
        for bundle in self.bundles:
            passing[self.column[bundle.source] + 1 : self.column[bundle.target]] += 1
        distance = np.abs(np.arange(last + 1) - np.linspace(0, last, -(-last // most) + 1)[1:-1, None])
        return [0, *np.where(distance <= 3, passing + distance / 4, np.inf).argmin(axis=1).tolist(), last]

    def row(self, first: int, last: int) -> Scene:
        """The columns from `first` to `last`, and all that passes between them."""
        marks: list[Mark] = []
        shown = np.flatnonzero((first <= self.column) & (self.column <= last))
        floor = (self.top + self.height)[shown].max()
        for bundle in self.bundles:
            if self.column[bundle.source] < last and self.column[bundle.target] > first:
                marks += self._bundle(bundle, first, last)
        for number in shown.tolist():
            x, is_repeat = (self.column[number] - first) * self.pitch, 0 < first == self.column[number]
            marks += [*self._block(number, x, is_repeat), *self._caption(number, x, floor)]
        lines = [y - mark.pen / 2 for mark in marks if isinstance(mark, Line) for _, y in mark.points]
        top = min(self.top[shown].min(), *lines, *(mark.y - 8 for mark in marks if isinstance(mark, Text))) - 4
        margin = 48 if self.roomy else 22
        row = Scene((last - first) * self.pitch + 2 * margin, floor - top + (58 if self.roomy else 32))
        row.place(Scene(0, 0, marks), margin, -top)
        return row

    def _block(self, number: int, x: float, is_repeat: bool) -> Iterator[Box]:
        block, y, top, height = self.blocks[number], self.y[number], self.top[number], self.height[number]
        tip = [block.name, f"{block.live:,} of {counted(block.size, 'unit')} live"]
        meaning = None if is_repeat else Meaning("block", {"id": number}, tip)
        if block.name == "sum":
            disc, *cross = _sum(x, y)
            yield from (disc._replace(meaning=meaning), *cross)
            return
        for kind in np.flatnonzero(block.units):
            paint, share = self.colouring.unit_paints[kind], height * block.units[kind] / block.size
            yield rectangle(x - self.width / 2, top, self.width, share, paint.flat or paint.colour)
            top += share
        yield Box(x, y, self.width, height, None, LIVE, 0.7, meaning=meaning)

    def _caption(self, number: int, x: float, floor: float) -> list[Text]:
        block = self.blocks[number]
        loss, colour = _loss(block), ALARM if block.name == "outputs" else MUTED
        above = Text(
            x, self.top[number] - 8, f"{brief(block.size)}, {loss}" if loss else brief(block.size), 10, "middle"
        )
        if block.name == "sum":
            return []
        if self.y[number]:
            return [above]
        if self.roomy:
            captions = [
                Text(x, floor + 18, block.name, 12, "middle", bold=True),
                Text(x, floor + 34, counted(block.size, "unit"), 11, "middle"),
                Text(x, floor + 49, loss, 11, "middle", colour),
            ]
        else:
            captions = [
                Text(x, floor + 12, brief(block.size), 10, "middle"),
                Text(x, floor + 25, loss, 8.5, "middle", colour),
            ]
            if block.name in ("inputs", "outputs"):
                captions.append(above._replace(text=block.name, y=above.y - 9, bold=True))
        return [caption for caption in captions if caption.text]

    def _bundle(self, bundle: Bundle, first: int, last: int) -> Iterator[Line | Text]:
        source, target = self.blocks[bundle.source], self.blocks[bundle.target]
        data = {"source": bundle.source, "target": bundle.target, "weight": f"{bundle.mean:.3g}"}
        content = f"{bundle.live:,} of {counted(bundle.size, 'weight')} live" if bundle.size else "no weights"
        meaning = Meaning("bundle", data, [f"{source.name} → {target.name}", content])
        if not bundle.size:
            yield Line(self._course(bundle, first, last, 0), LIVE, 1.3, meaning=meaning)
            return
        width = max(self.scale * bundle.size**0.5, 1.3)
        is_shortcut, offset = target.column - source.column > 1, -width / 2
        for kind in np.flatnonzero(bundle.weights)[::-1]:
            pen, paint = width * bundle.weights[kind] / bundle.size, self.colouring.edge_paints[kind]
            course = self._course(bundle, first, last, offset + pen / 2, width)
            yield Line(course, paint.flat or paint.colour, pen, 0.55 if is_shortcut else 1, meaning=meaning)
            offset += pen
        x = (source.column - first + 0.5) * self.pitch
        if is_shortcut or self.y[bundle.source] or self.y[bundle.target]:
            return
        if not self.roomy:
            yield Text(x, -width / 2 - 6, brief(float(f"{bundle.size:.2g}")), 8, "middle", MUTED)
            return
        size = counted(bundle.size, "weight") if self.pitch > 140 else f"{bundle.size:,}"
        yield Text(x, -width / 2 - 9, size, 11, "middle")
        if bundle.live < bundle.size:
            yield Text(x, width / 2 + 10, f"{percent(bundle.live, bundle.size)} live", 11, "middle", MUTED)

    def _course(self, bundle: Bundle, first: int, last: int, offset: float, width: float = 0) -> list[Point]:
        """On to the next column, or over those between. Past the row's ends, it runs off the side."""
        start, end = self.column[[bundle.source, bundle.target]]
        x0, x1 = max(start - first, -0.5) * self.pitch, (min(end, last + 0.5) - first) * self.pitch
        y0, y1 = self.y[[bundle.source, bundle.target]] + offset
        if end - start == 1:
            return flowing((x0, y0), (x1, y1))
        passed = self.top[(start < self.column) & (self.column < end)].min()
        level = min(passed - width / 2 - 8 - 9 * np.log2(end - start - 0.5) + offset, y0, y1)
        y0, y1 = y0 if first <= start else level, y1 if end <= last else level
        x0, x1, bend = x0 + offset, x1 - offset, 0.45 * self.pitch
        rise = [(x0, y0), (x0, level), (x0, level), (x0 + bend, level)]
        return [*rise, *straight(rise[-1], (x1 - bend, level))[1:], (x1, level), (x1, level), (x1, y1)]


def _loss(block: Block) -> str:
    word = {"inputs": "unused", "outputs": "cut off"}.get(block.name, "dead")
    return f"{block.size - block.live:,} {word}" if block.live < block.size else ""


def _sum(x: float, y: float) -> list[Box]:
    return [Box(x, y, _SUM, _SUM, PAPER, LIVE, 1.2, round=True), Box(x, y, 7, 1.2, INK), Box(x, y, 1.2, 7, INK)]

"""Views made of cells: the adjacency matrix, and the use of inputs that form an image."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from gapgraph.analysis.audit import Audit
from gapgraph.analysis.counting import count_paths
from gapgraph.analysis.liveness import weight_edges
from gapgraph.analysis.naming import unit_labels
from gapgraph.drawing.columns import columns, heading, members
from gapgraph.drawing.diagram import headed, names_in_words
from gapgraph.drawing.page import Figure, box_key, flow, shade_key
from gapgraph.drawing.scene import Box, Scene, Text, beside, rectangle
from gapgraph.drawing.style import (
    ALARM,
    DEAD,
    FAINT,
    INK,
    MUTED,
    NEGATIVE,
    POSITIVE,
    RULE,
    WASH,
    brief,
    clipped,
    counted,
    percent,
    shade,
    tint,
)
from gapgraph.drawing.wiring import heavy_weight
from gapgraph.errors import SettingError, check_count
from gapgraph.graph.network import Network

_MOST_CELLS = 150  # along a side of the matrix
_MOST_PIXELS = 96  # along a side of an image
_MOST_MAPS = 12  # outputs that each get an image of their own


def cells(colours: np.ndarray, side: float) -> list[Box]:
    """A square for each entry of a matrix of colours, but for empty ones."""
    return [rectangle(side * x, side * y, side, side, colours[y, x]) for y, x in np.argwhere(colours != "").tolist()]


def adjacency(audit: Audit, names: bool) -> Figure:
    """Sources down and targets across. Nothing lies under the diagonal, so the names on it serve both."""
    net = audit.net
    groups = members(net, columns(net, _MOST_CELLS // 2 + 15))
    cell, bounds = _binned(net, groups)
    n, single = int(bounds[-1]), bounds[-1] == len(net.units) - 1
    edges = np.flatnonzero(weight_edges(net))
    at = cell[net.source_index[edges]] * n + cell[net.target_index[edges]]
    colours, keys = _weights(audit, edges, at, n) if single else _densities(cell, at, n)

    side = min(24, 760 / n)
    grid = Scene(side * n, side * n)
    layer = np.arange(len(groups)).repeat(np.diff(bounds))
    for pair in np.unique(layer[at // n] * len(groups) + layer[at % n]) if len(groups) <= 20 else ():
        (top, bottom), (left, right) = (side * bounds[end : end + 2] for end in divmod(pair, len(groups)))
        grid.add(rectangle(left, top, right - left, bottom - top, WASH))
    grid.add(*cells(colours.reshape(n, n), side))
    labelled = single and names and side >= 6
    grid.add(*(_unit_names(audit, cell, side) if labelled else _layer_names(net, groups, side * bounds)))
    left = -min(0, *(mark.left for mark in grid.marks if isinstance(mark, Text)))
    body = Scene(0, 0)
    body.place(grid, left, 0)
    notes = ["An edge leads from the name left of its cell to the name below it."]
    notes[0] += "" if single else f" A cell stands for up to {np.bincount(cell[cell >= 0]).max():,} units each way."
    notes += [f"Not drawn: {counted(audit.biases, 'bias')}."] * bool(audit.biases)
    return headed(Figure(body, keys=keys, notes=notes + names_in_words(net) * (names and not labelled)), audit)


def _binned(net: Network, groups: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each unit's cell along a side, and where each layer starts. Wide layers share out what narrow ones leave."""
    sizes = np.array([len(rows) for rows in groups])
    most = max(most for most in range(1, _MOST_CELLS) if np.minimum(sizes, most).sum() <= _MOST_CELLS)
    bounds, cell = np.append(0, np.minimum(sizes, most).cumsum()), np.full(len(net.units), -1)
    for rows, first in zip(groups, bounds, strict=False):
        cell[rows] = first + np.arange(len(rows)) * min(len(rows), most) // len(rows)
    return cell, bounds


def _weights(audit: Audit, edges: np.ndarray, at: np.ndarray, n: int) -> tuple[np.ndarray, dict[str, Scene]]:
    weight, colours = audit.net.edges.weight[edges].astype(float), np.full(n * n, "", object)
    heavy = heavy_weight(weight)
    for place, value, live in zip(at, weight, audit.live_edges[edges], strict=True):
        strength = 0.25 + 0.75 * min(abs(value) / heavy, 1)
        colours[place] = tint(NEGATIVE if value < 0 else POSITIVE, strength) if live else DEAD
    meanings = {"positive": POSITIVE, "negative": NEGATIVE, f"paler: under {brief(heavy)} in size": tint(POSITIVE, 0.3)}
    meanings |= {} if audit.live_edges[edges].all() else {"on no path": DEAD}
    return colours, {meaning: box_key(meaning, colour) for meaning, colour in meanings.items()}


def _densities(cell: np.ndarray, at: np.ndarray, n: int) -> tuple[np.ndarray, dict[str, Scene]]:
    units = np.bincount(cell[cell >= 0])
    density = np.bincount(at, minlength=n * n) / np.outer(units, units).ravel()
    most = density.max() or 1
    least, colours = density[density > 0].min(initial=most / 2), np.full(n * n, "", object)
    colours[density > 0] = list(map(shade, np.log(density[density > 0] / least) / np.log(most / least)))
    return colours, {"density": shade_key("share of possible edges (log scale)", percent(least), percent(most))}


def _unit_names(audit: Audit, cell: np.ndarray, side: float) -> list[Text]:
    return [
        Text(side * (at + 1) - 2, side * (at + 0.5), clipped(name), min(11, 0.95 * side), "end", colour)
        for at, name, status in zip(cell.tolist(), unit_labels(audit.net), audit.status, strict=True)
        for colour in [{"live": INK, "cut off": ALARM}.get(status, MUTED)]
        if at >= 0
    ]


def _layer_names(net: Network, groups: list[np.ndarray], bounds: np.ndarray) -> list[Box | Text]:
    texts: list[Text] = []
    for rows, first, last in zip(groups, bounds[:-1], bounds[1:], strict=True):
        middle, name = (first + last) / 2, f"{heading(net, rows)} ({len(rows):,})"
        inside = Text(middle, middle, name, 11, "middle", bold=True)
        if not texts or middle - texts[-1].y > 14:
            texts.append(inside if inside.width < last - first else inside._replace(x=first - 5, anchor="end"))
    return [
        *(rectangle(first, first, last - first, last - first, None, RULE) for first, last in pairwise(bounds)),
        *texts,
    ]


def image_shape(net: Network, shape: Sequence[int] | None = None) -> tuple[int, ...] | None:
    """The shape that was given or saved, if it is an image's; failing that a square, if the inputs could be one."""
    if shape is not None:
        shape = tuple(check_count("each side of shape", side) for side in np.atleast_1d(shape).tolist())
        if math.prod(shape) != len(net.inputs) or len(shape) not in (2, 3):
            raise SettingError(f"shape must have 2 or 3 sides and hold the {len(net.inputs):,} inputs, unlike {shape}")
        return shape
    if len(net.encoding.input_shape or ()) in (2, 3):
        return net.encoding.input_shape
    side = math.isqrt(len(net.inputs))
    return (side, side) if side**2 == len(net.inputs) and side > 1 and net.encoding.columns is None else None


def input_use(audit: Audit, shape: Sequence[int] | None, names: bool) -> Figure:
    """The live edges that leave each pixel and, for a few outputs, the pixels that each one depends on."""
    net, sides = audit.net, image_shape(audit.net, shape)
    if sides is None:
        raise SettingError(f"these {audit.inputs:,} inputs are not known to form an image; give its shape, as (28, 28)")
    inputs = net.index(net.inputs)
    use = _pixels(np.bincount(net.source_index[audit.live_edges], minlength=len(net.units))[inputs], sides)
    parts = [_image(use, 340, Text(0, 8, "Live edges from each pixel", 12, bold=True))]
    keys = {"use": shade_key("live edges", "0", brief(use.max())), "unused": box_key("unused", FAINT)}
    notes = [] if shape or sides == net.encoding.input_shape else ["The inputs are taken to form a square, row by row."]
    if 1 < audit.outputs <= _MOST_MAPS and use.size <= 32 * 32:
        parts.append(_by_output(audit, sides))
        notes.append("Each small image counts the paths from each pixel to one output, on a scale of its own.")
    if use.size < audit.inputs:
        notes.append(f"A cell adds up {brief(audit.inputs / use.size)} inputs.")
    figure = headed(Figure(beside(parts), keys=keys, notes=notes + names_in_words(net) * names), audit)
    figure.title = "Use of the {} inputs".format(" \N{MULTIPLICATION SIGN} ".join(map(str, sides)))
    figure.subtitle = f"{audit.inputs - audit.unused_inputs:,} of {counted(audit.inputs, 'input')} reach an output"
    return figure


def _by_output(audit: Audit, sides: tuple[int, ...]) -> Scene:
    net, maps = audit.net, []
    for output, name in zip(net.outputs, unit_labels(net, net.outputs), strict=True):
        paths = count_paths(net, net.units.id == output, backwards=True).log10[net.index(net.inputs)]
        cut_off = paths.max() == -np.inf
        title = Text(0, 8, clipped(name, 16) + " CUT OFF" * int(cut_off), 11, colour=ALARM if cut_off else INK)
        maps.append(_image(_pixels(10 ** (paths - paths.max(initial=0)), sides), 96, title))
    return flow(maps, 4 * (max(part.width for part in maps) + 12), row_gap=6)


def _pixels(values: np.ndarray, sides: tuple[int, ...]) -> np.ndarray:
    """Sums over the channels, which are the shorter of the outer sides, and over neighbours in a large image."""
    image = values.reshape(sides)
    if image.ndim == 3:
        image = image.sum(axis=0 if sides[0] <= sides[2] else 2)
    step = math.ceil(max(image.shape) / _MOST_PIXELS)
    for axis in (0, 1):
        image = np.add.reduceat(image, np.arange(0, image.shape[axis], step), axis)
    return image


def _image(values: np.ndarray, width: float, title: Text) -> Scene:
    side, most = width / max(values.shape), values.max()
    colours = np.array([[shade(value / most) if value else "" for value in row] for row in values], object)
    height, width = side * values.shape[0], side * values.shape[1]
    image = Scene(title.width, 0, [title])
    image.place(Scene(width, height, [rectangle(0, 0, width, height, FAINT), *cells(colours, side)]), 0, 20)
    return image

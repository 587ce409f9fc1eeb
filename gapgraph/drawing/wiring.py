"""The diagram that shows single units and edges."""

from dataclasses import dataclass

import numpy as np

from gapgraph.analysis.audit import Audit
from gapgraph.analysis.naming import unit_labels
from gapgraph.drawing.colouring import Colouring
from gapgraph.drawing.columns import columns, heading, members
from gapgraph.drawing.layout import Layout
from gapgraph.drawing.page import Figure, key
from gapgraph.drawing.scene import Box, Line, Meaning, Point, Scene, Text, labels, straight
from gapgraph.drawing.style import ALARM, INK, LIVE, MUTED, PAPER, brief, clipped

_HEADINGS = 40  # height of the columns' headings
_MOST_ASIDE = 1200  # units that are set aside one by one, under a column
_FEW_EDGES = 700  # that each get a tip


@dataclass(frozen=True)
class Detail:
    """What to show beyond units and edges."""

    weights: bool = False
    biases: bool = False
    names: bool = True


def wiring(colouring: Colouring, layout: Layout, edges: np.ndarray, detail: Detail, heavy: float = 0) -> Figure:
    """The given edges and their units; units without a place are set aside. `heavy` is the weight of the widest line."""
    audit, net = colouring.audit, colouring.audit.net
    names = unit_labels(net)
    tips = _tips(audit, names)
    heavy = heavy or heavy_weight(net.edges.weight[edges])
    widest = float(np.interp(np.log10(max(len(edges), 1)), [1.5, 2.6, 3.5], [3.6, 2.6, 1.5]))
    lines = _lines(colouring, layout, edges, names, heavy, widest)
    placed = np.isin(net.units.id, list(layout.y))
    boxes = [_unit(colouring, layout, row, names[row] * detail.names, tips[row]) for row in np.flatnonzero(placed)]
    graph = Scene(layout.x[-1], layout.height, [*(_weighed(lines) if detail.weights else lines), *boxes])

    groups = members(net, columns(net))
    gap, half = layout.x[1], 30.0
    for number, rows in enumerate(groups):
        at = next((layout.column[unit] for unit in net.units.id[rows[placed[rows]]].tolist()), number)
        if gap >= 56 or number in (0, len(groups) - 1):
            graph.add(*_heading(audit, rows, layout.x[at], gap))
        if len(aside := rows[~placed[rows]]):
            tray = _tray(colouring, aside, tips, min(gap - 12, 170))
            graph.place(tray, layout.x[at] - tray.width / 2, layout.height + 14)
            half = max(half, tray.width / 2 * (number == 0))
    left = max([half, *(-text.left for text in labels(*boxes))])
    right = max([graph.width, layout.x[-1] + 30, *(text.left + text.width for text in labels(*boxes))])
    body = Scene(left + right, 0)
    body.place(graph, left, _HEADINGS)
    keys = colouring.legend(edges)
    if len(edges):
        keys["width"] = _width_key(heavy, widest, "kernel norm" if net.edges.count is not None else "weight")
    return Figure(body, keys=keys)


def heavy_weight(weights: np.ndarray) -> float:
    """The size from which weights get the widest line, so that one outlier does not make hairs of all others."""
    sizes = np.abs(weights[weights != 0]).astype(float)
    return float(f"{np.quantile(sizes, 0.98):.2g}") if len(sizes) else 1.0


def _pen(share: np.ndarray | float, widest: float) -> np.ndarray:
    return widest * (0.12 + 0.88 * np.minimum(share, 1))


def _width_key(heavy: float, widest: float, what: str) -> Scene:
    samples = [
        Line(straight((-13, y), (13, y)), INK, float(_pen(share, widest))) for y, share in ((-5, 0), (-1, 0.5), (4, 1))
    ]
    return key(f"size of {what}: 0, {brief(heavy / 2)}, {brief(heavy)} or more", *samples)


def _lines(
    colouring: Colouring, layout: Layout, edges: np.ndarray, names: list[str], heavy: float, widest: float
) -> list[Line]:
    net = colouring.audit.net
    # Weak edges lie underneath, and the two signs are mixed so that neither hides the other.
    level = np.cumsum([paint.meaning != "positive" for paint in colouring.edge_paints])
    edges = edges[np.lexsort((np.abs(net.edges.weight[edges]), level[colouring.edge_kind[edges]]))]
    weight = net.edges.weight[edges].astype(float)
    opacity = float(np.interp(np.log10(max(len(edges), 1)), [1.7, 2.6, 3.5], [1, 0.8, 0.55]))
    ids, lines = net.units.id.tolist(), []
    facts = (net.source_index[edges], net.target_index[edges], colouring.edge_kind[edges], weight)
    for source, target, kind, value, pen in zip(
        *(column.tolist() for column in (*facts, _pen(np.abs(weight) / heavy, widest))), strict=True
    ):
        paint = colouring.edge_paints[kind]
        data = {"source": ids[source], "target": ids[target], "weight": f"{value:.3g}"}
        tip = (f"{names[source]} → {names[target]}", f"weight {value:.4g}") if len(edges) <= _FEW_EDGES else ()
        look = (paint.pen, 1) if paint.pen else (pen, opacity)
        points = layout.route(ids[source], ids[target])
        lines.append(Line(points, paint.colour, *look, paint.style, Meaning("edge", data, tip)))
    return lines


def _weighed(lines: list[Line]) -> list[Line]:
    """Write each weight on its edge, at the spot that is furthest from the weights written so far."""
    along = np.array([0.5, 0.62, 0.38, 0.72, 0.28, 0.8, 0.2, 0.87, 0.13])[:, None]
    bernstein = np.hstack([(1 - along) ** 3, 3 * along * (1 - along) ** 2, 3 * along**2 * (1 - along), along**3])
    taken, labelled = np.full((len(lines), 2), np.inf), []
    for number, line in enumerate(lines):
        assert line.meaning
        spots = bernstein @ np.array(line.points[-4:])
        clearance = (np.abs(spots[:, None] - taken[: number + 1]) / (32, 13)).max(axis=2).min(axis=1)
        x, y = taken[number] = spots[clearance.clip(max=1).argmax()]
        label = Text(x, y, str(line.meaning.data["weight"]), 9, "middle", backed=True)
        labelled.append(line._replace(meaning=line.meaning._replace(label=label)))
    return labelled


def _unit(colouring: Colouring, layout: Layout, row: int, name: str, tip: list[str]) -> Box:
    units, live = colouring.audit.net.units, colouring.audit.live_units[row]
    unit, role, paint = int(units.id[row]), units.role[row], colouring.unit_paints[colouring.unit_kind[row]]
    (x, y), (width, height) = layout.centre(unit), layout.size[layout.column[unit]]
    is_round, cut_off = width == height, role == "output" and not live
    label = None
    if role == "bias":
        label = Text(x - width / 2 - 5, y, "bias", 10, "end")
        return Box(x, y, width, height, PAPER, LIVE, meaning=Meaning("node", {"id": unit}, tip, label))
    if layout.has_room_for_name(unit) and (name or cut_off):
        label = _label((x, y), width, clipped(name), role, bool(units.name[row]), live)
    outline = paint.outline if is_round else None
    pen = 2.2 if outline == ALARM else 0.8
    fill = ALARM if paint.outline == ALARM and not is_round else paint.colour
    return Box(x, y, width, height, fill, outline, pen, is_round, Meaning("node", {"id": unit}, tip, label))


def _label(centre: Point, diameter: float, name: str, role: str, is_named: bool, live: bool) -> Text | None:
    (x, y), size, colour = centre, min(12, 1.15 * diameter), INK if live else MUTED
    if role == "input":
        return Text(x - diameter / 2 - 5, y, name, size, "end", colour)
    if role == "output" and not live:
        return Text(x + diameter / 2 + 6, y, f"{name}  CUT OFF".lstrip(), size, colour=ALARM, bold=True)
    if role == "output":
        return Text(x + diameter / 2 + 6, y, name, size)
    size = min(size, 10)
    return Text(x, y - diameter / 2 - 0.7 * size, name, size, "middle", colour, backed=True) if is_named else None


def _heading(audit: Audit, rows: np.ndarray, x: float, gap: float) -> tuple[Text, Text]:
    live = np.count_nonzero(audit.live_units[rows])
    count = f"{len(rows):,}" if live == len(rows) else f"{live:,} of {len(rows):,}" + " live" * (gap > 90)
    return Text(x, -32, heading(audit.net, rows), 12, "middle", bold=True), Text(x, -17, count, 11, "middle", MUTED)


def _tray(colouring: Colouring, rows: np.ndarray, tips: list[list[str]], width: float) -> Scene:
    """Units that are set aside, as a small grid under their column."""
    units = colouring.audit.net.units
    rest = "unused" if colouring.rest == "dead" and units.role[rows[0]] == "input" else colouring.rest
    caption = f"{len(rows):,} {rest}" if width > 60 else f"{len(rows):,}"
    rows = rows[: len(rows) * (len(rows) <= _MOST_ASIDE)]
    step = min(9, (width * 34 / max(len(rows), 1)) ** 0.5)
    across = max(1, min(len(rows), int(width / step)))
    tray = Scene(width, 18 + step * -(-len(rows) // across), [Text(width / 2, 7, caption, 11, "middle", MUTED)])
    for number, row in enumerate(rows.tolist()):
        paint, (down, along) = colouring.unit_paints[colouring.unit_kind[row]], divmod(number, across)
        x, y = width / 2 + step * (along - (across - 1) / 2), 18 + step * (down + 0.5)
        meaning = Meaning("node", {"id": int(units.id[row])}, tips[row])
        tray.add(Box(x, y, 0.72 * step, 0.72 * step, paint.colour, paint.outline, 0.5, True, meaning))
    return tray


def _tips(audit: Audit, names: list[str]) -> list[list[str]]:
    units = audit.net.units
    facts = (units.activation, audit.fan_in, audit.fan_out, audit.net.biases(units.id), audit.status, audit.reason)
    return [
        [
            name,
            f"fan-in {fan_in:,}, fan-out {fan_out:,}",
            *([f"{activation}, bias {bias:.3g}"] if activation != "identity" or bias else []),
            f"{status}: {reason}" if reason else status,
        ]
        for name, activation, fan_in, fan_out, bias, status, reason in zip(
            names, *(column.tolist() for column in facts), strict=True
        )
    ]

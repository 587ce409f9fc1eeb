"""One diagram for a network of any size: the choice of layout, and the account of what it leaves out."""

import numpy as np

from gapgraph.analysis.audit import Audit
from gapgraph.analysis.liveness import bias_edges, weight_edges
from gapgraph.analysis.naming import unit_labels
from gapgraph.drawing.blocks import blocks
from gapgraph.drawing.colouring import Colouring
from gapgraph.drawing.columns import columns
from gapgraph.drawing.layout import Layout, lay_out
from gapgraph.drawing.page import Figure
from gapgraph.drawing.style import counted, listing, percent
from gapgraph.drawing.wiring import Detail, wiring
from gapgraph.errors import SettingError
from gapgraph.graph.network import Network

LEVELS = ("units", "live", "blocks")
MOST_LINES = 6000
_MOST_COLUMNS = 32
_MOST_UNITS = 100_000  # placed or not
_MOST_PLACED = 8000
_MOST_NAMED = 12


def fitting_level(audit: Audit) -> str:
    """The most detailed of `LEVELS` that is still easy to read."""
    net = audit.net
    if net.edges.count is not None or not can_place(net, audit.live_units):
        return "blocks"
    column = columns(net)
    if audit.weights <= 700 and np.bincount(column).max() <= 80:
        return "units"
    return "live" if audit.live_weights <= 30_000 and np.bincount(column, audit.live_units).max() <= 2500 else "blocks"


def can_place(net: Network, units: np.ndarray) -> bool:
    """Whether there is room for each unit of a mask."""
    return len(units) <= _MOST_UNITS and units.sum() <= _MOST_PLACED and columns(net).max() < _MOST_COLUMNS


def diagram(colouring: Colouring, level: str, detail: Detail, widest: float = 960) -> tuple[Figure, Layout | None]:
    """The network at one of `LEVELS`, and where its units stand if it shows them."""
    net = colouring.audit.net
    if level == "blocks":
        figure, layout, edges = blocks(colouring, 1.125 * widest), None, np.zeros(0, int)
    else:
        units, wanted = selection(colouring, level, detail)
        if not can_place(net, units) or (level == "units" and wanted.sum() > MOST_LINES):
            raise SettingError(f"this network is too large for the {level} view; leave the view out, or use blocks")
        edges = strongest(colouring, wanted, MOST_LINES)
        layout = lay_out(net, units, edges, widest)
        figure = wiring(colouring, layout, edges, detail)
    figure.notes += omissions(colouring, level, edges)
    if detail.names:
        figure.notes += names_in_words(net, layout)
    return headed(figure, colouring.audit), layout


def selection(colouring: Colouring, level: str, detail: Detail) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the units that get a place, and of the edges that deserve a line."""
    net = colouring.audit.net
    units = np.ones(len(net.units), bool) if level == "units" else colouring.main_units | (net.units.role == "output")
    units[net.index(net.bias)] = detail.biases and colouring.audit.biases > 0
    edges = units[net.source_index] & units[net.target_index]
    return units, edges if level == "units" else edges & colouring.main_edges


def strongest(colouring: Colouring, wanted: np.ndarray, most: int) -> np.ndarray:
    """At most so many of the wanted edges: first those picked out by a view, then each unit's strongest, then others.

    A weight is measured against those of its own layer, or one with large weights would leave the others bare.
    """
    net, rows = colouring.audit.net, np.flatnonzero(wanted)
    if len(rows) <= most:
        return rows
    size, layer = np.abs(net.edges.weight[rows]), columns(net)[net.target_index[rows]]
    merit = size / np.bincount(layer, size).clip(1e-30)[layer]
    for ends in (net.source_index[rows], net.target_index[rows]):
        best = np.zeros(len(net.units), size.dtype)
        np.maximum.at(best, ends, size)
        ties = np.flatnonzero(size == best[ends])
        merit[ties[np.unique(ends[ties], return_index=True)[1]]] += 1
    merit += 4 * np.array([paint.pen is not None for paint in colouring.edge_paints])[colouring.edge_kind[rows]]
    return np.sort(rows[np.argpartition(-merit, most)[:most]])


def omissions(colouring: Colouring, level: str, drawn: np.ndarray) -> list[str]:
    """A note on the edges that a diagram does not show."""
    net = colouring.audit.net
    missing = np.full(net.n_edges, True)
    missing[drawn] = False
    biases = counted(n, "bias") if (n := int(missing[bias_edges(net)].sum())) else ""
    if level == "blocks":
        return [f"Not drawn: single units and edges{biases and ', and '}{biases}."]
    missing &= weight_edges(net)
    weak, rest = int((missing & colouring.main_edges).sum()), int((missing & ~colouring.main_edges).sum())
    parts = [counted(weak, "weaker edge") * bool(weak), counted(rest, f"{colouring.rest} edge") * bool(rest), biases]
    return [f"Not drawn: {', '.join(filter(None, parts))}."] if any(parts) else []


def names_in_words(net: Network, layout: Layout | None = None) -> list[str]:
    """Notes that list the named units for whose names a diagram has no room."""
    notes = []
    for role, title in (("input", "Inputs"), ("hidden", "Hidden units"), ("output", "Outputs")):
        has_classes = role == "output" and net.encoding.classes is not None
        named = net.units.id[(net.units.role == role) & ((net.units.name != "") | has_classes)].tolist()
        unlabelled = [unit for unit in named if not (layout and layout.has_room_for_name(unit))]
        if unlabelled and (role != "hidden" or len(unlabelled) <= _MOST_NAMED):
            notes.append(f"{title}: {listing(unit_labels(net, unlabelled[:_MOST_NAMED]), len(unlabelled))}")
    return notes


def headed(figure: Figure, audit: Audit) -> Figure:
    """The figure under a heading that gives the network's size and its worst fault."""
    figure.title, figure.subtitle = shape_in_words(audit), size_in_words(audit)
    figure.alarm = " ".join(finding.text for finding in audit.findings if finding.severity == "error")
    return figure


def shape_in_words(audit: Audit) -> str:
    """Such as "784-300-100-10 network"."""
    if len(audit.layers) <= 8:
        return "\N{EN DASH}".join(str(layer.units) for layer in audit.layers) + " network"
    return f"Network of {counted(sum(layer.role in ('hidden', 'output') for layer in audit.layers), 'layer')}"


def size_in_words(audit: Audit) -> str:
    """The weights, the sparsity and the dead units, in one line."""
    parts = [counted(audit.weights, "weight")]
    if audit.nominal_sparsity:
        parts[0] += f" ({percent(audit.nominal_sparsity)} sparse)"
    parts.append(f"{'all' if audit.live_weights == audit.weights else f'{audit.live_weights:,}'} on a path")
    parts.append(f"{audit.dead_hidden:,} of " * bool(audit.dead_hidden) + counted(audit.hidden, "hidden unit"))
    return " · ".join(parts[:: 1 if audit.weights else 2]) + " dead" * bool(audit.dead_hidden)

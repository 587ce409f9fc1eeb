"""The way in: `draw` picks a view and puts it on a page."""

from gapgraph.analysis.audit import analyze
from gapgraph.drawing.colouring import MEASURES, by_liveness, by_measure
from gapgraph.drawing.diagram import LEVELS, diagram, fitting_level
from gapgraph.drawing.page import page
from gapgraph.drawing.picture import Picture
from gapgraph.drawing.wiring import Detail
from gapgraph.errors import check_choice
from gapgraph.graph.network import Network


def draw(
    net: Network, view: str | None = None, *, weights: bool = False, biases: bool = False, names: bool = True
) -> Picture:
    """A picture of a network that fits one page, whatever its size."""
    audit = analyze(net)
    level = view if view in LEVELS else fitting_level(audit)
    view = check_choice("view", view or level, LEVELS + MEASURES)
    colouring = by_measure(audit, view) if view in MEASURES else by_liveness(audit, signed=level != "blocks")
    return Picture(view, (page(diagram(colouring, level, Detail(weights, biases, names))[0]),))

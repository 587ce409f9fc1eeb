"""`gapgraph analyze`: the audit of one network."""

from typing import Annotated, Any, Literal

from cyclopts import Parameter

import gapgraph as gg
from gapgraph.analysis.audit import Audit
from gapgraph.analysis.summary import labelled, summarize_structure
from gapgraph.cli import common
from gapgraph.errors import SettingError

Full = Annotated[bool, Parameter(help="Add depth, subnetworks, bottlenecks and spectral gaps.", show_default=False)]
Strongest = Annotated[int | None, Parameter(help="List this many of the strongest paths.")]
Sources = Annotated[list[str] | None, Parameter(name="--from", help="Where they start: a name, or 'input 3'.")]
Targets = Annotated[list[str] | None, Parameter(name="--to", help="Where they end: a name, or 'output 3'.")]
Table = Annotated[
    Literal["layers", "units", "fans", "paths", "pairs"] | None, Parameter(help="Give this table instead, as CSV.")
]
_MOST_NOTES = 3


def analyze(
    path: common.NetworkPath,
    *,
    full: Full = False,
    strongest: Strongest = None,
    sources: Sources = None,
    targets: Targets = None,
    table: Table = None,
    out: common.Out = None,
    json: common.Json = False,
    activation: common.Activation = None,
    output: common.Output = None,
    key: common.Key = None,
) -> None:
    """Audit a network: what is dead, cut off or unused."""
    if sources or targets:
        strongest = 5 if strongest is None else strongest
    if table and (json or full or strongest is not None):
        raise SettingError("--table gives one table as CSV, so it takes no --json, --full, --strongest, --from or --to")
    common.check_output(out, path)
    audit = gg.analyze(common.load_network(path, activation, output, key))
    paths = None if strongest is None else gg.strongest_paths(audit.net, strongest, sources, targets)
    with common.printing_to(out):
        if table:
            _print_table(audit, table)
        elif json:
            common.print_json(_figures(audit, full, paths))
        else:
            common.say(_text(audit, full, paths))


def _print_table(audit: Audit, name: str) -> None:
    table = getattr(audit, f"{name.removesuffix('s')}_table")()
    common.print_csv(table if name in ("layers", "fans") else table.reset_index())


def _figures(audit: Audit, full: bool, paths: tuple[Any, ...] | None) -> dict[str, Any]:
    figures = audit.to_dict() | {
        "nominal_sparsity": audit.nominal_sparsity,
        "effective_sparsity": audit.effective_sparsity,
        "findings": [finding._asdict() for finding in audit.findings],
        "layers": [layer.to_dict() for layer in audit.layers],
        "notes": audit.net.notes,
    }
    if full:
        figures["depth"] = audit.depth and audit.depth._asdict()
        for name in ("subnetworks", "bottlenecks", "spectral_gaps"):
            figures[name] = [record._asdict() for record in getattr(audit, name)]
    if paths is not None:
        figures["strongest_paths"] = [path._asdict() | {"strength": path.strength} for path in paths]
    return figures


def _text(audit: Audit, full: bool, paths: tuple[Any, ...] | None) -> str:
    sections, notes = [str(audit)], list(audit.net.notes)
    if len(notes) > _MOST_NOTES and not full:
        notes[_MOST_NOTES - 1 :] = [f"{len(notes) - _MOST_NOTES + 1} more notes: see --full"]
    if notes:
        sections.append(labelled([("loader", note) for note in notes]))
    if full:
        sections.append(summarize_structure(audit))
    if paths is not None:
        sections.append(labelled([("path", str(path)) for path in paths] or [("path", "None joins these ends.")]))
    return "\n\n".join(sections)

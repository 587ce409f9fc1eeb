"""Edge lists: a source, a target and a weight on each line."""

import io
import json
import re
from pathlib import Path

import numpy as np

from gapgraph.data.dataset import Request
from gapgraph.data.source import as_utf8, read_bytes
from gapgraph.errors import FileError, NetworkError
from gapgraph.formats.networkx_graph import from_file_columns, header_of, parse_header
from gapgraph.formats.source import Source, listing
from gapgraph.formats.state_dicts.layers import natural, tokens
from gapgraph.formats.text_rows import FIELDS, write_rows
from gapgraph.graph.columns import Edges, Units
from gapgraph.graph.network import Network

UNITS, NETWORK, END = "# gapgraph units ", "# gapgraph network ", "# gapgraph end"
SEPARATORS = {".csv": ",", ".tsv": "\t"}  # any other ending gets spaces and no header, as networkx reads by default
HEADINGS = (
    {"source", "src", "from", "u", "pre"},
    {"target", "dst", "to", "v", "post", "destination"},
    {"weight", "weights", "w", "value"},
)
COMMENT = re.compile(rb'(?m)^"?#.*')
NETWORKX_WEIGHT = re.compile(rb"\{'weight': (?:np\.float\d\d\()?([^,(){}]+)\)?\}")


def write_edge_list(net: Network, path: Path) -> None:
    """What is not an edge goes into comment lines, which other tools skip."""
    separator, edges = SEPARATORS.get(path.suffix.lower(), " "), net.edges.columns()
    if separator == " ":
        edges.pop("sensitivity", None)
    units = json.dumps({name: column.tolist() for name, column in net.units.columns().items()}, separators=(",", ":"))
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(f"{UNITS}{units}\n{NETWORK}{header_of(net)}\n")
        file.write("" if separator == " " else separator.join(edges) + "\n")
        template = separator.join(FIELDS[column.dtype.kind] for column in edges.values())
        write_rows(file, f"{template}\n", list(edges.values()))
        file.write(f"{END}\n")


def read_edge_list(source: Source) -> Network:
    """An edge list from gapgraph or from elsewhere, with or without a header."""
    text = read_bytes(source.path)
    if b"\0" in text[:1024] and not text.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise FileError(f"{source.path} is damaged, or is no network file that gapgraph knows")
    text = as_utf8(text, Request(source.path))
    return _read_own(text) if b"# gapgraph " in text else _read_foreign(text, source.path)


def _read_own(text: bytes) -> Network:
    *comments, rest = re.split(rb"\r\n?|\n", text.lstrip(), maxsplit=2)
    units, header = (line.decode() for line in comments)
    rows, end, after = rest.rpartition(END.encode())
    if not (units.startswith(UNITS) and header.startswith(NETWORK) and end) or after.strip():
        raise NetworkError(f"it is cut short, or its comments were moved: two must come first, and {END!r} last")
    rows = rows.translate(bytes.maketrans(b",\t\r", b"  \n")).strip()
    names = ["source", "target", "weight", "count"]
    if rows.startswith(b"source"):
        first, _, rows = rows.partition(b"\n")
        names = first.decode().split()
    columns = np.loadtxt(io.BytesIO(rows), ndmin=2).T if rows else np.zeros((3, 0))
    edges = Edges(**dict(zip(names, columns, strict=False)))
    return Network(Units(**json.loads(units.removeprefix(UNITS))), edges, **parse_header(header.removeprefix(NETWORK)))


def _read_foreign(text: bytes, path: Path) -> Network:
    import pandas as pd

    from gapgraph.data.delimited import read_delimited

    text = NETWORKX_WEIGHT.sub(rb"\1", COMMENT.sub(b"", text) if b"#" in text else text)
    frame = read_delimited(text, Request(path)).X
    source, target, weight = _headings(frame.columns.tolist())
    if not frame[source].dtype.kind == frame[target].dtype.kind == "i":  # names stay as they were typed
        frame = read_delimited(text, Request(path, categories=(source, target))).X
    if (incomplete := frame[[source, target, weight]].isna().any(axis=1)).any():
        raise NetworkError(f"row {incomplete.idxmax()} lacks a source, a target or a weight")
    if frame[weight].dtype.kind not in "iuf":
        raise NetworkError(f"its column {weight!r} must hold weights, but is not all numbers")
    ends, labels = pd.factorize(np.concatenate([frame[source], frame[target]]))
    order = sorted(range(len(labels)), key=lambda at: natural(tokens(str(labels[at]))))
    sources, targets = np.argsort(order)[ends].reshape(2, -1)
    edges = {"source": sources, "target": targets, "weight": frame[weight].to_numpy(float)}
    return from_file_columns([str(labels[at]) for at in order], {}, edges, None)


def _headings(names: list[str]) -> list[str]:
    """The columns of the sources, targets and weights: by their names, or in that order where there is no header."""
    found = [[name for name in names if name.lower() in usual] for usual in HEADINGS]
    if all(len(matches) == 1 for matches in found):
        return [matches[0] for matches in found]
    if names == ["column 1", "column 2", "column 3"]:
        return names
    raise NetworkError(
        f"it is no network file that gapgraph knows; as an edge list, it needs the columns source, target and weight, "
        f"but has {listing(names)}"
    )

"""What the commands share: their options, their printing, and the way that they read `--data`."""

from __future__ import annotations

import json
import math
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from gapgraph.errors import FileError
from gapgraph.files import replacing

if TYPE_CHECKING:
    import pandas as pd
    from rich.console import Console

    from gapgraph.data.dataset import Dataset
    from gapgraph.graph.network import Network

NetworkPath = Annotated[Path, Parameter(help="The network's file: .gap, PyTorch, safetensors, ONNX, Keras and more.")]
Out = Annotated[Path | None, Parameter(name=["--out", "-o"], help="The file to write.")]
Json = Annotated[bool, Parameter(name="--json", help="Print one JSON object instead of text.", show_default=False)]
Activation = Annotated[
    str | None,
    Parameter(
        name="--activation",
        help="The hidden activation, for a file that does not name it: relu, leaky_relu:0.05, tanh... "
        "Give one, or one a layer with commas between.",
    ),
]
Output = Annotated[
    str | None, Parameter(name="--output", help="The output activation, for a file that does not name it: softmax...")
]
Key = Annotated[str | None, Parameter(name="--key", help="One state dict of a checkpoint, or one block by its prefix.")]
Data = Annotated[
    Path | None, Parameter(name="--data", help="Rows: CSV, TSV, xlsx, Parquet, idx, npy, npz, svmlight or ARFF.")
]
Target = Annotated[
    str | None, Parameter(name="--target", help="The column or array to predict, or a file that holds the labels.")
]
Edges = Annotated[int | None, Parameter(name="--edges", help="The most edges that the network may have.")]
Seed = Annotated[int, Parameter(name="--seed", help="The same seed gives the same result.")]
Threads = Annotated[int | None, Parameter(name="--threads", help="By default, one for each core.")]


@Parameter(name="*", group="Reading a table")
@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """For every command that reads rows."""

    ignore: Annotated[str | None, Parameter(help="Columns to leave out, with commas between.")] = None
    sheet: Annotated[str | None, Parameter(help="The worksheet, or the array of an npz file.")] = None
    decimal: Annotated[str | None, Parameter(help="'.' or ',', where the file leaves it open.")] = None
    charset: Annotated[str | None, Parameter(help="For text in neither Unicode nor Windows-1252: cp1250...")] = None


# Control codes, and the marks that reverse the direction of text.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# What a spreadsheet would run. Labels such as -1, +, -- or -5% hold nothing to run, and stay as they are.
FORMULA = re.compile(r"\s*(=.|[-+@](?![-+\d.,% ]*$))")


def printable(text: object) -> str:
    """The text on one line, with whatever a terminal would obey spelled out instead."""
    return UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def say(text: object = "") -> None:
    """Print a result; it may have several lines."""
    _write("".join(f"{printable(line)}\n" for line in str(text).split("\n")))


def _write(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))


def note(text: object) -> None:
    """Print one line that is no part of the result."""
    print(printable(text), file=sys.stderr)


def console() -> Console:
    """For tables and colour. It reads no markup; pass users' text through `printable`."""
    from rich.console import Console

    return Console(markup=False, emoji=False, highlight=False)


def print_json(result: Mapping[str, Any]) -> None:
    """Print one object of strict JSON, in which a number that is not finite is null."""
    print(json.dumps(_jsonable(result), indent=2, allow_nan=False))


def _jsonable(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


def print_csv(frame: pd.DataFrame) -> None:
    """Print a table without its index. Text stays text, in a terminal and in a spreadsheet."""
    shown = frame.set_axis(range(frame.shape[1]), axis=1)
    for place, column in shown.items():
        if column.dtype.kind == "O":
            shown[place] = column.map({cell: _as_cell(cell) for cell in column.dropna().unique()})
    _write(shown.to_csv(index=False, header=[_as_cell(name) for name in frame.columns], lineterminator="\n"))


def _as_cell(cell: object) -> str:
    text = printable(cell)
    return f"'{text}" if FORMULA.match(text) else text


@contextmanager
def printing_to(out: Path | None) -> Iterator[None]:
    """What is printed inside goes to this file, if there is one, and replaces it only once it is whole."""
    if out is None:
        yield
        return
    with replacing(out) as draft, draft.open("w", encoding="utf-8") as file, redirect_stdout(file):
        yield


def check_output(out: Path | None, *inputs: Path | str | None) -> None:
    """Refuse, before any work is done, a file to write that is one of the command's inputs or has no folder."""
    if out is None:
        return
    out = out.expanduser()
    try:
        if out.is_dir() or not out.parent.is_dir():
            raise FileError(f"cannot write {out}: {'it is a folder' if out.is_dir() else 'there is no such folder'}")
        for source in (Path(given).expanduser() for given in inputs if given):
            if out.exists() and source.exists() and out.samefile(source):
                raise FileError(f"{out} is also an input, and would be lost: give -o another name")
    except OSError as error:
        raise FileError(f"cannot write {out}: {error.strerror}") from error


def load_network(path: Path, activation: str | None, output: str | None, key: str | None) -> Network:
    """The network that a command's path, `--activation`, `--output` and `--key` describe."""
    from gapgraph.formats.loading import load

    return load(path, activation, output, key)


def read_rows(
    data: Path,
    target: str | None = None,
    net: Network | None = None,
    table: TableOptions | None = None,
    categories: str | None = None,
) -> Dataset:
    """The rows that `--data` and `--target` describe, read as `net` needs them: `.X`, and `.y` or None."""
    from gapgraph.data.reading import read_data

    dataset = read_data(data, target, net=net, categories=categories, **asdict(table or TableOptions()))
    for line in dataset.notes:
        note(f"note: {line}")
    return dataset

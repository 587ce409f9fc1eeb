"""`gapgraph predict`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from gapgraph.cli import common
from gapgraph.errors import SettingError, check_count


def predict(
    path: common.NetworkPath,
    rows: Annotated[Path | None, Parameter(help="The rows to predict, as for --data.")] = None,
    /,
    *,
    data: common.Data = None,
    out: common.Out = None,
    probabilities: Annotated[bool, Parameter(help="Print every output, not the label.", show_default=False)] = False,
    top: Annotated[int | None, Parameter(help="Print this many labels a row, the likeliest first.")] = None,
    threads: common.Threads = None,
    activation: common.Activation = None,
    output: common.Output = None,
    key: common.Key = None,
    json: common.Json = False,
    table: common.TableOptions | None = None,
) -> None:
    """Print a network's predictions as CSV: a header, then one line for each row, in order.

    Columns are matched by name, and extra ones are ignored.
    """
    from gapgraph.experiments import answers

    if (source := rows or data) is None or (rows and data):
        raise SettingError("name one file of rows to predict: gapgraph predict model.gap rows.csv")
    if probabilities and top is not None:
        raise SettingError("give --probabilities or --top, not both")
    common.check_output(out, path, source)
    if out and out.suffix.lower() in (".xlsx", ".parquet", ".gap"):
        raise SettingError(f"predictions are written as {'JSON' if json else 'CSV'}: give -o another ending")
    net = common.load_network(path, activation, output, key)
    net.require_runnable()
    if net.encoding.task == "regress" and (probabilities or top is not None):
        raise SettingError("this network predicts numbers, not labels: leave out --probabilities and --top")
    X = common.read_rows(source, net=net, table=table).X
    if top is not None:
        frame = answers.best_labels(net, X, check_count("--top", top), threads)
    else:
        frame = (answers.outputs if probabilities else answers.answers)(net, X, threads)
    with common.printing_to(out):
        if json:
            values = frame.to_numpy()
            common.print_json(
                {"columns": frame.columns, "predictions": values[:, 0] if frame.shape[1] == 1 else values}
            )
        else:
            common.print_csv(frame)

"""`gapgraph convert`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from gapgraph.cli import common
from gapgraph.errors import SettingError


def convert(
    path: common.NetworkPath,
    /,
    out: Annotated[
        Path | None,
        Parameter(
            name=["--out", "-o"],
            help="The file to write. Its ending picks the format: .gap, .onnx, .pt, .safetensors, .graphml, .csv.",
        ),
    ] = None,
    *,
    activation: common.Activation = None,
    output: common.Output = None,
    key: common.Key = None,
    layout: Annotated[str | None, Parameter(help="out_in or in_out, for matrices that fit either way.")] = None,
    batchnorm: Annotated[str | None, Parameter(help="Whether BatchNorm is before or after the activation.")] = None,
    epsilon: Annotated[float | None, Parameter(help="BatchNorm's epsilon, which a checkpoint does not hold.")] = None,
    json: common.Json = False,
) -> None:
    """Write a network in another format."""
    from gapgraph.formats.loading import load
    from gapgraph.formats.saving import save

    if out is None:
        raise SettingError("name the file to write with -o, such as -o network.onnx")
    common.check_output(out, path)
    net = load(path, activation, output, key, layout=layout, batchnorm=batchnorm, epsilon=epsilon)
    save(net, out)
    sizes = {"inputs": len(net.inputs), "hidden": len(net.hidden), "outputs": len(net.outputs), "edges": net.n_edges}
    size = out.expanduser().stat().st_size
    if json:
        common.print_json({"path": out, "bytes": size, **sizes, "notes": net.notes})
        return
    for line in net.notes:
        common.note(f"note: {line}")
    common.say(f"wrote {out} ({size:,} bytes): {', '.join(f'{count:,} {name}' for name, count in sizes.items())}")

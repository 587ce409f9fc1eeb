"""Opening a network's file, whatever its format."""

from gapgraph.errors import import_extra
from gapgraph.files import PathLike, existing
from gapgraph.graph.gapfile import read_gap
from gapgraph.graph.network import Network


def load(path: PathLike, activation: str | None = None, output: str | None = None, key: str | None = None) -> Network:
    """The network in a .gap file, or in the state dict of a chain of linear layers."""
    path = existing(path)
    if path.suffix == ".gap":
        return read_gap(path)
    tensors = import_extra("torch", "torch").load(path, weights_only=True, map_location="cpu")
    stems = [name.removesuffix("weight") for name, tensor in tensors.items() if tensor.ndim == 2]
    weights, biases = ([tensors[stem + part].numpy() for stem in stems] for part in ("weight", "bias"))
    return Network.from_layers(weights, biases, activation or "unknown", output or (None if activation else "unknown"))

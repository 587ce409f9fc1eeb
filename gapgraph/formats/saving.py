"""Writing a network in the format that a file's ending names."""

from gapgraph.files import PathLike
from gapgraph.graph.gapfile import write_gap
from gapgraph.graph.network import Network


def save(net: Network, path: PathLike) -> None:
    """Replace the file, in one step."""
    write_gap(net, path)

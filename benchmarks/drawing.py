"""Pictures and reports: beside Graphviz's dot and networkx, and at a usual size and ten times it."""

import io
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import pygraphviz
from matplotlib.figure import Figure

import gapgraph as gg
from benchmarks.harness import Row, against_peers, best_times, duration, public_data


def rows(small: bool) -> Iterator[Row]:
    networks = {"64-40-10, 400 edges": gg.Network.random([64, 40, 10], edges=400)}
    if (folder := public_data()) and not small:
        networks["pruned LeNet, 3,843 weights"] = gg.load(folder / "networks/lenet300_stfwn.pt")
    with tempfile.TemporaryDirectory() as scratch:
        for name, net in networks.items():
            yield from _beside_peers(name, net, Path(scratch), rounds=1 if small else 3)
    for width in (100,) if small else (1000, 3400):
        yield from _at_size(gg.Network.random([784, width, width, width, 220]), has_target=width == 1000)


def _beside_peers(name: str, net: gg.Network, folder: Path, rounds: int) -> Iterator[Row]:
    """Each peer is handed its own kind of graph, with no bias edges, and is timed from there to an SVG."""
    graph = gg.to_networkx(net)
    graph.remove_node(net.bias)
    source = "digraph { rankdir=LR; " + " ".join(f"{a} -> {b};" for a, b in graph.edges) + " }"

    def with_dot() -> bytes:
        return pygraphviz.AGraph(string=source).draw(format="svg", prog="dot")

    def with_networkx() -> None:
        figure = Figure(figsize=(16, 11))
        colours = ["blue" if weight > 0 else "orange" for _, _, weight in graph.edges(data="weight")]
        places = nx.multipartite_layout(graph, "layer")
        nx.draw(graph, places, figure.add_subplot(), arrows=False, edge_color=colours, node_size=20)
        figure.savefig(io.BytesIO(), format="svg")

    assert with_dot().count(b'class="edge"') == gg.analyze(net).weights
    times = best_times(
        {"gapgraph": lambda: gg.draw(net).save(folder / "net.svg"), "dot": with_dot, "networkx": with_networkx}, rounds
    )
    ours = {"gapgraph": times["gapgraph"]}
    yield against_peers(f"SVG, {name}", ours | {"dot": times["dot"]}, at_least=10 if "LeNet" in name else None)
    yield against_peers(f"SVG, {name}", ours | {"networkx (unordered, unlabelled)": times["networkx"]})


def _at_size(net: gg.Network, has_target: bool) -> Iterator[Row]:
    def svg(**arguments: object) -> str:
        return gg.draw(net, **arguments).svg

    pruned = net.keep_edges(np.abs(net.edges.weight) > np.abs(net.edges.weight).mean())
    calls = {
        "SVG": (svg, 2),
        "report": (lambda: gg.report(net).html, 5),
        "matrix view": (partial(svg, view="matrix"), 2),
        "cone view": (partial(svg, unit=net.outputs[0]), 2),
        "compare view": (partial(svg, before=pruned), 2),
    }
    for name, (call, most_megabytes) in calls.items():
        seconds, megabytes = best_times({name: call}, rounds=1)[name], len(call().encode()) / 1e6
        target = (f"5 s, {most_megabytes} MB", seconds < 5 and megabytes < most_megabytes) if has_target else ("", None)
        yield Row(f"{name}, {net.n_edges:,} edges", f"{duration(seconds)}, {megabytes:.2g} MB", "", None, *target)

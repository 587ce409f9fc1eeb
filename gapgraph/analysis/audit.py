"""The audit: the figures that take a few passes over the edges, and the costlier ones on request."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gapgraph.analysis.connectivity import Bottleneck, Subnetwork, bottlenecks, subnetworks
from gapgraph.analysis.counting import matched_connections, total_paths
from gapgraph.analysis.findings import Finding, find_faults
from gapgraph.analysis.layers import Layer, sparsity, summarize_layers
from gapgraph.analysis.liveness import bias_edges, count_weights, liveness, weight_edges
from gapgraph.analysis.naming import unit_frame
from gapgraph.analysis.paths import Depth, pair_table, path_depth, path_table
from gapgraph.analysis.summary import summarize
from gapgraph.graph.network import Network, check_network

if TYPE_CHECKING:
    import pandas as pd

    from gapgraph.analysis.spectrum import SpectralGap


@dataclass(frozen=True, eq=False)
class Audit:
    """A network's structural figures. Print it for a summary. Arrays follow `net.units`, or `net.edges`."""

    inputs: int
    hidden: int
    outputs: int
    weights: int  # biases left out
    biases: int
    live_weights: int  # on some input-to-output path
    unreachable_hidden: int  # no input reaches them
    dead_end_hidden: int  # they reach no output
    dead_hidden: int  # either
    unused_inputs: int
    cut_off_outputs: int
    paths: int | None  # None past 2**63
    log10_paths: float | None  # None if there is no path
    imbalance: int  # the sum of |1 - f| over every fan-in and fan-out
    matched_connections: int | None  # inputs that reach the output of their own column, if the two are as many

    net: Network = field(repr=False)
    fan_in: np.ndarray = field(repr=False)  # in edges, biases left out
    fan_out: np.ndarray = field(repr=False)
    reached: np.ndarray = field(repr=False)  # by some input
    reaches: np.ndarray = field(repr=False)  # some output
    live_edges: np.ndarray = field(repr=False)  # on a path, or the bias of a live unit or of any output

    def to_dict(self) -> dict[str, Any]:
        """The counts, ready for JSON."""
        return {figure.name: getattr(self, figure.name) for figure in fields(self) if figure.repr}

    @cached_property
    def live_units(self) -> np.ndarray:
        """A mask of the units on some input-to-output path, and the bias unit."""
        return (self.reached & self.reaches) | (self.net.units.role == "bias")

    @cached_property
    def status(self) -> np.ndarray:
        """For each unit: live, unused (an input), cut off (an output), unreachable, dead end, or isolated (both)."""
        role = self.net.units.role
        cases = {
            "live": self.live_units,
            "unused": role == "input",
            "cut off": role == "output",
            "dead end": self.reached,
            "unreachable": self.reaches,
        }
        return np.select(list(cases.values()), list(cases), "isolated")

    @cached_property
    def reason(self) -> np.ndarray:
        """For each unit that is not live, whether it lost its own edges or only its neighbours; else empty."""
        cases = {
            "": self.live_units,
            "has no edges": (self.fan_in == 0) & (self.fan_out == 0),
            "has no incoming edge": ~self.reached & (self.fan_in == 0),
            "has no outgoing edge": ~self.reaches & (self.fan_out == 0),
            "reads only units that no input reaches": ~self.reached,
            "feeds only units that reach no output": ~self.reaches,
        }
        return np.array(list(cases), object)[np.argmax(list(cases.values()), axis=0)]

    @cached_property
    def layers(self) -> tuple[Layer, ...]:
        """The figures of each layer, inputs first."""
        return summarize_layers(self.net, self.live_units, self.live_edges)

    @property
    def capacity(self) -> int:
        """The weights that the same layers would hold if dense."""
        return sum(layer.capacity for layer in self.layers)

    @property
    def nominal_sparsity(self) -> float | None:
        """The share of the capacity that is absent: the figure that is usually quoted."""
        return sparsity(self.weights, self.capacity)

    @property
    def effective_sparsity(self) -> float | None:
        """The share of the capacity that is absent or on no path."""
        return sparsity(self.live_weights, self.capacity)

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        """What is wrong, worst first; empty for a sound network."""
        return tuple(find_faults(self))

    def layer_table(self) -> pd.DataFrame:
        """One row a layer: its live units, and the nominal and effective sparsity of the weights that lead in."""
        import pandas as pd

        return pd.DataFrame([layer.to_dict() for layer in self.layers])

    def unit_table(self) -> pd.DataFrame:
        """One row a unit, by id, without the bias: its fan-in and fan-out, and whether it is dead and why."""
        fans = {"fan_in": self.fan_in, "fan_out": self.fan_out}
        imbalance = unit_imbalance(self.net, **fans)
        return unit_frame(self.net, **fans, imbalance=imbalance, status=self.status, reason=self.reason)

    def fan_table(self) -> pd.DataFrame:
        """The distributions: for each layer and each size of `fan`, how many units have that fan-in and fan-out."""
        import pandas as pd

        units = self.unit_table()
        sides = {"fan_in": units[units.role != "input"], "fan_out": units[units.role != "output"]}
        counts = {
            side: rows.value_counts(["layer", side]).rename_axis(["layer", "fan"]) for side, rows in sides.items()
        }
        return pd.DataFrame(counts).fillna(0).astype(int).sort_index().reset_index()

    def __str__(self) -> str:
        return summarize(self)

    # The costlier parts

    def path_table(self) -> pd.DataFrame:
        """One row a unit: the `paths` through it (missing past 2**63), and its `shortest` and `longest` depth."""
        return path_table(self.net)

    def pair_table(self) -> pd.DataFrame:
        """The number of paths from each input (a row) to each output (a column)."""
        return pair_table(self.net)

    @cached_property
    def depth(self) -> Depth | None:
        """The edges on the shortest and on the longest input-to-output path; None if there is no path."""
        return path_depth(self.net)

    @cached_property
    def subnetworks(self) -> tuple[Subnetwork, ...]:
        """The live parts that share no unit, largest first."""
        return subnetworks(self.net)

    @cached_property
    def bottlenecks(self) -> tuple[Bottleneck, ...]:
        """The units that lie on every path to some output."""
        return bottlenecks(self.net)

    @cached_property
    def spectral_gaps(self) -> tuple[SpectralGap, ...]:
        """For each layer that has edges, how well they mix its sources."""
        from gapgraph.analysis.spectrum import spectral_gaps

        return spectral_gaps(self.net)


def analyze(net: Network) -> Audit:
    """Audit a network's structure. It need not be runnable, and time and memory follow its edges.

    >>> audit = gg.analyze(gg.Network.from_layers([[[1, 0], [0, 0]], [[1, 1], [0, 1]]]))
    >>> audit.weights, audit.live_weights, audit.paths
    (4, 2, 1)
    >>> audit.findings[0].text
    '1 of 2 outputs is cut off from every input: output 1.'
    """
    check_network(net)
    role, is_weight, biases = net.units.role, weight_edges(net), bias_edges(net)
    reached, reaches, live_edges = liveness(net)
    fan_in = np.bincount(net.target_index, minlength=len(role))
    fan_in[net.target_index[biases]] -= 1
    fan_out = np.diff(net.edge_start) * (role != "bias")
    paths, log10_paths = total_paths(net)

    def count(of_role: str, mask: np.ndarray) -> int:
        return int(np.count_nonzero(mask & (role == of_role)))

    return Audit(
        inputs=len(net.inputs),
        hidden=len(net.hidden),
        outputs=len(net.outputs),
        weights=count_weights(net, is_weight),
        biases=biases.stop - biases.start,
        live_weights=count_weights(net, is_weight & live_edges),
        unreachable_hidden=count("hidden", ~reached),
        dead_end_hidden=count("hidden", ~reaches),
        dead_hidden=count("hidden", ~(reached & reaches)),
        unused_inputs=count("input", ~reaches),
        cut_off_outputs=count("output", ~reached),
        paths=paths,
        log10_paths=log10_paths,
        imbalance=int(unit_imbalance(net, fan_in, fan_out).sum()),
        matched_connections=matched_connections(net),
        net=net,
        fan_in=fan_in,
        fan_out=fan_out,
        reached=reached,
        reaches=reaches,
        live_edges=live_edges,
    )


def unit_imbalance(net: Network, fan_in: np.ndarray, fan_out: np.ndarray) -> np.ndarray:
    """Each unit's part of the imbalance: equation 4 of Briedis and Gedeon, for any number of layers."""
    role = net.units.role
    hidden = role == "hidden"
    return abs(1 - fan_in) * (hidden | (role == "output")) + abs(1 - fan_out) * (hidden | (role == "input"))

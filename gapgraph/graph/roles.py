"""What the roles of units allow, checked once for all the networks that share those units."""

from typing import NamedTuple

import numpy as np

from gapgraph.engine.activations import ACROSS_OUTPUTS
from gapgraph.errors import NetworkError
from gapgraph.graph.columns import Units


class Roles(NamedTuple):
    """Rows of `units`."""

    given: np.ndarray  # the inputs and the bias, into which no edge may lead
    final: np.ndarray  # softmax outputs, which may feed no other unit


def check_roles(units: Units) -> Roles:
    """Refuse units that no edges could make a network of."""
    is_input, is_output, is_bias = (units.role == role for role in ("input", "output", "bias"))
    if not is_input.any() or not is_output.any():
        raise NetworkError(f"a network needs inputs and outputs; found {is_input.sum()} and {is_output.sum()}")
    if is_bias.sum() != 1:
        raise NetworkError(f"a network has exactly one bias unit, found {is_bias.sum()}")
    given, final = is_input | is_bias, np.zeros(len(units), bool)
    if (altered := given & ((units.activation != "identity") | (units.threshold > 0))).any():
        raise NetworkError(f"unit {units.id[altered][0]} is an input or the bias: it takes no activation")
    for kind in ACROSS_OUTPUTS:
        across = units.activation == kind
        if across.any() and (wrong := across != is_output).any():
            raise NetworkError(f"{kind} is for all the outputs and no other unit; see unit {units.id[wrong][0]}")
        final |= across
    if (silenced := final & (units.threshold > 0)).any():
        raise NetworkError(f"softmax output {units.id[silenced][0]} cannot have a threshold")
    return Roles(np.flatnonzero(given), np.flatnonzero(final))

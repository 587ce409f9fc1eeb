"""Pruning masks: finding those that are kept beside a state dict, and the layer that each one belongs to."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from gapgraph.errors import NetworkError, listing
from gapgraph.formats.state_dicts.layers import WORDS, Layer, Mask, Stored, Tensors, numbers, split_key, tokens

MASK = {"mask", "masks"}


def is_mask(name: str) -> bool:
    """Whether it names a mask, and not the weight of a module such as `mask_head`."""
    *modules, last = name.split(".")
    return not MASK.isdisjoint([*map(str.lower, modules), *tokens(last.replace("Mask", "_mask"))])


def _unmasked(name: str) -> str:
    """The name of what a mask applies to."""
    plain = re.sub(r"parametrizations\.(\w+)\.\d+", r"\1", name.replace("Mask", "_mask"))
    return re.sub(r"(?i)(?<![a-z])(masks?|orig)(?![a-z])", "", plain).strip("._")


def are_binary(tensors: Iterable[Stored]) -> bool:
    """Whether they hold ones, and otherwise only zeros, as masks do under any name."""
    has_ones = False
    for stored in sorted(tensors, key=lambda stored: math.prod(stored.shape)):
        if not _is_binary(values := stored.read()):
            return False
        has_ones |= bool(values.any())
    return has_ones


def _is_binary(values: np.ndarray) -> bool:
    return all(((some == 0) | (some == 1)).all() for some in (values.flat[:1000], values))  # most fail at once


def named_as_weights(masks: Tensors, layers: Sequence[Layer]) -> Tensors:
    """A list of masks follows the order of the matrices, or that of all the parameters."""
    parts = [(layer, part) for layer in layers for part in layer.parts if part in ("weight", "bias")]
    places = [name.rpartition(".")[2] for name in masks]
    if places == list(map(str, range(len(masks)))):
        for masked in ([(layer, part) for layer, part in parts if len(layer.shape(part)) > 1], parts):
            if [layer.shape(part) for layer, part in masked] == [mask.shape for mask in masks.values()]:
                names = (".".join(map(str, [*layer.tokens, part])) for layer, part in masked)
                return dict(zip(names, masks.values(), strict=True))
    return masks


def attach_masks(layers: Sequence[Layer], masks: Iterable[tuple[str, Stored]]) -> list[Layer]:
    """Give each mask to its layer: by name, or by numbers and shape, or by shape. Returns those that mask no weight."""
    by_name, by_shape, strays = {layer.tokens: layer for layer in layers}, defaultdict(list), []
    for layer in layers:
        for shape in {layer.shape(), *((side,) for side in layer.shape())}:
            by_shape[shape].append(layer)
    for key, mask in masks:
        stem, part, _ = split_key(_unmasked(key))
        name = tokens(stem)
        owners = [by_name[name]] if name in by_name else _narrowed(by_shape[mask.shape], numbers(name))
        fits = len(owners) == 1 and _fits(mask.shape, owners[0].shape(part or "weight"), by_row=bool(part))
        for owner in owners:
            owner.masks.append(Mask(key, (part or "weight") if fits else None, mask))
        if not owners:
            strays.append(Layer(key, parts={"mask": mask}, keys=[key]))
    return strays


def _narrowed(layers: list[Layer], own: tuple[int, ...]) -> list[Layer]:
    """The one layer with these numbers in its name, if there is just one; otherwise all of them."""
    alike = [layer for layer in layers if numbers(layer.tokens) == own]
    return alike if len(alike) == 1 else layers


def _fits(mask: tuple[int, ...], whole: tuple[int, ...], by_row: bool) -> bool:
    rows = [whole[:1], (*whole[:1], *[1] * len(whole[1:]))]
    return mask in (whole, (math.prod(whole),), *rows * by_row)


def check_masks(layers: Iterable[Layer]) -> None:
    """Refuse a mask that may belong to one of these layers, and cannot be applied."""
    for key, part, stored in (mask for layer in layers for mask in layer.masks):
        if part not in ("weight", "bias"):
            raise _refusal(f"which weights the mask {listing([key])} of shape {stored.shape} applies to")


def masked_values(layer: Layer, part: str, unexplained: list[str]) -> np.ndarray | None:
    """The weights or biases as the layer applies them. Masks that hold scores are added to `unexplained`."""
    values, earlier = layer.values(part), None
    for key, masked, stored in layer.masks:
        if masked != part or values is None:
            continue
        mask = stored.read()
        mask = mask.reshape(values.shape if mask.size == values.size else (-1, *[1] * (values.ndim - 1)))
        if f"{key.removesuffix('_mask')}_orig" in layer.keys:  # PyTorch's own, which is a factor whatever it holds
            values = values * mask
        elif not _is_binary(mask):
            unexplained.append(key)
        elif earlier is not None and "parametrizations" not in key and earlier.shape == mask.shape:
            if (earlier != mask).any():
                raise _refusal(f"which of several masks for {listing([layer.name])} is in force")
        elif not mask.any() or (values * mask).any():  # otherwise its ones mark the weights that are already zero
            values, earlier = values * mask, mask
    return values


def _refusal(what: str) -> NetworkError:
    return NetworkError(f"cannot tell {what}: multiply it in before saving, or convert the live model with from_torch")


def mask_name(path: Sequence[str]) -> tuple[str, str]:
    """The collection that a mask beside a state dict is part of, and its name in it."""
    marked = [at for at, part in enumerate(path[:-1]) if is_mask(part)]
    start = marked[-1] + 1 if marked else -2 if path[-1] in {*MASK, *WORDS} else -1
    return ".".join([*path[:start], *["mask"] * (not marked and is_mask(path[-1]))]), ".".join(path[start:])

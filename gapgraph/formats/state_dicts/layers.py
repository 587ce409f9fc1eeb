"""Which tensors make one layer, and the weights that they stand for once masks and parametrisations are applied."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gapgraph.errors import NetworkError
from gapgraph.formats.source import listing

Tokens = tuple[int | str, ...]


class Stored(NamedTuple):
    """A tensor that is read only if it is needed, so that one block of a large checkpoint loads quickly."""

    shape: tuple[int, ...]
    read: Callable[[], np.ndarray]


Tensors = Mapping[str, Stored]

WORDS = dict.fromkeys(["weight", "weights", "w", "kernel", "kernels", "coef", "coefs", "gamma"], "weight")
WORDS |= dict.fromkeys(["bias", "biases", "b", "intercept", "intercepts", "beta"], "bias")
# The endings that PyTorch and Keras give a layer's other tensors, and each one's part in it.
ENDINGS = {
    r"(?P<of>weight|bias)_(?P<part>orig|g|v|u)": "{of} {part}",
    r"parametrizations\.(?P<of>weight|bias)\.(\d+\._)?(?P<part>original[01]?|u|v)": "{of} {part}",
    r"(running|moving)_(?P<part>mean|var)(iance)?": "{part}",
    r"num_batches_tracked|pruning_step|n_averaged": "counter",
}
_ENDINGS = {re.compile(rf"(?:(?P<stem>.*)\.)?(?:{ending})"): part for ending, part in ENDINGS.items()}
_SYNONYMS = {"orig": "", "original": "", "original0": "g", "original1": "v"}


def tokens(name: str) -> Tokens:
    """The words and numbers of a name."""
    return tuple(
        int(token) if token.isdecimal() else token for token in re.findall(r"\d{1,18}|[^\W\d_]+", name.lower())
    )


def natural(name: Tokens) -> tuple[tuple[int, int | str], ...]:
    """A sort key under which fc2 precedes fc10."""
    return tuple((isinstance(token, str), token) for token in name)


def is_mask(name: str) -> bool:
    """Whether it names a mask, and not the weight of a module such as `mask_head`."""
    *modules, last = name.lower().split(".")
    return not {"mask", "masks"}.isdisjoint([*modules, *tokens(last)])


def unmasked(name: str) -> str:
    """The name of what a mask applies to."""
    return re.sub(
        r"(?i)(?<![a-z])(masks?|orig)(?![a-z])", "", re.sub(r"parametrizations\.(\w+)\.\d+", r"\1", name)
    ).strip("._")


@dataclass(eq=False)
class Layer:
    """The tensors of one module, by their parts: "weight", "bias", "weight mask", "mean" and so on."""

    name: str
    word: str = ""  # what its weight is called, if that is a usual word
    parts: dict[str, Stored] = field(default_factory=dict)
    keys: list[str] = field(default_factory=list)

    @cached_property
    def tokens(self) -> Tokens:
        return tokens(self.name)

    @property
    def is_norm(self) -> bool:
        return {"mean", "var"} <= set(self.parts)

    def shape(self, part: str = "weight") -> tuple[int, ...]:
        stored = self.parts.get(part) or self.parts.get(f"{part} v")
        return stored.shape if stored else ()

    def values(self, part: str) -> np.ndarray | None:
        """The weights or biases as the layer applies them."""
        found = {name.removeprefix(part).strip(): t.read() for name, t in self.parts.items() if name.startswith(part)}
        values = found.get("")
        if "g" in found:  # weight normalisation
            gain, direction = found["g"], found["v"]
            axes = tuple(axis for axis in range(direction.ndim) if gain.ndim == 0 or gain.shape[axis] == 1)
            values = gain * direction / np.sqrt(np.square(direction).sum(axes, keepdims=True))
        elif "u" in found and values is not None:  # spectral normalisation
            values = values / (found["u"] @ values.reshape(len(values), -1) @ found["v"])
        for name, mask in found.items():
            if name.startswith("mask") and values is not None:
                values = values * mask.reshape(mask.shape + (1,) * (values.ndim - mask.ndim))
        return values


def find_layers(tensors: Tensors) -> list[Layer]:
    """All the tensors, in groups, in the file's order."""
    layers: dict[Tokens | str, Layer] = {}
    masks = {}
    for key, stored in tensors.items():
        stem, part, word = split_key(key)
        if is_mask(key):
            masks[key] = stored
        elif part != "counter":
            layer = layers.setdefault(tokens(stem) if part else key, Layer(stem))
            if part in layer.parts:
                layer, part = layers.setdefault(key, Layer(key)), "weight"
            layer.parts[part or "weight"] = stored
            layer.keys.append(key)
            if part.startswith("weight"):
                layer.name, layer.word = stem if key.startswith(f"{stem}.") and stem else key, word
                layer.tokens = tokens(stem)
    found = _with_unnamed_biases(list(layers.values()))
    return found + _attach_masks(found, masks)


def split_key(key: str) -> tuple[str, str, str]:
    """The layer's name, the tensor's part in it (empty if the name does not tell), and the word for its weight."""
    for ending, part in _ENDINGS.items():
        if found := ending.fullmatch(key):
            named = found.groupdict() | {"part": _SYNONYMS.get(own := found.groupdict().get("part", ""), own)}
            return found["stem"] or "", part.format(**named).strip(), "weight"
    for word in reversed(list(re.finditer(r"[^\W\d_]+", key))):
        if word[0].lower() in WORDS:
            return (key[: word.start()] + key[word.end() :]).strip("._/"), WORDS[word[0].lower()], word[0].lower()
        if key[: word.start()].endswith("."):
            break  # the words further left name the module
    return key, "", ""


def _with_unnamed_biases(layers: list[Layer]) -> list[Layer]:
    """A vector without a telling name is the bias of the like-named matrix, or of the one that it directly follows."""
    unnamed = sorted((layer for layer in layers if not layer.word and layer.shape()), key=lambda x: natural(x.tokens))
    matrices = [layer for layer in unnamed if len(layer.shape()) > 1]
    vectors = [layer for layer in unnamed if len(layer.shape()) == 1]
    taken = set()
    for identity in (lambda layer: layer.name.rpartition(".")[0], lambda layer: numbers(layer.tokens)):
        groups = defaultdict(list)
        for layer in matrices + vectors:
            groups[identity(layer)].append(layer)
        pairs = [group for name, group in groups.items() if name and len(group) == 2]
        taken |= {vector for matrix, vector in pairs if vector not in taken and _give_bias(matrix, vector)}
    taken |= {v for m, v in pairwise(unnamed) if v not in taken and _give_bias(m, v)}
    return [layer for layer in layers if layer not in taken]


def _give_bias(matrix: Layer, vector: Layer) -> bool:
    fits = len(matrix.shape()) > 1 == len(vector.shape()) and vector.shape()[0] in matrix.shape()
    if fits := fits and "bias" not in matrix.parts:
        matrix.parts["bias"] = vector.parts["weight"]
        matrix.keys += vector.keys
    return fits


def numbers(name: Tokens) -> tuple[int, ...]:
    return tuple(token for token in name if isinstance(token, int))


def _only(layers: list[Layer]) -> Layer | None:
    return layers[0] if len(layers) == 1 else None


def _attach_masks(layers: list[Layer], masks: Tensors) -> list[Layer]:
    """Give each mask to its layer: by name, or by numbers and shape, or by shape. Returns those that mask no weight."""
    by_name, by_shape, strays = {layer.tokens: layer for layer in layers}, defaultdict(list), []
    for candidate in layers:
        by_shape[candidate.shape()].append(candidate)
    for key, mask in masks.items():
        stem, part, _ = split_key(unmasked(key))
        name = tokens(stem)
        fitting = by_shape[mask.shape]
        layer = by_name.get(name) or _only([x for x in fitting if numbers(x.tokens) == numbers(name)]) or _only(fitting)
        whole = layer.shape(part or "weight") if layer else ()
        if layer and (mask.shape == whole or (part and mask.shape in (whole[:1], (*whole[:1], *[1] * len(whole[1:]))))):
            layer.parts[f"{part or 'weight'} mask {key}"] = mask
            layer.keys.append(key)
        elif layer or fitting or len(mask.shape) < 2:
            raise NetworkError(
                f"cannot tell which weights the mask {listing([key])} of shape {mask.shape} applies to: "
                "multiply it in before saving, or convert the live model with from_torch"
            )
        else:
            strays.append(Layer(key, parts={"mask": mask}, keys=[key]))
    return strays

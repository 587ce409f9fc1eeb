"""Finding the state dict in a checkpoint, and the block in it that a key names."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from gapgraph.errors import NetworkError, listing
from gapgraph.formats.state_dicts.layers import WORDS, Layer, Stored, Tensors, find_layers, tokens
from gapgraph.formats.state_dicts.masks import are_binary, attach_masks, is_mask, mask_name, named_as_weights

Keys = tuple[str, ...]  # that lead to a tensor through a checkpoint's dicts and lists
Tree = Mapping[Any, Stored]  # by Keys
WRAPPERS = re.compile(r"^(module\.)+(?=.*\.)|(?<![^.])_orig_mod\.")  # of DataParallel and torch.compile
OPTIMISER = {"optimizer", "optimiser", "optim"}
DENSE = {"dense", "baseline", "teacher", "unpruned"}
STATISTICS = {"mean", "means", "mu", "std", "stds", "sigma", "scale", "shift"}


def pick(tree: Tree, key: str | None) -> tuple[list[list[Layer]], list[str]]:
    """The layers that the key names, in one group for each part of it between commas; and notes on the choice."""
    dicts = _dicts(tree)
    candidates = _state_dicts(dicts)
    parts = [part.strip() for part in key.split(",")] if key else [""]
    chosen = _choose(candidates, parts[0])
    tensors = {WRAPPERS.sub("", _place(path)[1]): stored for path, stored in dicts[chosen].items()}
    layers = find_layers({name: stored for name, stored in tensors.items() if not is_mask(name)})
    masks = [(name, stored) for name, stored in tensors.items() if is_mask(name)]
    notes = [f"took the state dict {chosen!r}"] if chosen else []
    for name, (collection, rivals) in _masks_beside(dicts, candidates, chosen).items():
        is_own = not rivals or _owns(collection, dicts, chosen, rivals)
        if is_own:
            masks += named_as_weights(collection, layers).items()
        if rivals:
            choice = "applied {}, which may also be for {}" if is_own else "left out {}, taking them to be for {}"
            notes.append(choice.format(f"the masks {name!r}", listing(rivals, 3)))
    if statistics := _statistics_beside(dicts, candidates):
        notes.append(f"did not apply {listing(statistics, 4)}: if they scale the inputs or outputs, do that yourself")
    layers += attach_masks(layers, masks)
    groups = []
    for part in parts:
        prefix = WRAPPERS.sub("", f"{part[len(chosen) :] if _starts(part, chosen) else part}..".lstrip(".")).strip(".")
        if not (block := _block(layers, prefix)):
            examples = listing(dict.fromkeys(layer.name for layer in layers))
            raise NetworkError(f"no name in it starts with {part!r}; it has {examples}")
        groups.append(block)
    picked = {layer for group in groups for layer in group}
    rest = [layer for layer in layers if layer not in picked]
    if all(len(layer.shape()) < 2 for layer in rest):
        groups[-1] += rest  # a key that names every layer must not lose their BatchNorm
    return groups, notes


def _choose(names: list[str], key: str) -> str:
    if not names:
        raise NetworkError("it holds no weight matrix")
    if key and (named := [name for name in names if _starts(key, name)]):
        return max(named, key=len)
    if len(names) > 1:
        missed = f"nothing in it is called {key!r}; " if key else ""
        choices = listing((name or "." for name in names), 12)  # a dot is the outermost dict
        raise NetworkError(f"{missed}it holds several state dicts: pick one of {choices} with key= (--key)")
    return names[0]


def _starts(name: str, prefix: str) -> bool:
    return not prefix or f"{name}.".startswith((f"{prefix}.", f"{prefix}/"))


def _block(layers: list[Layer], prefix: str) -> list[Layer]:
    """Whole parts of names match first, so that `layers.1` leaves out `layers.10`; then `fc` matches `fc1`."""
    whole = [layer for layer in layers if any(_starts(name, prefix) for name in layer.keys)]
    pattern = re.compile(re.escape(prefix) + r"(?!\d)" * prefix[-1:].isdigit())
    return whole or [layer for layer in layers if any(map(pattern.match, layer.keys))]


def _place(path: Keys) -> tuple[str, str]:
    """A tensor's dict, and its name there. A list of matrices, or one layer's tensors, belong to the dict around."""
    inner = 2 if len(path) > 1 and (path[-1].isdigit() or path[-1] in WORDS or path[-1] == "mask") else 1
    return ".".join(path[:-inner]), ".".join(path[-inner:])


def _dicts(tree: Tree) -> dict[str, Tree]:
    dicts: dict[str, dict[Keys, Stored]] = defaultdict(dict)
    for path, stored in tree.items():
        is_apart = _is_optimisers(path) or any(map(is_mask, path[:-1]))
        dicts[".".join(path[:-1]) if is_apart else _place(path)[0]][path] = stored
    return dict(dicts)


def _is_optimisers(path: Keys) -> bool:
    return not OPTIMISER.isdisjoint(tokens(".".join(path[:-1])))


def _state_dicts(dicts: Mapping[str, Tree]) -> list[str]:
    """The dicts that hold weights. Those whose names say so come first; zeros and ones beside them are masks."""
    matrices = {
        name: {
            _place(path)[1]: stored
            for path, stored in tree.items()
            if len(stored.shape) > 1 and not _is_optimisers(path) and not any(map(is_mask, path))
        }
        for name, tree in dicts.items()
    }
    named = [name for name, keys in matrices.items() if any(WORDS.keys() & set(tokens(key)) for key in keys)]
    found = named or list(filter(matrices.get, matrices))
    return [name for name in found if len(found) == 1 or not are_binary(matrices[name].values())] or found


def is_statistic(name: str) -> bool:
    """Whether it names a shift or a scale, such as `mean`, `x_std` or `scale_`."""
    return not STATISTICS.isdisjoint(tokens(name))


def _statistics_beside(dicts: Mapping[str, Tree], state_dicts: list[str]) -> list[str]:
    paths = (path for name, tree in dicts.items() if name not in state_dicts for path in tree)
    return [".".join(path) for path in paths if path and is_statistic(path[-1]) and not _is_optimisers(path)]


def _owns(masks: Tensors, dicts: Mapping[str, Tree], chosen: str, rivals: list[str]) -> bool:
    """Masks that are named after no one state dict go with the weights that are zero under them, and to no baseline."""
    if _is_pruned_by(masks, dicts[chosen]):
        return True
    return DENSE.isdisjoint(tokens(chosen)) and not any(_is_pruned_by(masks, dicts[rival]) for rival in rivals)


def _is_pruned_by(masks: Tensors, tree: Tree) -> bool:
    return all(
        any(not stored.read()[mask.read() == 0].any() for stored in tree.values() if stored.shape == mask.shape)
        for mask in masks.values()
        if len(mask.shape) > 1
    ) and any(len(mask.shape) > 1 for mask in masks.values())


def _masks_beside(
    dicts: Mapping[str, Tree], state_dicts: list[str], chosen: str
) -> dict[str, tuple[Tensors, list[str]]]:
    """The collections of masks outside the state dicts, each with the other state dicts that its name suits as well.

    Where there are several collections, the likest in name are its own.
    """
    shapes = {stored.shape for stored in dicts[chosen].values() if len(stored.shape) > 1}
    collections: dict[str, dict[str, Stored]] = defaultdict(dict)
    for name, tree in dicts.items():
        if name not in state_dicts:
            for path, stored in tree.items():
                if stored.shape in shapes or any(map(is_mask, path[:-1])) or (stored.shape and path[-1].isdigit()):
                    collection, mask = mask_name(path)
                    collections[collection][WRAPPERS.sub("", mask)] = stored

    def likeness(collection: str, state_dict: str = chosen) -> int:
        return len(set(tokens(collection)) & set(tokens(state_dict)) - {"state", "dict", "model"})

    found = [
        name
        for name, masks in collections.items()
        if likeness(name) == max(likeness(name, other) for other in state_dicts)
        if any(map(is_mask, name.split(".")))
        or (shapes & {m.shape for m in masks.values()} and are_binary(masks.values()))
    ]
    closest = max(map(likeness, found), default=0)
    rivals = [other for other in state_dicts if other != chosen]
    rivals = [other for other in rivals if all(likeness(name, other) <= closest for name in collections)]
    return {
        name: (collections[name], [other for other in rivals if likeness(name, other) == closest])
        for name in found
        if likeness(name) == closest
    }

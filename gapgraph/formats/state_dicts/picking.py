"""Finding the state dict in a checkpoint, and the block in it that a key names."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from gapgraph.errors import NetworkError
from gapgraph.formats.source import listing
from gapgraph.formats.state_dicts.layers import WORDS, Stored, Tensors, is_mask, split_key, tokens, unmasked

Tree = Mapping[Any, Stored]  # by the tuple of keys that leads to each tensor through a checkpoint's dicts and lists
WRAPPERS = re.compile(r"^(module\.)+(?=.*\.)|(?<![^.])_orig_mod\.")  # of DataParallel and torch.compile
OPTIMISER = {"optimizer", "optimiser", "optim"}


def pick(tree: Tree, key: str | None) -> tuple[list[Tensors], list[str]]:
    """The tensors that the key names, in one group for each part of it between commas; and notes on the choice."""
    dicts, masks = _state_dicts(tree)
    if not dicts:
        raise NetworkError("it holds no weight matrix")
    parts = [part.strip() for part in key.split(",")] if key else [""]
    chosen = next((name for name in sorted(dicts, key=len, reverse=True) if key and _starts(parts[0], name)), None)
    if chosen is None and len(dicts) > 1:
        missed = f"nothing in it is called {key!r}; " if key else ""
        names = listing((name or "." for name in dicts), 12)  # a dot is the outermost dict
        raise NetworkError(f"{missed}it holds several state dicts: pick one of {names} with key= (--key)")
    chosen = next(iter(dicts)) if chosen is None else chosen
    tensors = {WRAPPERS.sub("", name): stored for name, stored in dicts[chosen].items()}
    tensors |= {f"mask.{WRAPPERS.sub('', name)}": stored for name, stored in masks.items()}
    groups: list[Tensors] = []
    for part in parts:
        prefix = WRAPPERS.sub("", f"{part[len(chosen) :] if _starts(part, chosen) else part}..".lstrip(".")).strip(".")
        if not (block := _block(tensors, prefix)):
            examples = listing(dict.fromkeys(name.rpartition(".")[0] or name for name in tensors))
            raise NetworkError(f"no name in it starts with {part!r}; it has {examples}")
        groups.append(block)
    rest = {name: stored for name, stored in tensors.items() if not any(name in group for group in groups)}
    if all(len(stored.shape) < 2 or is_mask(name) for name, stored in rest.items()):
        groups[-1] = {**groups[-1], **rest}  # a key that names every layer must not lose their BatchNorm or masks
    return groups, [f"took the state dict {chosen!r}"] if chosen else []


def _starts(name: str, prefix: str) -> bool:
    return not prefix or f"{name}.".startswith((f"{prefix}.", f"{prefix}/"))


def _block(tensors: Tensors, prefix: str) -> dict[str, Stored]:
    """Whole parts of names match first, so that `layers.1` leaves out `layers.10`; then `fc` matches `fc1`."""
    if not prefix:
        return dict(tensors)
    whole = {name: stored for name, stored in tensors.items() if _starts(name, prefix)}
    pattern = re.compile(re.escape(prefix) + r"(?!\d)" * prefix[-1:].isdigit())
    block = whole or {name: stored for name, stored in tensors.items() if pattern.match(name)}
    layers = {tokens(split_key(name)[0]) for name in block}  # W1 brings b1, and fc1 brings masks.fc1.weight
    return block | {name: stored for name, stored in tensors.items() if tokens(split_key(unmasked(name))[0]) in layers}


def _state_dicts(tree: Tree) -> tuple[dict[str, dict[str, Stored]], dict[str, Stored]]:
    """The dicts that hold weights, by their dotted paths; and the masks that are kept beside them."""
    dicts: dict[str, dict[str, Stored]] = defaultdict(dict)
    masks = {}
    for path, stored in tree.items():
        if OPTIMISER.intersection(tokens(".".join(path[:-1]))):
            continue
        if marked := [at for at, part in enumerate(path[:-1]) if is_mask(part)]:
            masks[".".join(path[marked[-1] + 1 :])] = stored
            continue
        # A list of matrices, or a dict of one layer's tensors, belongs to the dict around it.
        inner = 2 if len(path) > 1 and (path[-1].isdigit() or path[-1] in WORDS) else 1
        dicts[".".join(path[:-inner])][".".join(path[-inner:])] = stored
    matrices = {name: [key for key, t in tensors.items() if len(t.shape) > 1] for name, tensors in dicts.items()}
    named = [name for name, keys in matrices.items() if any(WORDS.keys() & set(tokens(key)) for key in keys)]
    return {name: dicts[name] for name in named or filter(matrices.get, matrices)}, masks

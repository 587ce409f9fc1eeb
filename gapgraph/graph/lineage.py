"""The mark that a network hands down to all its edits."""

import hashlib
from typing import Any


class Lineage:
    """A field that, unless it is given, is a digest of the network. It is worked out when first read."""

    def __get__(self, net: Any, owner: type) -> str:
        if net is None:
            return ""  # the field's default
        digest = hashlib.sha256()
        for column in (net.units.id, net.edges.source, net.edges.target, net.edges.weight):
            digest.update(column.data)
        return vars(net).setdefault("lineage", digest.hexdigest()[:16])

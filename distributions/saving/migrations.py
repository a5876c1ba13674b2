"""An architecture of one format version, rewritten as JSON into that of the next."""

from collections.abc import Callable, Mapping
from typing import Any

from distributions.saving.schema import MAX_DEPTH
from distributions.versions import CHANGES, Changes

Ancestors = Mapping[str, list[str]]
"""For the name of each of the user's classes, the library's classes that it inherits from."""


def migrated(architecture: Any, version: int, ancestors: Ancestors) -> Any:
    """The architecture as the present version would have written it."""
    for newer, changes in CHANGES.items():
        if version < newer:
            architecture = _rewritten(architecture, _step(changes, ancestors), 0)
    return architecture


def _step(changes: Changes, ancestors: Ancestors) -> Callable[[Any], Any]:
    def upgrade(node: Any) -> Any:
        match node:
            case {"class": str(name), "fields": dict(fields)}:
                name = changes.renamed.get(name, name)
                return {"class": name, "fields": changes.added_to([name]) | fields}
            case {"user_class": str(name), "fields": dict(fields)}:
                return node | {"fields": changes.added_to(ancestors.get(name, [])) | fields}
        return node

    return upgrade


def _rewritten(node: Any, upgrade: Callable[[Any], Any], depth: int) -> Any:
    """`upgrade` applied to every node, from the leaves up. The decoder refuses what is too deep."""
    if depth > MAX_DEPTH:
        return node
    if isinstance(node, list):
        return [_rewritten(item, upgrade, depth + 1) for item in node]
    if not isinstance(node, dict):
        return node
    for key in ("fields", "dict", "table"):
        if isinstance(entries := node.get(key), dict):
            node = node | {key: {k: _rewritten(x, upgrade, depth + 1) for k, x in entries.items()}}
    return upgrade(node)

"""An architecture of one format version, rewritten as JSON into that of the next."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from distributions.saving.schema import MAX_DEPTH


class Changes(NamedTuple):
    """What one version changed.

    Attributes:
        renamed: Each class's new name, by its name in the version before.
        added: For a class, its new fields with the JSON constants that mean what it was before.
        moved: For a class, the new names of some of its fields.
    """

    renamed: dict[str, str]
    added: dict[str, dict[str, Any]]
    moved: dict[str, dict[str, str]]

    def fields(self, classes: Iterable[str], old: dict[str, Any]) -> dict[str, Any]:
        """The new fields of an object whose class inherits from all of these."""
        for name in classes:
            moved = self.moved.get(name, {})
            old = self.added.get(name, {}) | {
                moved.get(field, field): x for field, x in old.items()
            }
        return old


CHANGES = {
    2: Changes(
        renamed={"MLP": "Conditioner"},
        added={"ConditionUnits": {"warp": None}, "Recurrent": {"linear_path": None}},
        moved={},
    ),
    3: Changes(
        renamed={},
        added={
            "UserNetwork": {"pixels": []},
            "SetEncoder": {"by_count": None},
            "SeriesEncoder": {"by_count": None},
            "UnitsOfReals": {"concentration": None},
        },
        moved={"Conditional": {"columns": "condition_columns"}},
    ),
}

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
                return {"class": name, "fields": changes.fields([name], fields)}
            case {"user_class": str(name), "fields": dict(fields)}:
                return node | {"fields": changes.fields(ancestors.get(name, []), fields)}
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

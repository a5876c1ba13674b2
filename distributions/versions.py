"""How the stored classes changed between format versions. Models and checkpoints both need it."""

from collections.abc import Iterable
from typing import Any, NamedTuple


class Changes(NamedTuple):
    """What one version changed.

    Attributes:
        renamed: Each class's new name, by its name in the version before.
        added: For a class, its new fields with the JSON constants that mean what it was before.
    """

    renamed: dict[str, str]
    added: dict[str, dict[str, Any]]

    def added_to(self, classes: Iterable[str]) -> dict[str, Any]:
        """The new fields of a class that inherits from all of these."""
        return {field: x for name in classes for field, x in self.added.get(name, {}).items()}


CHANGES = {
    2: Changes(
        renamed={"MLP": "Conditioner"},
        added={"ConditionUnits": {"warp": None}, "Recurrent": {"linear_path": None}},
    ),
}

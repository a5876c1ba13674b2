"""`{class name: {new field: None, or a JSON constant}}`, and `{stored name: new name}`."""

ADDED: dict[str, dict[str, object]] = {"ConditionUnits": {"warp": None}}
RENAMED: dict[str, str] = {"MLP": "Conditioner"}

"""`{class name: {new field: None, or a JSON constant}}`."""

ADDED: dict[str, dict[str, object]] = {"Recurrent": {"linear_path": None}}

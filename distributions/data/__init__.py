"""The one reader of users' data: arrays, tables and streams. It knows no model."""

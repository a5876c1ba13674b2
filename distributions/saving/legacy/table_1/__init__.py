"""The table model of format version 1. It is never fitted; it only answers for old files."""

"""The table model of format version 2. It is never fitted; it only answers for old files."""

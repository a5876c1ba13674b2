"""The table model of the first release. It is never fitted; it only answers for old files."""

from distributions.table.version_1.regression import Regression

__all__ = ["Regression"]

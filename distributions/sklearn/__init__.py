"""Table densities as scikit-learn estimators. They need the `sklearn` extra."""

try:
    import sklearn as _sklearn  # noqa: F401
except ImportError as error:
    raise ImportError(
        "distributions.sklearn needs scikit-learn: pip install scikit-learn."
    ) from error

from distributions.sklearn.estimators import FlowDensity, FlowImputer, FlowRegressor

__all__ = ["FlowDensity", "FlowImputer", "FlowRegressor"]

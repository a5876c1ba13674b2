"""Functions whose values and derivatives are right over the whole float range."""

from bijectors.math.functions import asinh, atanh, elu, log_cosh, selu, sinh, tanh
from bijectors.math.lorentz import exp_map, log_map

__all__ = ["asinh", "atanh", "elu", "exp_map", "log_cosh", "log_map", "selu", "sinh", "tanh"]

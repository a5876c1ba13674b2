"""Functions whose values and derivatives are right over the whole float range."""

from bijectors.math.functions import *  # noqa: F403
from bijectors.math.lorentz import *  # noqa: F403

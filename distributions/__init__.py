"""Distributions and normalizing flows for JAX, with fitting and saving."""
# ruff: noqa: F401, F403

from distributions.distribution import Distribution
from distributions.families import *
from distributions.families.sinh_arcsinh import *
from distributions.fitting import *
from distributions.flows import *
from distributions.independent import Independent
from distributions.mixture import *
from distributions.multivariate_normal import *
from distributions.saving import *
from distributions.table import *
from distributions.time_series import *
from distributions.transformed import Transformed
from distributions.variational import *
from distributions.wrapped_normal import *

"""Distributions with a name and a formula."""

from distributions.families.exponential import Exponential
from distributions.families.laplace import Laplace
from distributions.families.logistic import Logistic
from distributions.families.multivariate_normal import MultivariateNormal
from distributions.families.normal import Normal, StandardNormal
from distributions.families.sinh_arcsinh import SinhArcsinhNormal
from distributions.families.student_t import StudentT
from distributions.families.uniform import Uniform
from distributions.families.wrapped_normal import WrappedNormal

__all__ = [
    "Exponential",
    "Laplace",
    "Logistic",
    "MultivariateNormal",
    "Normal",
    "SinhArcsinhNormal",
    "StandardNormal",
    "StudentT",
    "Uniform",
    "WrappedNormal",
]

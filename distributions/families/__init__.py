"""Distributions with a name and a formula."""

from distributions.families.beta import Beta
from distributions.families.cauchy import Cauchy
from distributions.families.dirichlet import Dirichlet
from distributions.families.exponential import Exponential
from distributions.families.extreme_values import GeneralizedExtremeValue, GeneralizedPareto
from distributions.families.gamma import Gamma
from distributions.families.gumbel import Gumbel
from distributions.families.johnson_su import JohnsonSU
from distributions.families.laplace import Laplace
from distributions.families.log_normal import LogNormal
from distributions.families.logistic import Logistic
from distributions.families.multivariate_normal import MultivariateNormal
from distributions.families.normal import Normal, StandardNormal
from distributions.families.sinh_arcsinh import SinhArcsinhNormal
from distributions.families.student_t import StudentT
from distributions.families.uniform import Uniform
from distributions.families.von_mises import VonMises
from distributions.families.weibull import Weibull
from distributions.families.wrapped_normal import WrappedNormal

__all__ = [
    "Beta",
    "Cauchy",
    "Dirichlet",
    "Exponential",
    "Gamma",
    "GeneralizedExtremeValue",
    "GeneralizedPareto",
    "Gumbel",
    "JohnsonSU",
    "Laplace",
    "LogNormal",
    "Logistic",
    "MultivariateNormal",
    "Normal",
    "SinhArcsinhNormal",
    "StandardNormal",
    "StudentT",
    "Uniform",
    "VonMises",
    "Weibull",
    "WrappedNormal",
]

"""The names by which files know the library's classes.

A public class goes by its public name, which is permanent. An internal one is listed here, so it
can be renamed or moved with no change to any file.
"""

import inspect

import bijectors
from bijectors import Module, networks
from bijectors.elementwise.pixels import PixelSigmoid
from bijectors.elementwise.probit_box import ProbitBox
from bijectors.hyperbolic.exp_map import OntoHyperboloid
from bijectors.hyperbolic.poincare import OntoBall
from bijectors.linear.squeeze import Squeeze
from bijectors.networks.conditioner import Conditioner
from bijectors.networks.convolution import ImageConditioner
from bijectors.networks.dense import Dense
from bijectors.networks.embeddings import Flatten
from bijectors.networks.residual import ResidualConditioner
from bijectors.networks.user_network import UserNetwork
from bijectors.networks.velocity import VelocityField
from bijectors.neural import cylinder
from bijectors.neural.block_autoregressive import BlockDense
from bijectors.neural.conditions import ConditionUnits
from bijectors.neural.warp import ConditionWarp
from bijectors.recurrent import cells
from bijectors.recurrent.kalman import KalmanFilter
from bijectors.recurrent.normal_scores import NormalScores
from bijectors.supports import OntoInterval
from distributions import composite, families, flows, regression, series, structured
from distributions.flows.continuous import ContinuousFlow
from distributions.flows.images import ImageFlow
from distributions.flows.link import Link
from distributions.flows.periodic import AnglesAndNormals
from distributions.flows.spread import Spread
from distributions.flows.tails import Tails
from distributions.flows.trend import Trend
from distributions.regression import bases
from distributions.regression.products import ProductBasis
from distributions.regression.splines import SplineBasis
from distributions.regression.terms import Term
from distributions.sampling.hubs import HubLayer
from distributions.saving.legacy.series_2.path import Autoregression
from distributions.saving.legacy.table_1.regression import Regression
from distributions.saving.legacy.table_2.distribution import TableDistribution2
from distributions.table.distribution import TableDistribution

_INTERNAL: dict[str, type] = {
    "AnglesAndNormals": AnglesAndNormals,
    "Bases": bases.Bases,
    "BlockDense": BlockDense,
    "ConditionUnits": ConditionUnits,
    "ConditionWarp": ConditionWarp,
    "Conditioner": Conditioner,
    "ContinuousFlow": ContinuousFlow,
    "CylinderLayer": cylinder.CylinderLayer,
    "Dense": Dense,
    "Flatten": Flatten,
    "GRUCell": cells.GRUCell,
    "HubLayer": HubLayer,
    "ImageConditioner": ImageConditioner,
    "ImageFlow": ImageFlow,
    "KalmanFilter": KalmanFilter,
    "PixelSigmoid": PixelSigmoid,
    "ResidualConditioner": ResidualConditioner,
    "Spread": Spread,
    "Squeeze": Squeeze,
    "Tails": Tails,
    "Trend": Trend,
    "LSTMCell": cells.LSTMCell,
    "LinearBasis": bases.LinearBasis,
    "LinearPath": Autoregression,
    "Link": Link,
    "MILSTMCell": cells.MILSTMCell,
    "NetworkBasis": bases.NetworkBasis,
    "NormalScores": NormalScores,
    "OntoBall": OntoBall,
    "OntoHyperboloid": OntoHyperboloid,
    "OntoInterval": OntoInterval,
    "Periodic": cylinder.Periodic,
    "ProbitBox": ProbitBox,
    "ProductBasis": ProductBasis,
    "ReLUCell": cells.ReLUCell,
    "Regression": Regression,
    "SplineBasis": SplineBasis,
    "TableDistribution": TableDistribution2,
    "TableDistribution3": TableDistribution,
    "TanhCell": cells.TanhCell,
    "Term": Term,
    "UnitsOfReals": cylinder.UnitsOfReals,
    "UserNetwork": UserNetwork,
    "VelocityField": VelocityField,
}

CLASSES = _INTERNAL | {
    name: value
    for package in (bijectors, networks, composite, families, flows, regression, series, structured)
    for name in package.__all__
    if inspect.isclass(value := getattr(package, name))
    and issubclass(value, Module)
    and value is not Module
    and not inspect.isabstract(value)
}
NAMES = {cls: name for name, cls in CLASSES.items()}

"""Pictures of fits. Every function takes and returns Matplotlib axes.

They need the `plot` extra, which is imported only when one is called.
"""

from distributions.plot.calibration import calibration
from distributions.plot.checks import corner, density, qq
from distributions.plot.covariates import centiles
from distributions.plot.curves import bijector, losses
from distributions.plot.discrete import levels
from distributions.plot.prediction import bands

__all__ = [
    "bands",
    "bijector",
    "calibration",
    "centiles",
    "corner",
    "density",
    "levels",
    "losses",
    "qq",
]

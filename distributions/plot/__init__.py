"""Pictures of fits. Every function takes and returns Matplotlib axes.

They need the `plot` extra, which is imported only when one is called.
"""

from distributions.plot.checks import corner, density, qq
from distributions.plot.curves import bijector, losses

__all__ = ["bijector", "corner", "density", "losses", "qq"]

"""What the sampler returns."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from distributions.fitting.verdict import Verdict
from distributions.sampling.chains import ISLANDS

Groups = dict[str, dict[str, Any]]


@dataclasses.dataclass(frozen=True, eq=False)
class Draws(Verdict):
    """What `mcmc_sample` and `sample_posterior` return.

    Attributes:
        samples: The unweighted draws along the first axis: an array, or a dict of names or sites.
        log_evidence: The logarithm of the integral of the target, by bridge sampling.
        log_evidence_error: Its standard error. It cannot allow for a mode that was never found.
        ess: The least effective sample size, of any coordinate or its spread, or the log-density.
        r_hat: The greatest rank-normalised R-hat, between eight independent groups of chains.
        divergences: How many Hamiltonian trajectories diverged after tuning.
        evaluations: The points at which the target and its gradient were computed, tuning included.
        flow: The distribution that the chains learned and jumped by. It is only an approximation.
        warnings: The text of each warning that the run gave. `converged` is true without any.
    """

    samples: Any = dataclasses.field(repr=False)
    log_evidence: float
    log_evidence_error: float
    ess: float
    r_hat: float
    divergences: int
    evaluations: int
    flow: Any = dataclasses.field(repr=False)
    warnings: tuple[str, ...] = dataclasses.field(default=(), repr=False)
    _observed: Callable[[bool], Groups] | None = dataclasses.field(default=None, repr=False)

    def to_arviz(self, *, log_likelihood: bool = False) -> Any:
        """The draws as ArviZ's own type, with each group of chains as one chain.

        Args:
            log_likelihood: Whether to add each observation's log-likelihood, for `arviz.loo`. It
                needs a result of `sample_posterior` that has not been pickled.
        """
        if log_likelihood and self._observed is None:
            raise ValueError(
                "to_arviz: the log-likelihood needs the model and its data, which only a result of "
                "sample_posterior has, and only until it is pickled."
            )
        samples = self.samples if isinstance(self.samples, dict) else {"x": self.samples}
        groups = {"posterior": samples} | (self._observed(log_likelihood) if self._observed else {})
        return as_arviz(groups, math.gcd(len(jax.tree.leaves(samples)[0]), ISLANDS))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_observed": None}  # It holds the data.

    def __deepcopy__(self, memo: Any) -> "Draws":
        return dataclasses.replace(self, samples=jax.tree.map(lambda x: x, self.samples))


def as_arviz(groups: Groups, chains: int) -> Any:
    """Groups of pytrees by name. Draws are rows, one chain after another."""
    import arviz

    flat: Groups = {}
    for group, trees in groups.items():
        leaves = jax.tree.leaves_with_path(trees)
        arrays = {
            jax.tree_util.keystr(p, simple=True, separator="."): np.asarray(x) for p, x in leaves
        }
        if group != "observed_data":
            arrays = {
                k: x.reshape(chains, len(x) // chains, *x.shape[1:]) for k, x in arrays.items()
            }
        flat |= {group: arrays} if arrays else {}
    from_dict: Any = arviz.from_dict  # Its arguments changed in ArviZ 1.
    return from_dict(**flat) if arviz.__version__.startswith("0.") else from_dict(flat)

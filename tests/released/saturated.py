"""Trained models whose networks reach their output limits, and a table density with supports."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import optax

import bijectors as b
import distributions as d
from bijectors import constraints
from tests.released.fits import KEY, data


class OwnTransformer(b.Bijector):
    """A user's class. In the first release, these names decided how far a network moves each."""

    loc: jax.Array = b.param(default=0.0)
    skewness: jax.Array = b.param(default=0.0)
    tailweight: jax.Array = b.param(constraints.positive, default=1.0)
    other: jax.Array = b.param(constraints.positive, default=1.0)

    def _forward_and_log_det(self, x, condition):
        slope = self.tailweight * self.other
        return self.loc + slope * (x + self.skewness), jnp.log(slope)

    def _inverse_and_log_det(self, y, condition):
        slope = self.tailweight * self.other
        return (y - self.loc) / slope - self.skewness, -jnp.log(slope)


def saturated(model, x, condition):
    """Trained briefly, and then with the weights so large that most outputs are at a limit."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        options = {"optimizer": optax.adam(0.03), "steps": 40, "validation_fraction": 0}
        model = d.fit(KEY, model, x, condition=condition, progress=False, **options).model
    raw, build = b.unconstrain(model)
    last = [path for path in raw if "layers.1.weight" in path or "readout.weight" in path]
    return build(raw | {path: 60 * raw[path] for path in last})


def models():
    """For each name, a function that makes the model, and the rows and conditions to score."""
    u, v, w = data()
    x, condition = np.column_stack([u, u * u + v / 4]), 1e3 + 50 * (u + w / 2)[:, None]
    transformers = {
        "affine": b.Affine(),
        "spline": b.RationalQuadraticSpline.identity(4),
        "sinh_arcsinh": b.Sequential([b.SinhArcsinh(), b.Affine()]),
        "others": b.Sequential([b.LambertW(0.01), b.Inverse(b.LeakyReLU(0.9))]),
        "own": OwnTransformer(),
    }
    options = {"layers": 1, "hidden": (4,), "condition_features": 1}
    makers = {
        name: lambda t=t, make=make: make(KEY, 2, transformer=t, **options)
        for (name, t), make in zip(
            transformers.items(), [d.coupling_flow, d.autoregressive_flow] * 3, strict=False
        )
    }
    makers["series"] = lambda: d.TimeSeriesFlow(
        KEY, 2, length=6, hidden_size=2, condition_features=1
    )
    return {
        f"saturated-{name}": (lambda m=make: saturated(m(), x, condition), x[:6], condition[:6])
        for name, make in makers.items()
    }


def bounded_table():
    u, v, w = data()
    return {
        "share": np.clip(0.5 + u / 3, 0, 1),
        "debt": -np.exp(v + u / 2),
        "visits": np.round(np.exp(1 + w)),
        "member": u + w > 0,
        "group": np.where(v > 0, "a", "b"),
        "age": 40 + 10 * (u + v),
    }


def bounded_density():
    supports = {"share": constraints.interval(0.0, 1.0), "debt": constraints.less_than(0.0)}
    options = {"given": ["group", "age"], "supports": supports, "members": 2, "hidden": (4,)}
    return d.fit_density(KEY, bounded_table(), progress=False, **options)

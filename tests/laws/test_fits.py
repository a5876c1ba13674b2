"""What holds for every fit. docs/contributing.md states the laws."""

import pickle

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import bijectors as b
import distributions as d
from tests.laws.subjects import KEY, SUBJECTS, over, reference, rng_for

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::UserWarning")]


def size_of(x):
    return x[0].size


@over("scale")
def test_units(name):
    subject, plain, rng = SUBJECTS[name], reference(name), rng_for("units", name)
    scale = 10.0 ** (rng.choice([-1, 1]) * rng.uniform(9, 12))
    shift = scale * 10.0 ** rng.uniform(2, 4) * ("location" in subject.traits)
    unit, origin = 10.0 ** rng.uniform(-12, 12), 10.0 ** rng.uniform(2, 3.5)

    def moved(x, condition):
        return shift + scale * x, subject.in_units(condition, lambda c: unit * (c + origin))

    model = subject.fit(*moved(plain.x, plain.condition)).model
    score = subject.scores(model, *moved(*plain.new)).mean() + size_of(plain.x) * np.log(scale)
    assert score == pytest.approx(plain.score, abs=subject.slack)


@over("location")
def test_units_that_float32_cannot_hold_are_right_or_refused(name):
    subject, plain = SUBJECTS[name], reference(name)
    far = 10.0 ** rng_for("far", name).uniform(7.5, 9)
    with pytest.raises(ValueError, match="float32"):
        subject.fit(plain.x + far, plain.condition)
    if plain.condition is None:
        return
    if name.startswith("Conditional"):  # Its coefficients are about 0, so it takes no offset.
        with pytest.raises(ValueError, match="float32"):
            subject.fit(plain.x, subject.in_units(plain.condition, lambda c: c + far))
        return
    model = subject.fit(plain.x, plain.condition + far).model
    score = subject.scores(model, plain.new[0], plain.new[1] + far).mean()
    assert score == pytest.approx(plain.score, abs=subject.slack)


def table(array, prefix):
    return pd.DataFrame(array, columns=[f"{prefix}{i}" for i in range(array.shape[1])])


@over(without=["series"])
def test_names(name):
    subject, plain = SUBJECTS[name], reference(name)
    x = table(plain.x, "x") if "columns" in subject.traits else pd.Series(plain.x)
    shuffled = x.sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match=r"reindex.*to_numpy"):
        subject.fit(shuffled, plain.condition, weights=pd.Series(np.ones(len(x))))
    if x.ndim == 1 and plain.condition is None:
        return
    given = None if plain.condition is None else table(plain.condition, "c")
    model = subject.fit(x, given).model
    expected = subject.scores(model, plain.x[:50], None if given is None else plain.condition[:50])

    def reordered(frame):
        if frame is None or frame.ndim == 1:
            return frame if frame is None else frame[:50]
        return pl.from_pandas(frame[:50][frame.columns[::-1]].assign(other=0.0))

    wrapped = d.Mixture([1.0], [d.Transformed(model, b.Affine())])
    for each in (model, wrapped):
        np.testing.assert_allclose(
            each.log_prob(reordered(x), condition=reordered(given)), expected, 1e-4, 1e-4
        )
    wrong = [frame.add_suffix("!") if np.ndim(frame) == 2 else frame for frame in (x, given)]
    with pytest.raises(ValueError, match=r"'[xc]0'"):
        wrapped.log_prob(wrong[0], condition=wrong[1])
    if given is not None:
        with pytest.raises(ValueError, match=r"reindex.*to_numpy"):
            model.log_prob(shuffled, condition=given)


@over(without=["series"])
def test_order(name):
    """Sorted batches, many more of them than a fit takes to level off."""
    subject, plain = SUBJECTS[name], reference(name)
    x, condition = subject.rows(rng_for("order", name), 40_000)
    order = np.argsort(x.reshape(len(x), -1)[:, -1]).reshape(-1, 250)
    batches = ((x[i], None if condition is None else condition[i]) for i in order)
    result = subject.fit(batches)
    assert result.converged
    assert subject.scores(result.model, *plain.new).mean() > plain.score - 0.02


@over("flexible")
def test_held_out_rows_reach_no_start_and_no_step(name):
    """Changing a held-out row changes the validation loss, and no training loss."""
    subject, plain, rng = SUBJECTS[name], reference(name), rng_for("held out", name)
    x, other = plain.x[:60], subject.rows(rng, 60)[0]
    condition = None if plain.condition is None else plain.condition[:60]

    def run(x):
        with pytest.warns(d.ConvergenceWarning):
            return subject.fit(x, condition, steps=3, validation_fraction=0.5)

    first = run(x)
    for row in range(59, 47, -1):
        changed = run(np.where(np.arange(60).reshape(-1, *[1] * (x.ndim - 1)) == row, other, x))
        if np.array_equal(changed.losses, first.losses):
            assert changed.validation_losses[0] != first.validation_losses[0]
            return
    pytest.fail("Each of twelve rows reached the training, though half of the rows are held out.")


def test_a_loader_that_reshuffles_trains_on_no_held_out_row():
    class Loader:
        rng = np.random.default_rng(0)

        def __iter__(self):
            return iter(self.rng.permutation(20_000).astype(float).reshape(-1, 200))

    seen = {}

    def note(rows, key):
        seen.setdefault(bytes(key), set()).update(np.asarray(rows).tolist())

    def loss(model, data, condition, key):
        jax.debug.callback(note, data, jax.random.key_data(key))
        return (data - model["mean"]) ** 2

    with pytest.warns(d.ConvergenceWarning):
        d.fit(
            KEY,
            {"mean": 0.0},
            Loader(),
            loss=loss,
            steps=300,
            validation_fraction=0.1,
            progress=False,
        )
    # Three passes would see each trained row in several steps, and validation always has one key.
    steps_of = np.bincount(np.concatenate([[*rows] for rows in seen.values()]).astype(int))
    trained = np.count_nonzero(steps_of >= 3)
    assert 17_000 < trained < 18_300


@over()
def test_no_memory(name):
    """A model that was trained on other data does as well as a fresh one."""
    subject, plain = SUBJECTS[name], reference(name)
    x, condition = plain.x, plain.condition
    if "location" in subject.traits:
        # Every other step of a series changes its sign, and so does the weight of its lag.
        signs = np.where(np.arange(len(x)) % 2 & ("series" in subject.traits), -1, 1)
        x = 300 - 7 * (signs * x.T).T
    else:
        x = 1e3 * x if "scale" in subject.traits else x[:300]
    other = subject.fit(x, subject.in_units(condition, lambda c: 50 - 1e3 * c[: len(x)])).model
    again = subject.fit(plain.x, condition, model=other).model
    assert subject.scores(again, *plain.new).mean() > plain.score - subject.slack


@over("flexible")
def test_a_second_fit_to_like_data_goes_on_from_the_first(name):
    subject, plain = SUBJECTS[name], reference(name)
    with pytest.warns(d.ConvergenceWarning):
        again = subject.fit(plain.x, plain.condition, model=plain.result.model, steps=1).model
    assert subject.scores(again, *plain.new).mean() > plain.score - 0.02


WRAPPERS = {
    "Transformed": (lambda m: d.Transformed(m, b.Sinh()), np.sinh, lambda m: m.base),
    "Independent": (lambda m: d.Independent(m, 0), np.positive, lambda m: m.base),
    "Mixture": (lambda m: d.Mixture([1.0], [m]), np.positive, lambda m: m.components[0]),
    "Truncated": (lambda m: d.Truncated(m, -1e30), np.positive, lambda m: m.base),
    "Structured": (
        lambda m: d.Structured(m, d.Layout({"x": (2,)})),
        lambda x: {"x": x},
        lambda m: m.distribution,
    ),
}
WRAPPED = {
    "Gumbel": ["Transformed", "Independent", "Mixture", "Truncated"],
    "Conditional": ["Transformed", "Mixture", "Truncated"],
    "coupling_flow-given": ["Transformed", "Mixture", "Structured"],
    "continuous_flow": ["Transformed", "Independent", "Structured"],
    "TimeSeriesFlow": ["Transformed", "Independent"],
}


@pytest.mark.parametrize(("name", "wrapper"), [(k, w) for k, each in WRAPPED.items() for w in each])
def test_wrapping(name, wrapper):
    subject, plain, (wrap, forward, unwrap) = SUBJECTS[name], reference(name), WRAPPERS[wrapper]
    shift, scale = 5.0, 1e-3  # Far from where a model that nothing started would be.
    result = subject.fit(forward(shift + scale * plain.x), plain.condition, wrap(subject.model))
    score = subject.scores(unwrap(result.model), shift + scale * plain.new[0], plain.new[1]).mean()
    assert score + size_of(plain.x) * np.log(scale) == pytest.approx(plain.score, abs=subject.slack)


@pytest.mark.parametrize("name", ["continuous_flow", "TimeSeriesFlow"])
def test_a_wrapper_that_cannot_carry_a_task_is_refused(name):
    subject = SUBJECTS[name]
    mixture = d.Mixture([0.5, 0.5], [subject.model] * 2)
    with pytest.raises(ValueError, match="Mixture around it cannot keep"):
        subject.fit(subject.rows(rng_for(name), 500)[0], model=mixture)


@over("flexible", without=["bounded"])
def test_one_wild_value(name):
    subject, plain, rng = SUBJECTS[name], reference(name), rng_for("wild", name)
    x = plain.x.copy()
    x.reshape(len(x), -1)[rng.integers(len(x) // 2), -1] = rng.choice([-999.0, 1e4])
    model = subject.fit(x, plain.condition).model
    assert subject.scores(model, *plain.new).mean() > plain.score - 0.05
    assert np.isfinite(subject.scores(model, x, plain.condition)).all()


@pytest.mark.parametrize("name", ["Beta", "bounded"])
@pytest.mark.parametrize("mirrored", [False, True])
def test_edges(name, mirrored):
    """Float32 rounds a twentieth of these onto the upper bound, or none onto the lower."""
    subject, truth = SUBJECTS[name], stats.beta(0.18, 2.0)
    shape = (2, 3000, *subject.model.event_shape)
    near = np.maximum(truth.rvs(shape, random_state=1), 1e-15)
    x, new = 1 - near if mirrored else near
    model = subject.fit(x).model
    assert np.isfinite(subject.scores(model, x)).all()
    held = (near[1] > 1e-4).reshape(len(new), -1).all(1)  # Where float32 still has the digits.
    gap = truth.logpdf(near[1]).reshape(len(new), -1).sum(1) - subject.scores(model, new)
    assert abs(gap[held].mean()) < 0.06


@over("flexible", "location", without=["series"])
def test_grids(name):
    """The density at a level is about that halfway to the next, for whole and rounded values."""
    subject, plain, rng = SUBJECTS[name], reference(name), rng_for("grids", name)
    step, unit = rng.uniform(0.5, 0.8), rng.choice([1.0, 0.1, 0.3048])
    x, new = (np.rint(rows / step) * unit for rows in (plain.x, plain.new[0]))
    model = subject.fit(x, plain.condition).model
    on = subject.scores(model, new, plain.new[1]).mean()
    anywhere = new + unit * rng.uniform(-0.5, 0.5, new.shape)
    assert on - subject.scores(model, anywhere, plain.new[1]).mean() < 0.25 * size_of(x)


@over("flexible", without=["series", "bounded"])
def test_no_strays(name):
    """The data is normal and, given a condition, far narrower than without it."""
    subject, plain, rng = SUBJECTS[name], reference(name), rng_for("strays", name)
    center, sd, condition, given = 0.0, 1.0, None, None
    if name == "periodic":
        sd = np.array([0.02, 1.0])
    if plain.condition is not None:
        condition, sd = rng.normal(size=plain.condition.shape), 0.1
        center = condition if plain.x.ndim == 2 else condition[:, 0]
        given = np.resize(condition, (100_000, 2))
    model = subject.fit(center + sd * rng.normal(size=plain.x.shape), condition).model
    if "continuous" in name:
        model = model.with_steps(4)
    draws = model.sample(KEY, 100_000 if given is None else (), condition=given)
    assert np.abs((draws - np.resize(center, draws.shape)) / sd).max() < 10


@over(without=["columns", "series"])
def test_answers_agree(name):
    plain = reference(name)
    model, given = plain.result.model, None if plain.condition is None else plain.condition[0]
    levels = np.linspace(0.02, 0.98, 25)
    points = np.asarray(model.quantile(levels, condition=given))
    assert (np.diff(points) > 0).all()
    np.testing.assert_allclose(model.cdf(points, condition=given), levels, atol=1e-4)
    draws = np.asarray(model.sample(KEY, 20_000, condition=given))
    np.testing.assert_allclose((draws[:, None] <= points).mean(0), levels, atol=0.015)


@over()
def test_same_leaves_and_no_rows(name, tmp_path):
    subject, plain = SUBJECTS[name], reference(name)

    def outline(model):
        return [(keys, x.shape, x.dtype) for keys, x in jax.tree.leaves_with_path(model)]

    assert outline(plain.result.model) == outline(subject.model)
    d.save(tmp_path / "model", plain.result.model)
    loaded = d.load(tmp_path / "model")
    assert subject.scores(loaded, *plain.new).mean() == plain.score

    pickled = pickle.dumps(plain.result)
    for dtype in (np.float64, np.float32):
        found = sum(value.tobytes() in pickled for value in plain.x.astype(dtype).ravel()[:1500])
        assert found <= 1  # A Laplace's location is one of its rows, and four bytes can collide.
    if "flexible" not in subject.traits and name != "Laplace":  # It has no curvature.
        assert repr(pickle.loads(pickled).summary()) == repr(plain.result.summary())


@over()
def test_converged_means_no_warning(name):
    subject, plain = SUBJECTS[name], reference(name)
    assert (plain.result.converged, plain.result.warnings) == (True, ())
    with pytest.warns(d.ConvergenceWarning) as caught:
        cut_short = subject.fit(plain.x, plain.condition, steps=1, batch_size=256)
    assert not cut_short.converged
    assert [f"fit: {text}" for text in cut_short.warnings] == [str(w.message) for w in caught]


@pytest.mark.parametrize(
    ("start", "path", "truth"),
    [(d.Gumbel(), "scale", stats.gumbel_r(3, 2)), (d.Gamma(), "concentration", stats.gamma(2))],
)
def test_stated_errors_cover_the_truth(start, path, truth):
    rng, covered = rng_for("coverage", path), 0
    for _ in range(100):
        result = d.fit(KEY, start, truth.rvs(rng.integers(100, 400), random_state=rng))
        covered += abs(getattr(result.model, path) - 2) < 1.645 * result.standard_errors()[path]
    assert 81 <= covered <= 97


def test_a_flexible_model_that_is_grossly_off_says_so():
    rng = rng_for("gross")
    x = np.column_stack(
        [rng.choice([-3.0, 3.0], 3000) + 0.2 * rng.normal(size=3000), rng.normal(size=3000)]
    )
    stiff = d.coupling_flow(KEY, 2, layers=1, hidden=(2,), transformer=b.Affine())
    with pytest.warns(d.ConvergenceWarning, match="badly calibrated.*column 'split'"):
        assert not d.fit(KEY, stiff, {"split": x[:, 0], "plain": x[:, 1]}, progress=False).converged

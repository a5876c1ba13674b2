"""Products with matrices whose form gives the inverse and the determinant cheaply."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bijectors import constraints
from bijectors.arrays import Numbers, Shape, as_real, is_traced, same_rank, with_rank
from bijectors.core import Bijector, Param, param
from bijectors.core.arguments import check_size
from bijectors.kernels.platforms import short_scan
from bijectors.kernels.triangular import invert_lower
from bijectors.linear.triangles import invertible_lower_triangle


def _times(matrix: Array, x: Array) -> Array:
    return jnp.einsum("...ij,...j->...i", matrix, x, precision=jax.lax.Precision.HIGHEST)


def _solve(lower: Array, y: Array) -> Array:
    """`lower⁻¹ y`. Unlike a solve, a product leaves a sharded batch where it is."""
    return _times(invert_lower(lower), y)


def _log_product(diagonal: Array) -> Array:
    return jnp.log(jnp.abs(diagonal)).sum(-1)


class Linear(Bijector):
    """A linear map of vectors."""

    @property
    def event_ndims_in(self) -> int:
        return 1


class TriangularLinear(Linear):
    """`y = matrix @ x` for a lower triangular matrix.

    The diagonal may hold any nonzero numbers, and fitting keeps their signs.

    Examples:
        >>> TriangularLinear([[2.0, 0.0], [1.0, 3.0]]).forward([1.0, 1.0]).tolist()
        [2.0, 4.0]
    """

    matrix: Param = param(invertible_lower_triangle, role="scale")

    @property
    def _event_shape(self) -> Shape:
        return self.matrix.shape[-1:]

    @property
    def _log_det(self) -> Array:
        on_diagonal = np.eye(self.matrix.shape[-1], dtype=bool)  # Its gradient needs no scatter.
        return _log_product(jnp.where(on_diagonal, self.matrix, 0).sum(-1))

    def _validate(self) -> None:
        if self.matrix.shape[-1] != self.matrix.shape[-2]:
            raise ValueError(f"TriangularLinear: matrix must be square, got {self.matrix.shape}.")

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        return _times(jnp.tril(self.matrix), x), self._log_det

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        return _solve(self.matrix, y), -self._log_det


class LULinear(Linear):
    """`y = L @ U @ x`, for `L` lower triangular with a unit diagonal and `U` upper triangular.

    Kingma and Dhariwal, "Glow" (2018). It starts as a random orthogonal matrix, which mixes the
    features and leaves a standard normal as it is. The matrix is drawn with its rows already
    pivoted, so there is no static permutation and layers stack in a `Scan`.

    Attributes:
        lower: The entries of `L` below the diagonal, row by row.
        upper: The entries of `U` above the diagonal, column by column.
        diagonal: The diagonal of `U`.

    Examples:
        >>> layer = LULinear(jax.random.key(0), 3)
        >>> float(jnp.linalg.norm(layer.forward([0.0, 3.0, 4.0])))
        5.000
    """

    lower: Param = param(event_ndims=1)
    upper: Param = param(event_ndims=1)
    diagonal: Param = param(constraints.nonzero, event_ndims=1)

    def __init__(self, key: Array, features: int) -> None:
        check_size("LULinear", "features", features)
        factors = jax.lax.linalg.lu(jax.random.orthogonal(key, features))[0]
        below = np.tril_indices(features, -1)
        self.lower = factors[below]
        self.upper = factors.T[below]
        self.diagonal = jnp.diag(factors)

    @classmethod
    def identity(cls, features: int) -> "LULinear":
        """The layer that starts by changing nothing."""
        zeros = np.zeros(features * (features - 1) // 2)
        return cls._from_fields({"lower": zeros, "upper": zeros, "diagonal": np.ones(features)})

    @property
    def _event_shape(self) -> Shape:
        return self.diagonal.shape[-1:]

    def _validate(self) -> None:
        (n,) = self._event_shape
        if not self.lower.shape[-1] == self.upper.shape[-1] == n * (n - 1) // 2:
            raise ValueError(
                f"LULinear: a diagonal of {n} needs {n * (n - 1) // 2} entries in lower and in "
                f"upper, got {self.lower.shape[-1]} and {self.upper.shape[-1]}."
            )
        super()._validate()

    def _factors(self) -> tuple[Array, Array]:
        (n,), dtype = self._event_shape, self.diagonal.dtype
        rows, columns = np.tril_indices(n, -1)
        lower, upper = (
            jnp.zeros((*entries.shape[:-1], n, n), dtype).at[..., rows, columns].set(entries)
            for entries in (self.lower, self.upper)
        )
        identity = jnp.eye(n, dtype=dtype)
        lower, upper, identity, diagonal = same_rank(
            lower, upper, identity, self.diagonal[..., None]
        )
        return lower + identity, upper.mT + identity * diagonal

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, Array]:
        lower, upper = self._factors()
        return _times(lower, _times(upper, x)), _log_product(self.diagonal)

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, Array]:
        lower, upper = self._factors()
        x = _times(invert_lower(upper.mT).mT, _solve(lower, y))
        return x, -_log_product(self.diagonal)


class Householder(Linear):
    """The reflection `y = x - 2 v (v · x) / (v · v)`, for each row `v` of `vectors` in turn.

    Tomczak and Welling, "Improving Variational Auto-Encoders using Householder Flow" (2016). The
    map is orthogonal, so its log-det is 0. One vector may be given as it is.

    Examples:
        >>> Householder([1.0, 0.0]).forward([3.0, 4.0]).tolist()
        [-3.0, 4.0]
    """

    vectors: Param = param(event_ndims=2)

    def __init__(self, vectors: Numbers) -> None:
        rows = as_real(vectors, "Householder: vectors")
        self.vectors = rows[None] if rows.ndim == 1 else rows

    @property
    def _event_shape(self) -> Shape:
        return self.vectors.shape[-1:]

    def _validate(self) -> None:
        if not is_traced(self.vectors) and not np.asarray(self.vectors).any(-1).all():
            raise ValueError("Householder: vectors must be nonzero, but one of them is all zeros.")

    def _reflect(self, x: Array, *, reverse: bool) -> Array:
        def reflect(x: Array, v: Array) -> tuple[Array, None]:
            v = with_rank(v, x.ndim)
            along = (v * x).sum(-1, keepdims=True) / (v * v).sum(-1, keepdims=True)
            return x - v * (2 * along), None

        # Length does not matter, and v · v would overflow or vanish for extreme ones.
        largest = jax.lax.stop_gradient(jnp.abs(self.vectors).max(-1, keepdims=True))
        vectors = jnp.moveaxis(self.vectors / largest, -2, 0)
        return short_scan(reflect, x, vectors, length=len(vectors), reverse=reverse)[0]

    def _forward_and_log_det(self, x: Array, condition: None) -> tuple[Array, float]:
        return self._reflect(x, reverse=False), 0.0

    def _inverse_and_log_det(self, y: Array, condition: None) -> tuple[Array, float]:
        return self._reflect(y, reverse=True), 0.0

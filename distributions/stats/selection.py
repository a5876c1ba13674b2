"""Least squares on those inputs that will predict new rows, however few the rows are."""

import numpy as np
from scipy.special import gammaln

_COLLINEAR = 1e-13  # The share of a sum of squares under which the rest is rounding.


def selected_slopes(products: np.ndarray, count: float) -> np.ndarray:
    """By forward selection, with 0 for the inputs that are left out.

    `products` has the sums of products of `count` centred rows, with the response last.
    """
    width, whole = len(products) - 1, np.diag(products)
    most = int(max(min(width, count / 2, count - 5), 0))
    factor, left, shared = np.zeros((most, width + 1)), whole.copy(), products[-1].copy()
    order, squares = [], [whole[-1]]
    for k in range(most):  # Cholesky's factorisation, with the most useful input as each pivot.
        usable = np.flatnonzero(left[:-1] > _COLLINEAR * whole[:-1])
        if not len(usable):
            break
        j = usable[np.argmax(shared[usable] ** 2 / left[usable])]
        factor[k] = (products[j] - factor[:k, j] @ factor[:k]) / np.sqrt(left[j])
        left, shared = left - factor[k] ** 2, shared - factor[k] * factor[k, -1]
        order.append(j)
        squares.append(left[-1])
    shares = np.maximum(np.array(squares) / (whole[-1] or 1.0), _COLLINEAR)
    size, slopes = _costs(shares, count, width).argmin(), np.zeros(width)
    slopes[order[:size]] = np.linalg.solve(factor[:size, order[:size]], factor[:size, -1])
    return slopes


def _costs(shares: np.ndarray, count: float, width: int) -> np.ndarray:
    """In nats, for 0, 1, 2 and more inputs, which leave these shares of the sum of squares."""
    sizes = np.arange(len(shares))
    # By the degrees of freedom: the best of many subsets can fit a few rows closely by chance.
    misfit = (count - sizes - 1) / 2 * np.log(shares)
    optimism = count * (sizes + 2) / np.maximum(count - sizes - 3, 1)  # Hurvich and Tsai (1989).
    naming = sizes + gammaln(width + 1) - gammaln(sizes + 1) - gammaln(width - sizes + 1)
    return misfit + optimism + naming

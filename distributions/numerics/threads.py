"""The host's linear algebra on one thread."""

import contextlib
import functools
from collections.abc import Iterator

import scipy.linalg  # noqa: F401  It has a BLAS of its own, which must be loaded to be found.
from threadpoolctl import ThreadpoolController

_libraries = functools.cache(ThreadpoolController)


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS threads gain little on a fit's matrices, and on a busy machine they spin for minutes."""
    with _libraries().limit(limits=1, user_api="blas"):
        yield

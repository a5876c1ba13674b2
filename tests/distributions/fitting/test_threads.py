import jax
import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from distributions import Normal, fit


def blas_threads():
    return {x["num_threads"] for x in threadpool_info() if x["user_api"] == "blas"}


def test_a_fit_takes_one_blas_thread_and_gives_the_others_back():
    seen = []

    def batches():
        seen.append(blas_threads())
        yield np.random.default_rng(0).normal(size=100)

    with threadpool_limits(2, "blas"):
        before = blas_threads()
        fit(jax.random.key(0), Normal(), batches(), progress=False)
        assert blas_threads() == before
    assert seen[0] <= {1}

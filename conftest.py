"""Fixtures shared by the tests and the docstring examples."""

import gc
import itertools
import os
from pathlib import Path

import jax
import pytest

jax.config.update("jax_num_cpu_devices", 4)  # For the tests of sharding.
gc.set_threshold(100_000)  # Tracing makes many objects, and each collection walks all JAX's caches.
_tests_run = itertools.count()


def pytest_addoption(parser):
    parser.addoption(
        "--accelerator", action="store_true", help="run on the GPU or TPU, and fail without one"
    )


def pytest_configure(config):
    if not config.getoption("--accelerator"):
        jax.config.update("jax_platforms", "cpu")
        return
    # Test workers and the processes that tests start all share the one device.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if jax.default_backend() == "cpu":
        raise pytest.UsageError("--accelerator: JAX finds no GPU or TPU.")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep a file's tests on one worker, where they share fixtures and compiled functions."""
    exhaustive = set((Path(__file__).parent / "tests/exhaustive.txt").read_text().splitlines())
    for item in items:
        if exhaustive & {item.name, *(mark.args[0] for mark in item.iter_markers("xdist_group"))}:
            item.add_marker("exhaustive")
        if not item.get_closest_marker("xdist_group") and "end_to_end" not in item.path.parts:
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


@pytest.fixture(autouse=True)
def room_to_compile():
    """Compiled kernels are memory maps, and XLA crashes at Linux's limit of 65,530 of them."""
    maps = Path("/proc/self/maps")
    if next(_tests_run) % 4 == 0 and maps.exists() and maps.read_bytes().count(b"\n") > 25_000:
        jax.clear_caches()
        gc.collect()


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="session")
def shared_data():
    """Public data sets that are not part of the project, if they lie beside the checkout."""
    folder = Path(__file__).parent.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the reference data is not beside the checkout")
    return folder

"""What is public is deliberate, documented, covered by the contract, and stays."""

import importlib
import inspect
import json
from pathlib import Path

import pytest

from bijectors import Bijector
from distributions import Distribution
from tests.contract.catalog import all_cases

RELEASED = json.loads(Path(__file__).with_name("released_names.json").read_text())


def exported(namespace):
    module = importlib.import_module(namespace)
    return {name: getattr(module, name) for name in module.__all__}


def test_every_exported_class_has_a_case():
    classes = {
        name
        for name, value in (exported("bijectors") | exported("distributions")).items()
        if inspect.isclass(value)
        and issubclass(value, Bijector | Distribution)
        and not inspect.isabstract(value)
    }
    assert classes == {name.partition("-")[0] for name in all_cases()}


@pytest.mark.parametrize("namespace", RELEASED)
def test_released_names_keep_their_arguments(namespace):
    """Each entry lists a callable's arguments in order, with `*` before the keyword-only ones."""
    if namespace.endswith("numpyro"):
        pytest.importorskip("numpyro")
    names = exported(namespace)
    assert set(names) == {path.partition(".")[0] for path in RELEASED[namespace]}
    for path, arguments in RELEASED[namespace].items():
        name, _, member = path.partition(".")
        value = getattr(names[name], member) if member else names[name]
        assert inspect.getdoc(value), path
        if arguments is not None:
            positional, _, keywords = (part.split() for part in arguments.partition("*"))
            signature = inspect.signature(value)
            assert list(signature.parameters)[: len(positional)] == positional, path
            signature.bind(*positional, **dict.fromkeys(keywords))

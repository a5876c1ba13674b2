"""What is public is deliberate, documented, and covered by the contract."""

import importlib
import inspect

import pytest

from bijectors import Bijector, Module, static
from distributions import Distribution
from tests.contract.catalog import all_cases
from tests.released import api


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


@pytest.mark.parametrize("namespace", api.NAMESPACES)
def test_everything_public_is_documented(namespace):
    assert undocumented(api.members(namespace)) == []


def test_a_module_does_not_borrow_a_docstring():
    class Bare(Module):
        size: int = static()

    assert undocumented([("Bare", Bare), ("Module", Module)]) == ["Bare"]


def undocumented(members):
    def text(value):  # A method may inherit its description, and a class may not.
        return vars(value).get("__doc__") if inspect.isclass(value) else inspect.getdoc(value)

    return [name for name, value in members if not text(value)]

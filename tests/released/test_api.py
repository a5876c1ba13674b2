"""Every name, argument and untuned default that a release's manual showed is still there."""

import importlib.util
import json
from pathlib import Path

import pytest

from tests.released import api

RELEASES = {
    path.stem: json.loads(path.read_text()) for path in Path(__file__).parent.glob("api/*.json")
}


def split(arguments):
    """The positional arguments, and the keyword-only ones."""
    star = next((i for i, text in enumerate(arguments) if text[0] == "*"), len(arguments))
    keywords = {text for text in arguments[star:] if text != "*"}
    return arguments[:star], keywords


def is_compatible(old, new):
    # An argument that was required may get a default.
    new = [name if (name := text.partition("=")[0]) in old else text for text in new]
    (positional, keywords), (new_positional, new_keywords) = split(old), split(new)
    later = {*new_positional[len(positional) :], *new_keywords}
    optional = all("=" in text or text[0] == "*" for text in later - keywords)
    return new_positional[: len(positional)] == positional and keywords <= later and optional


@pytest.mark.parametrize(
    "new", [["a", "*", "b=2"], ["b=1", "a"], ["a"], ["a", "*", "b=1", "c"], ["*", "a", "b=1"]]
)
def test_a_break_is_noticed(new):
    assert is_compatible(["a", "*", "b=1"], ["a", "*", "c=0", "b=1"])
    assert not is_compatible(["a", "*", "b=1"], new)


@pytest.mark.parametrize(
    ("release", "namespace"),
    [(name, part) for name, parts in RELEASES.items() for part in parts],
)
def test_names_keep_their_arguments_and_defaults(release, namespace):
    module = importlib.import_module(namespace)
    for path, old in RELEASES[release][namespace].items():
        name, _, member = path.partition(".")
        assert name in module.__all__
        value = getattr(getattr(module, name), member) if member else getattr(module, name)
        assert old is None or is_compatible(old, api.arguments(value)), path

"""The packages keep the layers that docs/contributing.md describes."""

import ast
import graphlib
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text()
    )
    for package in ("bijectors", "distributions")
    for path in ROOT.glob(f"{package}/**/*.py")
}


def nodes(prefix, *kinds):
    for name, tree in SOURCES.items():
        if name.startswith(prefix):
            yield from ((name, node) for node in ast.walk(tree) if isinstance(node, kinds))


def imports(depth):
    """What each module imports, anywhere in its text, with names cut to `depth` parts."""
    graph = defaultdict(set)
    for name, node in nodes("", ast.ImportFrom):
        for alias in node.names if node.module in SOURCES else ():
            member = f"{node.module}.{alias.name}"
            pair = name, member if member in SOURCES else node.module
            source, target = (".".join(x.split(".")[:depth]) for x in pair)
            graph[source] |= {target} - {source}
    return graph


@pytest.mark.parametrize("depth", [1, 2, None], ids=["packages", "folders", "modules"])
def test_no_import_circle(depth):
    order = list(graphlib.TopologicalSorter(imports(depth)).static_order())  # Raises on a circle.
    assert order.index("bijectors") < order.index("distributions")


LAYERS = [
    "stats schedule",
    "task trainable columns levels numerics distribution",
    "data",
    "families composite flows regression series structured divergence testing",
    "training",
    "fitting",
    "variational sampling table",
    "saving",
    "plot numpyro sklearn",
]


def test_each_layer_imports_only_from_those_before_it():
    level = {f"distributions.{name}": i for i, row in enumerate(LAYERS) for name in row.split()}
    pairs = [(a, b) for a, used in imports(2).items() for b in used if "distributions." in a]
    assert not [(a, b) for a, b in pairs if "distributions." in b and level[b] > level[a]]


@pytest.mark.parametrize("folder", ["training", "data", "fitting"])
def test_fitting_knows_no_family_or_flow(folder):
    kinds = ("families", "flows", "regression", "series", "table")
    used = imports(2)[f"distributions.{folder}"]
    assert used
    assert not used & {f"distributions.{name}" for name in kinds}


def test_old_formats_are_known_only_to_saving():
    users = {a for a, used in imports(3).items() if "distributions.saving.legacy" in used}
    assert users
    assert all(name.startswith("distributions.saving.") for name in users)

"""The public API as data. `python -m tests.released.api FILE` writes it for a release."""

import importlib
import inspect
import json
import re
import sys
from pathlib import Path

import jax

import distributions as d

NAMESPACES = (
    *("bijectors", "bijectors.constraints", "bijectors.math", "bijectors.networks"),
    *("bijectors.testing", "distributions", "distributions.numpyro", "distributions.plot"),
    *("distributions.sklearn", "distributions.testing"),
)


def is_ours(value):
    return getattr(value, "__module__", "").partition(".")[0] in ("bijectors", "distributions")


def members(namespace):
    """Each exported value by its name, and each public member of an exported class."""
    module = importlib.import_module(namespace)
    for name in module.__all__:
        yield name, (value := getattr(module, name))
        for owner in filter(is_ours, value.__mro__ if inspect.isclass(value) else ()):
            # What a public base class defines is listed once, there.
            if owner is not value and owner.__name__ in ("Module", "Bijector", "Distribution"):
                continue
            for member, definition in vars(owner).items():
                is_code = callable(definition) or isinstance(definition, property | classmethod)
                if is_code and not member.startswith("_"):
                    yield f"{name}.{member}", getattr(value, member)


def arguments(value):
    """The signature as it would be written, with the defaults and without annotations."""
    if not callable(value):
        return None
    try:
        parameters = inspect.signature(value).parameters.values()
    except ValueError:  # An exception class has none.
        return None
    found = []
    for parameter in parameters:
        if parameter.kind is parameter.KEYWORD_ONLY and not any(x[0] == "*" for x in found):
            found.append("*")
        text = re.sub(" at 0x[0-9a-f]+", "", str(parameter.replace(annotation=parameter.empty)))
        found.append(
            f"{parameter.name}=<function>" if callable(parameter.default) and "=" in text else text
        )
    return found


def field_paths():
    """The path and the shape of every array of the ready-made models."""
    key, options = jax.random.key(0), {"condition_features": 2}
    models = {
        "coupling_flow": d.coupling_flow(key, 3),
        "coupling_flow, conditional": d.coupling_flow(key, 3, **options),
        "autoregressive_flow": d.autoregressive_flow(key, 3),
        "autoregressive_flow, inverse": d.autoregressive_flow(key, 3, fast="sample", **options),
        "TimeSeriesFlow": d.TimeSeriesFlow(key, 1, length=5),
        "TimeSeriesFlow, conditional": d.TimeSeriesFlow(key, 2, length=5, **options),
    }
    return {
        name: {
            jax.tree_util.keystr(keys, simple=True, separator="."): list(leaf.shape)
            for keys, leaf in jax.tree.leaves_with_path(model)
        }
        for name, model in models.items()
    }


def write(path):
    present = [name for name in NAMESPACES if importlib.util.find_spec(name)]
    tables = {name: {k: arguments(v) for k, v in members(name)} for name in present}
    tables |= {f"paths of {name}": paths for name, paths in field_paths().items()}
    sections = (
        f' "{title}": {{\n' + ",\n".join(f'  "{k}": {json.dumps(v)}' for k, v in table.items())
        for title, table in tables.items()
    )
    path.write_text("{\n" + "\n },\n".join(sections) + "\n }\n}\n")


if __name__ == "__main__":
    write(Path(sys.argv[1]))

"""What the API reference shows. `python -m tests.released.api FILE` records it for a release."""

import importlib
import inspect
import json
import re
import sys
from pathlib import Path

NAMESPACES = (
    *("bijectors", "bijectors.constraints", "bijectors.math", "bijectors.networks"),
    *("bijectors.testing", "distributions", "distributions.numpyro", "distributions.plot"),
    *("distributions.sklearn", "distributions.testing"),
)

# The defaults of these are tuned, and may change.
TUNED = {"layers", "hidden", "hidden_size", "activation", "bins", "knots", "members", "steps"}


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
    # Only the library builds a result.
    if not callable(value) or getattr(value, "__name__", "").endswith("Result"):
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
        free = "=" in text and (callable(parameter.default) or parameter.name in TUNED)
        found.append(f"{parameter.name}=..." if free else text)
    return found


def write(path):
    present = [name for name in NAMESPACES if importlib.util.find_spec(name)]
    tables = {name: {k: arguments(v) for k, v in members(name)} for name in present}
    sections = (
        f' "{title}": {{\n' + ",\n".join(f'  "{k}": {json.dumps(v)}' for k, v in table.items())
        for title, table in tables.items()
    )
    path.write_text("{\n" + "\n },\n".join(sections) + "\n }\n}\n")


if __name__ == "__main__":
    write(Path(sys.argv[1]))

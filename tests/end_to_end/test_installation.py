"""The package works away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_importing_loads_no_extra_changes_no_setting_and_touches_no_device():
    script = """
import sys, jax
before = dict(jax.config.values)
import bijectors
assert "distributions" not in sys.modules
import distributions
assert {name: jax.config.values[name] for name in before} == before
extras = {"arviz", "matplotlib", "numpyro", "pandas", "polars", "pyarrow", "sklearn"}
print(sorted(extras & set(sys.modules)))
"""
    # With no usable platform, anything that touches a device raises.
    environment = os.environ | {"JAX_PLATFORMS": "none"}
    assert run(sys.executable, "-c", script, cwd=ROOT, env=environment).strip() == "[]"


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_quick_start_from_an_installed_copy(source, tmp_path):
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)
        (requirement,) = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, requirement)
    assert all((site / name / "py.typed").exists() for name in ("bijectors", "distributions"))

    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site), "MPLBACKEND": "Agg"}}
    where = run(sys.executable, "-c", "import distributions as d; print(d.__file__)", **options)
    assert where.startswith(str(site))
    shutil.copy(ROOT / "examples" / "quickstart.py", tmp_path)
    printed = run(sys.executable, "quickstart.py", **options)
    assert "tailweight" in printed
    assert "nan" not in printed.lower().split()
    assert (tmp_path / "quickstart.png").exists()

"""Run benchmarks one after another, each in a process of its own."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

scripts = Path(__file__).parent.glob("[a-z]*.py")
known = sorted(path.stem for path in scripts if '__name__ == "__main__"' in path.read_text())

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", help=f"by default all of: {', '.join(known)}")
parser.add_argument(
    "--accelerator", action="store_true", help="run on the GPU or TPU, and fail without one"
)
options = parser.parse_args()
if unknown := set(options.names) - set(known):
    parser.error(f"no benchmark is named {min(unknown)!r}; choose from {', '.join(known)}")

environment = os.environ if options.accelerator else os.environ | {"JAX_PLATFORMS": "cpu"}
# Asked in another process, or this one would hold the device's memory.
probe = [sys.executable, "-c", "import jax; exit(jax.default_backend() == 'cpu')"]
if options.accelerator and subprocess.run(probe).returncode:
    parser.error("--accelerator: JAX finds no GPU or TPU.")

for name in options.names or known:
    print(f"## {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], env=environment, check=True)

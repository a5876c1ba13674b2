"""The wait for a first result, beside a release and the peer that a user would pick.

Each job runs in a new process with no compilation cache, and is timed after the imports. The
release is taken from the clone's history. Shares are our times over the release's first call.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.first_call_jobs import JOBS
from benchmarks.harness import print_machine, print_table

ROOT = Path(__file__).parents[1]


def run(job, side, source=ROOT, cache=None):
    environment = {k: v for k, v in os.environ.items() if k != "JAX_COMPILATION_CACHE_DIR"}
    environment["PYTHONPATH"] = str(source)
    if cache:
        environment["JAX_COMPILATION_CACHE_DIR"] = cache
        environment["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    command = [sys.executable, ROOT / "benchmarks" / "first_call_jobs.py", job, side]
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def best(reports):
    """The least of each time. The other entries are the same in every round."""
    return {name: min(report[name] for report in reports) for name in reports[0]}


def row(job, release, rounds):
    turns = [(run(job, "ours", release), run(job, "ours")) for _ in range(rounds)]
    (old, new), peer = map(best, zip(*turns, strict=True)), run(job, "peer")
    with tempfile.TemporaryDirectory() as cache:
        run(job, "once", cache=cache)
        cached = run(job, "once", cache=cache)

    def timed(name):
        return f"{new[name]:.2f} ({new[name] / old['first']:.3f})" if name in new else ""

    return (
        *(job, f"{old['first']:.2f}", timed("first"), timed("other"), f"{cached['first']:.2f}"),
        f"{old['programs']} → {new['programs']}",
        f"{old['score']:.3f} → {new['score']:.3f}",
        f"{peer['name']}: {peer['first']:.2f}, {peer['score']:.3f}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"by default all of: {', '.join(JOBS)}")
    parser.add_argument("--release", default="1feeca5", help="the commit to compare with")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print_machine()
    with tempfile.TemporaryDirectory() as release:
        archive = subprocess.check_output(["git", "archive", options.release], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", release], input=archive, check=True)
        rows = [row(job, release, options.rounds) for job in options.jobs or JOBS]
    header = ("job", "release", "first call (share)", "other row count (share)", "cached")
    print_table((*header, "programs", "score", "peer: seconds, score"), rows)


if __name__ == "__main__":
    main()

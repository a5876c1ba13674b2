"""Timing and printing that the benchmarks share."""

import os
import platform
import time

import jax


def seconds(job):
    """The wall time of one call of `job`, with its results ready."""
    start = time.perf_counter()
    jax.block_until_ready(job())
    return time.perf_counter() - start


def _turn(job):
    """The best time over a tenth of a second, as the last job's threads may spin for a while."""
    times = [seconds(job)]
    while sum(times) < 0.1:
        times.append(seconds(job))
    return min(times)


def best_times(jobs, rounds=7):
    """The best time of each of `{name: callable}`, run in turns after one warm-up call."""
    for job in jobs.values():
        seconds(job)
    times = [{name: _turn(job) for name, job in jobs.items()} for _ in range(rounds)]
    return {name: min(turn[name] for turn in times) for name in jobs}


def first_calls(jobs, rounds=2):
    """The best time of each of `{name: callable}` when it has to compile."""
    best = dict.fromkeys(jobs, float("inf"))
    for name, job in list(jobs.items()) * rounds:
        jax.clear_caches()
        best[name] = min(best[name], seconds(job))
    return best


def print_table(header, rows):
    """Print a Markdown table."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(str(cell) for cell in row) + " |")
    print(flush=True)


def print_machine():
    """Say what the figures that follow were measured on."""
    print(
        f"JAX {jax.__version__} on {jax.devices()[0].device_kind}, {os.cpu_count()} cores, "
        f"Python {platform.python_version()}\n"
    )

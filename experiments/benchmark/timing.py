"""Taking turns: each round times us and then the peer, so that drift in the machine's speed hits both."""

import contextlib
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np

ROUNDS, LEAST_SECONDS, ROW_SECONDS = 5, 0.1, 4.0  # a slow row stops after two rounds
COLUMNS = "first call", "warm", "peak memory", "peer", "ratio (range)", "note"


def peak_memory():
    """This process's peak since the last call, on Linux."""
    with contextlib.suppress(OSError):
        peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
        Path("/proc/self/clear_refs").write_text("5")
        return f"{peak / 2**20:.1f} GB"
    return ""


class Timer:
    """Makes a first, cold call when built. Calling it gives the warm seconds for each item."""

    def __init__(self, function, items=1):
        peak_memory()
        self.function, self.items, start = function, items, time.perf_counter()
        jax.block_until_ready(function())
        self.first, self.peak = time.perf_counter() - start, peak_memory()

    def __call__(self):
        time.sleep(0.1)  # until the other side's threads have stopped spinning
        calls, start = 0, time.perf_counter()
        while not calls or time.perf_counter() - start < LEAST_SECONDS:
            jax.block_until_ready(self.function())
            calls += 1
        return (time.perf_counter() - start) / calls / self.items


def duration(seconds):
    unit, factor = next(
        u for u in (("h", 1 / 3600), ("s", 1), ("ms", 1e3), ("µs", 1e6), ("ns", 1e9)) if seconds * u[1] >= 1
    )
    return f"{digits(seconds * factor)} {unit}"


def digits(number):
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def row(*cells):
    print("|", " | ".join(cells + ("",) * (len(COLUMNS) + 1 - len(cells))), "|", flush=True)


def compare(title, ours, peer=None, note=lambda seconds: "", rounds=ROUNDS):
    """Print medians, and the ratio's median and range. `peer` is a name and a timer. Returns the two medians."""
    times, start = [], time.perf_counter()
    while len(times) < rounds and (len(times) < 2 or time.perf_counter() - start < ROW_SECONDS):
        times.append((ours(), peer[1]() if peer else np.nan))
    (mine, theirs), ratios = np.median(times, 0), np.divide(*np.transpose(times)[::-1])
    versus = "", ""
    if peer:
        versus = (
            f"{peer[0]}, {duration(theirs)}",
            "{}x ({} to {})".format(*map(digits, np.percentile(ratios, [50, 0, 100]))),
        )
    row(title, duration(ours.first), duration(mine), ours.peak, *versus, note(mine))
    return mine, theirs


class Command:
    """`python ARGS` as a timer: first with an empty compilation cache, then with what that left in it."""

    def __init__(self, *args, cache, items=1, before=lambda: None):
        self.args, self.items, self.before = [sys.executable, *map(str, args)], items, before
        self.env = os.environ | {"XDG_CACHE_HOME": str(cache)}
        self.env.pop("JAX_COMPILATION_CACHE_DIR", None)
        self.first = self() * items

    def __call__(self):
        self.before()
        start, quiet = time.perf_counter(), {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        # A small Python in between, or the child would inherit this process's peak memory.
        report = "import resource as r, subprocess as s, sys; s.check_call(sys.argv[1:]); "
        report += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)"
        done = subprocess.run([sys.executable, "-SI", "-c", report, *self.args], env=self.env, text=True, **quiet)
        if done.returncode:
            raise SystemExit(done.stderr)
        self.peak = f"{int(done.stderr.split()[-1]) / 2**20:.1f} GB"
        return (time.perf_counter() - start) / self.items

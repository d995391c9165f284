"""Taking turns: each round times us and then the peer, so that drift in the machine's speed hits both."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np

ROUNDS, LEAST_SECONDS = 5, 0.15


def timer(function, items=1):
    """After a warm-up, a function that returns the seconds for each item."""
    jax.block_until_ready(function())

    def seconds():
        calls, start = 0, time.perf_counter()
        while not calls or time.perf_counter() - start < LEAST_SECONDS:
            jax.block_until_ready(function())
            calls += 1
        return (time.perf_counter() - start) / calls / items

    return seconds


def duration(seconds):
    unit, factor = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * factor:,.0f} {unit}" if seconds * factor >= 100 else f"{seconds * factor:.3g} {unit}"


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def compare(title, ours, peer=None, note="", rounds=ROUNDS):
    """Print medians, and the ratio's median and range. Returns the two medians."""
    times = np.array([(ours(), peer() if peer else np.nan) for _ in range(rounds)])
    medians, ratios = np.median(times, 0), np.percentile(times[:, 1] / times[:, 0], [50, 0, 100])
    ratio = "{}x ({} to {})".format(*(f"{r:,.0f}" if r >= 100 else f"{r:.3g}" for r in ratios))
    row(title, duration(medians[0]), *((duration(medians[1]), ratio) if peer else ("", "")), note)
    return medians


def command(*args, cache):
    """Seconds and peak resident GB of one run of `python ARGS`, with this folder as its compilation cache."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *map(str, args)], stdout=subprocess.DEVNULL, env=os.environ | {"XDG_CACHE_HOME": str(cache)}
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{args} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 2**20


class Keras:
    """keras_peer.py, running under another Python."""

    def __init__(self, python):
        script, pipe = Path(__file__).with_name("keras_peer.py"), subprocess.PIPE
        env = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_FORCE_GPU_ALLOW_GROWTH": "true"}
        self.process = subprocess.Popen([python, script], stdin=pipe, stdout=pipe, text=True, env=env)

    def ask(self, *request):
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def timer(self, name, side, batches, train):
        """Seconds a sample, with the best of these batch sizes, and of `tf.function` with and without XLA."""
        options = [(name, side, batch, train, xla) for batch in batches for xla in (False, True)]
        trial = {option: self.ask("seconds", *option, 2) for option in options}
        best = min(options, key=lambda option: trial[option] / option[2])
        return lambda: self.ask("seconds", *best, int(LEAST_SECONDS / trial[best]) + 1) / best[2]

"""Timing, and studies that are made once."""

import math
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE

HERE = Path(__file__).parent
CORES = len(os.sched_getaffinity(0))
os.environ["NIPYPE_NO_ET"] = "1"

# A small go-between starts the process, because a child's peak memory begins at its parent's.
MEASURE = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024)
sys.exit(bool(status))
"""


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    megabytes: float


def process(*words, timeout=None):
    """The cost of a whole Python process. One that outlasts the `timeout` takes infinitely long."""
    command = [sys.executable, "-c", MEASURE, sys.executable, *map(str, words)]
    with subprocess.Popen(command, stdout=PIPE, stderr=PIPE, text=True, process_group=0) as running:
        try:
            printed, errors = running.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            return Cost(math.inf, math.nan)
        finally:
            if running.poll() is None:
                os.killpg(running.pid, signal.SIGKILL)
    if running.returncode:
        raise RuntimeError(errors)
    return Cost(*map(float, printed.split()))


def timed(function, *arguments):
    """The seconds that a call takes, and its result."""
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def best(measure, seconds=6, most=3):
    """The least of up to `most` measurements, as many as fit in about that time."""
    start, found = time.perf_counter(), [measure()]
    while len(found) < most and (time.perf_counter() - start) * (1 + 1 / len(found)) < seconds:
        found.append(measure())
    return min(found)


def quickest(function, *arguments):
    return best(lambda: timed(function, *arguments)[0])


def study(folder, n_subjects, seed):
    """A simulated grey-matter study."""
    path = folder / f"study-{n_subjects}-{seed}"
    if not (path / "samples.tsv").exists():
        process(HERE / "make_study.py", path, n_subjects, seed)
    return path


def heading(title, *columns):
    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)


def row(*cells):
    shown = (f"{float(f'{cell:.3g}'):,g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(shown)} |", flush=True)

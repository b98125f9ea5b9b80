"""Timing, peak memory and tables."""

import ctypes
import gc
import os
import re
import subprocess
import sys
import time
from pathlib import Path

from tests.graphs import ROOT

COMMAND = [sys.executable, "-m", "coarsegrain"]


def timed(function, repeats=3, budget=5.0):
    """The least time of up to `repeats` calls, stopping once `budget` seconds are spent, and the value."""
    times = []
    while len(times) < repeats and sum(times) < budget:
        start = time.perf_counter()
        value = function()
        times.append(time.perf_counter() - start)
    return min(times), value


def added_peak(function):
    """The seconds of one call, and the bytes by which it raised the resident memory. Needs Linux."""

    def resident(field):
        return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])

    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse what was freed, unseen
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = resident("VmRSS")
    return timed(function, repeats=1)[0], resident("VmHWM") - before


# A forked child starts with its parent's peak, so a small process in between does the measuring.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(f"\\n{time.perf_counter() - start} {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss}", end="")
"""


def whole_process(arguments, **environment):
    """Seconds, peak resident gigabytes and output of a new process."""
    command = [sys.executable, "-c", _MEASURE, *map(str, arguments)]
    output = subprocess.check_output(command, text=True, cwd=ROOT, env=os.environ | environment)
    output, _, figures = output.rpartition("\n")
    seconds, kibibytes = map(float, figures.split())
    return seconds, kibibytes * 1024 / 1e9, output


def table(title, rows):
    """Print dicts as a Markdown table, each as it arrives."""
    print(f"\n### {title}\n")
    for index, row in enumerate(rows):
        if index == 0:
            print("| " + " | ".join(row) + " |\n" + "|---" * len(row) + "|")
        print("| " + " | ".join(map(_cell, row.values())) + " |", flush=True)


def _cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)

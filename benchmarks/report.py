"""Results as Markdown, ready for docs/performance.md. Progress goes to stderr, so stdout can be saved as it is."""

import os
import platform
import sys
from pathlib import Path

MB = 10**6


def progress(text):
    print(text, file=sys.stderr, flush=True)


def table(title, header, rows):
    print(f"\n{title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def targets(rows):
    """Each row is (the target, what was measured, whether it is met). Returns the exit code."""
    table("Targets:", ["target", "measured", ""], [(*row, "met" if met else "**missed**") for *row, met in rows])
    return int(not all(met for *_, met in rows))


def machine():
    models = (line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name"))
    model = next(models, f": {platform.machine()}").partition(":")[2].strip()
    load = f"load average {os.getloadavg()[0]:.1f} at the start"
    print(f"{len(os.sched_getaffinity(0))} cores of {model}, Python {platform.python_version()}, {load}.", flush=True)

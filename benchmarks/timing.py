"""Timing whole commands side by side."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

ROUNDS = 5

# A process inherits its parent's peak memory, so a small one in between does the measuring.
_MEASURE = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
seconds = time.perf_counter() - start
print(json.dumps([status, seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss]))
"""


class Sample(NamedTuple):
    seconds: float
    megabytes: float = 0


Case = Callable[[], Sample]


def command(
    arguments: Sequence[str | Path], folder: Path, environment: Mapping[str, str], status: int = 0
) -> Case:
    def run() -> Sample:
        done = subprocess.run(
            [sys.executable, "-S", "-c", _MEASURE, *arguments],
            cwd=folder,
            env=environment,
            capture_output=True,
            text=True,
            check=True,
        )
        actual, seconds, peak = json.loads(done.stdout)
        if actual != status:
            raise RuntimeError(f"{arguments} exited with {actual}:\n{done.stderr}")
        return Sample(seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6)

    return run


def call(function: Callable[[], object]) -> Case:
    def run() -> Sample:
        start = time.perf_counter()
        function()
        return Sample(time.perf_counter() - start)

    return run


def side_by_side(cases: Mapping[str, Case], rounds: int = ROUNDS) -> dict[str, Sample]:
    """The median time and the highest peak. Cases take turns, after a round to warm up."""
    samples = [{name: case() for name, case in cases.items()} for _ in range(rounds + 1)][1:]
    return {
        name: Sample(
            statistics.median(each[name].seconds for each in samples),
            max(each[name].megabytes for each in samples),
        )
        for name in cases
    }

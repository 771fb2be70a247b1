"""Timing in pairs, and reporting against targets."""

import compileall
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from scipy import stats

OPBLAME = [str(Path(sys.executable).with_name("opblame"))]
RELEASE = "900f67c"
PEAK = """
import os, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(usage.ru_maxrss * 1024 if status == 0 else "failed")
"""
missed: list[str] = []


def report(
    name: str,
    value: float,
    unit: str,
    target: float | None = None,
    detail: str = "",
    either_way: bool = False,
) -> None:
    amount = abs(value) if either_way else value
    verdict = "" if target is None else f"target {target:g}: {'met' if amount <= target else 'MISSED'}"
    print(f"  {name:<48} {value:8.2f} {unit:<2}  {verdict:<18} {detail}", flush=True)
    if "MISSED" in verdict:
        missed.append(name)


def report_at_least(name: str, value: float, unit: str, target: float, detail: str = "") -> None:
    verdict = f"target {target:g}: {'met' if value >= target else 'MISSED'}"
    print(f"  {name:<48} {value:8.2f} {unit:<2}  {verdict:<18} {detail}", flush=True)
    if value < target:
        missed.append(name)


def seconds(command: list[object], environment: dict[str, str] | None = None) -> float:
    start = time.perf_counter()
    subprocess.run(
        list(map(str, command)),
        check=True,
        env={**os.environ, **(environment or {})},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    return time.perf_counter() - start


def run(*command: object, environment: dict[str, str] | None = None) -> tuple[float, float]:
    """Seconds and peak megabytes. A small process stands between, as a child inherits its parent's peak."""
    start = time.perf_counter()
    peak = subprocess.check_output(
        [sys.executable, "-S", "-c", PEAK, *map(str, command)], env={**os.environ, **(environment or {})}
    )
    return time.perf_counter() - start, int(peak) / 1e6


class Usage(NamedTuple):
    """What a command took. The sizes are peaks, in megabytes."""

    seconds: float
    memory: float
    """That of all its processes at one moment, with each shared page counted once."""
    disk: float
    """That of its temporary files, without those that are links to the user's."""


def _memory_of_tree(root: psutil.Process) -> int:
    total = 0
    with suppress(psutil.Error):
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total


def _bytes_in(folder: str) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                status = Path(parent, name).lstat()
                total += status.st_blocks * 512 if status.st_nlink == 1 else 0
    return total


def watched(
    *command: object, environment: dict[str, str] | None = None, temporary: str | None = None
) -> Usage:
    """Runs a command, and looks at it ten times a second. That slows it, so time it with `seconds`."""
    memory = disk = 0
    start = time.perf_counter()
    with tempfile.TemporaryDirectory(dir=temporary) as folder:
        process = psutil.Popen(
            list(map(str, command)),
            env={**os.environ, "TMPDIR": folder, **(environment or {})},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        while process.poll() is None:
            memory = max(memory, _memory_of_tree(process))
            disk = max(disk, _bytes_in(folder))
            time.sleep(0.1)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Usage(time.perf_counter() - start, memory / 1e6, disk / 1e6)


def released_source(folder: Path) -> dict[str, str]:
    """Unpacks the release that is the baseline, and returns the environment in which that is `opblame`."""
    archive = subprocess.check_output(["git", "archive", RELEASE, "src"], cwd=Path(__file__).parents[1])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    compileall.compile_dir(folder / "src", quiet=1)
    return {"PYTHONPATH": str(folder / "src")}


Side = Callable[[], float]


def in_turn(a: Side, b: Side) -> list[float]:
    first, second = random.sample([a, b], 2)
    times = {first: first(), second: second()}
    return [times[a], times[b]]


def together(a: Side, b: Side) -> list[float]:
    """Both at once on one core, which the scheduler shares evenly: whatever slows the machine slows both."""
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(lambda side: side(), (a, b)))


def paired(
    name: str,
    pair: Callable[[], list[float]],
    pairs: int,
    target: float | None = None,
    either_way: bool = False,
) -> None:
    """How much slower the second side is than the first. Each pair is two fresh processes."""
    logs = [np.log(b / a) for a, b in (pair() for _ in range(pairs))]
    low, high = np.expm1(stats.t.interval(0.95, pairs - 1, np.mean(logs), stats.sem(logs))) * 100
    report(
        name,
        np.expm1(np.mean(logs)) * 100,
        "%",
        target,
        f"95%: {low:+.1f} to {high:+.1f}, {pairs} pairs",
        either_way,
    )


def finish() -> None:
    sys.exit(f"missed: {', '.join(missed)}" if missed else 0)

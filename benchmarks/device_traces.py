"""Measures `top` on traces of a GPU against HolisticTraceAnalysis loading them, as whole processes.

    python benchmarks/device_traces.py TRACE...

Each trace is measured as it is. The first is also repeated with later times and ids, to 200 MB for the speed
and to 1 GB for the memory. The peer is installed into build/hta. Exit status 1 means a missed target.
"""

import gzip
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from measuring import OPBLAME, finish, report, run, seconds

PEER = Path(__file__).resolve().parents[1] / "build/hta"
PEER_PACKAGES = ["HolisticTraceAnalysis==0.5.0", "pandas<3"]
LOAD = "import sys\nfrom hta.trace_analysis import TraceAnalysis\nTraceAnalysis({0: sys.argv[1]}, '/')"
REPEATS = 3
COUNTED = re.compile(r'("(?:ts|correlation|id|[Ee]xternal id|Sequence number)" ?: ?|ProfilerStep#)(\d+)')
"""These numbers grow from one copy to the next."""
MICROSECONDS_PER_COPY = 10_000_000


def peer_python() -> Path:
    if not (PEER / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", PEER], check=True)
        subprocess.run([PEER / "bin/python", "-m", "pip", "install", "--quiet", *PEER_PACKAGES], check=True)
        (PEER / "ready").touch()
    return PEER / "bin/python"


def repeated(small: Path, large: Path, size: float) -> Path:
    text = gzip.decompress(small.read_bytes()).decode() if small.suffix == ".gz" else small.read_text()
    start = re.search(r'"traceEvents": ?\[', text).end()
    end = text.rindex("]")
    parts = COUNTED.split(text[start:end].rstrip())
    numbers = [int(number) for number in parts[2::3]]
    steps = [{'"ts': MICROSECONDS_PER_COPY, "Pro": 1000}.get(key[:3], 1_000_000) for key in parts[1::3]]
    with large.open("w") as file:
        file.write(text[:start])
        copies = 0
        while file.tell() < size:
            parts[2::3] = (str(number + copies * step) for number, step in zip(numbers, steps, strict=True))
            file.write(("," if copies else "") + "".join(parts))
            copies += 1
        file.write(text[end:])
    return large


def compare_speed(trace: Path, python: Path) -> None:
    ours, theirs = [], []
    for _ in range(REPEATS):
        ours.append(seconds([*OPBLAME, "top", trace]))
        theirs.append(seconds([python, "-c", LOAD, trace.absolute()]))
    our_s, their_s = median(ours), median(theirs)
    detail = f"{their_s / our_s:.1f}x as fast: {our_s:.2f} s against {their_s:.2f} s"
    report(f"{trace.name}: share of the peer's time", 100 * our_s / their_s, "%", 33.3, detail)


def main() -> None:
    traces = [Path(word) for word in sys.argv[1:]]
    python = peer_python()
    for trace in traces:
        compare_speed(trace, python)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        compare_speed(repeated(traces[0], folder / "200-MB.json", 2e8), python)
        large = repeated(traces[0], folder / "1-GB.json", 1e9)
        size = large.stat().st_size / 1e6
        for name, words in (("top", []), ("import", ["-o", folder / "run.opb"])):
            taken, peak = run(*OPBLAME, name, large, *words)
            report(f"{name} on 1 GB: peak memory", peak, "MB", 1000, f"{taken:.1f} s for {size:,.0f} MB")
    finish()


if __name__ == "__main__":
    main()

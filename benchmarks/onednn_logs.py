"""Measures opblame on large oneDNN logs, as whole processes, against a bare Python loop.

    python benchmarks/onednn_logs.py [--only reading,growth,shapes]

The logs are made up, and need 2.5 GB of temporary room. Exit status 1 means that a target was missed.
"""

import argparse
import random
import sys
import tempfile
from pathlib import Path
from statistics import median

from measuring import OPBLAME, finish, report, run

BARE = """
import collections, sys
def main():
    totals = collections.defaultdict(float)
    for line in open(sys.argv[1], "rb"):
        key, _, time = line.rpartition(b",")
        try:
            totals[key] += float(time)
        except ValueError:
            pass
    return totals
totals = main()
print(len(totals))
"""
HEADER = (
    "onednn_verbose,v1,info,oneDNN v3.12.0 (commit N/A)\nonednn_verbose,v1,info,cpu,runtime:OpenMP,nthr:1\n"
)
CONVOLUTION = (
    "convolution,jit:avx2,forward_training,src:f32:a:blocked:aBcd8b::f0 wei:f32:a:blocked:ABcd8b8a::f0 "
    "bia:f32:a:blocked:a::f0 dst:f32:a:blocked:aBcd8b::f0,attr-scratchpad:user,alg:convolution_direct,"
    "mb4_ic{0}oc128_ih24oh24kh3sh1dh0ph1_iw24ow24kw3sw1dw0pw1"
)
REORDER = (
    "reorder,jit:uni,undef,src:f32::blocked:abcd::f0 dst:f32::blocked:aBcd8b::f0,"
    "attr-scratchpad:user,,4x{0}x24x24"
)


def write_log(path: Path, lines: int, distinct: int = 300, stamped: bool = False, seed: int = 0) -> Path:
    """About 200 bytes a line, with a line of the program's own after each round."""
    chance = random.Random(seed)
    calls = [(CONVOLUTION if index % 3 == 0 else REORDER).format(index + 1) for index in range(distinct)]
    with path.open("w") as file:
        file.write(HEADER)
        for number in range(lines):
            stamp = f"{1798165947708 + number * 0.37:.6f}," * stamped
            ms = (1 + number % distinct % 17) * (0.05 + chance.random() / 100)
            file.write(f"onednn_verbose,v1,{stamp}primitive,exec,cpu,{calls[number % distinct]},{ms:g}\n")
            file.write("step\n" * (number % distinct == 0))
    return path


def reading(folder: Path) -> None:
    plain = write_log(folder / "plain.log", 10**6)
    stamped = write_log(folder / "stamped.log", 10**6, stamped=True)
    for name, log in (("1M lines", plain), ("1M lines with time stamps", stamped)):
        # With stamps the bare loop would keep a million keys, so it is always timed without.
        pairs = [(run(*OPBLAME, "top", log), run(sys.executable, "-c", BARE, plain)[0]) for _ in range(12)]
        del pairs[0]  # It brings the files into the cache.
        ratio, ours, bare = median((seconds / bare, seconds, bare) for (seconds, _), bare in pairs)
        report(
            f"top, {name}",
            ratio,
            "x",
            2,
            f"{ours:.2f} s against {bare:.2f} s, {log.stat().st_size / 1e6:.0f} MB",
        )
        report("  peak memory", max(peak for (_, peak), _ in pairs), "MB", 150)


def growth(folder: Path) -> None:
    logs = [write_log(folder / f"{lines}.log", lines, stamped=True) for lines in (10**6, 10**7)]
    small, large = (median(run(*OPBLAME, "top", log) for _ in range(3)) for log in logs)
    report("time per line, 10M against 1M", large[0] / small[0] / 10, "x", 1.2, f"{large[0]:.1f} s")
    report("peak memory, 10M against 1M", large[1] / small[1], "x", 1.2, f"{large[1]:.0f} MB")


def shapes(folder: Path) -> None:
    a, b = (write_log(folder / f"{seed}.log", 300_000, 150_000, seed=seed) for seed in (1, 2))
    bare = run(sys.executable, "-c", BARE, a)[0]
    for name, words in (("diff", ["diff"]), ("diff --json", ["diff", "--json"])):
        seconds, peak = run(*OPBLAME, *words, a, b)
        report(
            f"{name}, 150,000 shapes a side",
            seconds,
            "s",
            15,
            f"{seconds / bare:.0f}x the bare loop on one, {peak:.0f} MB",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="reading,growth,shapes")
    for part in parser.parse_args().only.split(","):
        with tempfile.TemporaryDirectory() as folder:
            {"reading": reading, "growth": growth, "shapes": shapes}[part](Path(folder))
    finish()


if __name__ == "__main__":
    main()

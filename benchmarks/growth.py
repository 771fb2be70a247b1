"""Measures how `import` grows when each kind of file is ten times as large.

    python benchmarks/growth.py [KIND...]

The files are made up, and grow in distinct ops where their format has them. The cost of a tiny file of the
same kind is taken off both. Exit status 1 means that time or memory grew more than 20-fold.
"""

import json
import resource
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from measuring import OPBLAME, finish, report, run


def onednn(count: int) -> str:
    call = "cpu,matmul,brg_matmul:avx2,undef,src:f32::blocked:ab::f0 wei:f32::blocked:ab::f0,,"
    return "".join(
        f"onednn_verbose,v1,primitive,exec,{call},{i % (count // 10) + 1}x8:8x8,0.5\n" for i in range(count)
    )


def mlir(count: int, op: str = "addf") -> str:
    ops = "".join(f'  %v{i + 1} = arith.{op} %v{i}, %v0 : f32 loc("m.py":{i + 1}:1)\n' for i in range(count))
    return f"func.func @main(%v0: f32) -> f32 {{\n{ops}  return %v{count} : f32\n}}\n"


def pass_log(count: int) -> str:
    return "".join(
        f"// -----// IR Dump After P (p-{op}) //----- //\n{mlir(count, op)}\n"
        for op in ("addf", "mulf", "subf")
    )


def trace(count: int) -> str:
    event = {"ph": "X", "cat": "cpu_op", "pid": 1, "tid": 1, "dur": 5}
    return json.dumps([event | {"name": f"op{i % (count // 10)}", "ts": 10 * i} for i in range(count)])


def hlo(count: int) -> str:
    ops = "".join(
        f'  %v{i + 1} = f32[2]{{0}} add(%v{i}, %v0), metadata={{op_name="n{i}"}}\n' for i in range(count)
    )
    root = f"  ROOT %y = f32[2]{{0}} negate(%v{count})\n"
    return f"HloModule m\n\nENTRY main {{\n  %v0 = f32[2]{{0}} parameter(0)\n{ops}{root}}}\n"


def glow(count: int) -> str:
    steps = "".join(
        f"  {3 * i} %b{i} = allocactivation  {{ Ty: float<8>}}\n"
        f"  {3 * i + 1} %r{i} = relu @out %b{i}, @in %x\n"
        f"  {3 * i + 2} %d{i} = deallocactivation @out %b{i}\n"
        for i in range(count)
    )
    return f"function f\ndeclare {{\n  %x = WeightVar float<8> mutable\n}}\n\ncode {{\n{steps}}}\n"


def counters(count: int) -> str:
    rows = "".join(f"c{i};Status.EXECUTED;Convolution;jit;1.0;1.0\n" for i in range(count))
    return f"layerName;execStatus;layerType;execType;realTime (ms);cpuTime (ms)\n{rows}Total;;;;1;1\n"


USUAL: dict[Callable[[int], str], int] = {
    onednn: 100_000, mlir: 5000, pass_log: 5000, trace: 50_000, hlo: 2000, glow: 2000, counters: 2000,
}  # fmt: skip


def cost(text: str, folder: Path) -> tuple[float, float]:
    """Seconds of processor time, and peak megabytes."""
    (path := folder / "input").write_text(text)
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    peak = run(*OPBLAME, "import", path, "-o", folder / "run.opb")[1]
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, peak


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for make, count in USUAL.items():
            if sys.argv[1:] and make.__name__ not in sys.argv:
                continue
            costs = [cost(make(size), Path(folder)) for size in (10, count, 10 * count)]
            # A cost below the floor is lost in the noise of starting a process.
            for unit, floor, (tiny, usual, large) in zip(
                ("s", "MB"), (0.1, 5), zip(*costs, strict=True), strict=True
            ):
                detail = f"{count:,}: {usual:.1f} {unit}, then {large:.1f} {unit}"
                report(
                    f"{make.__name__}: growth in {unit}",
                    (large - tiny) / max(usual - tiny, floor),
                    "x",
                    20,
                    detail,
                )
    finish()


if __name__ == "__main__":
    main()

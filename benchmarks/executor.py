"""What the reference executor costs, and whether `check` passes what is right.

PYTHONPATH=tests python benchmarks/executor.py [--only cost|check]
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import tf_samples
from measuring import finish, report
from reference_models import resnet50

import opblame

NEGATE = """func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = "tf.Neg"(%x) : (tensor<?xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}"""
PRODUCT = """func.func @main(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %y = "tf.MatMul"(%x, %x) : (tensor<?x?xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}"""


def medians(calls: list[Callable[[], object]], turns: int, count: int = 1) -> list[float]:
    """The seconds of one call of each. They take turns, `count` calls at a time."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(turns):
        for call, own in zip(calls, times, strict=True):
            for _ in range(count):
                start = time.perf_counter()
                call()
                own.append(time.perf_counter() - start)
    return [float(np.median(own)) for own in times]


def prepared(text: str, threads: int, array: np.ndarray) -> Callable[[], object]:
    executor = opblame.Executor(threads)
    executor.prepare(text)
    return partial(executor.execute, "main", [array])


def cost() -> None:
    one = np.ones(1, np.float32)
    ours = prepared(NEGATE, 0, one)
    import tensorflow as tf

    peer = tf.function(lambda x: -x, autograph=False)
    own, other = medians([ours, lambda: peer(one).numpy()], 50, 200)
    report("execute of one op on one number", own * 1e6, "us", 20)
    report("the same, against tf.function", own / other, "x", 20 / 150, f"{other * 1e6:.0f} us")

    large = np.ones((1500, 1500), np.float32)
    single, double = medians([prepared(PRODUCT, threads, large) for threads in (1, 2)], 15)
    report("a 1500x1500 product, 2 threads against 1", double / single, "x", 1, f"{single * 1e3:.0f} ms")

    seconds = {}
    for name in tf_samples.NAMES:
        with opblame.Executor() as executor:
            [seconds[name]] = medians([partial(executor.prepare, tf_samples.sample(name)[0].read_text())], 1)
    slowest = max(seconds, key=seconds.__getitem__)
    detail = f"{slowest}; median {np.median(list(seconds.values())):.3f}"
    report("prepare, the slowest sample", seconds[slowest], "s", 0.2, detail)


def fails(model: Path, on: str, inputs: Path | None = None) -> bool:
    try:
        result = opblame.check(model, on, inputs=inputs)
    except opblame.OpblameError as error:
        print(f"    {model.stem} on {on}: {error.message}")
        return True
    print(
        f"    {model.stem} on {on}: {max(row['excess'] or 0 for row in result['rows']):.2g} of the tolerance"
    )
    return not result["ok"]


def check(folder: Path) -> None:
    model = resnet50(folder)
    failed = sum(fails(model, on) for on in ("ort", "openvino,precision=f32", "iree"))
    report("ResNet-50: backends that fail the check, of 3", failed, "", 0)
    for on, allowed in (("xla", 0), ("iree", 4)):
        failed = 0
        for name in tf_samples.NAMES:
            path, function, arrays = tf_samples.sample(name)
            np.savez(folder / "in.npz", **{f"arg{index}": array for index, array in enumerate(arrays)})
            failed += fails(path, f"{on},function={function}", folder / "in.npz")
        report(f"samples that fail the check on {on}, of 13", failed, "", allowed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["cost", "check"])
    only = parser.parse_args().only
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    if only != "check":
        cost()
    if only != "cost":
        with tempfile.TemporaryDirectory() as folder:
            check(Path(folder))
    finish()


if __name__ == "__main__":
    main()

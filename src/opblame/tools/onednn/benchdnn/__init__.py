"""From a logged call to a line of a batch file for benchdnn, oneDNN's own benchmark program."""

from typing import NamedTuple

from opblame.model.library_log import Call
from opblame.tools.onednn.benchdnn.attributes import attribute_options
from opblame.tools.onednn.benchdnn.drivers import DRIVERS, driver_options
from opblame.tools.onednn.benchdnn.target import NEWEST, OLDEST, Inexpressible, Target, Version

__all__ = ["DRIVERS", "NEWEST", "OLDEST", "BatchLine", "Inexpressible", "Version", "batch_line"]

_NO_DRIVER = {
    "gemm_api": "benchdnn has no driver for the gemm functions; a matmul of that shape may run other code",
    "partition": "benchdnn needs a partition's graph, which the log does not hold",
}


class BatchLine(NamedTuple):
    driver: str
    text: str
    """The options and the shape, to follow `--reset`."""
    assumptions: list[str]
    """What the line has that the log does not say."""


def batch_line(call: Call, version: Version) -> BatchLine:
    """Raises `Inexpressible` rather than write another problem than the logged one."""
    if call.kind not in DRIVERS:
        raise Inexpressible(_NO_DRIVER.get(call.kind, f"benchdnn has no driver for {call.kind}"))
    target = Target(call, version)
    options = [*driver_options(target), *attribute_options(target)]
    if not (target.used_strides or not any(each.strides for each in target.operands)):
        raise Inexpressible(f"benchdnn's {DRIVERS[call.kind]} driver takes no strides")
    engine = "gpu" if "gpu" in call.engine else "cpu"
    index = call.engine.partition(":")[2]
    words = [*["--allow-enum-tags-only=0"] * (version >= (1, 7)), f"--engine={engine}{index and f':{index}'}"]
    return BatchLine(
        DRIVERS[call.kind], " ".join([*words, *filter(None, options), target.shape]), target.assumptions
    )

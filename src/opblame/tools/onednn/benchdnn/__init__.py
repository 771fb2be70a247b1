"""Turns a logged call into a line of a batch file for benchdnn, oneDNN's own benchmark program."""

from typing import NamedTuple

from opblame.model.library_log import Call
from opblame.tools.onednn.benchdnn.attribute_options import attribute_options
from opblame.tools.onednn.benchdnn.drivers import DRIVERS, driver_options
from opblame.tools.onednn.benchdnn.translation import NEWEST, OLDEST, Inexpressible, Translation, Version

__all__ = ["DRIVERS", "NEWEST", "OLDEST", "BatchLine", "Inexpressible", "Version", "batch_line"]

_WHY_NO_DRIVER = {
    "gemm_api": "benchdnn has no driver for the gemm functions; a matmul of that shape may run other code",
    "partition": "benchdnn needs a partition's graph, which the log does not hold",
}


class BatchLine(NamedTuple):
    """One problem for one of benchdnn's drivers."""

    driver: str
    text: str
    """This has the options and the shape, and is to follow `--reset`."""
    assumptions: list[str]
    """These say what the line has that the log does not say."""


def _engine_option(call: Call) -> str:
    engine = "gpu" if "gpu" in call.engine else "cpu"
    index = call.engine.partition(":")[2]
    return f"--engine={engine}:{index}" if index else f"--engine={engine}"


def batch_line(call: Call, version: Version) -> BatchLine:
    """Writes a call for this version. Raises `Inexpressible` rather than write another problem."""
    if call.kind not in DRIVERS:
        raise Inexpressible(_WHY_NO_DRIVER.get(call.kind, f"benchdnn has no driver for {call.kind}"))
    driver = DRIVERS[call.kind]
    translation = Translation(call, version)
    words = []
    if translation.since(1, 7):
        words.append("--allow-enum-tags-only=0")
    words.append(_engine_option(call))
    words += driver_options(translation)
    words += attribute_options(translation)
    if translation.has_strides() and not translation.strides_are_handled:
        raise Inexpressible(f"benchdnn's {driver} driver takes no strides")
    words.append(translation.shape)
    return BatchLine(driver, " ".join(words), translation.assumptions)

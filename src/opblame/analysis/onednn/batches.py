"""benchdnn's batch files for some logged operations."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from opblame.analysis.onednn.naming import describe_with_layouts
from opblame.analysis.results.base import new_result
from opblame.analysis.results.exports import Batches
from opblame.model.errors import OpblameError
from opblame.model.library_log import Log, Operation
from opblame.tools.onednn.benchdnn import NEWEST, OLDEST, Inexpressible, Version, batch_line
from opblame.tools.onednn.problem import problem_of

FILE_PREFIX = "benchdnn_inputs."


class BatchFiles(NamedTuple):
    texts: dict[str, str]
    """By file name."""
    result: Batches


def _dotted(version: Version) -> str:
    return ".".join(map(str, version))


def _version(log: Log, named: str | None, notes: list[str]) -> Version:
    """Of a log whose processes differ, that of the first."""
    found = re.match(r"v?(\d{1,3})\.(\d{1,3})(\.\d+)?(;|$)", named or "".join(log.about.versions.values()))
    version = (int(found[1]), int(found[2])) if found else NEWEST
    if named and (not found or version < OLDEST):
        raise OpblameError(
            f"cannot write for benchdnn {named}", f"name a version from {_dotted(OLDEST)} on, such as 3.7"
        )
    if not found or version < OLDEST:
        why = (
            "the log is older than any syntax that opblame writes"
            if found
            else "the log does not state its version"
        )
        notes.append(
            f"{why}, so the files are for benchdnn {_dotted(NEWEST)}; --onednn-version names another"
        )
        return NEWEST
    if version > NEWEST:
        notes.append(f"the newest syntax that opblame knows is that of {_dotted(NEWEST)}")
    return version


def batch_files(
    log: Log, operations: Iterable[Operation], named_version: str | None, *, fixed_times: bool = False
) -> BatchFiles:
    """Lines come in the order of `operations`. With `fixed_times`, each runs as often as in the log."""
    result: Batches = {
        **new_result(),
        "version": "",
        "rows": [],
        "left_out": [],
    }
    version = _version(log, named_version, result["notes"])
    drivers: dict[str, dict[str, list[Operation]]] = {}
    assumed: Counter[str] = Counter()
    for operation in (operation for operation in operations if operation.calls):
        try:
            line = batch_line(operation.call, version)
        except Inexpressible as why:
            name = describe_with_layouts(operation.call, problem_of(operation.call))
            result["left_out"].append({"name": name, "ms": operation.ms, "why": why.args[0]})
            continue
        drivers.setdefault(line.driver, {}).setdefault(line.text, []).append(operation)
        assumed.update(set(line.assumptions))

    texts = {}
    for driver, lines in sorted(drivers.items()):
        counts = (
            f"--fix-times-per-prb={sum(each.calls for each in same)} " * fixed_times
            for same in lines.values()
        )
        texts[FILE_PREFIX + driver] = "".join(
            f"--reset {count}{text}\n" for count, text in zip(counts, lines, strict=True)
        )
        ms = sum(each.ms for same in lines.values() for each in same)
        result["rows"].append(
            {"file": FILE_PREFIX + driver, "driver": driver, "problems": len(lines), "ms": ms}
        )
    result["version"] = _dotted(version)
    result["notes"] += [
        f"in {count:,} line{'s' * (count > 1)}: {text}" for text, count in sorted(assumed.items())
    ]
    return BatchFiles(texts, result)

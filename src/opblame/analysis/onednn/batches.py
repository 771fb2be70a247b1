"""Makes the texts of benchdnn's batch files for some logged operations."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from opblame.analysis.onednn.naming import describe_with_layouts
from opblame.analysis.results.common_keys import new_result
from opblame.analysis.results.exports import Batches
from opblame.model.errors import OpblameError
from opblame.model.library_log import Log, Operation
from opblame.model.text import plural
from opblame.tools.onednn.benchdnn import NEWEST, OLDEST, Inexpressible, Version, batch_line
from opblame.tools.onednn.problem import problem_of

FILE_PREFIX = "benchdnn_inputs."
"""A batch file's name is this, followed by the name of benchdnn's driver."""

_VERSION = re.compile(r"v?(?P<major>\d{1,3})\.(?P<minor>\d{1,3})(\.\d+)?(;|$)")
"""Matches `3.7` or `v3.7.1`. If a log's processes differ, it lists their versions, and this is the first."""

_OperationsByLine = dict[str, list[Operation]]
"""The operations that each line of a batch file stands for."""


class BatchFiles(NamedTuple):
    """The batch files to write, and the answer that describes them."""

    texts: dict[str, str]
    """The text of each file, by its name."""
    result: Batches


def _version_text(version: Version) -> str:
    return ".".join(map(str, version))


def _parse_version(text: str) -> Version | None:
    match = _VERSION.match(text)
    return (int(match["major"]), int(match["minor"])) if match else None


def _target_version(log: Log, named_version: str | None, notes: list[str]) -> Version:
    """Returns the version of benchdnn to write for: the one that the user named, or else the log's."""
    version = _parse_version(named_version or "".join(log.about.versions.values()))
    if version is not None and version >= OLDEST:
        if version > NEWEST:
            notes.append(f"the newest syntax that opblame knows is that of {_version_text(NEWEST)}")
        return version

    if named_version:
        raise OpblameError(
            f"cannot write for benchdnn {named_version}",
            f"name a version from {_version_text(OLDEST)} on, such as 3.7",
        )
    if version is None:
        why = "the log does not state its version"
    else:
        why = "the log is older than any syntax that opblame writes"
    notes.append(
        f"{why}, so the files are for benchdnn {_version_text(NEWEST)}; --onednn-version names another"
    )
    return NEWEST


def _file_text(lines: _OperationsByLine, fixed_times: bool) -> str:
    texts = []
    for line, operations in lines.items():
        if fixed_times:
            calls = sum(operation.calls for operation in operations)
            texts.append(f"--reset --fix-times-per-prb={calls} {line}\n")
        else:
            texts.append(f"--reset {line}\n")
    return "".join(texts)


def batch_files(
    log: Log, operations: Iterable[Operation], named_version: str | None, *, fixed_times: bool = False
) -> BatchFiles:
    """Returns a batch file for each driver, with its lines in the order of `operations`.

    With `fixed_times`, benchdnn runs each problem as often as the log did.
    """
    result: Batches = {**new_result(), "version": "", "rows": [], "left_out": []}
    version = _target_version(log, named_version, result["notes"])
    result["version"] = _version_text(version)

    lines_by_driver: dict[str, _OperationsByLine] = {}
    assumptions: Counter[str] = Counter()
    for operation in operations:
        if not operation.calls:
            continue
        try:
            line = batch_line(operation.call, version)
        except Inexpressible as error:
            name = describe_with_layouts(operation.call, problem_of(operation.call))
            result["left_out"].append({"name": name, "ms": operation.ms, "why": error.args[0]})
            continue
        lines_by_driver.setdefault(line.driver, {}).setdefault(line.text, []).append(operation)
        assumptions.update(set(line.assumptions))

    texts = {}
    for driver, lines in sorted(lines_by_driver.items()):
        file_name = FILE_PREFIX + driver
        texts[file_name] = _file_text(lines, fixed_times)
        ms = sum(operation.ms for line_operations in lines.values() for operation in line_operations)
        result["rows"].append({"file": file_name, "driver": driver, "problems": len(lines), "ms": ms})
    for assumption, count in sorted(assumptions.items()):
        result["notes"].append(f"in {plural(count, 'line')}: {assumption}")
    return BatchFiles(texts, result)

"""Writes every stage as a numbered file, in which each op has its origins as an MLIR location."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from opblame.analysis.python_lines.show import show_python
from opblame.analysis.results.common_keys import work_ms
from opblame.analysis.results.stages import StageFile, StageIndex
from opblame.analysis.time.projection import place_times
from opblame.analysis.totals import ms_by_line, run_result, timed_result
from opblame.formats.mlir.syntax import quote
from opblame.io.folders import replacing
from opblame.io.outputs import Guard, OutputKind
from opblame.model.capture import Capture
from opblame.model.compilation import GRAPH, SCHEDULE, Line, Listing, Stage
from opblame.model.errors import OpblameError
from opblame.model.python_lines import PYTHON
from opblame.model.text import printable
from opblame.views.python_lines import source_lines

_INDEX_FILE = "index.json"
_MIN_DIGITS = 3
_NUMBERED_FILE = re.compile(r"\d{3,}-[^/]*$")
"""It matches the name of a stage's file, such as `007-cse.mlir`."""
_UNSAFE_CHARACTER = re.compile(r"[^\w.-]", re.ASCII)
_MAX_NAME_LENGTH = 100
_MAX_NODES_IN_LOCATION = 8


def _suffix(stage: Stage, is_mlir: bool) -> str:
    if stage.kind == "asm":
        return "s"
    return "mlir" if is_mlir and stage.kind in ("pass", "phase") else "txt"


def _lists_python(capture: Capture) -> bool:
    """Says whether the lines of Python get a file. It is the last, so that each stage keeps its number."""
    return bool(capture.python_source) and PYTHON not in capture.stages


def _file_names(capture: Capture) -> dict[str, str]:
    """Returns the name of each stage's file."""
    stages = list(capture.stages.values())
    digits = max(_MIN_DIGITS, len(str(len(stages))))
    # Where `graph` and `schedule` are the only phases, they and the passes before them are not MLIR.
    is_mlir = any(stage.kind == "phase" and stage.name not in (GRAPH, SCHEDULE) for stage in stages)
    files = {}
    for number, stage in enumerate(stages):
        name = _UNSAFE_CHARACTER.sub("_", stage.name.removeprefix(f"{number}-"))[:_MAX_NAME_LENGTH]
        files[stage.name] = f"{number:0{digits}}-{name}.{_suffix(stage, is_mlir)}"
    if _lists_python(capture):
        files[PYTHON] = f"{len(stages):0{digits}}-{PYTHON}.txt"
    return files


class _Locations:
    """Spells an op's origin as `loc("node"("file":line:1))`.

    That is the op's node, around the line of the base stage's file that the op came from.
    """

    def __init__(self, capture: Capture, base_file: str) -> None:
        self._capture = capture
        self._base_file = base_file
        self._cache: dict[tuple[object, ...], str] = {}

    def spell(self, line: Line) -> str:
        """Returns the location of the op on a line."""
        key = (line.origins, line.nodes, line.basis)
        if key not in self._cache:
            self._cache[key] = f"loc({self._contents(line)})"
        return self._cache[key]

    def _contents(self, line: Line) -> str:
        places = [f'"{self._base_file}":{origin}:1' for origin in line.origins]
        names = [quote(self._capture.nodes[node].name) for node in line.nodes[:_MAX_NODES_IN_LOCATION]]
        is_simple = len(names) == 1 and len(places) == 1
        parts = [f"{names[0]}({places[0]})"] if is_simple else [*names, *places]
        if line.basis not in ("exact", None):
            return f'fused<"{line.basis}">[{", ".join(parts)}]'
        if len(parts) > 1:
            return f"fused[{', '.join(parts)}]"
        return parts[0] if parts else "unknown"


def _ops_by_last_line(listing: Listing) -> dict[int, int]:
    """Maps the last line of each op to its first, since MLIR wants a location after an op's regions."""
    last_lines = {number: number for number, line in listing if line.op}
    for number, line in listing:
        if line.parent and not line.op:
            last_lines[line.parent] = number
    return {last: first for first, last in last_lines.items()}


def _file_lines(capture: Capture, stage: Stage, base_file: str, ms: dict[int, float]) -> Iterator[str]:
    """Yields the lines of a stage's file. A comment gives a line's time, and the kernel that starts there."""
    listing = capture.listing(stage.name)
    locations = _Locations(capture, base_file)
    code = capture.code if stage.kind == "asm" else None
    kernel_at_line = {kernel.first: kernel.name for kernel in code.kernels} if code else {}
    op_ending_at = _ops_by_last_line(listing) if stage.kind != "source" else {}
    for number, line in listing:
        text = line.text
        if code:
            text = f"{code.addresses[number - 1]:#8x}  {code.encodings[number - 1]:<20}  {text}"
        if number in op_ending_at:
            text += f" {locations.spell(listing[op_ending_at[number]])}"
        comment = f" {ms[number]:.4g} ms" if number in ms else ""
        if number in kernel_at_line:
            comment += f"  <{kernel_at_line[number]}>"
        if comment:
            text += f"  //{comment}"
        yield printable(text) + "\n"


def _write_python(capture: Capture, path: Path) -> StageFile:
    """Writes the lines of Python as `show` prints them."""
    result = show_python(capture)
    lines = source_lines(result["rows"], work_ms(result))
    path.write_text(
        "".join(f"{printable(text).rstrip()}\n" for text, _ in lines), encoding="utf-8", newline="\n"
    )
    return {
        "file": path.name,
        "stage": PYTHON,
        "name": PYTHON,
        "kind": PYTHON,
        "base": None,
        "lines": len(lines),
        "ms": sum(result["basis_ms"].values()),
        "elsewhere_ms": result["elsewhere_ms"],
        "unattributed_ms": result["unattributed_ms"],
    }


def _write_files(capture: Capture, folder: Path) -> StageIndex:
    files = _file_names(capture)
    rows: list[StageFile] = []
    for name, stage in capture.stages.items():
        placed = place_times(capture, name)
        totals = timed_result(capture, ((time.basis, time.ms) for time in placed.times), placed.elsewhere_ms)
        base_file = files.get(stage.base or "", "")
        with (folder / files[name]).open("w", encoding="utf-8", newline="\n") as file:
            file.writelines(_file_lines(capture, stage, base_file, ms_by_line(placed.times)))
        rows.append(
            {
                "file": files[name],
                "stage": name,
                "name": stage.title,
                "kind": stage.kind,
                "base": stage.base,
                "lines": len(capture.listing(name)),
                "ms": sum(totals["basis_ms"].values()),
                "elsewhere_ms": totals["elsewhere_ms"],
                "unattributed_ms": totals["unattributed_ms"],
            }
        )
    if _lists_python(capture):
        rows.append(_write_python(capture, folder / files[PYTHON]))
    index: StageIndex = {**run_result(capture), "rows": rows}
    (folder / _INDEX_FILE).write_text(json.dumps(index, indent=1), encoding="utf-8")
    return index


def _indexed_files(folder: Path) -> set[str]:
    """Returns the names of the files that an earlier call wrote here, according to its index."""
    try:
        index = json.loads((folder / _INDEX_FILE).read_bytes())
        names = {row["file"] for row in index["rows"] if row["stage"] and _NUMBERED_FILE.match(row["file"])}
        if not index["schema_version"]:
            return set()
    except (OSError, ValueError, KeyError, TypeError):
        return set()
    return names | {_INDEX_FILE}


def _files_to_replace(capture: Capture, folder: Path, guard: Guard) -> list[Path]:
    """Returns what an earlier call wrote here. Anything else in the folder is the user's."""
    indexed = _indexed_files(folder)
    present = sorted(folder.iterdir()) if folder.exists() else []
    like_ours = [path for path in present if path.name == _INDEX_FILE or _NUMBERED_FILE.match(path.name)]
    if not guard.force and any(path.name not in indexed for path in like_ours):
        raise OpblameError(
            f"{folder} holds an index or numbered files of its own",
            "name a new folder with -o, or write among them with --force",
        )
    kind = OutputKind("stage", lambda path: path.name in indexed, may_be_pipe=False)
    for name in {*indexed, *_file_names(capture).values(), _INDEX_FILE}:
        guard.check(folder / name, kind)
    return [path for path in present if path.name in indexed]


def write_stages(capture: Capture, folder: Path, guard: Guard) -> StageIndex:
    """Writes the stages and their index into a folder, in place of those from an earlier call."""
    try:
        with replacing(folder, _files_to_replace(capture, folder, guard)) as draft:
            index = _write_files(capture, draft)
    except OSError as error:
        raise OpblameError(
            f"cannot write to {folder}: {error.strerror}", "name another folder with -o"
        ) from error
    return index

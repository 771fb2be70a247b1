"""Writes every stage as a numbered file, each op with its origins as an MLIR location."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from opblame.analysis.results.stages import StageFile, StageIndex
from opblame.analysis.time.projection import place_times
from opblame.analysis.totals import ms_by_line, run_result, timed
from opblame.formats.mlir.syntax import quote
from opblame.io.folders import replacing
from opblame.io.outputs import Guard, OutputKind
from opblame.model.capture import Capture
from opblame.model.compilation import GRAPH, SCHEDULE, Line, Listing, Stage
from opblame.model.errors import OpblameError
from opblame.model.text import printable

_INDEX = "index.json"
_SUFFIXES = {"pass": "mlir", "phase": "mlir", "asm": "s"}
_MOST_NAMES = 8
_NUMBERED = re.compile(r"\d{3,}-[^/]*$")


def _file_name(number: int, stage: Stage, digits: int, is_mlir: bool) -> str:
    name = re.sub(r"[^\w.-]", "_", stage.name.removeprefix(f"{number}-"), flags=re.ASCII)[:100]
    suffix = "txt" if stage.kind != "asm" and not is_mlir else _SUFFIXES.get(stage.kind, "txt")
    return f"{number:0{digits}}-{name}.{suffix}"


class _Locations:
    """`loc("node"("file":line:1))`: the node, around the line of the stage before that the op came from."""

    def __init__(self, capture: Capture, base_file: str) -> None:
        self._capture, self._base_file = capture, base_file
        self._known: dict[tuple[object, ...], str] = {}

    def of(self, line: Line) -> str:
        key = (line.origins, line.nodes, line.basis)
        if key not in self._known:
            places = [f'"{self._base_file}":{origin}:1' for origin in line.origins]
            names = [quote(self._capture.nodes[node].name) for node in line.nodes[:_MOST_NAMES]]
            parts = [f"{names[0]}({places[0]})"] if len(names) == len(places) == 1 else [*names, *places]
            basis = f'<"{line.basis}">' if line.basis not in ("exact", None) else ""
            fused = f"fused{basis}[{', '.join(parts)}]" if basis or len(parts) > 1 else "".join(parts)
            self._known[key] = f"loc({fused or 'unknown'})"
        return self._known[key]


def _last_lines(listing: Listing) -> dict[int, int]:
    """By its last line, each op: MLIR wants a location after an op's regions."""
    last = {number: number for number, line in listing if line.op}
    last |= {line.parent: number for number, line in listing if line.parent and not line.op}
    return {end: number for number, end in last.items()}


def _lines(capture: Capture, stage: Stage, base_file: str, ms: dict[int, float]) -> Iterator[str]:
    listing, locations = capture.listing(stage.name), _Locations(capture, base_file)
    code = capture.code if stage.kind == "asm" else None
    labels = {kernel.first: f"  <{kernel.name}>" for kernel in code.kernels} if code else {}
    ends = _last_lines(listing) if stage.kind != "source" else {}
    for number, line in listing:
        text = f"{code.addresses[number - 1]:#8x}  {code.encodings[number - 1]:<20}  " if code else ""
        text += line.text + (f" {locations.of(listing[ends[number]])}" if number in ends else "")
        remark = (f" {ms[number]:.4g} ms" if number in ms else "") + labels.get(number, "")
        yield printable(f"{text}  //{remark}" if remark else text) + "\n"


def _file_names(capture: Capture) -> dict[str, str]:
    digits = max(3, len(str(len(capture.stages))))
    # Where `graph` and `schedule` are the only phases, they and the passes before them are no MLIR.
    is_mlir = any(
        stage.kind == "phase" and stage.name not in (GRAPH, SCHEDULE) for stage in capture.stages.values()
    )
    return {
        name: _file_name(i, stage, digits, is_mlir) for i, (name, stage) in enumerate(capture.stages.items())
    }


def _write(capture: Capture, folder: Path) -> StageIndex:
    files = _file_names(capture)
    rows: list[StageFile] = []
    for name, stage in capture.stages.items():
        placed = place_times(capture, name)
        sums = timed(capture, ((time.basis, time.ms) for time in placed.times), placed.elsewhere_ms)
        with (folder / files[name]).open("w", encoding="utf-8", newline="\n") as file:
            file.writelines(_lines(capture, stage, files.get(stage.base or "", ""), ms_by_line(placed.times)))
        rows.append(
            {
                "file": files[name],
                "stage": name,
                "name": stage.title,
                "kind": stage.kind,
                "base": stage.base,
                "lines": len(capture.listing(name)),
                "ms": sum(sums["basis_ms"].values()),
                "elsewhere_ms": sums["elsewhere_ms"],
                "unattributed_ms": sums["unattributed_ms"],
            }
        )
    index: StageIndex = {**run_result(capture), "rows": rows}
    (folder / _INDEX).write_text(json.dumps(index, indent=1), encoding="utf-8")
    return index


def _listed_files(folder: Path) -> set[str]:
    """The names of the files that an earlier call wrote here."""
    try:
        index = json.loads((folder / _INDEX).read_bytes())
        listed = {row["file"] for row in index["rows"] if row["stage"] and _NUMBERED.match(row["file"])}
        return listed | {_INDEX} if index["schema_version"] else set()
    except (OSError, ValueError, KeyError, TypeError):
        return set()


def _earlier_files(capture: Capture, folder: Path, guard: Guard) -> list[Path]:
    """What an earlier call wrote here, which is replaced. Anything else in the folder is the user's."""
    listed = _listed_files(folder)
    present = sorted(folder.iterdir()) if folder.exists() else []
    numbered = [path for path in present if path.name == _INDEX or _NUMBERED.match(path.name)]
    if not guard.force and any(path.name not in listed for path in numbered):
        raise OpblameError(
            f"{folder} holds an index or numbered files of its own",
            "name a new folder with -o, or write among them with --force",
        )
    kind = OutputKind("stage", lambda path: path.name in listed, may_be_pipe=False)
    for name in {*listed, *_file_names(capture).values(), _INDEX}:
        guard.check(folder / name, kind)
    return [path for path in present if path.name in listed]


def write_stages(capture: Capture, folder: Path, guard: Guard) -> StageIndex:
    try:
        with replacing(folder, _earlier_files(capture, folder, guard)) as draft:
            index = _write(capture, draft)
    except OSError as error:
        raise OpblameError(
            f"cannot write to {folder}: {error.strerror}", "name another folder with -o"
        ) from error
    return index

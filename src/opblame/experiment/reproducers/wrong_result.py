"""What `check` leaves on disk: chosen tensors, and the reproducer of a wrong result."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from opblame.analysis.accuracy.agreement import compare_arrays
from opblame.analysis.results.base import new_result
from opblame.analysis.results.runs import Dumped, FirstBad, Repro
from opblame.analysis.targets import suggest
from opblame.experiment.cutting.planner import with_their_launches
from opblame.experiment.cutting.slicer import GROWTH, write_script
from opblame.experiment.reproducers.readme import Runs, write_dump_index, write_readme
from opblame.experiment.sides import Side
from opblame.experiment.wrong_node.search import Search
from opblame.io.folders import scratch_folder
from opblame.io.output_folder import DUMP, REPRODUCER, publish
from opblame.io.outputs import Guard
from opblame.model.dtypes import is_narrow
from opblame.model.errors import OpblameError
from opblame.model.setup import Setup
from opblame.runtime.inputs import Array
from opblame.runtime.value_files import write_values

_EXPECTED = "expected.npz"


def _chosen(search: Search, words: Sequence[str]) -> list[str]:
    """A word is a node or a tensor; or else a pattern for those."""
    tensors = [(name, op) for op in search.graph.ops for name in op.outputs if search.slicer.is_tensor(name)]
    chosen = []
    for word in words:
        found = [name for name, op in tensors if word in (name, op.name)]
        found = found or [
            name for name, op in tensors if fnmatchcase(name, word) or fnmatchcase(op.name, word)
        ]
        if not found:
            hint = suggest(word, (op.name for _, op in tensors), "`opblame show MODEL source` lists them")
            raise OpblameError(f"the model has no node or tensor '{word}' outside a loop or branch", hint)
        chosen += found
    return list(dict.fromkeys(chosen))


def _plain(array: Array) -> Array:
    """In a type that an .npy file can hold. float32 holds every value of a narrow one."""
    return array.astype(np.float32) if is_narrow(array.dtype) else array


def write_dump(search: Search, words: Sequence[str], folder: Path, guard: Guard) -> list[Dumped]:
    """With no words, every tensor between launches."""
    dumped: list[Dumped] = []
    with scratch_folder() as draft:
        for batch in search.batches(_chosen(search, words) or search.boundaries):
            expected, actual = search.look(batch)
            for name in batch:
                node = search.node_of(name)
                stem = f"{len(dumped):03}-{re.sub(r'[^A-Za-z0-9]+', '_', node).strip('_')[-80:]}"
                np.save(draft / f"{stem}.npy", _plain(actual[name]))
                np.save(draft / f"{stem}.reference.npy", _plain(expected[name]))
                row = compare_arrays(name, expected[name], actual[name], search.tolerance)
                dumped.append(
                    {**row, "node": node, "file": f"{stem}.npy", "reference_file": f"{stem}.reference.npy"}
                )
        write_dump_index(draft, dumped)
        publish(draft, folder, DUMP, guard)
    return dumped


def _attempt(search: Search, names: set[str], draft: Path, bad: FirstBad) -> tuple[Repro, Runs]:
    request, cut = (
        search.tested.request,
        search.slicer.cut(names, draft, "model", seeded=False, on=search.reference),
    )
    with ExitStack() as stack:
        piece = Side(
            "",
            request.on_file(cut.model, cut.inputs),
            stack.enter_context(scratch_folder()),
            stack,
            passes=False,
        )
        piece.record()
        expected = {f"arr_{index}": array for index, array in enumerate(cut.expected)}
        write_values(draft / _EXPECTED, expected, compressed=True)
        notes = write_script(draft / "run.py", cut, piece.request, piece.session, _EXPECTED)
    pairs = zip(cut.expected, piece.outputs.values(), strict=True)
    rows = (compare_arrays("", expected, actual, search.tolerance) for expected, actual in pairs)
    problem = next((row["problem"] for row in rows if not row["ok"]), None)
    answer: Repro = {
        **new_result([f"{_EXPECTED} has the results of {Setup.parse(search.reference).shareable()}", *notes]),
        "folder": "",
        "files": [],
        "name": bad["node"],
        "nodes": cut.nodes,
        "model_ms": 0.0,
        "piece_ms": 0.0,
        "reproduces": problem is not None,
        "why": f"in the piece, {problem}" if problem else "the piece is right on the reference's inputs",
    }
    return answer, {"run.py": (piece.request.about, piece.request.requirements())}


def write_witness(search: Search, bad: FirstBad, folder: Path, guard: Guard) -> Repro:
    """The piece grows until it is wrong by itself. If it never is, the smallest is kept."""
    names, tried = set(bad["nodes"]), []
    with ExitStack() as stack:
        for layers in GROWTH:
            before = names
            for _ in range(layers):
                names = with_their_launches(search.tested.capture, search.slicer.planner.grown(names))
            if layers and names == before:
                break
            draft = stack.enter_context(scratch_folder())
            tried.append((draft, *_attempt(search, names, draft, bad)))
            if tried[-1][1]["reproduces"]:
                break
        draft, answer, runs = max(tried, key=lambda each: bool(each[1]["reproduces"]))
        answer["folder"] = str(folder)
        write_readme(draft, answer, runs)
        publish(draft, folder, REPRODUCER, guard)
    return answer

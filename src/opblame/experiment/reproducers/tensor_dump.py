"""Saves intermediate tensors of the tested setup and of the reference, for `check --dump`."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from opblame.analysis.results.runs import Dumped
from opblame.analysis.targets import suggest
from opblame.experiment.wrong_node.probe import Probe, Values
from opblame.formats.markdown import escaped
from opblame.io.folders import scratch_folder
from opblame.io.output_folder import DUMP, README, publish
from opblame.io.outputs import Guard
from opblame.model.dtypes import is_narrow
from opblame.model.errors import OpblameError
from opblame.runtime.inputs import Array

_MAX_NAME_CHARACTERS = 80
"""A file's name keeps this much of the end of its node's name."""


def write_dump(probe: Probe, words: Sequence[str], folder: Path, guard: Guard) -> list[Dumped]:
    """Saves the tensors that `words` name. With no words, it saves every tensor between launches."""
    tensors = _named_tensors(probe, words) or probe.tensors_between_launches
    dumped: list[Dumped] = []
    with scratch_folder() as draft:
        for batch in probe.batches(tensors):
            values = probe.compute(batch)
            for tensor in batch:
                dumped.append(_save_tensor(probe, tensor, values, draft, number=len(dumped)))
        _write_index(draft, dumped)
        publish(draft, folder, DUMP, guard)
    return dumped


def _named_tensors(probe: Probe, words: Sequence[str]) -> list[str]:
    """Returns the tensors that the words name. A word is a node or a tensor, or else a pattern for those."""
    results = [
        (tensor, op.name) for op in probe.graph.ops for tensor in op.outputs if probe.slicer.is_tensor(tensor)
    ]
    named = []
    for word in words:
        matches = [tensor for tensor, node in results if word in (tensor, node)]
        if not matches:
            matches = [
                tensor for tensor, node in results if fnmatchcase(tensor, word) or fnmatchcase(node, word)
            ]
        if not matches:
            hint = suggest(word, (node for _, node in results), "`opblame show MODEL source` lists them")
            raise OpblameError(f"the model has no node or tensor '{word}' outside a loop or branch", hint)
        named += matches
    return list(dict.fromkeys(named))


def _save_tensor(probe: Probe, tensor: str, values: Values, folder: Path, number: int) -> Dumped:
    node = probe.node_of(tensor)
    safe_name = re.sub(r"[^A-Za-z0-9]+", "_", node).strip("_")[-_MAX_NAME_CHARACTERS:]
    file = f"{number:03}-{safe_name}.npy"
    reference_file = f"{number:03}-{safe_name}.reference.npy"
    np.save(folder / file, _storable(values.actual[tensor]))
    np.save(folder / reference_file, _storable(values.expected[tensor]))
    return {**probe.compare(tensor, values), "node": node, "file": file, "reference_file": reference_file}


def _storable(array: Array) -> Array:
    """Returns the array in a type that an .npy file can hold. float32 holds every value of a narrow one."""
    return array.astype(np.float32) if is_narrow(array.dtype) else array


def _write_index(folder: Path, dumped: Sequence[Dumped]) -> None:
    lines = ["| Node | Tensor | Tested | Reference | Largest error |", "|---|---|---|---|--:|"]
    for row in dumped:
        error = row["problem"] if row["max_error"] is None else f"{row['max_error']:.2g}"
        cells = [
            escaped(row["node"]),
            escaped(row["name"]),
            f"`{row['file']}`",
            f"`{row['reference_file']}`",
            escaped(error or ""),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    (folder / README).write_text("\n".join([*lines, ""]), encoding="utf-8")

"""Writes a copy of a model for a runtime to load, in which every node has the name that opblame uses."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import onnx

from opblame.formats.onnx.loading import external_files, in_source_order, load_light, parse, restore_weights

_MAX_INLINE_BYTES = 1 << 30


def write_copy(content: Path, shown: Path, names: Sequence[str] | None, folder: Path) -> Path:
    """Writes the model with these node names into the new `folder`, and returns the file.

    Its external data is linked or copied along, because a runtime reads none from outside the model's folder.
    """
    model = parse(content, shown)
    for node, name in zip(in_source_order(model.graph), names or (), strict=False):
        node.name = name
    folder.mkdir()
    for data in external_files(model, shown):
        _link_or_copy(data, folder / data.relative_to(shown.parent))
    path = folder / "opblame-copy.onnx"
    path.write_bytes(model.SerializeToString())
    return path


def write_with_weights(content: Path, shown: Path, names: Sequence[str], target: Path) -> None:
    """Writes the model with these node names and weights of its own, for tools that refuse linked files."""
    model = load_light(content, shown)
    restore_weights(model, content, shown)
    for node, name in zip(in_source_order(model.graph), names, strict=False):
        node.name = name
    is_large = sum(len(tensor.raw_data) for tensor in model.graph.initializer) > _MAX_INLINE_BYTES
    onnx.save(model, target, save_as_external_data=is_large, location=f"{target.name}.data")


def _link_or_copy(file: Path, target: Path) -> None:
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            target.hardlink_to(file.resolve())
        except OSError:
            shutil.copyfile(file, target)

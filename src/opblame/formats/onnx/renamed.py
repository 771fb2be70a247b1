"""Writes a copy of a model for a runtime to load, in which every node has the name that opblame uses."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import onnx

from opblame.formats.onnx.loading import (
    external_files,
    in_source_order,
    load_light,
    locate_data_without_links,
    parse,
    restore_weights,
)

_MAX_INLINE_BYTES = 1 << 30


class ModelCopy(NamedTuple):
    """This is a model's file, as a runtime is to load it."""

    path: Path
    data_folder: Path | None = None
    """Its external data is in this folder, if not beside it."""


def write_copy(
    content: Path, shown: Path, names: Sequence[str] | None, folder: Path, *, may_leave_data: bool = False
) -> ModelCopy:
    """Writes the model with these node names into the new `folder`.

    Its external data is linked along, because a runtime reads none from outside the model's folder. Where
    that fails, as between two disks, the data is copied unless it may be left where it is.
    """
    model = parse(content, shown)
    for node, name in zip(in_source_order(model.graph), names or (), strict=False):
        node.name = name
    folder.mkdir()
    data_folder = None
    for data in external_files(model, shown):
        target = folder / data.relative_to(shown.parent)
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            target.hardlink_to(data.resolve())
        except FileExistsError:
            continue
        except OSError:
            if may_leave_data:
                data_folder = locate_data_without_links(model, shown)
                break
            shutil.copyfile(data, target)
    path = folder / "opblame-copy.onnx"
    path.write_bytes(model.SerializeToString())
    return ModelCopy(path, data_folder)


def write_with_weights(content: Path, shown: Path, names: Sequence[str], target: Path) -> None:
    """Writes the model with these node names and weights of its own, for tools that refuse linked files."""
    model = load_light(content, shown)
    restore_weights(model, content, shown)
    for node, name in zip(in_source_order(model.graph), names, strict=False):
        node.name = name
    is_large = sum(len(tensor.raw_data) for tensor in model.graph.initializer) > _MAX_INLINE_BYTES
    onnx.save(model, target, save_as_external_data=is_large, location=f"{target.name}.data")

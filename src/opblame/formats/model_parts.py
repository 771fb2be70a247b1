"""Lists the files that make up a model."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from opblame.formats.model_formats import model_content, peek_format, saved_model_folder
from opblame.formats.python_function import python_function
from opblame.io.folders import scratch_folder
from opblame.io.outputs import Guard


def ir_weights(model: Path) -> Path:
    """Returns the `.bin` file that has the weights of a model in OpenVINO's IR."""
    unpacked_name = model.name.removesuffix(".gz").removesuffix(".zst")
    return model.with_name(unpacked_name).with_suffix(".bin")


def weight_files(model: Path) -> list[Path]:
    """Returns the separate files from which a model reads its weights."""
    if folder := saved_model_folder(model):
        return sorted([*folder.glob("variables/*"), *folder.glob("assets/*")])
    kind = peek_format(model)
    if kind == "openvino":
        return [ir_weights(model)]
    if kind != "onnx":
        return []
    from opblame.formats.onnx.loading import external_files, parse  # onnx is slow to import.

    with scratch_folder() as folder:
        return external_files(parse(model_content(model, folder), model), model)


def parts_of_model(model: Path) -> list[Path]:
    """Returns all the files of a model: those of its graph, and those of its weights."""
    if function := python_function(model):
        return [function.file]
    folder = saved_model_folder(model)
    graph_files = sorted(folder.glob("*.pb")) if folder else [model]
    return [*graph_files, *weight_files(model)]


def guard_with_models(files: Sequence[Path], models: Sequence[Path], force: bool = False) -> Guard:
    """Returns the guard of a command that reads `files`, and `models` with all their weights."""
    finders = tuple(partial(parts_of_model, model) for model in models)
    return Guard(files=tuple(files), finders=finders, force=force)

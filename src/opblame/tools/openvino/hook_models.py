"""Describes the models that a user's program compiles, for a replay. It is a part of `hook.py`."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import openvino as ov

if TYPE_CHECKING:
    from opblame.runtime.hook import kept_files
    from opblame.runtime.hook.recorder import Model, Recorder
else:
    from _opblame_hook import kept_files

_SHORT_KEYS = {"INFERENCE_NUM_THREADS": "threads", "NUM_STREAMS": "streams"}
_UNREPLAYED_PROPERTIES = (
    "PERF_COUNT",
    "CACHE_",
    "ENABLE_MMAP",
    "LOG_LEVEL",
    "WEIGHTS_PATH",
    "DEVICE_PROPERTIES",
)
_READABLE_SUFFIXES = (".xml", ".onnx")
_MAX_REMEMBERED_FILES = 256
_HASHED_BYTES = 1 << 20
"""Two models with the same XML are told apart by this much of their weights."""


def _fingerprint(model: Any) -> int:
    """Returns a number that changes when a model's layers, edges or ports do. No other model has it."""
    layers = tuple(
        (op.get_instance_id(), *[source.get_node().get_instance_id() for source in op.input_values()])
        for op in model.get_ordered_ops()
    )
    return hash((layers, tuple(map(repr, (*model.inputs, *model.outputs)))))


def _first_input_id(model: Any) -> int:
    return next((int(parameter.get_instance_id()) for parameter in model.get_parameters()), -1)


def _property_name(key: Any) -> str:
    return str(key if isinstance(key, str) else key())


def _property_text(value: Any) -> str:
    if isinstance(value, bool):
        return "YES" if value else "NO"
    if isinstance(value, ov.Type):
        return str(value.get_type_name())
    if hasattr(value, "to_integer"):
        return str(value.to_integer())
    if isinstance(value, (set, frozenset)):
        return " ".join(sorted(map(_property_text, value)))
    return str(getattr(value, "name", value))


def _compile_options(compiled: Any, device: Any, config: dict[str, Any]) -> list[tuple[str, str]]:
    """Returns the device, and the properties that the program has set, as the options of a setup."""
    if not isinstance(device, str) or device.startswith("AUTO"):
        device = compiled.get_property("EXECUTION_DEVICES")[0].strip("()")
    options = [] if device == "CPU" else [("device", device)]
    for name, value in config.items():
        if name.startswith(_UNREPLAYED_PROPERTIES):
            continue
        try:
            text = _property_text(compiled.get_property(name))
        except (RuntimeError, TypeError):
            text = _property_text(value)
        is_count = text.isdecimal() and text != "0"
        options.append((_SHORT_KEYS.get(name, name) if is_count else name, text))
    if any(port.partial_shape.is_dynamic for port in compiled.inputs):
        options.append(("shapes", "dynamic"))
    return options


class Models:
    """Knows which file each model was read from, and what each `Core` has been told."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._unchanged: dict[int, tuple[Path, list[int]]] = {}
        """A model that still has this fingerprint is the one in that file, if that has its stamp."""
        self._names: dict[int, str] = {}
        """A model that has the input layer of this id was read from a file of that name."""
        self._properties: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()
        self._libraries: WeakKeyDictionary[Any, list[str]] = WeakKeyDictionary()

    def on_read(self, result: Any, core: Any, model: Any, weights: Any = None, *_: Any, **__: Any) -> None:
        """Notes the file of a model, so that it need not be saved if the program leaves it as it is."""
        if not isinstance(model, (str, os.PathLike)):
            return
        path = Path(model).absolute()
        if len(self._names) >= _MAX_REMEMBERED_FILES:
            self._names.clear()
            self._unchanged.clear()
        self._names[_first_input_id(result)] = path.name
        has_own_weights = weights is None or (
            isinstance(weights, (str, os.PathLike)) and Path(weights).absolute() == path.with_suffix(".bin")
        )
        if has_own_weights and path.suffix in _READABLE_SUFFIXES:
            self._unchanged[_fingerprint(result)] = path, kept_files.file_stamp(path)

    def on_property(self, _: None, core: Any, *args: Any, **kwargs: Any) -> None:
        """Takes in the properties, which come as a dictionary or as one pair, perhaps after a device."""
        for argument in (*args, *kwargs.values()):
            if isinstance(argument, (dict, tuple)):
                pairs = argument.items() if isinstance(argument, dict) else [argument]
                self._properties.setdefault(core, {}).update({_property_name(k): v for k, v in pairs})

    def on_extension(self, _: None, core: Any, *args: Any, **kwargs: Any) -> None:
        """Takes in a library of custom ops."""
        for argument in (*args, *kwargs.values()):
            if isinstance(argument, (str, os.PathLike)):
                self._libraries.setdefault(core, []).append(str(Path(argument).absolute()))

    def compiled(self, compiled: Any, core: Any, model: Any, device: Any, config: Any, weights: Any) -> Model:
        """Returns the model that a call of `compile_model` has made."""
        given = {_property_name(key): value for key, value in (config or {}).items()}
        options = _compile_options(compiled, device, {**self._properties.get(core, {}), **given})
        options += [("library", library) for library in self._libraries.get(core, ())]
        if isinstance(model, (str, os.PathLike)):
            path = Path(model).absolute()
            if path.suffix in _READABLE_SUFFIXES:
                return self._of_file(path, options)
            return self._of_copy(core.read_model(model), path.name, options)
        if isinstance(model, bytes):
            model = core.read_model(model) if weights is None else core.read_model(model, weights)
        elif not isinstance(model, ov.Model):  # `openvino.compile_model` has taken off its wrapper.
            model = ov.Model(model)
        file, stamp = self._unchanged.get(_fingerprint(model), (None, None))
        if file and file.exists() and kept_files.file_stamp(file) == stamp:
            return self._of_file(file, options)
        return self._of_copy(
            model, self._names.get(_first_input_id(model), model.get_friendly_name()), options
        )

    def without_source(self, ports: Any) -> Model:
        """Returns a model whose calls can be logged, but that was not seen to be compiled."""
        description = {
            "backend": "openvino",
            "name": "imported model",
            "problem": "the program imported it compiled, and only a model that it compiles can be replayed",
        }
        return self._recorder.model(ov, list(map(repr, ports)), lambda key: description)

    def _of_file(self, path: Path, options: list[tuple[str, str]]) -> Model:
        paths = [path]
        if path.suffix == ".xml" and path.with_suffix(".bin").exists():
            paths.append(path.with_suffix(".bin"))

        def describe(key: str) -> dict[str, Any]:
            files = [self._recorder.kept.describe_file(each, key) for each in paths]
            return {"backend": "openvino", "name": path.name, "options": options, "files": files}

        stamps = list(map(kept_files.file_stamp, paths))
        return self._recorder.model(ov, (str(path.resolve()), stamps, options), describe)

    def _of_copy(self, model: Any, name: str, options: list[tuple[str, str]]) -> Model:
        """Saves a model that the program has made or changed in its memory."""
        kept = self._recorder.kept
        description: dict[str, Any] = {"backend": "openvino", "name": name, "options": options}
        drafts = [kept.draft("model.xml"), kept.draft("model.bin")]
        try:
            constants = [op for op in model.get_ops() if op.get_type_name() == "Constant"]
            kept.check_room(sum(constant.get_byte_size() for constant in constants))
            ov.serialize(model, *map(str, drafts))
        except (RuntimeError, kept_files.NoRoom):
            problem = "the program made it in its memory, and it could not be saved"
            return self._recorder.model(ov, (name, options), lambda key: {**description, "problem": problem})

        def describe(key: str) -> dict[str, Any]:
            copies = [draft.replace(kept.folder / f"{key}{draft.suffix}") for draft in drafts]
            return {**description, "files": list(map(kept_files.describe_own_file, copies))}

        with drafts[1].open("rb") as weights:
            content = hashlib.sha256(drafts[0].read_bytes() + weights.read(_HASHED_BYTES)).hexdigest()
        logged = self._recorder.model(ov, (content, options), describe)
        for draft in drafts:
            draft.unlink(missing_ok=True)
        return logged

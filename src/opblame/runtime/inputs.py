"""Makes the arrays that a model is run on: the user's, those of another run, or seeded ones."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opblame.formats.model_formats import sha256
from opblame.model.dtypes import (
    as_sequence,
    dtype_named,
    is_integral,
    is_narrow,
    is_sequence,
    is_text,
    type_name,
)
from opblame.model.errors import OpblameError
from opblame.model.tensors import TensorSpec, shape_text
from opblame.runtime.arrays import untagged
from opblame.runtime.decoder_inputs import Step, not_a_decoder, step_inputs
from opblame.runtime.hook.decoder_names import STATE_PREFIX
from opblame.runtime.input_shapes import Shape, resolve_shapes
from opblame.runtime.seeded_inputs import seeded_input
from opblame.runtime.value_files import read_user_arrays

Array = NDArray[Any]

_ELEMENT_KEY = re.compile(r"(?P<sequence>.*)\[(?P<index>\d*)\]")
"""In an .npz file, `x[0]` is an element of the sequence `x`, and `x[]` stands for all of it."""
_REAL_KINDS = "biuf"
"""These are numpy's `dtype.kind` of booleans, signed and unsigned integers, and floats."""


@dataclass(frozen=True)
class InputRequest:
    """Says where the inputs of a run come from. An input that nothing here gives is seeded."""

    shapes: Mapping[str, Shape] = field(default_factory=dict)
    """Each key names an input or a symbolic dimension."""
    file: Path | None = None
    seed: int = 0
    shared: Mapping[str, Array] | None = None
    """These are another run's inputs. They take the place of the shapes and the file."""
    step: Step | None = None
    """A decoder is to make this step. Two decoders then share only their tokens, and seed equal caches."""

    def describe(self) -> str:
        """Identifies the inputs for a capture, which holds no values."""
        source = f"sha256 {sha256(self.file)}" if self.file else f"seed {self.seed}"
        return f"{source}, {self.step}" if self.step else source

    def words(self, file: object = None) -> list[str]:
        """Returns the options of a command line that give these inputs, with `file` for their own."""
        words = []
        for name, sizes in self.shapes.items():
            words += ["--shape", f"{name}={'x'.join(map(str, sizes))}"]
        if self.step:
            words += str(self.step).split()
        if file:
            words += ["--inputs", str(file)]
        return words


def make_inputs(
    specs: Sequence[TensorSpec],
    request: InputRequest,
    *,
    state: Sequence[TensorSpec] = (),
    makes_cache: bool = False,
) -> dict[str, Array]:
    """Returns a value for each of the model's inputs, in their order.

    Values for the variables in `state` follow, if the request sets them. `makes_cache` says that the model
    returns a KV cache.
    """
    if request.shared is None or request.step:
        given = _read_inputs(request.file, [*specs, *state]) if request.file else {}
        if _has_state(given) or (request.step and request.step.context):
            specs = [*specs, *state]
        if request.step:
            makes_cache = makes_cache or bool(state)
            made = step_inputs(specs, request.step, request.shapes, request.seed, makes_cache=makes_cache)
            _check_fit_step(given, made, request)
            given = made | _shared_tokens(specs, made, request.shared or {}) | given
        shapes = _input_shapes(specs, request.shapes, given)
    else:
        if _has_state(request.shared):
            specs = [*specs, *state]
        try:
            given = _adapt_shared_inputs(specs, request.shared)
            shapes = _input_shapes(specs, {}, given)
        except OpblameError as error:
            raise OpblameError(
                f"the two sides cannot share their inputs: {error.message}",
                "give --shape or --inputs that fit both; or `record` each with its own, and `diff` the two",
            ) from error

    random = np.random.default_rng(request.seed)
    inputs = {}
    for spec in specs:
        if spec.name in given:
            inputs[spec.name] = given[spec.name]
        else:
            inputs[spec.name] = seeded_input(spec, shapes[spec.name], random)
    return inputs


def _shared_tokens(
    specs: Sequence[TensorSpec], made: Mapping[str, Array], shared: Mapping[str, Array]
) -> dict[str, Array]:
    """Returns the other decoder's integers. A seed alone gives other ids if a vocabulary's size is hidden."""
    tokens = {}
    for spec in specs:
        own = made.get(spec.name)
        other = shared.get(spec.name)
        if own is None or other is None or own.shape != other.shape:
            continue
        if is_integral(own.dtype) and is_integral(other.dtype):
            tokens[spec.name] = _adapt_shared_input(spec, spec.name, other)
    return tokens


def _has_state(inputs: Mapping[str, Array]) -> bool:
    return any(name.startswith(STATE_PREFIX) for name in inputs)


def _check_fit_step(given: Mapping[str, Array], made: Mapping[str, Array], request: InputRequest) -> None:
    """Raises if `--shape` or `--inputs` gives an input another shape than the decoder's step does."""
    shapes = {**request.shapes, **{name: array.shape for name, array in given.items()}}
    for name, array in made.items():
        if shapes.get(name, array.shape) != array.shape:
            raise OpblameError(
                f"input '{name}' is given as {shape_text(shapes[name])}, and {request.step} makes it "
                f"{shape_text(array.shape)}",
                "leave one of the two out",
            )


def replaced_inputs(own: Mapping[str, Array], request: InputRequest) -> dict[str, Array]:
    """Returns the values that are to replace some of the inputs that a model brings along.

    An input that is given another shape repeats its own values, so that ids and masks stay valid.
    """
    if request.step:
        raise not_a_decoder(request.step, "a function of Python makes its model's cache itself")
    specs = [TensorSpec(name, array.dtype.name, None) for name, array in own.items()]
    if request.shared is not None:
        return _adapt_shared_inputs(specs, request.shared)
    given = _read_inputs(request.file, specs) if request.file else {}
    for name, shape in request.shapes.items():
        if name not in own:
            raise OpblameError(
                f"--shape names '{name}', which is no input", f"the inputs are: {', '.join(own)}"
            )
        if name in given:
            raise OpblameError(f"both --shape and --inputs give '{name}'", "leave one out")
        given[name] = np.resize(own[name], shape)
    return given


def describe_inputs(inputs: Mapping[str, Array]) -> dict[str, str]:
    """Returns the dtype and the shape of each input as text."""
    return {name: f"{type_name(array)}{shape_text(array.shape)}" for name, array in inputs.items()}


def _read_inputs(path: Path, specs: Sequence[TensorSpec]) -> dict[str, Array]:
    """Reads the user's file, and casts each array to the dtype of its input.

    A sequence `x` is given as `x[0]`, `x[1]` and so on, or as one array whose first axis counts them.
    """
    specs_by_name = {spec.name: spec for spec in specs}
    given = {}
    sequences: dict[str, dict[int, Array]] = {}
    for key, array in read_user_arrays(path).items():
        element = None if key in specs_by_name else _ELEMENT_KEY.fullmatch(key)
        spec = specs_by_name.get(element["sequence"] if element else key)
        if spec is None or (element and not spec.is_sequence):
            raise OpblameError(
                f"{path} holds '{key}', which is not an input", f"the inputs are: {', '.join(specs_by_name)}"
            )
        array = _cast(array, dtype_named(spec.dtype), f"{path}: '{key}'")
        if element and element["index"]:
            sequences.setdefault(spec.name, {})[int(element["index"])] = array
        elif spec.is_sequence:
            sequences[spec.name] = {index: np.asarray(row) for index, row in enumerate(np.atleast_1d(array))}
        else:
            given[key] = array
    for name, elements in sequences.items():
        given[name] = as_sequence([elements[index] for index in sorted(elements)])
    return given


def _input_shapes(
    specs: Sequence[TensorSpec], shape_options: Mapping[str, Shape], given: Mapping[str, Array]
) -> dict[str, Shape]:
    """Returns each input's shape. A given sequence is left out, since its elements may differ in shape."""
    given_sequences = {name for name, array in given.items() if is_sequence(array)}
    array_shapes = {name: array.shape for name, array in given.items() if name not in given_sequences}
    other_specs = [spec for spec in specs if spec.name not in given_sequences]
    return resolve_shapes(other_specs, shape_options, array_shapes)


def _adapt_shared_inputs(specs: Sequence[TensorSpec], shared: Mapping[str, Array]) -> dict[str, Array]:
    """Returns another model's inputs under this model's names and dtypes.

    They are matched by name. If each model has as many inputs that the other lacks, those go by position.
    """
    specs_by_name = {spec.name: spec for spec in specs}
    only_in_other = [name for name in shared if name not in specs_by_name]
    only_in_this = [name for name in specs_by_name if name not in shared]
    if only_in_other and only_in_this and len(only_in_other) != len(only_in_this):
        raise OpblameError(
            f"this model takes {', '.join(specs_by_name)}, but the other takes {', '.join(shared)}"
        )
    renamed = dict(zip(only_in_other, only_in_this, strict=False))

    given = {}
    for other_name, array in shared.items():
        spec = specs_by_name.get(renamed.get(other_name, other_name))
        if spec is not None:
            given[spec.name] = _adapt_shared_input(spec, other_name, array)
    return given


def _adapt_shared_input(spec: TensorSpec, other_name: str, array: Array) -> Array:
    if spec.is_sequence and is_sequence(array):
        return array
    dtype = dtype_named(spec.dtype)
    if is_integral(dtype) != is_integral(array.dtype):
        raise OpblameError(f"input '{spec.name}' is {dtype}, and the other's is {array.dtype}")
    cast = _cast(array, dtype, f"the other's input '{other_name}'")
    if spec.index_limit and array.size and array.max() >= spec.index_limit:
        raise OpblameError(
            f"input '{spec.name}' indexes a table of {spec.index_limit} rows, "
            f"but the other's input holds the index {array.max()}"
        )
    return cast


def _cast(array: Array, dtype: np.dtype[Any], where: str) -> Array:
    """Returns the array in the model's dtype, or raises. `where` names the array in the error."""
    array = np.asarray(untagged(array))
    if array.dtype == dtype:
        return array
    if array.dtype.kind == "V" and not is_narrow(array.dtype):
        return _view_raw_bytes(array, dtype, where)
    if is_text(dtype) and is_text(array.dtype):
        is_bytes = array.dtype.kind == "S"
        return np.char.decode(array, errors="replace") if is_bytes else array
    if not is_text(dtype):
        cast = _cast_numbers(array, dtype)
        if cast is not None:
            return cast
    wanted = "str" if is_text(dtype) else dtype.name
    raise OpblameError(f"{where} is {type_name(array)}, and the model takes {wanted}", f"save it as {wanted}")


def _view_raw_bytes(array: Array, dtype: np.dtype[Any], where: str) -> Array:
    """Gives a narrow type back to an array, which numpy saves as raw bytes."""
    if is_narrow(dtype) and dtype.itemsize == array.dtype.itemsize:
        return array.view(dtype)
    raise OpblameError(
        f"{where} is raw bytes, {array.dtype.itemsize} to a value, and the model takes {dtype.name}",
        "save it as float32",
    )


def _cast_numbers(array: Array, dtype: np.dtype[Any]) -> Array | None:
    """Returns None if the cast is not allowed: floats may be rounded, but integers must not change."""
    is_number = array.dtype.kind in _REAL_KINDS or is_narrow(array.dtype) or array.dtype.kind == dtype.kind
    if not is_number:
        return None
    with np.errstate(all="ignore"):
        widened = array.astype(float) if is_narrow(array.dtype) else array
        cast = widened.astype(dtype)
    if is_integral(dtype):
        comparable = cast.astype(int) if is_narrow(dtype) else cast
        if not np.array_equal(comparable, array):
            return None
    return cast

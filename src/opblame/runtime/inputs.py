"""The arrays that a model is run on: the user's, or seeded ones that are valid for it."""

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
    is_narrow,
    is_sequence,
    is_text,
    is_whole,
    type_name,
)
from opblame.model.errors import OpblameError
from opblame.model.tensors import TensorSpec, shape_text
from opblame.runtime.arrays import bits_of, untagged
from opblame.runtime.value_files import read_user_arrays

Array = NDArray[Any]
Shape = tuple[int, ...]

_SEEDED_ELEMENTS = 2
"""Of a sequence."""


@dataclass(frozen=True)
class InputRequest:
    shapes: Mapping[str, Shape] = field(default_factory=dict)
    """By the name of an input, or of a symbolic dimension."""
    file: Path | None = None
    seed: int = 0
    shared: Mapping[str, Array] | None = None
    """Another run's inputs. They take the place of the shapes and the file."""

    def describe(self) -> str:
        return f"sha256 {sha256(self.file)}" if self.file else f"seed {self.seed}"


def make_inputs(specs: Sequence[TensorSpec], request: InputRequest) -> dict[str, Array]:
    if request.shared is not None:
        given, shapes = _share(specs, request.shared)
    else:
        given = _load(request.file, specs) if request.file else {}
        shapes = _other_shapes(specs, request.shapes, given)
    random = np.random.default_rng(request.seed)
    inputs = {}
    for spec in specs:
        if spec.name in given:
            inputs[spec.name] = given[spec.name]
        elif spec.is_sequence:
            elements = [_seeded(spec, shapes[spec.name], random) for _ in range(_SEEDED_ELEMENTS)]
            inputs[spec.name] = as_sequence(elements)
        else:
            inputs[spec.name] = _seeded(spec, shapes[spec.name], random)
    return inputs


def describe_inputs(inputs: Mapping[str, Array]) -> dict[str, str]:
    return {name: f"{type_name(array)}{shape_text(array.shape)}" for name, array in inputs.items()}


def _load(path: Path, specs: Sequence[TensorSpec]) -> dict[str, Array]:
    """A sequence `x` is given as `x[0]`, `x[1]` and so on, or as one array whose first axis counts them."""
    by_name, given = {spec.name: spec for spec in specs}, {}
    elements: dict[str, dict[int, Array]] = {}
    for key, array in read_user_arrays(path).items():
        element = None if key in by_name else re.fullmatch(r"(.*)\[(\d*)\]", key)
        spec = by_name.get(element[1] if element else key)
        if spec is None or (element and not spec.is_sequence):
            raise OpblameError(
                f"{path} holds '{key}', which is not an input", f"the inputs are: {', '.join(by_name)}"
            )
        array = _cast(array, dtype_named(spec.dtype), f"{path}: '{key}'")
        if element and element[2]:
            elements.setdefault(spec.name, {})[int(element[2])] = array
        elif spec.is_sequence:
            elements[spec.name] = dict(enumerate(map(np.asarray, np.atleast_1d(array))))
        else:
            given[key] = array
    for name, found in elements.items():
        given[name] = as_sequence([found[index] for index in sorted(found)])
    return given


def _other_shapes(
    specs: Sequence[TensorSpec], asked: Mapping[str, Shape], given: Mapping[str, Array]
) -> dict[str, Shape]:
    """A sequence that is given is left out, since its elements need not have one shape."""
    tensors = {name: array.shape for name, array in given.items() if not is_sequence(array)}
    return _resolve_shapes(
        [spec for spec in specs if spec.name in tensors or spec.name not in given], asked, tensors
    )


def _share(
    specs: Sequence[TensorSpec], shared: Mapping[str, Array]
) -> tuple[dict[str, Array], dict[str, Shape]]:
    """By name; or by position, for the same number of inputs under other names."""
    own = {spec.name: spec for spec in specs}
    unknown, unfed = (
        [name for name in shared if name not in own],
        [name for name in own if name not in shared],
    )
    try:
        if unknown and unfed and len(unknown) != len(unfed):
            raise OpblameError(f"it takes {', '.join(own)}, and the other {', '.join(shared)}")
        renamed = dict(zip(unknown, unfed, strict=False))
        given = {}
        for name, array in shared.items():
            if (spec := own.get(renamed.get(name, name))) is None:
                continue
            if spec.is_sequence and is_sequence(array):
                given[spec.name] = array
                continue
            dtype = dtype_named(spec.dtype)
            if is_whole(dtype) != is_whole(array.dtype):
                raise OpblameError(f"input '{spec.name}' is {dtype}, and the other's is {array.dtype}")
            given[spec.name] = _cast(array, dtype, f"the other's input '{name}'")
            if spec.index_limit is not None and array.size and array.max() >= spec.index_limit:
                raise OpblameError(
                    f"input '{spec.name}' indexes a table of {spec.index_limit}, and goes up to {array.max()}"
                )
        return given, _other_shapes(specs, {}, given)
    except OpblameError as error:
        raise OpblameError(
            f"the two sides cannot share their inputs: {error.message}",
            "give --shape or --inputs that fit both; or `record` each with its own, and `diff` the two",
        ) from error


def _cast(array: Array, dtype: np.dtype[Any], where: str) -> Array:
    """Floats may be rounded; whole numbers must come through unchanged."""
    array = np.asarray(untagged(array))
    if array.dtype == dtype:
        return array
    if array.dtype.kind == "V" and not is_narrow(array.dtype):  # That is how numpy saves a narrow type.
        if is_narrow(dtype) and dtype.itemsize == array.dtype.itemsize:
            return array.view(dtype)
        raise OpblameError(
            f"{where} is raw bytes, {array.dtype.itemsize} to a value, and the model takes {dtype.name}",
            "save it as float32",
        )
    if is_text(dtype) and is_text(array.dtype):
        return np.char.decode(array, errors="replace") if array.dtype.kind == "S" else array
    is_number = array.dtype.kind in "biuf" or is_narrow(array.dtype) or array.dtype.kind == dtype.kind
    if is_number and not is_text(dtype):
        with np.errstate(all="ignore"):
            cast = (array.astype(float) if is_narrow(array.dtype) else array).astype(dtype)
        if not is_whole(dtype) or np.array_equal(cast.astype(int) if is_narrow(dtype) else cast, array):
            return cast
    wanted = "str" if is_text(dtype) else dtype.name
    raise OpblameError(f"{where} is {type_name(array)}, and the model takes {wanted}", f"save it as {wanted}")


def _resolve_shapes(
    specs: Sequence[TensorSpec], asked: Mapping[str, Shape], given: Mapping[str, Shape]
) -> dict[str, Shape]:
    by_name = {spec.name: spec for spec in specs}
    symbols = dict.fromkeys(size for spec in specs for size in spec.shape or () if isinstance(size, str))
    sizes: dict[str, int] = {}
    shapes: dict[str, Shape] = {}

    def bind(symbol: str, size: int) -> None:
        if symbol != "?" and sizes.setdefault(symbol, size) != size:
            raise OpblameError(
                f"dimension '{symbol}' is given as both {sizes[symbol]} and {size}", "give it one size"
            )

    for name, shape in (*asked.items(), *given.items()):
        if name in by_name:
            _check_fits(by_name[name], shape, shapes.setdefault(name, shape))
            for declared, size in zip(by_name[name].shape or (), shape, strict=False):
                if isinstance(declared, str):
                    bind(declared, size)
        elif name in symbols and len(shape) == 1:
            bind(name, shape[0])
        elif name in symbols:
            raise OpblameError(f"--shape: '{name}' is one dimension", f"give one number: --shape {name}=1")
        else:
            known = f"inputs: {', '.join(by_name) or 'none'}; dimensions: {', '.join(symbols) or 'none'}"
            raise OpblameError(f"--shape: the model has no input or dimension '{name}'", known)
    return {spec.name: shapes[spec.name] if spec.name in shapes else _filled(spec, sizes) for spec in specs}


def _check_fits(spec: TensorSpec, shape: Shape, earlier: Shape) -> None:
    declared = shape if spec.shape is None else spec.shape
    fixed_differ = any(isinstance(a, int) and a != b for a, b in zip(declared, shape, strict=False))
    if len(declared) != len(shape) or fixed_differ:
        raise OpblameError(
            f"input '{spec.name}' is {shape_text(declared)}, which {shape_text(shape)} does not fit",
            "keep its rank and its fixed sizes",
        )
    if shape != earlier:
        raise OpblameError(
            f"input '{spec.name}' is {shape_text(earlier)} in --shape and {shape_text(shape)} in --inputs",
            "leave out --shape",
        )


def _filled(spec: TensorSpec, sizes: Mapping[str, int]) -> Shape:
    shape = [sizes.get(size, size) if isinstance(size, str) else size for size in spec.shape or ()]
    known = tuple(size for size in shape if isinstance(size, int))
    if spec.shape is not None and len(known) == len(shape):
        return known
    example = [size if isinstance(size, int) else 128 if i else 1 for i, size in enumerate(shape or [1, 128])]
    raise OpblameError(
        f"input '{spec.name}' has unknown dimensions {shape_text(spec.shape)}",
        f"give them: --shape {spec.name}={'x'.join(map(str, example))}",
    )


def _seeded(spec: TensorSpec, shape: Shape, random: np.random.Generator) -> Array:
    dtype = dtype_named(spec.dtype)
    try:
        if is_text(dtype):  # Digits are words, and numbers too for a model that parses its input.
            return np.asarray(random.integers(0, 100, shape)).astype(str)
        if "mask" in spec.name.lower() or dtype.kind == "b":
            return np.ones(shape, dtype)
        if is_narrow(dtype) and is_whole(dtype):
            return np.asarray(random.integers(0, 2 ** (bits_of(dtype.name) - 1), shape)).astype(dtype)
        if dtype.kind not in "iu":
            return np.asarray(random.standard_normal(shape, np.float32)).astype(dtype)
        if spec.index_limit is not None:
            return np.asarray(random.integers(0, min(spec.index_limit, np.iinfo(dtype).max), shape, dtype))
        if dtype.itemsize == 1:
            return np.asarray(random.integers(0, 128, shape, dtype))
        # Nothing is known of what the numbers mean, and 1 is safe as a count, a divisor and an index.
        return np.ones(shape, dtype)
    except (MemoryError, ValueError) as error:
        raise OpblameError(
            f"input '{spec.name}' of shape {shape_text(shape)} does not fit in memory", "give a smaller shape"
        ) from error

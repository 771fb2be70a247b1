"""Gives each input of a model a concrete shape, from `--shape` and from the arrays that the user gave."""

from collections.abc import Mapping, Sequence

from opblame.model.errors import OpblameError
from opblame.model.tensors import TensorSpec, shape_text

Shape = tuple[int, ...]

_UNNAMED_DIMENSION = "?"
_EXAMPLE_BATCH = 1
_EXAMPLE_SIZE = 128
"""A hint proposes the former for an unknown first dimension, and the latter for any other."""


def resolve_shapes(
    specs: Sequence[TensorSpec], shape_options: Mapping[str, Shape], array_shapes: Mapping[str, Shape]
) -> dict[str, Shape]:
    """Returns the shape of each input, or raises if the shapes contradict each other or leave a size unknown.

    A key of `shape_options` names an input or a symbolic dimension. A key of `array_shapes` names an input.
    """
    resolver = _Resolver(specs)
    for name, shape in shape_options.items():
        resolver.add(name, shape)
    resolver.add_arrays(array_shapes)
    return {spec.name: resolver.shape_of(spec) for spec in specs}


class _Resolver:
    """Collects the known shapes, and the sizes of symbolic dimensions that follow from them."""

    def __init__(self, specs: Sequence[TensorSpec]) -> None:
        self._specs = {spec.name: spec for spec in specs}
        dimensions = [size for spec in specs for size in spec.shape or ()]
        self._symbols = list(dict.fromkeys(size for size in dimensions if isinstance(size, str)))
        self._symbol_sizes: dict[str, int] = {}
        self._shapes: dict[str, Shape] = {}

    def add(self, name: str, shape: Shape) -> None:
        """Takes in the shape of an input, or the size of a symbolic dimension."""
        if name in self._specs:
            self._add_input(self._specs[name], shape)
        elif name not in self._symbols:
            inputs = ", ".join(self._specs) or "none"
            symbols = ", ".join(self._symbols) or "none"
            raise OpblameError(
                f"--shape: the model has no input or dimension '{name}'",
                f"inputs: {inputs}; dimensions: {symbols}",
            )
        elif len(shape) == 1:
            self._bind(name, shape[0])
        else:
            raise OpblameError(f"--shape: '{name}' is one dimension", f"give one number: --shape {name}=1")

    def add_arrays(self, shapes: Mapping[str, Shape]) -> None:
        """Takes in the shapes of real arrays. A symbol to which they give several sizes stays unknown.

        Exporters reuse a name for sizes that differ, as for a decoder's tokens and its mask.
        """
        sizes: dict[str, set[int]] = {}
        for name, shape in shapes.items():
            self._set_shape(self._specs[name], shape)
            for symbol, size in _symbol_sizes(self._specs[name], shape):
                sizes.setdefault(symbol, set()).add(size)
        for symbol, distinct in sizes.items():
            if len(distinct) == 1:
                self._bind(symbol, *distinct)

    def shape_of(self, spec: TensorSpec) -> Shape:
        """Returns the shape that was given for an input, or else its declared one with the symbols bound."""
        if spec.name in self._shapes:
            return self._shapes[spec.name]
        sizes = [
            self._symbol_sizes.get(size, size) if isinstance(size, str) else size for size in spec.shape or ()
        ]
        known_sizes = tuple(size for size in sizes if isinstance(size, int))
        if spec.shape is not None and len(known_sizes) == len(sizes):
            return known_sizes
        raise OpblameError(
            f"input '{spec.name}' has unknown dimensions {shape_text(spec.shape)}",
            f"give them: --shape {spec.name}={_example_shape(sizes)}",
        )

    def _add_input(self, spec: TensorSpec, shape: Shape) -> None:
        self._set_shape(spec, shape)
        for symbol, size in _symbol_sizes(spec, shape):
            self._bind(symbol, size)

    def _set_shape(self, spec: TensorSpec, shape: Shape) -> None:
        _check_fits(spec, shape)
        earlier = self._shapes.setdefault(spec.name, shape)
        if shape != earlier:
            raise OpblameError(
                f"input '{spec.name}' is {shape_text(earlier)} in --shape "
                f"and {shape_text(shape)} in --inputs",
                "leave out --shape",
            )

    def _bind(self, symbol: str, size: int) -> None:
        if symbol == _UNNAMED_DIMENSION:
            return
        earlier = self._symbol_sizes.setdefault(symbol, size)
        if size != earlier:
            raise OpblameError(
                f"dimension '{symbol}' is given as both {earlier} and {size}", "give it one size"
            )


def _symbol_sizes(spec: TensorSpec, shape: Shape) -> list[tuple[str, int]]:
    pairs = zip(spec.shape or (), shape, strict=False)
    return [(declared, size) for declared, size in pairs if isinstance(declared, str)]


def _check_fits(spec: TensorSpec, shape: Shape) -> None:
    """Raises unless a shape has the rank and the fixed sizes that the input declares."""
    if spec.shape is None:
        return
    changes_fixed_size = any(
        isinstance(declared, int) and declared != size
        for declared, size in zip(spec.shape, shape, strict=False)
    )
    if len(spec.shape) != len(shape) or changes_fixed_size:
        raise OpblameError(
            f"input '{spec.name}' is {shape_text(spec.shape)}, which {shape_text(shape)} does not fit",
            "keep its rank and its fixed sizes",
        )


def _example_shape(sizes: Sequence[object]) -> str:
    """Spells a shape as `--shape` takes it, with a plausible number for each size that is unknown."""
    if not sizes:
        return f"{_EXAMPLE_BATCH}x{_EXAMPLE_SIZE}"
    example = []
    for axis, size in enumerate(sizes):
        if isinstance(size, int):
            example.append(size)
        else:
            example.append(_EXAMPLE_BATCH if axis == 0 else _EXAMPLE_SIZE)
    return "x".join(map(str, example))

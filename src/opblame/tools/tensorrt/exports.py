"""Parses the files of `--exportProfile` and `--exportLayerInfo`."""

import json
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec

from opblame.io.streams import InputFile
from opblame.model.errors import OpblameError

Parsed = TypeVar("Parsed")

_MAX_MS = 1e12


class LayerTensor(msgspec.Struct, rename="pascal"):
    """This is an input or an output of a layer."""

    name: str = ""
    dimensions: list[int] | None = None
    format: str = msgspec.field(name="Format/Datatype", default="")
    datatype: str = ""


class Layer(msgspec.Struct, rename="pascal"):
    """This is one layer of an engine. Without `--profilingVerbosity=detailed`, it has only its name."""

    name: str
    layer_type: str = ""
    parameter_type: str = ""
    inputs: list[LayerTensor] = []
    outputs: list[LayerTensor] = []
    tactic_name: str = ""
    metadata: str = ""
    weights: dict[str, Any] = {}
    out_maps: int = 0


class _LayerFile(msgspec.Struct, rename="pascal"):
    layers: list[Layer | str]


class _Row(msgspec.Struct, rename="camel"):
    name: str | None = None
    average_ms: Annotated[float, msgspec.Meta(ge=0, le=_MAX_MS)] | None = None
    count: int | None = None


class LayerTimes(NamedTuple):
    """This is a profile."""

    inferences: int | None
    ms: list[tuple[str, float]]
    """Each layer is here with its mean time, in the order in which they run."""


def _parse(file: InputFile, kind: type[Parsed], option: str) -> Parsed:
    try:
        # The names in `Metadata` have control characters between them, which strict JSON forbids.
        return msgspec.convert(json.loads(file.text(), strict=False), kind)
    except ValueError as error:
        raise OpblameError(
            f"{file} is cut off or damaged: {error}",
            f"copy it again, or have trtexec write it again with {option}",
        ) from error


def read_profile(file: InputFile) -> LayerTimes:
    """Reads a profile, and refuses one without layers."""
    rows = _parse(file, list[_Row], "--exportProfile")
    ms = [(row.name, row.average_ms) for row in rows if row.name is not None and row.average_ms is not None]
    if any((row.name is None) != (row.average_ms is None) for row in rows):
        raise OpblameError(
            f"{file} has a layer without a name or without averageMs",
            "have trtexec write it again with --exportProfile",
        )
    if not ms:
        raise OpblameError(f"{file} has the time of no layer", "run trtexec with --separateProfileRun")
    return LayerTimes(rows[0].count, ms)


def read_layers(file: InputFile) -> list[Layer]:
    """Reads the layers of an engine, in the order in which they run."""
    layers = _parse(file, _LayerFile, "--exportLayerInfo").layers
    return [Layer(layer) if isinstance(layer, str) else layer for layer in layers]

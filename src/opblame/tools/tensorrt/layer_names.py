"""Finds the nodes of the ONNX model in what TensorRT says of a layer."""

import re
from collections.abc import Sequence

from opblame.model.graph import Graph
from opblame.tools.tensorrt.exports import Layer

_REFORMAT_PREFIX = "Reformatting CopyNode"
_IN_METADATA = re.compile(r"\[ONNX Layer: (.*?)\](?=[\x1e\x1f\[]|$)")
_FOREIGN = re.compile(r"\{ForeignNode\[(?:.*\.\.\.)?(?P<last>.*)\]\}.*", re.DOTALL)
_OWN_LAYER = re.compile(r"\S*\(Unnamed Layer\* \d+\) \[\w+\]\S*")
"""TensorRT's parser made such a layer, as a part of some node."""
_SEPARATOR = re.compile(r" \+ | \|\| |, ")
_SUFFIX = re.compile(r"(_clone_\d+|_myl\d+_\d+)+$")
_WEIGHT = re.compile(r"\.(weight|bias|running_mean|running_var)$|^onnx::|^\d+$|^ONNXTRT_|^\S*Layer\*")
_TYPE_IN_NAME = re.compile(r"(?:^|/|^node_)(?P<type>[A-Z][A-Za-z]+)(?:_+\d+)*$")


def is_reformat(layer: Layer) -> bool:
    """Says whether TensorRT inserted the layer, to give a tensor the layout or type that another wants."""
    return layer.name.startswith(_REFORMAT_PREFIX)


def _names_in(text: str) -> list[str]:
    plain = _OWN_LAYER.sub("", text).replace("PWN(", "")
    parts = (_SUFFIX.sub("", part.strip().rstrip(")")) for part in _SEPARATOR.split(plain))
    return list(dict.fromkeys(filter(None, parts)))


def stated_names(layer: Layer) -> list[str]:
    """Returns the names that the layer is made of. Some may be those of weights, and not of nodes."""
    if is_reformat(layer):
        return []
    if in_metadata := _IN_METADATA.findall(layer.metadata):
        return list(dict.fromkeys(in_metadata))
    return [] if _FOREIGN.fullmatch(layer.name) else _names_in(layer.name)


def foreign_nodes(layers: Sequence[Layer], model: Graph) -> dict[str, list[str]]:
    """Infers the nodes of each layer that names only the first and the last of them.

    They are the last, and all that it depends on, as far back as the nodes of other layers.
    """
    ops = {op.name: op for op in model.ops}
    producers = {tensor: op for op in model.ops for tensor in op.outputs}
    taken = {name for layer in layers for name in stated_names(layer)}
    inferred = {}
    for layer in layers:
        foreign = _FOREIGN.fullmatch(layer.name)
        if not foreign or stated_names(layer):
            continue
        pending = [ops[name] for name in _names_in(foreign["last"]) if name in ops]
        found = []
        while pending:
            op = pending.pop()
            if op.name not in taken:
                taken.add(op.name)
                found.append(op.name)
                pending += [producers[tensor] for tensor in op.inputs if tensor in producers]
        inferred[layer.name] = found[::-1]
    return inferred


def likely_nodes(layer: Layer) -> list[str]:
    """Returns the nodes of a layer where there is no model to look them up in."""
    if is_reformat(layer):
        return []
    return [name for name in stated_names(layer) if not _WEIGHT.search(name)] or [layer.name]


def type_in_name(node: str) -> str:
    """Returns the type that exporters end a name with, as in `Conv_3` or `/fc/Gemm`, or an empty string."""
    match = _TYPE_IN_NAME.search(node)
    return match["type"] if match else ""

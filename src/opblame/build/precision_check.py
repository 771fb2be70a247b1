"""Tells a model's profile from that of its quantised form, whose nodes have the same names."""

import re
from collections.abc import Iterable

from opblame.model.errors import ONE_BUILD, OpblameError
from opblame.model.graph import Graph

_QUANTISING = re.compile(
    r"""
    (?i:quantize)(Linear|$)                                 # Converts to or from integers.
    | QLinear | (Conv|MatMul)Integer | ^QGemm | ^QAttention  # Computes in integers.
    """,
    re.VERBOSE,
)
_SMALL_INTEGERS = ("i8", "u8", "int8", "uint8")


def is_quantising(text: str) -> bool:
    """Says whether an op's type, or a name that a quantiser made of one, is that of a quantised model."""
    return bool(_QUANTISING.search(text))


def quantising_nodes(model: Graph) -> list[str]:
    """Returns the names of the quantising nodes that read activations. A compiler may fold the others."""
    constants = set(model.constants)
    names = []
    for _, op in model.walk():
        reads_only_constants = all(name in constants for name in op.inputs if name)
        if reads_only_constants and not op.bodies:
            constants.update(op.outputs)
        elif is_quantising(op.type):
            names.append(op.name)
    return names


def _may_be_quantised(model: Graph) -> bool:
    if any(is_quantising(op.type) for _, op in model.walk()):
        return True
    weights = (model.tensors[name] for name in model.constants if name in model.tensors)
    return any(tensor.dtype in _SMALL_INTEGERS for tensor in weights)


def refuse_quantised_run(model: Graph, signs: Iterable[str], shown: object, title: str) -> None:
    """Refuses a model in floating point, if `signs` has the name of anything that ran quantised.

    In the message, `shown` names the profile and `title` the model.
    """
    sign = next(iter(signs), None)
    if sign is not None and not _may_be_quantised(model):
        raise OpblameError(
            f"{shown} does not match {title}: it ran a quantised model, as '{sign}' shows, "
            f"but {title} is not quantised",
            f"{ONE_BUILD}, or leave the model out",
        )


def refuse_float_run(model: Graph, shown: object, title: str) -> None:
    """Refuses a quantised model. The caller has found that nothing ran quantised."""
    if nodes := quantising_nodes(model):
        raise OpblameError(
            f"{shown} does not match {title}: the model is quantised, as its node '{nodes[0]}' shows, "
            "but nothing ran quantised",
            f"{ONE_BUILD}, or leave the model out",
        )


def check_precision(model: Graph, ran: Iterable[tuple[str, str]], shown: object, title: str) -> None:
    """Refuses a profile of the model's quantised form, or of its float form if the model is quantised.

    This suits a tool that runs each quantising node as an op of its own. `ran` has each op's type and name.
    """
    ran = list(ran)
    quantisers = set(quantising_nodes(model))
    signs = [name for op_type, name in ran if is_quantising(op_type) or name in quantisers]
    if signs:
        refuse_quantised_run(model, signs, shown, title)
        return
    # A profile of a few chosen ops says nothing of the rest, so most of the other nodes must be in it.
    other_nodes = {op.name for _, op in model.walk() if not is_quantising(op.type)}
    profiled_nodes = other_nodes.intersection(name for _, name in ran)
    if len(profiled_nodes) > len(other_nodes) / 2:
        refuse_float_run(model, shown, title)

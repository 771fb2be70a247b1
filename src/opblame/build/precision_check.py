"""Tells a model's profile from that of its quantised form, whose nodes have the same names."""

import re
from collections.abc import Iterable

from opblame.model.errors import ONE_BUILD, OpblameError
from opblame.model.graph import Graph

_QUANTISING = re.compile(r"(?i:quantize)(Linear|$)|QLinear|(Conv|MatMul)Integer|^QGemm|^QAttention")
_SMALL_INTEGERS = ("i8", "u8", "int8", "uint8")


def is_quantising(text: str) -> bool:
    """Whether an op's type, or a name that a quantiser made of one, is that of a quantised model."""
    return bool(_QUANTISING.search(text))


def quantising_nodes(model: Graph) -> list[str]:
    """Returns the names of those that work on activations. A compiler may fold those on weights."""
    fixed, names = set(model.constants), []
    for _, op in model.walk():
        if not op.bodies and fixed.issuperset(filter(None, op.inputs)):
            fixed.update(op.outputs)
        elif is_quantising(op.type):
            names.append(op.name)
    return names


def _may_be_quantised(model: Graph) -> bool:
    if any(is_quantising(op.type) for _, op in model.walk()):
        return True
    weights = (model.tensors[name] for name in model.constants if name in model.tensors)
    return any(tensor.dtype in _SMALL_INTEGERS for tensor in weights)


def refuse_quantised_run(model: Graph, signs: Iterable[str], shown: object, title: str) -> None:
    """Refuses a model in floating point, if there is a name in `signs` of something that ran quantised."""
    sign = next(iter(signs), None)
    if sign is not None and not _may_be_quantised(model):
        raise OpblameError(
            f"{shown} is not of {title}: it ran a quantised model, as '{sign}' shows, and that one is not",
            f"{ONE_BUILD}, or leave the model out",
        )


def refuse_float_run(model: Graph, shown: object, title: str) -> None:
    """Refuses a quantised model. The caller has found that nothing ran quantised."""
    if nodes := quantising_nodes(model):
        raise OpblameError(
            f"{shown} is not of {title}: that is quantised, as its node '{nodes[0]}' shows, "
            "and nothing ran quantised",
            f"{ONE_BUILD}, or leave the model out",
        )


def check_precision(model: Graph, ran: Iterable[tuple[str, str]], shown: object, title: str) -> None:
    """For a tool that runs a quantising node as an op of its own. `ran` has each op's type and name."""
    ran, quantisers = list(ran), set(quantising_nodes(model))
    signs = [name for kind, name in ran if is_quantising(kind) or name in quantisers]
    refuse_quantised_run(model, signs, shown, title)
    others = {op.name for _, op in model.walk() if not is_quantising(op.type)}
    # A profile of a few chosen ops says nothing of the rest.
    if not signs and 2 * len(others.intersection(name for _, name in ran)) > len(others):
        refuse_float_run(model, shown, title)

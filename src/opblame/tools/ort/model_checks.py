"""Refuses profiles of ONNX Runtime that are of another model than each other, or than the one given.

Names are no proof: a quantised model keeps most of them, and so does a wider one. Each check here rests on
something that no release and no level of optimisation changes.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from opblame.build.matching.hints import hints_of
from opblame.build.operation_counts import weights_of
from opblame.model.compilation import Launch
from opblame.model.def_use import DefUse
from opblame.model.errors import ONE_BUILD, OpblameError
from opblame.model.graph import UNKNOWN, Graph
from opblame.model.op_kinds import Kind, kind_of_op
from opblame.tools.ort.profile_sums import FileTotals, Totals
from opblame.tools.ort.site_matching import Tie, contradicts
from opblame.tools.ort.sites import SHUFFLED_TYPE, OpId, Site, distinct_ops, walk

_FAMILIES = {
    "dynamically quantised": re.compile(r"DynamicQuantize\w+"),
    "quantised": re.compile(r"\w*([qQ]uantize|Integer|NBits|Bnb4)\w*|Q(Linear|Gemm|Attention|MoE|Embed)\w*"),
}
_OP_BY_OP = ("", "CPUExecutionProvider", "CUDAExecutionProvider", "ROCMExecutionProvider")
"""The events of other providers may each stand for a whole part of the graph."""
_SEVERAL_PRODUCTS = re.compile(r"Attention|Einsum|MoE")
"""A runtime may make one of these of several MatMuls, or several of it."""
_FEWEST_KEPT = 0.75
"""Of the contractions that the installed release keeps. Another may fold a few more, or merge equal ones."""
_WIDEST_BLOCK = 16
"""The NCHWc layout rounds channels up to a multiple of at most this."""
_HALF = "f16"


class _Traits(NamedTuple):
    """What is the same in each profile of an op, whatever the inputs."""

    dtypes: tuple[str, ...]
    weight_bytes: str
    packed_sizes: tuple[object, ...]


def _traits(file: FileTotals, totals: Totals) -> dict[OpId, _Traits]:
    traits = {}
    for event, site, _ in file.first:
        if totals.top.get(site.op) is site and site.op.type != SHUFFLED_TYPE:
            inputs, outputs = event.shapes
            # The weights that a MatMul has packed are not listed, but their sizes end its other shapes.
            is_packed = site.op.type == "MatMul" and len(inputs) == 1
            sizes = tuple((tensor.shape or ())[-1:] for tensor in (*inputs, *outputs) if is_packed)
            weight_bytes = file.kernels[site.op.stated].weight_bytes
            traits[site.op] = _Traits(tuple(tensor.dtype for tensor in outputs), weight_bytes, sizes)
    return traits


def check_files(totals: Totals, names: Sequence[object]) -> None:
    """Refuses files that cannot add up. One in which no inference ended may lack ops."""
    files = [(name, file) for name, file in zip(names, totals.files, strict=True) if file.first]
    files.sort(key=lambda pair: not pair[1].runs)
    expected = _traits(files[0][1], totals)
    for name, file in files[1:]:
        found = _traits(file, totals)
        for op in {**expected, **found} if file.runs else found.keys() & expected.keys():
            if expected.get(op) != found.get(op):
                how = (
                    "differs in its types or weights" if op in expected and op in found else "is in one only"
                )
                raise OpblameError(
                    f"{files[0][0]} and {name} are profiles of different models, releases or settings: "
                    f"the {op.type} '{op.name}' {how}",
                    "import them apart; `opblame diff` compares the two",
                )


def _first_of(types: Iterable[str], family: re.Pattern[str]) -> str | None:
    return next(filter(family.fullmatch, types), None)


def _count(types: Iterable[str], kind: Kind) -> int:
    return sum(kind_of_op(op_type) is kind for op_type in types)


def other_ops(totals: Totals, forms: Sequence[Graph]) -> Iterator[str]:
    """Says how the ops that ran differ from those of the model in any of its `forms`."""
    ran, outermost = [op.type for op in distinct_ops(totals.top)], [op.type for op in totals.top]
    possible = [[op.type for _, op in form.walk()] for form in forms]
    needed = [[op.type for op in form.ops] for form in forms]
    shows_all = bool(totals.runs) and all(each.provider in _OP_BY_OP for each in totals.kernels.values())
    for word, family in reversed(_FAMILIES.items()):
        seen = _first_of(ran, family)
        if seen and not any(_first_of(types, family) for types in possible):
            yield f"the profile is of a {word} model, with a {seen}, and that one is not"
        if shows_all and not seen and all(_first_of(types, family) for types in needed):
            yield f"that is {word}, with a {_first_of(needed[-1], family)}, and the profile is not"

    has_attention = any(_SEVERAL_PRODUCTS.search(op_type) for types in (ran, *possible) for op_type in types)
    for kind, words in ((Kind.CONV, "convolutions"), (Kind.MATMUL, "matrix products")):
        if kind is Kind.MATMUL and has_attention:
            continue
        most = max(_count(types, kind) for types in possible)
        fewest = min(_count(types, kind) for types in needed)
        if _count(ran, kind) > most:
            yield f"the profile has {_count(ran, kind)} {words}, and the model {most}"
        if shows_all and _count(outermost, kind) < _FEWEST_KEPT * fewest:
            yield f"the profile has {_count(outermost, kind)} {words}, and the model {fewest}"


def other_precision(totals: Totals, model: Graph) -> Iterator[str]:
    """A provider may widen half precision, but casts remain; and none narrows a model's tensors."""
    calls = [shapes for site in walk(totals.top) for shapes in site.calls]
    seen = {tensor.dtype for shapes in calls for tensor in (*shapes.inputs, *shapes.outputs)}
    holders = {id(holder): holder for holder, _ in model.walk()}.values()
    stated = {tensor.dtype for holder in holders for tensor in holder.tensors.values()}
    if _HALF in seen and _HALF not in stated and not _has_hidden_ops(model):
        yield "the profile has tensors of half precision, and the model has none"
    ends = {model.tensors.get(name, UNKNOWN).dtype for name in (*model.inputs, *model.outputs)}
    if _HALF in ends and _HALF not in seen and totals.runs and any(shapes.inputs for shapes in calls):
        yield "the model has tensors of half precision, and the profile has none"


def _has_hidden_ops(model: Graph) -> bool:
    """Whether a node may be a function, which can hold any op."""
    return any("domain" in op.details and kind_of_op(op.type) is Kind.OTHER for _, op in model.walk())


def known_forms(model: Graph, optimised: Sequence[Graph]) -> Sequence[Graph]:
    """Returns the graphs that show all the ops that the model can run."""
    if optimised:
        return optimised
    return [] if _has_hidden_ops(model) else [model]


def other_inputs(model: Graph, kept: Mapping[Site, Tie]) -> Iterator[str]:
    """ONNX Runtime runs a model only on inputs that have its fixed sizes."""
    outermost = {id(op) for op in model.ops}
    for site, (op, _) in kept.items():
        if id(op) in outermost and op.inputs and op.inputs[0] in model.inputs:
            stated = model.tensors.get(op.inputs[0], UNKNOWN)
            for seen in (shapes.inputs[0] for shapes in site.calls if shapes.inputs):
                # A runtime may have put the input's dimensions in another order for the op.
                if contradicts(stated, seen) and stated.elements not in (None, seen.elements):
                    yield f"its input '{op.inputs[0]}' is {stated}, and was {seen} in the profile"


def other_weights(model: Graph, graph: Graph, launches: Sequence[Launch]) -> Iterator[str]:
    """The channels of a contraction's result are one of the sizes of its weights."""
    source = DefUse(model)
    for (_, op), launch in zip(graph.walk(), launches, strict=True):
        if launch.inserted or not launch.nodes or not (launch.is_matched or hints_of(op).named_after):
            continue
        node = source.ops[launch.nodes[0]]
        weights = weights_of(node.type, source.inputs(launch.nodes[0])).sizes or ()
        if len(weights) < 2 or kind_of_op(op.type) is not kind_of_op(node.type):
            continue
        for result in (shapes.outputs[0] for shapes in op.calls if shapes.outputs):
            sizes = result.sizes or ()
            if len(sizes) < 2 or _SEVERAL_PRODUCTS.search(op.type):
                continue
            if node.type in ("Conv", "ConvInteger", "QLinearConv"):
                padding = _WIDEST_BLOCK if hints_of(op).named_after else 1
                fits = sizes[-1] == weights[0] or 0 <= sizes[1] - weights[0] < padding
            else:
                fits = node.type not in ("MatMul", "MatMulInteger", "Gemm") or sizes[-1] in weights[-2:]
            if not fits:
                yield f"'{node.name}' has weights of {list(weights)}, and gave {result} in the profile"


def refuse(reasons: Iterable[str], shown: object, model: str) -> None:
    """Raises an error with the first of the reasons, if there is one."""
    for reason in reasons:
        raise OpblameError(f"{shown} is not of {model}: {reason}", f"{ONE_BUILD}, or leave the model out")

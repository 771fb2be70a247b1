"""Refuses profiles of ONNX Runtime that are of another model than each other, or than the one given.

Names are no proof: a quantised model keeps most of them, and so does a wider one. Each check here rests on
something that no release and no level of optimisation changes.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from opblame.build.matching.hints import hints_of
from opblame.build.operation_counts import weights_of, weights_position
from opblame.model.compilation import Launch
from opblame.model.def_use import DefUse
from opblame.model.errors import ONE_BUILD, OpblameError
from opblame.model.graph import UNKNOWN, Graph, Op
from opblame.model.op_kinds import Kind, kind_of_op
from opblame.tools.ort.profile_sums import FileTotals, Totals
from opblame.tools.ort.site_matching import Match, shapes_conflict
from opblame.tools.ort.sites import REORDER_OUTPUT, OpId, Scope, Site, distinct_ops, walk_sites

_QUANTISED_OP_TYPES = {
    "quantised": re.compile(r"\w*([qQ]uantize|Integer|NBits|Bnb4)\w*|Q(Linear|Gemm|Attention|MoE|Embed)\w*"),
    "dynamically quantised": re.compile(r"DynamicQuantize\w+"),
}
"""An op of such a type shows that its model is what the key says."""
_OP_BY_OP_PROVIDERS = ("", "CPUExecutionProvider", "CUDAExecutionProvider", "ROCMExecutionProvider")
"""The events of other providers may each stand for a whole part of the graph."""
_SEVERAL_MATMULS = re.compile(r"Attention|Einsum|MoE")
"""A runtime may fuse several MatMuls into an op of such a type, or split it into several."""
_MIN_CONTRACTION_SHARE = 0.75
"""A profile must have this share of the contractions that the installed release keeps.

Another release may fold a few more, or merge equal ones.
"""
_MAX_CHANNEL_BLOCK = 16
"""The NCHWc layout rounds channels up to a multiple of at most this."""
_HALF = "f16"


class _OpSignature(NamedTuple):
    """Holds what is the same in each profile of an op, whatever the inputs."""

    result_dtypes: tuple[str, ...]
    weight_bytes: str
    packed_sizes: tuple[object, ...]


class _OpTypes(NamedTuple):
    """Lists the types of the ops of a profile or a graph."""

    at_any_depth: list[str]
    outermost: list[str]
    """These are in no loop or branch, and so run in every inference."""


def _op_signatures(file: FileTotals, root: Scope) -> dict[OpId, _OpSignature]:
    """Returns the signatures of the outermost ops in the file's first inference."""
    signatures = {}
    for event, site, _ in file.first_events:
        if root.get(site.op) is not site or site.op.type == REORDER_OUTPUT:
            continue
        inputs, outputs = event.shapes
        packed_sizes: tuple[object, ...] = ()
        if site.op.type == "MatMul" and len(inputs) == 1:
            # The weights that a MatMul has packed are not listed, but their sizes end its other shapes.
            packed_sizes = tuple((tensor.shape or ())[-1:] for tensor in (*inputs, *outputs))
        signatures[site.op] = _OpSignature(
            result_dtypes=tuple(tensor.dtype for tensor in outputs),
            weight_bytes=file.kernels[site.op.as_in_events].weight_bytes,
            packed_sizes=packed_sizes,
        )
    return signatures


def _signature_differences(
    expected: Mapping[OpId, _OpSignature], actual: Mapping[OpId, _OpSignature], *, may_lack_ops: bool
) -> Iterator[str]:
    for op in {**expected, **actual}:
        if op in expected and op in actual:
            if expected[op] != actual[op]:
                yield f"the {op.type} '{op.name}' differs in its types or weights"
        elif not may_lack_ops:
            yield f"the {op.type} '{op.name}' is in only one of them"


def check_files_agree(totals: Totals, names: Sequence[object]) -> None:
    """Refuses files whose times cannot be added up. A file in which no inference ended may lack ops."""
    files = [(name, file) for name, file in zip(names, totals.files, strict=True) if file.first_events]
    finished = [(name, file) for name, file in files if file.runs]
    unfinished = [(name, file) for name, file in files if not file.runs]
    (first_name, first_file), *others = finished + unfinished
    expected = _op_signatures(first_file, totals.root)
    for name, file in others:
        actual = _op_signatures(file, totals.root)
        difference = next(_signature_differences(expected, actual, may_lack_ops=not file.runs), None)
        if difference:
            raise OpblameError(
                f"{first_name} and {name} are profiles of different models, releases or settings: "
                f"{difference}",
                "import them apart; `opblame diff` compares the two",
            )


def _first_matching(op_types: Iterable[str], pattern: re.Pattern[str]) -> str | None:
    return next(filter(pattern.fullmatch, op_types), None)


def _count_of_kind(op_types: Iterable[str], kind: Kind) -> int:
    return sum(kind_of_op(op_type) is kind for op_type in op_types)


def _quantisation_mismatches(profile: _OpTypes, forms: list[_OpTypes], shows_all_ops: bool) -> Iterator[str]:
    for adjective, pattern in _QUANTISED_OP_TYPES.items():
        profiled_type = _first_matching(profile.at_any_depth, pattern)
        if profiled_type:
            if not any(_first_matching(form.at_any_depth, pattern) for form in forms):
                yield f"the profile is of a {adjective} model, with a {profiled_type}, and this model is not"
        elif shows_all_ops and all(_first_matching(form.outermost, pattern) for form in forms):
            model_type = _first_matching(forms[-1].outermost, pattern)
            yield f"the model is {adjective}, with a {model_type}, and the profile is not"


def _contraction_mismatches(profile: _OpTypes, forms: list[_OpTypes], shows_all_ops: bool) -> Iterator[str]:
    counted_kinds = {Kind.CONV: "convolutions"}
    all_types = [op_type for types in (profile, *forms) for op_type in types.at_any_depth]
    if not any(map(_SEVERAL_MATMULS.search, all_types)):
        counted_kinds[Kind.MATMUL] = "matrix products"
    for kind, noun in counted_kinds.items():
        profiled = _count_of_kind(profile.at_any_depth, kind)
        model_max = max(_count_of_kind(form.at_any_depth, kind) for form in forms)
        if profiled > model_max:
            yield f"the profile has {profiled} {noun}, and the model {model_max}"
        profiled_outermost = _count_of_kind(profile.outermost, kind)
        model_min = min(_count_of_kind(form.outermost, kind) for form in forms)
        if shows_all_ops and profiled_outermost < _MIN_CONTRACTION_SHARE * model_min:
            yield f"the profile has {profiled_outermost} {noun}, and the model {model_min}"


def op_mismatches(totals: Totals, forms: Sequence[Graph]) -> Iterator[str]:
    """Says how the ops that ran differ from those of the model in all of its `forms`."""
    profile_types = _OpTypes([op.type for op in distinct_ops(totals.root)], [op.type for op in totals.root])
    form_types = [
        _OpTypes([op.type for _, op in form.walk()], [op.type for op in form.ops]) for form in forms
    ]
    runs_op_by_op = all(kernel.provider in _OP_BY_OP_PROVIDERS for kernel in totals.kernels.values())
    shows_all_ops = bool(totals.runs) and runs_op_by_op
    yield from _quantisation_mismatches(profile_types, form_types, shows_all_ops)
    yield from _contraction_mismatches(profile_types, form_types, shows_all_ops)


def _dtypes_in(model: Graph) -> set[str]:
    """Returns the types of the tensors of the model and of its bodies."""
    graphs_by_id = {id(graph): graph for graph, _ in model.walk()}
    return {tensor.dtype for graph in graphs_by_id.values() for tensor in graph.tensors.values()}


def precision_mismatches(totals: Totals, model: Graph) -> Iterator[str]:
    """Says if only one of the profile and the model has half precision.

    A provider may widen half precision, but then casts remain. No provider narrows a model's tensors.
    """
    calls = [shapes for site in walk_sites(totals.root) for shapes in site.calls]
    profiled_dtypes = {tensor.dtype for shapes in calls for tensor in (*shapes.inputs, *shapes.outputs)}
    if _HALF in profiled_dtypes:
        if _HALF not in _dtypes_in(model) and not _may_call_functions(model):
            yield "the profile has tensors of half precision, and the model has none"
        return
    interface_dtypes = {model.tensors.get(name, UNKNOWN).dtype for name in (*model.inputs, *model.outputs)}
    profile_has_shapes = any(shapes.inputs for shapes in calls)
    if _HALF in interface_dtypes and totals.runs and profile_has_shapes:
        yield "the model has tensors of half precision, and the profile has none"


def _may_call_functions(model: Graph) -> bool:
    """Says whether a node may be a function, which can hold any op."""
    return any("domain" in op.details and kind_of_op(op.type) is Kind.OTHER for _, op in model.walk())


def known_forms(model: Graph, optimised: Sequence[Graph]) -> Sequence[Graph]:
    """Returns the graphs that show all the ops that the model can run."""
    if optimised:
        return optimised
    if _may_call_functions(model):
        return []
    return [model]


def input_mismatches(model: Graph, kept_nodes: Mapping[Site, Match]) -> Iterator[str]:
    """Says which inputs had other sizes than those that the model fixes. ONNX Runtime would refuse them."""
    outermost_ids = {id(op) for op in model.ops}
    for site, match in kept_nodes.items():
        op = match.op
        if id(op) not in outermost_ids or not op.inputs or op.inputs[0] not in model.inputs:
            continue
        name = op.inputs[0]
        declared = model.tensors.get(name, UNKNOWN)
        profiled_inputs = [shapes.inputs[0] for shapes in site.calls if shapes.inputs]
        for profiled in profiled_inputs:
            # A runtime may have put the input's dimensions in another order for the op.
            if shapes_conflict(declared, profiled) and declared.elements not in (None, profiled.elements):
                yield f"its input '{name}' is {declared}, and was {profiled} in the profile"


def _result_fits_weights(node: Op, op: Op, weight_sizes: Sequence[int], result_sizes: Sequence[int]) -> bool:
    """Says whether the channels of the result of `op` are one of the sizes of the weights of its `node`."""
    if len(result_sizes) < 2:
        return True
    if node.type in ("Conv", "ConvInteger", "QLinearConv"):
        channels = weight_sizes[0]
        block = _MAX_CHANNEL_BLOCK if hints_of(op).named_after else 1
        fits_channels_last = result_sizes[-1] == channels
        fits_channels_first = channels <= result_sizes[1] < channels + block
        return fits_channels_last or fits_channels_first
    if node.type in ("MatMul", "MatMulInteger", "Gemm"):
        return result_sizes[-1] in weight_sizes[-2:]
    return True


def weight_mismatches(model: Graph, executed: Graph, launches: Sequence[Launch]) -> Iterator[str]:
    """Says which contractions gave a result that the model's weights cannot give."""
    def_use = DefUse(model)
    constant_ops = def_use.foldable()
    for (_, op), launch in zip(executed.walk(), launches, strict=True):
        if launch.inserted or not launch.nodes or not (launch.is_matched or hints_of(op).named_after):
            continue
        leading_node = launch.nodes[0]
        node = def_use.ops[leading_node]
        weight_sizes = weights_of(node.type, def_use.inputs(leading_node)).sizes or ()
        if len(weight_sizes) < 2 or kind_of_op(op.type) is not kind_of_op(node.type):
            continue
        if _SEVERAL_MATMULS.search(op.type):
            continue
        right_side = def_use.definitions[leading_node][weights_position(node.type)]
        if len(op.calls) > 1 and right_side is not None and right_side not in constant_ops:
            continue  # It is computed, as attention's keys are, and the graph has only its largest shape.
        results = [shapes.outputs[0] for shapes in op.calls if shapes.outputs]
        for result in results:
            if not _result_fits_weights(node, op, weight_sizes, result.sizes or ()):
                yield f"'{node.name}' has weights of {list(weight_sizes)}, and gave {result} in the profile"


def refuse_if_any(mismatches: Iterator[str], profile: object, model: str) -> None:
    """Raises an error with the first of the mismatches, if there is one."""
    mismatch = next(mismatches, None)
    if mismatch:
        raise OpblameError(
            f"{profile} does not match {model}: {mismatch}", f"{ONE_BUILD}, or leave the model out"
        )

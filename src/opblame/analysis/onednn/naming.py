"""Names a logged operation, its implementation and its precision."""

import re
from functools import lru_cache

from opblame.model.library_log import Call
from opblame.tools.onednn.memory_descriptors import read_operands
from opblame.tools.onednn.problem import Problem, modern_shape, read_auxiliary
from opblame.tools.onednn.records import PARTITION, is_stale

_REFERENCE = re.compile(r"(?<![a-z])ref(?![a-z])")
"""Matches `ref` as a word of its own, as in `ref:any` or `ref_int8`."""


def is_reference(call: Call) -> bool:
    """Says whether a call is known to run one of oneDNN's unoptimised reference kernels."""
    return bool(_REFERENCE.search(call.implementation)) and not is_stale(call)


def implementation(call: Call) -> str:
    """Returns the name of a call's implementation, with its engine unless that is the CPU."""
    name = "not known" if is_stale(call) else (call.implementation or call.kind)
    is_on_cpu = call.engine.partition(":")[0] == "cpu"
    return name if is_on_cpu else f"{name} on {call.engine}"


def precision(problem: Problem) -> str:
    """Returns a problem's data types, such as `f32` or `u8:s8:u8 bias f32`.

    The type of the bias is only given where it is not that of the result.
    """
    types = problem.types or ()
    is_mixed = len(set(types)) > 1
    text = ":".join(types if is_mixed else types[:1])
    result_type = types[-1] if types else None
    if problem.bias and problem.bias != result_type:
        text += f" bias {problem.bias}"
    return text


def _post_op_name(post_op: str) -> str:
    """Returns `relu` for `eltwise_relu:0.1`, and `sum` for `sum`."""
    algorithm = post_op.partition(":")[0]
    return algorithm.split("_", 1)[-1]


@lru_cache(maxsize=4096)
def _text_around_shape(problem: Problem, typed: bool) -> tuple[str, str]:
    """Returns the parts of an operation's name that stand before its shape and after it."""
    options = read_auxiliary(problem.kind, problem.auxiliary)
    attributes = dict(problem.attributes or ())
    variant = options.pop("pattern" if problem.kind == PARTITION else "alg", "")
    direction = "" if problem.direction == "undef" else problem.direction.removeprefix("forward_")
    before = [problem.kind, variant.removeprefix(f"{problem.kind}_"), direction]

    after = []
    if typed:
        after.append(precision(problem._replace(bias=None)))
    if problem.bias is not None:
        after.append("+bias")
    post_ops = attributes.pop("post-ops", "").split("+")
    after.extend(f"+{_post_op_name(post_op)}" for post_op in post_ops if post_op)
    after.extend(value if name == "direction" else f"{name}:{value}" for name, value in options.items())
    if typed:
        after.extend(attributes.keys())
    return " ".join(filter(None, before)), " ".join(filter(None, after))


def describe(call: Call, problem: Problem, *, typed: bool = True) -> str:
    """Returns an operation's name, such as `convolution inference mb1_ic3oc64_... f32 +bias +relu`.

    Without `typed`, it has neither the data types nor the attributes other than post-ops.
    """
    # Many problems differ only in their shape. Without it, they share an entry of the cache.
    before, after = _text_around_shape(problem._replace(shape=""), typed)
    return f"{before} {modern_shape(call.kind, call.shape)} {after}".rstrip()


def reorder_layouts(call: Call) -> str:
    """Returns the layouts that a reorder converts between, such as `abcd->acdb`."""
    return "->".join(operand.layout for operand in read_operands(call.tensors))


def describe_with_layouts(call: Call, problem: Problem) -> str:
    """Returns an operation's name. A reorder's name also has its layouts, which tell it from the others."""
    name = describe(call, problem)
    return f"{name} {reorder_layouts(call)}" if call.kind == "reorder" else name

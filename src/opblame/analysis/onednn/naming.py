"""What to call a logged operation."""

import re
from functools import lru_cache

from opblame.model.library_log import Call
from opblame.tools.onednn.memory_descriptors import operands
from opblame.tools.onednn.problem import Problem, auxiliary, plain_shape
from opblame.tools.onednn.records import PARTITION, is_stale

_REFERENCE = re.compile(r"(?<![a-z])ref(?![a-z])")


def is_reference(call: Call) -> bool:
    return bool(_REFERENCE.search(call.implementation)) and not is_stale(call)


def implementation(call: Call) -> str:
    """With its engine, unless that is the CPU."""
    name = "not known" if is_stale(call) else call.implementation or call.kind
    return name if call.engine.partition(":")[0] == "cpu" else f"{name} on {call.engine}"


def precision(problem: Problem) -> str:
    types = problem.types or ()
    text = ":".join(types if len(set(types)) > 1 else types[:1])
    return text + (f" bias {problem.bias}" if problem.bias and problem.bias not in types[-1:] else "")


@lru_cache(maxsize=4096)
def _around_shape(problem: Problem, typed: bool) -> tuple[str, str]:
    stated, extras = auxiliary(problem.kind, problem.auxiliary), dict(problem.attributes or ())
    variant = stated.pop("pattern" if problem.kind == PARTITION else "alg", "").removeprefix(
        f"{problem.kind}_"
    )
    direction = "" if problem.direction == "undef" else problem.direction.removeprefix("forward_")
    after = [
        precision(problem._replace(bias=None)) if typed else "",
        "" if problem.bias is None else "+bias",
        *(
            f"+{item.partition(':')[0].split('_', 1)[-1]}"
            for item in extras.pop("post-ops", "").split("+")
            if item
        ),
        *(value if name == "direction" else f"{name}:{value}" for name, value in stated.items()),
        *(extras if typed else ()),
    ]
    return " ".join(filter(None, (problem.kind, variant, direction))), " ".join(filter(None, after))


def describe(call: Call, problem: Problem, *, typed: bool = True) -> str:
    """`convolution inference mb1_ic3oc64_... f32 +bias +relu`."""
    before, after = _around_shape(Problem._make((*problem[:2], "", *problem[3:])), typed)
    return f"{before} {plain_shape(call.kind, call.shape)} {after}".rstrip()


def reorder_layouts(call: Call) -> str:
    return "->".join(each.layout for each in operands(call.tensors))


def describe_with_layouts(call: Call, problem: Problem) -> str:
    """A reorder is known by them."""
    name = describe(call, problem)
    return f"{name} {reorder_layouts(call)}" if call.kind == "reorder" else name

"""Tells an op's role from its name. An op of an unknown dialect counts as ordinary work."""

import re
from enum import IntEnum
from functools import cache

from opblame.formats.mlir.syntax import defined_symbol

GENERIC = "linalg.generic"


class Role(IntEnum):
    """What an op does. The higher its role, the more likely it is to be where the time goes."""

    STRUCTURE = 0
    """Functions, modules and terminators."""
    CONSTANT = 1
    VIEW = 2
    """Shapes, views, addresses and control flow."""
    HELPER = 3
    """It makes storage for another op. CSE lets many nodes share one, under the first one's location."""
    MOVE = 4
    COMPUTE = 5
    REDUCE = 6
    CONTRACT = 7
    """Convolutions, matrix products and multiply-adds."""


# The first rule that is found in an op's name decides.
_RULES = (
    (Role.STRUCTURE, r"(^|\.)(module|func|initializer|[rR]eturn|[yY]ield|(operator_)?terminator)$"),
    (Role.STRUCTURE, r"\.executable(\.variant|\.export)?$|\.global$|\.(EntryPoint|entry_point)$"),
    (Role.CONSTANT, r"\.(const|constant)(\.|$)|\.(poison|undef|zero|literal)$|^tf\.Const$"),
    (Role.CONSTANT, r"^onnx\.(Constant|NoValue)$|^constant$|^top\.(Weight|None)$"),
    (Role.VIEW, r"^top\.Input$"),
    (Role.HELPER, r"^(tensor\.empty|linalg\.fill|flow\.tensor\.(splat|empty))$"),
    (Role.VIEW, r"^torch\.(aten\..*\.(int|t|bool|float)|aten\.(size|__\w+__)|derefine)$|alloca?$|^func\."),
    (Role.CONTRACT, r"(?i)conv(olution|_|\d|$)|matmul|gemm|mmt4d|\.b?mm$|\.dot|attention|\.linear$|matvec"),
    (Role.CONTRACT, r"\.(contract|outerproduct|fma|fmuladd)$|ukernel"),
    (Role.REDUCE, r"(?i)reduc|softmax|pool|layer_?norm|\.(sort|topk|scan|fft)$"),
    (Role.VIEW, r"^(scf|cf|affine|torch\.prim|torch_c|hal|stream|util|vm)\.(?!load|store)|\.(cond_)?br$"),
    (
        Role.VIEW,
        r"(?i)shape|squeeze|view|subspan|(\.|bit|index_|conversion_)cast$|\.(dim|index|getelementptr)$",
    ),
    (Role.VIEW, r"assume|workgroup_count|workload|\.dispatch(\.region|\.workgroups)?$|compute_barrier"),
    (Role.MOVE, r"load|store|copy|transfer_|insert|extract|shuffle|broadcast|transpose|pack$|encod|fill$"),
)
_COMPILED_RULES = [(role, re.compile(pattern)) for role, pattern in _RULES]
_FLOAT_ARITHMETIC = re.compile(r"^(llvm\.f(mul|add|sub|div)|arith\.(mul|add|sub|div)f|math\.\w+)$")
_ITERATORS = re.compile(r"iterator_types = \[([^\]]*)\]")

_FUSION = re.compile(r"^(linalg|iree_linalg_ext)\.|^flow\.dispatch\.(region|workgroups)$|\.fusion$")
_CONTROL_FLOW = re.compile(
    r"^(scf|affine|torch\.prim)\.|(?i:[._](if|while|while_loop|case|loop|scan)(region)?$)|^tf_device\."
)
_UNIT = re.compile(r"(^|\.)(module|func)$|\.executable(\.variant)?$")
_MATMUL = re.compile(r"\.((batch_)?matmul|b?mm|dot|(Batch)?MatMul(V\d)?)$")

# Each term of a weight outranks all that follow it.
_WEIGHT_PER_ROLE = 100
_WEIGHT_OF_FLOAT_ARITHMETIC = 50
_MAX_WEIGHT_OF_DEPTH = 49


@cache
def role(op: str) -> Role:
    """Returns the role of the op with this name."""
    return next((op_role for op_role, pattern in _COMPILED_RULES if pattern.search(op)), Role.COMPUTE)


@cache
def plain_weight(op: str, depth: int, known_role: Role | None = None) -> int:
    """Ranks an op by its role, then by whether it computes on floats, then by how deeply it is nested.

    Once loops are lowered to branches, only the type tells a model's arithmetic from address arithmetic.
    """
    if not op:
        return 0
    weight = (known_role or role(op)) * _WEIGHT_PER_ROLE
    if _FLOAT_ARITHMETIC.search(op):
        weight += _WEIGHT_OF_FLOAT_ARITHMETIC
    return weight + min(depth, _MAX_WEIGHT_OF_DEPTH)


def generic_weight(text: str, depth: int) -> int:
    """Ranks a `linalg.generic`, whose iterators decide its role and add to its depth."""
    known_role = None
    if iterators := _ITERATORS.search(text):
        depth += iterators[1].count(",") + 1
        if "reduction" in iterators[1]:
            _, _, after_ins = text.partition(" ins(")
            inputs, _, _ = after_ins.partition(":")
            known_role = Role.CONTRACT if inputs.count("%") > 1 else Role.REDUCE
    return plain_weight(GENERIC, depth, known_role)


@cache
def fuses(op: str) -> bool:
    """Says whether the ops inside this one run as one piece of code."""
    return bool(_FUSION.search(op))


@cache
def is_plumbing(op: str) -> bool:
    """Says whether the op only allocates, orders or submits work on the host."""
    return op.startswith(("hal.", "stream.", "util.", "vm.")) and "dispatch" not in op


@cache
def is_node_work(op: str, shared: bool) -> bool:
    """Says whether an op is a part of its nodes' work. `shared` says that it has several nodes.

    A barrier or an allocation is located at every node that it serves, and is a part of none.
    """
    return role(op) > Role.CONSTANT and not (shared and is_plumbing(op))


def is_matmul(op: str) -> bool:
    """Says whether the op is a plain product of matrices, with the left one as its first operand."""
    return bool(_MATMUL.search(op))


def is_control_flow(op: str) -> bool:
    """Says whether the op is a loop or a branch, or of a dialect for those."""
    return bool(_CONTROL_FLOW.search(op))


def holds_code(op: str, text: str, parent_op: str) -> bool:
    """Says whether the op is a function. In an unknown dialect, that is a module's named op with a body."""
    if is_function(op):
        return True
    if is_unit(op):
        return False
    return parent_op in ("", "builtin.module") and text.endswith("{") and defined_symbol(text) is not None


def is_function(op: str) -> bool:
    """Says whether the op's name is that of a function or an initializer."""
    return op.endswith((".func", ".initializer"))


@cache
def is_unit(op: str) -> bool:
    """Says whether a pass can run on this op alone."""
    return bool(_UNIT.search(op))

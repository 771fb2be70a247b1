"""What an op's name says about its role. An op of an unknown dialect counts as ordinary work."""

import re
from enum import IntEnum
from functools import cache

from opblame.formats.mlir.syntax import defined_symbol

GENERIC = "linalg.generic"


class Role(IntEnum):
    """Ordered by how likely the op is to be where the time goes."""

    STRUCTURE = 0
    """Functions, modules and terminators."""
    CONSTANT = 1
    VIEW = 2
    """Shapes, views, addresses and control flow."""
    HELPER = 3
    """Makes storage for another op. CSE lets many nodes share one, under the first one's location."""
    MOVE = 4
    COMPUTE = 5
    REDUCE = 6
    CONTRACT = 7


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
_COMPILED = [(role, re.compile(pattern)) for role, pattern in _RULES]
_ON_FLOATS = re.compile(r"^(llvm\.f(mul|add|sub|div)|arith\.(mul|add|sub|div)f|math\.\w+)$")
_ITERATORS = re.compile(r"iterator_types = \[([^\]]*)\]")

_FUSION = re.compile(r"^(linalg|iree_linalg_ext)\.|^flow\.dispatch\.(region|workgroups)$|\.fusion$")
_CONTROL = re.compile(
    r"^(scf|affine|torch\.prim)\.|(?i:[._](if|while|while_loop|case|loop|scan)(region)?$)|^tf_device\."
)
_UNIT = re.compile(r"(^|\.)(module|func)$|\.executable(\.variant)?$")


@cache
def role(op: str) -> Role:
    return next((found for found, pattern in _COMPILED if pattern.search(op)), Role.COMPUTE)


@cache
def plain_weight(op: str, depth: int, rank: Role | None = None) -> int:
    """Ranks ops by role, then by how many loops run them. Once loops are branches, only its type tells a
    model's arithmetic from that of its addresses."""
    return (rank or role(op)) * 100 + 50 * bool(_ON_FLOATS.search(op)) + min(depth, 49) if op else 0


def generic_weight(text: str, depth: int) -> int:
    """That of a `linalg.generic`, which is whatever its iterators make it."""
    rank = None
    if iterators := _ITERATORS.search(text):
        depth += iterators[1].count(",") + 1
        if "reduction" in iterators[1]:
            several_inputs = text.partition(" ins(")[2].partition(":")[0].count("%") > 1
            rank = Role.CONTRACT if several_inputs else Role.REDUCE
    return plain_weight(GENERIC, depth, rank)


@cache
def fuses(op: str) -> bool:
    """Whether the ops inside this one run as one piece of code."""
    return bool(_FUSION.search(op))


@cache
def is_plumbing(op: str) -> bool:
    """Whether the op only allocates, orders or submits work on the host."""
    return op.startswith(("hal.", "stream.", "util.", "vm.")) and "dispatch" not in op


def is_matmul(op: str) -> bool:
    """Whether the op is a plain product of matrices, with the left one as its first operand."""
    return bool(re.search(r"\.((batch_)?matmul|b?mm|dot|(Batch)?MatMul(V\d)?)$", op))


def is_control_flow(op: str) -> bool:
    return bool(_CONTROL.search(op))


def holds_code(op: str, text: str, parent_op: str) -> bool:
    """Whether it is a function. One of an unknown dialect is a named op in a module, with a body."""
    if is_function(op) or is_unit(op):
        return is_function(op)
    return parent_op in ("", "builtin.module") and text.endswith("{") and defined_symbol(text) is not None


def is_function(op: str) -> bool:
    return op.endswith((".func", ".initializer"))


@cache
def is_unit(op: str) -> bool:
    """Whether a pass can run on this op alone."""
    return bool(_UNIT.search(op))

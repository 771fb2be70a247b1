"""What an op's type says about its work, in the spellings of ONNX, ONNX Runtime and OpenVINO."""

import re
from enum import IntEnum
from functools import cache


class Kind(IntEnum):
    """Of several nodes that run as one, the highest leads."""

    CONSTANT = 0
    IDENTITY = 1
    SHAPE = 2
    VIEW = 3
    REORDER = 4
    CAST = 5
    SLICE = 6
    EXPAND = 7
    PAD = 8
    CONCAT = 9
    TRANSPOSE = 10
    ARITHMETIC = 11
    GATHER = 12
    QUANTISE = 13
    FUNCTION = 14
    REDUCE = 15
    POOL = 16
    NORMALISE = 17
    OTHER = 18
    """Unknown here, such as a model's own function or a runtime's `Subgraph`. It may hold anything."""
    MATMUL = 19
    CONV = 20
    CONTROL = 21


CONTRACTIONS = (Kind.MATMUL, Kind.CONV)
ELEMENTWISE = (Kind.ARITHMETIC, Kind.FUNCTION)
HELPERS = (Kind.VIEW, Kind.REORDER, Kind.CAST, Kind.TRANSPOSE, Kind.QUANTISE, Kind.IDENTITY)
"""What a runtime adds to get a tensor into the form that a kernel wants."""

_RULES = (
    (Kind.CONTROL, r"If|Loop|Scan|SequenceMap|TensorIterator"),
    (Kind.CONV, r"\w*(Conv|Convolution|Deconvolution)(Transpose\w*|Integer|BackpropData)?"),
    (
        Kind.MATMUL,
        r"\w*(MatMul|Gemm|FullyConnected|Attention|LSTM|GRU|RNN)\w*|Einsum|MHA|QKVProjection|LLMMLP",
    ),
    (Kind.CONSTANT, r"Const(ant)?"),
    (Kind.IDENTITY, r"Identity|Dropout"),
    (Kind.SHAPE, r"Shape|ShapeOf|Size"),
    (Kind.VIEW, r"Reshape|Squeeze|Unsqueeze|Flatten"),
    (Kind.REORDER, r"(Reorder|Memcpy)\w*"),
    (Kind.CAST, r"(Cast|Convert)(Like)?"),
    (Kind.SLICE, r"(Strided)?Slice|(Variadic)?Split"),
    (Kind.EXPAND, r"Expand|Broadcast|Tile|ConstantOfShape|Range"),
    (Kind.PAD, r"Pad"),
    (Kind.CONCAT, r"Concat(enation)?"),
    (Kind.TRANSPOSE, r"Transpose|DepthToSpace|SpaceToDepth|ShuffleChannels"),
    (Kind.GATHER, r"Gather\w*"),
    (Kind.QUANTISE, r"(Dynamic)?QuantizeLinear|DequantizeLinear|FakeQuantize"),
    (Kind.FUNCTION, r"\w*Gelu|Erf|Exp|Log|A?(Sin|Cos|Tan)h?|Sigmoid|Soft[pP]lus|Swish|Mish|[CS]?[eE]lu|Math"),
    (Kind.REDUCE, r"Reduce\w*|ArgM(ax|in)|CumSum"),
    (Kind.POOL, r"\w*Pool(ing)?"),
    (Kind.NORMALISE, r"\w*(Layer|Instance|Group|RMS|Lp)Norm\w*|MVN|LRN|RMS|\w*Soft[mM]ax"),
    (
        Kind.ARITHMETIC,
        r"(QLinear)?(Add|Mul)|Sum|Mean|Sub(tract)?|Multiply|Div(ide)?|Pow(er(Static)?)?|Sqrt|Mod",
    ),
    (Kind.ARITHMETIC, r"Neg(ative)?|Abs|Sign|Reciprocal|Floor|Ceil(ing)?|Round|M(in|ax)(imum)?|Cl(ip|amp)"),
    (Kind.ARITHMETIC, r"\w*Re[lL][uU]|H(ard)?(Sigmoid|Swish)|BatchNorm\w*|Eltwise|Where|Select"),
    (Kind.ARITHMETIC, r"(Less|Greater|Not)(Or)?(Equal)?|Equal|(Logical)?(And|Or|Xor|Not)"),
)


@cache
def kind_of_op(op_type: str) -> Kind:
    return next((kind for kind, pattern in _RULES if re.fullmatch(pattern, op_type)), Kind.OTHER)


def is_random(op_type: str) -> bool:
    return op_type.startswith("Random") or op_type in ("Multinomial", "Bernoulli", "ReadValue")


@cache
def manages_memory(op: str) -> bool:
    """Whether a line of a schedule only takes, returns or renames storage."""
    return bool(
        re.fullmatch(
            r"(de)?allocactivation|tensorview|touch|bitcast|stream\.(resource\.\w+|tensor\.(im|ex)port)"
            r"|stream\.cmd\.(flush|invalidate|discard)",
            op,
        )
    )


@cache
def is_control(op: str) -> bool:
    """Whether a line of a schedule only holds or orders others."""
    return bool(
        re.fullmatch(r"stream\.cmd\.(execute|concurrent|serial)|(s?cf|util|func)\..*|.*\.func|.*module", op)
    )


@cache
def is_view(op: str) -> bool:
    """Whether its result is its operand's bytes, in any dialect."""
    last = op.rpartition(".")[2]
    plain = ("reshape", "bitcast", "collapse_shape", "expand_shape", "ExpandDims", "get-tuple-element")
    return last in plain or kind_of_op(last) in (Kind.VIEW, Kind.IDENTITY)

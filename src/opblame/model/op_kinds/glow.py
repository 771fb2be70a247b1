"""Classifies Glow's nodes and instructions, and the ONNX ops that it loads as them.

An instruction is spelled as its node in lower case, so the table is in lower case. Such common words mean
other things in other dialects, and so `kind_of_op` does not try this table: Glow's reader asks for it.
"""

from opblame.model.op_kinds.kind import Dialect, Kind

GLOW = Dialect(
    kinds={
        Kind.CONV: (".*conv(olution)?(3d|transpose|dkkc8|integer)?",),
        Kind.MATMUL: (".*(matmul|gemm|fullyconnected).*|fc",),
        Kind.POOL: (r"\w*pool\w*",),
        Kind.NORMALISE: (".*softmax",),
        Kind.TRANSPOSE: ("transpose",),
        Kind.VIEW: ("reshape|tensorview|flatten|squeeze|unsqueeze",),
        Kind.IDENTITY: ("save|identity|dropout",),
        Kind.QUANTISE: ("(de)?quantize(linear)?|rescalequantized",),
        Kind.CAST: ("convertto|cast",),
        Kind.EXPAND: ("splat|constantofshape",),
        Kind.CONCAT: ("concat|inserttensor|touch",),
        Kind.SLICE: ("slice|split|extracttensor",),
        Kind.REORDER: ("copy",),
        Kind.FUNCTION: ("(element|batched)?(exp|log)|sigmoid|tanh",),
        Kind.ARITHMETIC: (
            "(element|batched)?(add|sub|mul|div|max|min|pow|sum|select)",
            "batchnormalization|.*relu|cpumaxsplat|clip",
        ),
    }
)

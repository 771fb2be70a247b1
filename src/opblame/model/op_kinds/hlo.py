"""Classifies the opcodes of XLA's HLO that contract or only move data. StableHLO and MHLO add a prefix."""

from opblame.model.op_kinds.kind import Dialect, Kind

PREFIXES = ("stablehlo.", "mhlo.")

HLO = Dialect(
    kinds={
        Kind.CONV: ("convolution",),
        Kind.MATMUL: ("dot|dot_general",),
        Kind.CONSTANT: ("constant",),
        Kind.VIEW: ("reshape|bitcast",),
        Kind.REORDER: ("copy",),
        Kind.CAST: ("convert",),
        Kind.SLICE: ("slice|dynamic[-_]slice",),
        Kind.EXPAND: ("broadcast|broadcast_in_dim",),
        Kind.TRANSPOSE: ("transpose",),
        Kind.GATHER: ("gather",),
    },
    random=("rng",),
)

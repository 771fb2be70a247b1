"""Classifies the ops of ONNX, and ONNX Runtime's contrib ops, which mostly add a prefix such as `Fused`."""

from opblame.model.op_kinds.kind import Dialect, Kind

ONNX = Dialect(
    kinds={
        Kind.CONTROL: ("If|Loop|Scan|SequenceMap",),
        Kind.CONV: (r"\w*Conv(Transpose\w*|Integer)?",),
        Kind.MATMUL: (r"\w*(MatMul|Gemm|Attention|LSTM|GRU|RNN)\w*", "Einsum"),
        Kind.CONSTANT: ("Constant",),
        Kind.IDENTITY: ("Identity|Dropout",),
        Kind.SHAPE: ("Shape|Size",),
        Kind.VIEW: ("Reshape|Squeeze|Unsqueeze|Flatten",),
        Kind.REORDER: (r"(Reorder|Memcpy)\w*", "Reformat"),
        Kind.CAST: ("Cast|CastLike",),
        Kind.SLICE: ("Slice|Split",),
        Kind.EXPAND: ("Expand|Tile|ConstantOfShape|Range",),
        Kind.PAD: ("Pad",),
        Kind.CONCAT: ("Concat",),
        Kind.TRANSPOSE: ("Transpose|DepthToSpace|SpaceToDepth",),
        Kind.GATHER: (r"Gather\w*",),
        Kind.QUANTISE: ("(Dynamic)?QuantizeLinear|DequantizeLinear",),
        Kind.FUNCTION: ("Erf|Exp|Log|A?(Sin|Cos|Tan)h?", r"\w*Gelu|Sigmoid|Softplus|Swish|Mish|[CS]?[eE]lu"),
        Kind.REDUCE: (r"Reduce\w*|ArgMax|ArgMin|CumSum",),
        Kind.POOL: (r"\w*Pool",),
        Kind.NORMALISE: (r"\w*(Layer|Instance|Group|RMS|Lp)Norm\w*|LRN", r"\w*Softmax"),
        Kind.ARITHMETIC: (
            "(QLinear)?(Add|Mul)|Sum|Mean|Sub|Div|Pow|Sqrt|Mod",
            "Neg|Abs|Sign|Reciprocal|Floor|Ceil|Round|Min|Max|Clip",
            r"\w*Relu|HardSigmoid|HardSwish|BatchNorm\w*",
            "(Less|Greater)(OrEqual)?|Equal|And|Or|Xor|Not|Where",
        ),
    },
    random=(r"Random\w+|Multinomial|Bernoulli",),
)

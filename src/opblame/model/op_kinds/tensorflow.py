"""Classifies TensorFlow's ops, without the `tf.` that MLIR puts before them."""

from opblame.model.op_kinds.kind import Dialect, Kind

PREFIX = "tf."

_CONTRACTIONS = {
    Kind.CONV: (
        "Conv|Conv[23]D(Backprop(Input|Filter)(V2)?)?",
        "DepthwiseConv2dNative(Backprop(Input|Filter))?",
        "_FusedConv[23]D|_FusedDepthwiseConv2dNative|Fused(ResizeAnd)?PadConv2D",
        r"Quantized(Depthwise)?Conv2D\w*|UniformQuantizedConvolution(Hybrid)?|XlaConv(V2)?",
    ),
    Kind.MATMUL: (r"\w*MatMul\w*", "(Xla)?Einsum|XlaDot(V2)?|UniformQuantizedDot(Hybrid)?"),
}
_RANDOM = (r"Random\w+|TruncatedNormal|Multinomial",)

TENSORFLOW = Dialect(
    kinds={
        **_CONTRACTIONS,
        Kind.CONTROL: ("(Stateless)?(If|Case|While)(Region)?",),
        Kind.CONSTANT: ("Const",),
        Kind.IDENTITY: ("Identity|IdentityN|StopGradient",),
        Kind.SHAPE: ("Shape|ShapeN|Size|Rank",),
        Kind.VIEW: ("Reshape|Squeeze|ExpandDims",),
        Kind.CAST: ("Cast",),
        Kind.SLICE: ("Slice|StridedSlice|Split|SplitV|Unpack",),
        Kind.EXPAND: ("BroadcastTo|Tile|Fill|Range",),
        Kind.PAD: ("Pad|PadV2|MirrorPad",),
        Kind.CONCAT: ("Concat|ConcatV2|Pack",),
        Kind.TRANSPOSE: ("Transpose|DepthToSpace|SpaceToDepth",),
        Kind.GATHER: ("Gather|GatherV2|GatherNd|ResourceGather",),
        Kind.QUANTISE: ("QuantizeV2|Dequantize|FakeQuantWithMinMax(Args|Vars|VarsPerChannel)",),
        Kind.FUNCTION: ("Erfc?|Exp|Expm1|Log|Log1p|(Sin|Cos|Tan)h?", "Sigmoid|Softplus|Elu|Selu"),
        Kind.REDUCE: ("Sum|Mean|Prod|Max|Min|All|Any|ArgMax|ArgMin|Cumsum",),
        Kind.POOL: ("(Max|Avg)Pool(V2|3D)?",),
        Kind.NORMALISE: ("Softmax|LogSoftmax|LRN",),
        Kind.ARITHMETIC: (
            "Add|AddV2|AddN|BiasAdd|Sub|Mul|Div|RealDiv|Pow|Square|SquaredDifference|Sqrt|Rsqrt",
            "Neg|Abs|Sign|Reciprocal|Floor|Ceil|Round|Minimum|Maximum|ClipByValue",
            "Relu|Relu6|LeakyRelu|FusedBatchNorm(V[23])?",
            "(Less|Greater)(Equal)?|Equal|NotEqual|Logical(And|Or|Not)|Select|SelectV2",
        ),
    },
    random=_RANDOM,
)

BARE_TENSORFLOW = Dialect(kinds=_CONTRACTIONS, random=_RANDOM)
"""XLA's metadata has no prefix. The other names are left to ONNX, whose `Sum` or `BiasAdd` is another op."""

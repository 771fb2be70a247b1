"""Classifies OpenVINO's ops and the layers of its CPU plugin, where ONNX does not spell them the same."""

from opblame.model.op_kinds.kind import Dialect, Kind

OPENVINO = Dialect(
    kinds={
        Kind.CONTROL: ("TensorIterator",),
        Kind.CONV: (r"\w*(Convolution|Deconvolution)(BackpropData)?",),
        Kind.MATMUL: (r"\w*FullyConnected\w*", "MHA|QKVProjection|LLMMLP"),
        Kind.CONSTANT: ("Const",),
        Kind.SHAPE: ("ShapeOf",),
        Kind.CAST: ("Convert|ConvertLike",),
        Kind.SLICE: ("StridedSlice|VariadicSplit",),
        Kind.EXPAND: ("Broadcast",),
        Kind.CONCAT: ("Concatenation",),
        Kind.TRANSPOSE: ("ShuffleChannels",),
        Kind.QUANTISE: ("FakeQuantize",),
        Kind.FUNCTION: ("SoftPlus|Math",),
        Kind.POOL: (r"\w*Pooling",),
        Kind.NORMALISE: ("MVN|RMS", r"\w*SoftMax"),
        Kind.ARITHMETIC: (
            "Subtract|Multiply|Divide|Power|PowerStatic|Eltwise",
            "Negative|Ceiling|Minimum|Maximum|Clamp",
            r"\w*Re[lL][uU]|HSigmoid|HSwish",
            "(Less|Greater|Not)Equal|Logical(And|Or|Xor|Not)|Select",
        ),
    },
    stateful=("ReadValue|MemoryInput",),
)

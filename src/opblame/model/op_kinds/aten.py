"""Classifies PyTorch's ATen ops, without the `aten::` that its profiler puts before them.

`to` and `copy_` have no kind, since one name stands for a cast, for a move to a device, and for nothing.
"""

from opblame.model.op_kinds.kind import Dialect, Kind

PREFIX = "aten::"

# A name that ends with `_` works in place.
ATEN = Dialect(
    kinds={
        Kind.CONV: (
            "conv(_transpose)?[123]d|_?convolution(_backward|_mode)?",
            r"(mkldnn|cudnn|miopen)_convolution\w*|(thnn|_?slow)_conv\w+|_?conv_depthwise[23]d",
        ),
        Kind.MATMUL: (
            "linear|bilinear|matmul|einsum|tensordot|b?mm|mv|dot|_int_mm|_scaled_mm",
            "(addmm|addmv|addbmm|baddbmm)_?",
            r"_?scaled_dot_product\w*_attention\w*|_native_multi_head_attention|lstm|gru|rnn_(tanh|relu)",
        ),
        Kind.IDENTITY: ("alias|(detach|dropout)_?",),
        Kind.SHAPE: ("size|numel",),
        Kind.VIEW: ("view|_unsafe_view|reshape|flatten|unflatten|(squeeze|unsqueeze)_?",),
        Kind.REORDER: ("contiguous",),
        Kind.SLICE: ("slice|select|narrow|split|split_with_sizes|chunk|unbind",),
        Kind.EXPAND: ("expand|expand_as|repeat|arange|(full|zeros|ones)(_like)?",),
        Kind.PAD: ("pad|constant_pad_nd|(reflection|replication)_pad[123]d",),
        Kind.CONCAT: ("cat|concat|stack",),
        Kind.TRANSPOSE: ("t|transpose|permute|pixel_(un)?shuffle",),
        Kind.GATHER: ("embedding|gather|index|index_select",),
        Kind.QUANTISE: ("quantize_per_(tensor|channel)|dequantize",),
        Kind.FUNCTION: ("(erf|exp|log|a?(sin|cos|tan)h?)_?", "(gelu|silu|sigmoid|softplus|mish|[cs]?elu)_?"),
        Kind.REDUCE: ("sum|mean|prod|amax|amin|argmax|argmin|cumsum",),
        Kind.POOL: ("_?(adaptive_)?(max|avg)_pool[123]d(_with_indices)?",),
        Kind.NORMALISE: ("(native_)?(layer|group)_norm|instance_norm|rms_norm", "_?(log_)?softmax"),
        Kind.ARITHMETIC: (
            "(add|sub|rsub|mul|div|pow|sqrt|rsqrt)_?",
            "(neg|abs|sign|reciprocal|floor|ceil|round|minimum|maximum|clamp(_min|_max)?)_?",
            "(relu6?|leaky_relu|prelu|hardtanh|hardsigmoid|hardswish)_?|(native_)?batch_norm",
            "(eq|ne|lt|le|gt|ge|logical_(and|or|xor|not)|masked_fill)_?|where",
        ),
    },
    random=("(rand|randn|randint)(_like)?|randperm|multinomial|(bernoulli|normal|uniform|random)_?",),
)

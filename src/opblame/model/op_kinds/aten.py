"""Classifies PyTorch's ATen ops, without the `aten::` that its profiler puts before them.

`to` and `copy_` have no kind, since one name stands for a cast, for a move to a device, and for nothing.
"""

from opblame.model.op_kinds.kind import Dialect, Kind

PREFIX = "aten::"
OTHER_PREFIXES = ("prims::", "mkldnn::", "mkl::", "onednn::")
"""Inductor rewrites some of ATen's ops to ops with these prefixes."""

# A name that ends with `_` works in place.
ATEN = Dialect(
    kinds={
        Kind.CONV: (
            "conv(_transpose)?[123]d|_?convolution(_backward|_mode)?",
            r"(mkldnn|cudnn|miopen)_convolution\w*|(thnn|_?slow)_conv\w+|_?conv_depthwise[23]d",
            r"_convolution(_transpose)?_pointwise_?|qconv\w+",
        ),
        Kind.MATMUL: (
            "linear|bilinear|matmul|einsum|tensordot|b?mm|mv|dot|_int_mm|_scaled_mm",
            "(addmm|addmv|addbmm|baddbmm)_?",
            r"_?scaled_dot_product\w*_attention\w*|_native_multi_head_attention|lstm|gru|rnn_(tanh|relu)",
            r"_linear_pointwise|_mkl_linear|qlinear\w+|_transformer_encoder_layer_fwd",
        ),
        Kind.IDENTITY: ("alias|lift_fresh|(detach|dropout)_?",),
        Kind.SHAPE: ("size|numel",),
        Kind.VIEW: ("view|_unsafe_view|(view|reshape)_as|reshape|flatten|unflatten|(squeeze|unsqueeze)_?",),
        Kind.REORDER: ("contiguous|clone",),
        Kind.CAST: ("convert_element_type",),
        Kind.SLICE: ("slice|select|narrow|split|split_with_sizes|chunk|unbind",),
        Kind.EXPAND: ("expand|expand_as|repeat|arange|iota|(new_)?(empty|full|zeros|ones)(_like)?",),
        Kind.PAD: ("pad|constant_pad_nd|(reflection|replication)_pad[123]d",),
        Kind.CONCAT: ("cat|concat|stack",),
        Kind.TRANSPOSE: ("t|transpose|permute|pixel_(un)?shuffle",),
        Kind.GATHER: ("embedding|gather|index|index_select",),
        Kind.QUANTISE: ("quantize_per_(tensor|channel)|dequantize",),
        Kind.FUNCTION: (
            "(erfc?|erfinv|exp|exp2|expm1|log|log2|log10|log1p|a?(sin|cos|tan)h?|atan2|lgamma|digamma)_?",
            "(gelu|silu|sigmoid|softplus|mish|[cs]?elu)_?",
        ),
        Kind.REDUCE: ("sum|mean|prod|amax|amin|argmax|argmin|cumsum|var|std|var_mean|any|all",),
        Kind.POOL: ("_?(adaptive_)?(max|avg)_pool[123]d(_with_indices)?|_low_memory_max_pool_with_offsets",),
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

"""Rewrites an ONNX model with the tools that people use to optimise or quantise one."""

import io
import logging
import re
from contextlib import contextmanager, redirect_stdout

import onnx


@contextmanager
def _quiet():
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


def fused(source, path, inputs, model_type="bert"):
    from onnxruntime.transformers.optimizer import optimize_model

    with _quiet():
        optimize_model(str(source), model_type, opt_level=0).save_model_to_file(str(path))
    return path


def slimmed(source, path, inputs):
    import onnxslim

    with redirect_stdout(io.StringIO()):
        onnxslim.slim(str(source), str(path))
    return path


def dynamic(source, path, inputs):
    from onnxruntime.quantization import QuantType, quantize_dynamic

    has_conv = any(node.op_type == "Conv" for node in onnx.load(source, load_external_data=False).graph.node)
    with _quiet():
        quantize_dynamic(
            source,
            path,
            weight_type=QuantType.QUInt8 if has_conv else QuantType.QInt8,
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        )
    return path


def _static(source, path, inputs, form):
    from onnxruntime import quantization

    class Calibration(quantization.CalibrationDataReader):
        def __init__(self):
            self.batches = iter([inputs])

        def get_next(self):
            return next(self.batches, None)

    # Left to itself, the tool also quantises the masks of attention, whose range is that of a float.
    types = {node.op_type for node in onnx.load(source, load_external_data=False).graph.node}
    only = None if "Conv" in types else ["MatMul", "Gemm"]
    with _quiet():
        quantization.quantize_static(
            source,
            path,
            Calibration(),
            quant_format=quantization.QuantFormat[form],
            activation_type=quantization.QuantType.QUInt8,
            op_types_to_quantize=only,
        )
    return path


def qdq(source, path, inputs):
    return _static(source, path, inputs, "QDQ")


def qoperator(source, path, inputs):
    return _static(source, path, inputs, "QOperator")


def four_bit(source, path, inputs):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    with _quiet():
        quantiser = MatMulNBitsQuantizer(onnx.load(source), block_size=32, is_symmetric=True)
        quantiser.process()
    onnx.save(quantiser.model.model, path)
    return path


def fused_int8(source, path, inputs):
    return dynamic(fused(source, path, inputs), path, inputs)


def anonymous(source, path):
    """Returns a copy in which no node, weight or inner tensor keeps its name, and the nodes' old names."""
    model = onnx.load(source)
    graph = model.graph
    kept = {value.name for value in (*graph.input, *graph.output)} | {""}
    new_names = {}

    def renamed(name):
        return name if name in kept else new_names.setdefault(name, f"v{len(new_names)}")

    old_names = {}
    for number, node in enumerate(graph.node):
        old_names[f"op{number}x"] = node.name
        node.name = f"op{number}x"
        node.input[:] = map(renamed, node.input)
        node.output[:] = map(renamed, node.output)
    for value in (*graph.initializer, *graph.value_info):
        value.name = renamed(value.name)
    onnx.save(model, path)
    return path, old_names


REWRITES = {
    "fused": fused,
    "slimmed": slimmed,
    "dynamic": dynamic,
    "qdq": qdq,
    "qoperator": qoperator,
    "4-bit": four_bit,
    "fused-int8": fused_int8,
}


def known_pairs(original, copy):
    """Returns, for each product or convolution of the copy, the node that the tool made it from.

    The quantisers add a suffix to a node's name. A fusion has a new name, but keeps that of its result.
    """
    a, b = (onnx.load(path, load_external_data=False).graph for path in (original, copy))
    producers = {tensor: node for node in a.node for tensor in node.output}
    names = {node.name for node in a.node if _is_contraction(node)}
    readers = {tensor: node for node in reversed(b.node) for tensor in node.input}
    pairs = {}
    for node in filter(_is_contraction, b.node):
        name = re.sub("(_quant|_Q4)$", "", node.name)
        if name not in names:
            tensor = node.output[0]
            while tensor not in producers:
                tensor = readers[tensor].output[0]
            source = producers[tensor]
            while not _is_contraction(source):
                source = next(producers[each] for each in source.input if each in producers)
            name = source.name
        pairs[node.name] = name
    return pairs


def _is_contraction(node):
    return bool(re.search("MatMul|Gemm|Conv|Attention", node.op_type))


def damaged(source, path, weight, change=lambda values: values[::-1]):
    """Returns a copy in which one weight is changed, by default by reversing its rows."""
    model = onnx.load(source)
    [tensor] = [each for each in model.graph.initializer if each.name == weight]
    values = onnx.numpy_helper.to_array(tensor)
    tensor.CopyFrom(onnx.numpy_helper.from_array(change(values).astype(values.dtype), weight))
    onnx.save(model, path)
    return path

"""Rewrites a model with ONNX Runtime's own tools, in a worker. See `host/server.py` for what it may use."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnxruntime import InferenceSession, quantization

_MAX_INLINE_BYTES = 1 << 30
"""Protobuf holds 2 GB at most, and a rewrite may grow a model."""
_PER_CHANNEL_OPSET = 13
_CONTRIB_DOMAIN = "com.microsoft"
_BLOCK_SIZE = 32
_INT8_ACCURACY_LEVEL = 4


def _is_large(source: str) -> bool:
    """Each model has a folder of its own."""
    return sum(file.stat().st_size for file in Path(source).parent.iterdir()) > _MAX_INLINE_BYTES


def _save(model: Any, source: str, target: str) -> None:
    onnx.save(model, target, save_as_external_data=_is_large(source), location=f"{Path(target).name}.data")


def _all_nodes(graph: Any) -> list[Any]:
    nodes = list(graph.node)
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                nodes += _all_nodes(attribute.g)
    return nodes


def _int8_saturates() -> bool:
    """Without VNNI, x86 adds two products of bytes in 16 bits, which only weights of 7 bits always fit."""
    activations = np.full((16, 16), 255, np.uint8)
    weights = np.full((16, 16), 127, np.int8)
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("MatMulInteger", ["x", "w"], ["y"])],
        "largest product",
        [onnx.helper.make_tensor_value_info("x", onnx.TensorProto.UINT8, activations.shape)],
        [onnx.helper.make_tensor_value_info("y", onnx.TensorProto.INT32, activations.shape)],
        [onnx.numpy_helper.from_array(weights, "w")],
    )
    model = onnx.helper.make_model_gen_version(graph, opset_imports=[onnx.helper.make_opsetid("", 13)])
    [product] = InferenceSession(model.SerializeToString()).run(None, {"x": activations})
    return not np.array_equal(product, activations.astype(np.int32) @ weights)


class _Calibration:
    """Gives the quantiser one file of inputs after another."""

    def __init__(self, files: list[str]) -> None:
        self._files = iter(files)

    def get_next(self) -> dict[str, Any] | None:
        file = next(self._files, None)
        return dict(np.load(file)) if file else None


class Runtime:
    """Each rewrite reads `source`, writes `target`, and leaves the nodes `kept` as they are."""

    def about(self) -> dict[str, Any]:
        """Returns nothing, since no answer names the rewriter's version."""
        return {}

    def fuse(self, source: str, target: str, kept: list[str]) -> None:
        """Applies the fusions for transformers. The optimiser finds the number of heads by itself."""
        from onnxruntime.transformers.optimizer import optimize_model

        fused = optimize_model(source, opt_level=0)
        if all(entry.domain != _CONTRIB_DOMAIN for entry in fused.model.opset_import):
            fused.model.opset_import.append(onnx.helper.make_opsetid(_CONTRIB_DOMAIN, 1))
        fused.topological_sort()
        _save(fused.model, source, target)

    def set_accuracy_level(self, source: str, target: str, kept: list[str]) -> None:
        """Has the products with packed weights compute in int8."""
        model = onnx.load(source)
        for node in _all_nodes(model.graph):
            if node.op_type == "MatMulNBits" and node.name not in kept:
                others = [attribute for attribute in node.attribute if attribute.name != "accuracy_level"]
                del node.attribute[:]
                node.attribute.extend(others)
                node.attribute.append(onnx.helper.make_attribute("accuracy_level", _INT8_ACCURACY_LEVEL))
        _save(model, source, target)

    def quantise_dynamically(self, source: str, target: str, kept: list[str]) -> None:
        """Quantises only products. A table would lose accuracy and gain no time, and ConvInteger is slow."""
        quantization.quantize_dynamic(
            source,
            target,
            op_types_to_quantize=["MatMul", "Attention", "LSTM"],
            per_channel=True,
            reduce_range=_int8_saturates(),
            nodes_to_exclude=[*kept, *(f"{name}_MatMul" for name in kept)],  # It renames a Gemm so.
            use_external_data_format=_is_large(source),
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT, "EnableSubgraph": True},
        )

    def quantise_statically(self, source: str, target: str, kept: list[str], inputs: list[str]) -> None:
        """Quantises a convolutional network, after folding its normalisations into the weights."""
        model = onnx.load(source)
        opset = next(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))
        if opset < _PER_CHANNEL_OPSET:
            model = onnx.version_converter.convert_version(model, _PER_CHANNEL_OPSET)
        folded = Path(target).with_name("folded.onnx")
        quantization.quant_pre_process(model, folded, skip_symbolic_shape=True)
        quantization.quantize_static(
            folded,
            target,
            _Calibration(inputs),
            per_channel=True,
            reduce_range=_int8_saturates(),
            activation_type=quantization.QuantType.QUInt8,
            nodes_to_exclude=kept,
        )
        folded.unlink()

    def pack_8_bits(self, source: str, target: str, kept: list[str]) -> None:
        """Makes a MatMulNBits of 8 bits of each product with weights."""
        self._pack(source, target, kept, bits=8)

    def pack_4_bits(self, source: str, target: str, kept: list[str]) -> None:
        """Makes a MatMulNBits of 4 bits of each product with weights."""
        self._pack(source, target, kept, bits=4)

    def _pack(self, source: str, target: str, kept: list[str], bits: int) -> None:
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        quantiser = MatMulNBitsQuantizer(
            onnx.load(source),
            bits=bits,
            block_size=_BLOCK_SIZE,
            is_symmetric=True,
            accuracy_level=_INT8_ACCURACY_LEVEL,
            nodes_to_exclude=kept,
        )
        quantiser.process()
        _save(quantiser.model.model, source, target)

    def halve(self, source: str, target: str, kept: list[str]) -> None:
        """Converts the model to f16."""
        from onnxruntime.transformers.float16 import convert_float_to_float16

        model = convert_float_to_float16(onnx.load(source), keep_io_types=True, node_block_list=kept)
        _save(model, source, target)

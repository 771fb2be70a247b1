"""Tiny decoders with a KV cache, one for each convention. All but `genai` compute the same logits."""

import sys

import numpy as np
from onnx import helper, numpy_helper
from support import model, node, saved, tensor, weight

VOCABULARY, HEADS, HEAD_SIZE = 50, 4, 16
WIDTH = HEADS * HEAD_SIZE
MAX_POSITIONS = 4200
PASTS = ["past_key_values.0.key", "past_key_values.0.value"]
PRESENTS = ["present.0.key", "present.0.value"]


def _integers(name, *values):
    return numpy_helper.from_array(np.array(values, np.int64), name)


def _cache(names, length, heads=HEADS, head_size=HEAD_SIZE):
    return [tensor(name, ["batch_size", heads, length, head_size]) for name in names]


def _ids(name, length="sequence_length"):
    return tensor(name, ["batch_size", length], np.int64)


def _logits():
    return tensor("logits", ["batch_size", "sequence_length", VOCABULARY])


def _attention_model(cache_nodes, extra_inputs=(), tokens="sequence_length"):
    nodes = [
        node("Gather", "words input_ids", "embedded", "embed"),
        node("Gather", "places position_ids", "placed", "place"),
        node("Add", "embedded placed", "hidden", "sum"),
    ]
    for part in "qkv":
        nodes += [
            node("MatMul", f"hidden w{part}", f"{part}_flat", f"{part}_proj"),
            node("Reshape", f"{part}_flat by_head", f"{part}_split", f"{part}_heads"),
            node("Transpose", f"{part}_split", part, f"{part}_turn", perm=[0, 2, 1, 3]),
        ]
    nodes += [
        *cache_nodes,
        node("Transpose", PRESENTS[0], "keys", "turn_keys", perm=[0, 1, 3, 2]),
        node("MatMul", "q keys", "scores", "score"),
        node("Cast", "attention_mask", "mask", "cast_mask", to=1),
        node("Log", "mask", "bias", "log_mask"),
        node("Unsqueeze", "bias middle", "wide_bias", "widen_mask"),
        node("Add", "scores wide_bias", "masked", "add_mask"),
        node("Softmax", "masked", "weights", "softmax"),
        node("MatMul", f"weights {PRESENTS[1]}", "mixed", "mix"),
        node("Transpose", "mixed", "turned", "turn_back", perm=[0, 2, 1, 3]),
        node("Reshape", "turned flat", "joined", "join_heads"),
        node("Add", "joined hidden", "residual", "residual"),
        node("MatMul", "residual head", "logits", "lm_head"),
    ]
    weights = [
        *(weight(f"w{part}", WIDTH, WIDTH) for part in "qkv"),
        *(weight("words", VOCABULARY, WIDTH), weight("places", MAX_POSITIONS, WIDTH)),
        weight("head", WIDTH, VOCABULARY),
        *(_integers("by_head", 0, 0, HEADS, HEAD_SIZE), _integers("flat", 0, 0, WIDTH)),
        _integers("middle", 1, 2),
    ]
    inputs = [
        _ids("input_ids", tokens),
        _ids("attention_mask", "past_sequence_length + 1"),
        _ids("position_ids", tokens),
        *_cache(PASTS, "past_sequence_length"),
        *extra_inputs,
    ]
    return model(nodes, inputs, [_logits(), *_cache(PRESENTS, "past_sequence_length + 1")], weights)


def _appends(outputs):
    return [
        node("Concat", f"{past} {new}", output, f"append_{new}", axis=2)
        for past, new, output in zip(PASTS, "kv", outputs, strict=True)
    ]


def optimum(path, tokens="sequence_length"):
    return saved(_attention_model(_appends(PRESENTS), tokens=tokens), path)


def merged(path):
    """It reads its cache only if `use_cache_branch` says so."""
    with_past = helper.make_graph(_appends(["k1", "v1"]), "with_past", [], _cache(["k1", "v1"], None))
    copies = [node("Identity", part, f"{part}0", f"first_{part}") for part in "kv"]
    without = helper.make_graph(copies, "without", [], _cache(["k0", "v0"], None))
    branch = node(
        "If", "use_cache_branch", " ".join(PRESENTS), "if", then_branch=with_past, else_branch=without
    )
    return saved(_attention_model([branch], [tensor("use_cache_branch", [1], bool)]), path)


def genai(path):
    """It has two heads of keys for four of queries, no positions, and a symbol for the size of a head."""
    attention = helper.make_node(
        "GroupQueryAttention",
        ["qkv", "", "", *PASTS, "lengths", "total"],
        ["mixed", *PRESENTS],
        "attention",
        domain="com.microsoft",
        num_heads=HEADS,
        kv_num_heads=2,
    )
    nodes = [
        node("Gather", "words input_ids", "hidden", "embed"),
        node("MatMul", "hidden wqkv", "qkv", "qkv_proj"),
        node("ReduceSum", "attention_mask one", "counts", "count", keepdims=0),
        node("Sub", "counts one", "last", "last"),
        node("Cast", "last", "lengths", "lengths", to=6),
        node("ReduceMax", "counts", "longest", "longest", keepdims=0),
        node("Cast", "longest", "total", "total", to=6),
        attention,
        node("MatMul", "mixed head", "logits", "lm_head"),
    ]
    weights = [weight("words", VOCABULARY, WIDTH), weight("wqkv", WIDTH, 2 * WIDTH), _integers("one", 1)]
    inputs = [_ids("input_ids"), _ids("attention_mask", "total_sequence_length")]
    inputs += _cache(PASTS, "past_sequence_length", 2, "kv_cache_dim")
    outputs = [_logits(), *_cache(PRESENTS, "total_sequence_length", 2, "kv_cache_dim")]
    proto = model(nodes, inputs, outputs, [*weights, weight("head", WIDTH, VOCABULARY)])
    proto.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    proto.graph.value_info.append(tensor("mixed", ["batch_size", "sequence_length", WIDTH]))
    return saved(proto, path)


def stateful(path):
    """The cache of `optimum` becomes state, which starts empty."""
    sys.modules["openvino_telemetry"] = None
    import openvino as ov
    from openvino import opset13 as ops
    from openvino._offline_transformations import apply_make_stateful_transformation

    network = ov.Core().read_model(optimum(path.with_suffix(".onnx")))
    apply_make_stateful_transformation(network, dict(zip(PASTS, PRESENTS, strict=True)))
    batch = ops.gather(ops.shape_of(network.input("input_ids")), ops.constant([0]), ops.constant(0))
    for op in network.get_ops():
        if op.get_type_name() == "ReadValue":
            shape = ops.concat([batch, ops.constant(np.array([HEADS, 0, HEAD_SIZE]))], axis=0)
            op.set_arguments([ops.broadcast(ops.constant(0.0, dtype=np.float32), shape)])
    network.validate_nodes_and_infer_types()
    ov.save_model(network, path, compress_to_fp16=False)
    return path

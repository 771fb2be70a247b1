"""The metadata of PyTorch's exporters, in the forms that release 2.13 writes."""

import pytest
from made_up_lines import PACKAGES
from onnx import helper
from support import model, node, tensor

from opblame.formats.onnx.graph_reader import read_graph, typed_graph
from opblame.formats.onnx.torch_metadata import provenance_of
from opblame.model.python_lines import Frame

MODULES = f"{PACKAGES}/torch/nn/modules"


def trace(*frames):
    return "\n  ".join(f'File "{file}", line {line}, in forward\n    code {line}' for file, line in frames)


def exported(op_type="Relu", inputs="x", **metadata):
    proto = node(op_type, inputs, "y")
    for key, value in metadata.items():
        prefix = "pkg.onnxscript.rewriter" if key == "rule_name" else "pkg.torch.onnx"
        proto.metadata_props.add(key=f"{prefix}.{key}", value=value)
    return proto


def test_carets_and_further_lines_of_a_statement_are_left_out():
    text = (
        'File "C:\\p\\net.py", line 3, in forward\r\n    x = block(x)\r\n        ^^^^^^^^\r\n'
        '  File "/p/no source.py", line 4, in <lambda>\n'
        '  File "/p/carets.py", line 5, in f\n    ~~~^^^\n'
        '  File "/p/net.py", line 6, in forward\n    y = add(\n        ...<2 lines>...\n    )\n'
    )
    assert provenance_of(exported(stack_trace=text)).frames == (
        Frame("C:\\p\\net.py", 3, "forward", "x = block(x)"),
        Frame("/p/no source.py", 4, "<lambda>"),
        Frame("/p/carets.py", 5, "f"),
        Frame("/p/net.py", 6, "forward", "y = add("),
    )


@pytest.mark.parametrize(
    "text", ["", "no trace", f'File "a.py", line {"9" * 5000}, in f', 'File "' * 20_000], ids=len
)
def test_what_is_no_trace_gives_no_frames(text):
    proto = exported(stack_trace=text)
    assert provenance_of(proto).frames == ()
    assert provenance_of(node("Relu", "x", "y", doc_string=text)).frames == ()


def test_a_legacy_trace_is_turned_round_and_ends_at_the_tracer():
    lines = [f"{MODULES}/conv.py(385): forward", "/p/net.py(34): forward"]
    lines += [f"{PACKAGES}/torch/jit/_trace.py(131): wrapper", "/p/export.py(5): <module>"]
    frames = provenance_of(node("Conv", "x w", "y", doc_string="\n".join(lines) + "\n")).frames
    assert [frame.place for frame in frames] == [("/p/net.py", 34), (f"{MODULES}/conv.py", 385)]


def test_the_nodes_of_a_body_have_frames():
    body = helper.make_graph([exported(stack_trace=trace(("/p/net.py", 7)))], "then", [], [tensor("y", [1])])
    branch = node("If", "c", "z", then_branch=body, else_branch=body)
    graph = read_graph(model([branch], [tensor("x", [1])], [tensor("z", [1])]).graph)
    assert [[frame.line for frame in op.frames] for _, op in graph.walk()] == [[], [7], [7]]


def legacy(op_type, *lines, domain=""):
    doc_string = "".join(f"/p/net.py({line}): forward\n" for line in reversed(lines))
    return node(op_type, "x", "y", doc_string=doc_string, domain=domain)


@pytest.mark.parametrize(
    ("body", "calls", "expected"),
    [
        ([(30, 5), (30, 6)], [(30, 6), (30, 6), (31, 6), ()], [[30], [30], [], []]),
        ([(30, 5), (30, 6)], [()], [[30]]),
        ([(), ()], [(30, 6)], [[]]),
    ],
)
def test_a_call_of_a_function_has_only_the_frames_of_all_its_ops(body, calls, expected):
    steps = [legacy("Relu", *lines) for lines in body]
    function = helper.make_function("custom", "Block", ["x"], ["y"], steps, [helper.make_opsetid("", 17)])
    nodes = [legacy("Block", *lines, domain="custom") for lines in calls]
    graph = typed_graph(model(nodes, [tensor("x", [1])], [tensor("y", [1])], functions=[function]))
    assert [[frame.line for frame in op.frames] for op in graph.ops] == expected


def merged(weight, scopes, *frames, target="_native_batch_norm_legit_no_training"):
    return provenance_of(
        exported(
            "Conv",
            f"x {weight}",
            rule_name="FuseBatchNormIntoConv",
            fx_node=f"%n : [num_users=1] = call_function[target=torch.ops.aten.{target}.default](args = ())",
            name_scopes=str(["", *scopes, "n"]),
            stack_trace=trace(*frames, (f"{MODULES}/batchnorm.py", 210)),
        )
    )


def test_a_conv_with_the_trace_of_its_batch_norm_has_a_guessed_line_and_its_own_module():
    scope, frames = merged("stem.conv.weight", ["stem", "stem.bn"], ("/p/net.py", 35))
    assert (scope, [frame.is_guess for frame in frames]) == ("stem/conv", [True, True])


def test_in_one_sequential_the_line_is_known_all_the_same():
    scope, frames = merged(
        "stem.0.weight", ["stem", "stem.1"], ("/p/net.py", 35), (f"{MODULES}/container.py", 253)
    )
    assert (scope, [(frame.line, frame.is_guess) for frame in frames]) == (
        "stem/0",
        [(35, False), (253, False)],
    )


def test_a_conv_that_was_rewritten_alone_keeps_its_line():
    _, frames = merged("conv.weight", ["conv"], ("/p/net.py", 34), target="conv2d")
    assert not any(frame.is_guess for frame in frames)

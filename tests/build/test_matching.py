"""The matcher on graphs that are written out, so that the right answer is known."""

from opblame.build.matching import Matcher
from opblame.build.matching.hints import HintedOp, Hints
from opblame.model.graph import Graph


def graph(text, **hints):
    """A line is `name Type inputs > outputs`. The input is `x`, and weights start with `w`."""
    ops = []
    for line in text.strip().splitlines():
        (name, kind, *inputs), outputs = (part.split() for part in line.split(">"))
        ops.append(HintedOp(name, kind, inputs, outputs, hints=Hints(**hints.get(name, {}))))
    weights = {name: "" for op in ops for name in op.inputs if name.startswith("w")}
    return Graph(["x"], ops[-1].outputs, ops, {}, weights)


def matched(source, target):
    matching = Matcher(source).match(target)
    found = {
        op.name: " ".join(["for"] * match.inserted + [source.ops[node].name for node in match.nodes])
        for op, match in zip(target.ops, matching.matches, strict=True)
    }
    return found | {source.ops[node].name: fate for node, fate in matching.fates.items()}


RESIDUAL = """
    left  Conv x w1 > l
    right Conv x w2 > r
    add   Add l r   > s
    relu  Relu s    > a
    next  Conv a w3 > y
"""


def test_a_residual_add_goes_to_the_conv_with_the_extra_input_and_not_to_the_next():
    target = graph(
        """
        in  ReorderInput x   > b0
        k1  Conv b0 w2       > b1
        k2  Conv b0 w1 b1    > b2
        k3  Conv b2 w3       > b3
        out ReorderOutput b3 > y
        """,
        k1={"named_after": "r"},
        k2={"named_after": "l", "ends_with": ("Relu",)},
        k3={"named_after": "y"},
    )
    assert matched(graph(RESIDUAL), target) == {
        **{"in": "for right left", "k1": "right", "k2": "left add relu", "k3": "next", "out": "for next"}
    }


def test_a_conv_is_found_behind_the_names_that_a_runtime_lists():
    source = graph(
        """
        c1 Conv x w1               > a
        n1 BatchNormalization a w2 > b
        c2 Conv b w3               > c
        n2 BatchNormalization c w4 > d
        r2 Relu d                  > y
        """
    )
    target = graph(
        "Multiply_7 Convolution x w5 > p \n Multiply_9 Convolution p w6 > q",
        Multiply_7={"made_from": ("Multiply_7", "n1")},
        Multiply_9={"made_from": ("Multiply_9", "n2", "r2")},
    )
    assert matched(source, target) == {"Multiply_7": "c1 n1", "Multiply_9": "c2 n2 r2"}


def test_a_fusion_is_the_region_between_the_tensors_that_survive():
    source = graph(
        """
        mm   MatMul x w1  > m
        mean ReduceMean m > u
        sub  Sub m u      > d
        pow  Pow d w2     > p
        var  ReduceMean p > v
        sqrt Sqrt v       > s
        div  Div d s      > y
        """
    )
    target = graph("mm MatMul x w1 > m \n fused LayerNormalization m > y")
    assert matched(source, target) == {"mm": "mm", "fused": "mean sub pow var sqrt div"}


def test_nodes_that_no_op_computes_are_folded_or_removed():
    source = graph(
        """
        scale Mul w1 w2   > k
        one   Exp x       > e
        twin  Exp x       > f
        dead  Neg x       > n
        sum   Sum e f k   > y
        """
    )
    target = graph("one Exp x > e \n sum Sum e e w3 > y")
    assert matched(source, target) == {
        "one": "one",
        "sum": "sum",
        "scale": "constant",
        "twin": "removed",
        "dead": "removed",
    }


def test_quantise_steps_and_casts_serve_the_node_that_needs_them():
    target = graph(
        """
        q  FakeQuantize x > xq
        mm MatMul xq w1   > m
        c  Convert m      > y
        """
    )
    assert matched(graph("mm MatMul x w1 > y"), target) == {"q": "for mm", "mm": "mm", "c": "for mm"}

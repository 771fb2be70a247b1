from opblame.experiment.tuning.gains import gains

SETUP = {"kind": "setup", "a": "toy", "b": "toy,fast=1"}
INT8 = {"kind": "precision", "a": "f32", "b": "i8"}


def row(name, op_type, a_ms, b_ms, *causes, verdict="faster"):
    times = {"a_ms": a_ms, "b_ms": b_ms, "verdict": verdict}
    return {
        "name": name,
        "type": op_type,
        "nodes": [name],
        "a_nodes": [name],
        "causes": [*causes, SETUP],
        **times,
    }


def test_layers_that_gained_alike_count_as_one_and_can_lead():
    rows = [
        row("head", "MatMul", 5, 3, INT8),
        row("other", "MatMul", 2, 1),
        row("unsure", "Attention", 2, 1, verdict="inconclusive"),
        *(row(f"attention{layer}", "Attention", 2, 1) for layer in range(3)),
    ]
    layers = {f"attention{layer}": "attention*" for layer in range(3)}
    found = gains({"rows": rows, "pooled": [], "causes": [SETUP], "a": {"total_ms": 15}}, layers)
    assert [(gain["name"], gain["a_ms"], gain["b_ms"], gain["causes"]) for gain in found] == [
        ("3 of type Attention, in attention*", 6, 3, [SETUP]),
        ("head", 5, 3, [INT8]),
        ("other", 2, 1, [SETUP]),
    ]
    assert found[0]["nodes"] == ["attention0", "attention1", "attention2"]

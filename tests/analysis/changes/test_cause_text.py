from opblame.analysis.changes.cause_text import cause_text


def test_only_the_first_few_inputs_that_differ_are_named():
    def inputs(length):
        return ", ".join(["ids int64[1, 1]", *(f"past{layer} float32[3, {length}]" for layer in range(30))])

    assert cause_text({"kind": "inputs", "a": inputs(8), "b": inputs(9)}) == (
        "inputs past0 float32[3, 8], past1 float32[3, 8], past2 float32[3, 8] and 27 more => "
        "past0 float32[3, 9], past1 float32[3, 9], past2 float32[3, 9] and 27 more"
    )


def test_an_input_that_only_one_side_has():
    cause = {"kind": "inputs", "a": "ids int64[1, 8]", "b": "ids int64[1, 8], mask int64[1, 8]"}
    assert cause_text(cause) == "inputs none => mask int64[1, 8]"

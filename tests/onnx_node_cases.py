"""Puts one of ONNX's backend node tests through `record`, `top` and `check`, and names the outcome.

A mismatch is false if the tested side has the outputs that the case lists, by the case's own tolerance, and
so has the reference; or if the two agree by that tolerance when they are run bare.
"""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

import opblame
from opblame.runtime.host.server import switch_off_telemetry

NOT_RUN, AGREES, REFUSED = "bare ONNX Runtime does not run it", "agrees", "nothing to compare"
TRUE_MISMATCH, FALSE_MISMATCH, NOT_RECORDED = "true mismatch", "false mismatch", "not recorded"
NOT_CHECKED, TRACEBACK = "not checked", "traceback"
NARROW = ("bfloat16", "float8", "float4", "int4", "int2")


def all_cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        return sorted(collect_testcases(), key=lambda case: case.name)


def plain(value):
    if isinstance(value, list):
        return list(map(plain, value))
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return None if value is None else np.asarray(value)


def save_inputs(path, inputs):
    """As the manual says to. An optional that is absent is left to be seeded."""
    arrays = {}
    for name, value in inputs.items():
        if isinstance(value, list):
            arrays |= {f"{name}[{index}]": each for index, each in enumerate(value)} or {f"{name}[]": []}
        elif value is not None:
            arrays[name] = value.astype(str) if value.dtype == object else value
    np.savez(path, **arrays)


def bare_runs(path, inputs):
    """Its Python interface takes no narrow type from numpy, so such a case need only load."""
    switch_off_telemetry()
    import onnxruntime

    onnxruntime.set_default_logger_severity(4)
    try:
        session = onnxruntime.InferenceSession(path)
        types = [end.type for end in (*session.get_inputs(), *session.get_outputs())]
        if not any(word in kind for kind in types for word in NARROW):
            session.run(None, inputs)
    except Exception:
        return False
    return True


def outputs_of(side, inputs):
    try:
        return side.run(None, inputs)
    except Exception:
        return None


def is_close(outputs, wanted, case):
    def close(actual, expected):
        if isinstance(expected, list):
            return len(actual) == len(expected) and all(map(close, actual, expected))
        if expected is None or expected.dtype.kind in "OUS":
            return np.array_equal(actual, expected)
        numbers = np.asarray(actual).astype(float), expected.astype(float)
        return actual.shape == expected.shape and np.allclose(*numbers, case.rtol, case.atol, equal_nan=True)

    try:
        return close(outputs, wanted)
    except Exception:
        return False


def is_false_mismatch(path, case, inputs, against):
    """A case that draws random numbers lists outputs that no runtime need have, so the two may just agree."""
    import onnxruntime
    from onnx.reference import ReferenceEvaluator

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    reference = ReferenceEvaluator(case.model) if against else onnxruntime.InferenceSession(path, options)
    sides = onnxruntime.InferenceSession(path), reference
    tested, expected = (outputs_of(side, inputs) for side in sides)
    listed = plain(list(case.data_sets[0][1]))
    both_are_right = is_close(tested, listed, case) and is_close(expected, listed, case)
    return both_are_right or (tested is not None and is_close(tested, expected, case))


def outcome(case, against=None):
    """One of the outcomes above, and what was said."""
    names = [value.name for value in case.model.graph.input]
    inputs = dict(zip(names, plain(list(case.data_sets[0][0])), strict=False))
    with tempfile.TemporaryDirectory() as folder:
        model, given = Path(folder, "model.onnx"), Path(folder, "inputs.npz")
        onnx.save(case.model, model)
        if not bare_runs(model, inputs):
            return NOT_RUN, ""
        save_inputs(given, inputs)
        failure = NOT_RECORDED
        try:
            with opblame.record(model, output=Path(folder, "run.opb"), inputs=given, runs=3) as run:
                for by in ("launch", "node"):
                    run.top(by)
            failure = NOT_CHECKED
            result = opblame.check(model, against=against, inputs=given)
        except opblame.OpblameError as error:
            is_refusal = "nothing was compared" in error.message or "from run to run" in error.message
            return REFUSED if is_refusal else failure, error.message
        except Exception as error:
            return TRACEBACK, repr(error)
        if result["ok"]:
            return AGREES, ""
        said = f"{result['cause']}: {next(row['problem'] for row in result['rows'] if not row['ok'])}"
        return FALSE_MISMATCH if is_false_mismatch(model, case, inputs, against) else TRUE_MISMATCH, said

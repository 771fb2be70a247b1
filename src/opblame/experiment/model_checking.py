"""Checks whether model B computes what model A does, and at which layer it departs."""

from collections.abc import Sequence
from contextlib import ExitStack

from opblame.analysis.accuracy.layer_errors import Departure, LayerErrors, find_departure
from opblame.analysis.accuracy.mismatch import states_narrow_precision
from opblame.analysis.results.common_keys import add_notes
from opblame.analysis.results.runs import Checked, FirstBad, OutputRow
from opblame.experiment.checking import (
    new_check_result,
    outputs_of_first_inference,
    refuse_unmeasured_check,
)
from opblame.experiment.layers.exposing import ExposedModel
from opblame.experiment.layers.measuring import measure_layers
from opblame.experiment.layers.outputs import tally_outputs
from opblame.experiment.request import Request
from opblame.experiment.sides import Side, input_notes, record_sides, shared_weights
from opblame.experiment.wrong_node.search import name_first_bad
from opblame.model.errors import OpblameError
from opblame.model.gc_pause import collector_paused
from opblame.model.notes import Alarm
from opblame.model.text import list_some

_EXPOSURE_DB = 10.0
"""Exposing tensors changes how a model rounds, and so may move its errors by this much."""


def check_models(
    reference: Request, tested: Request, *, rtol: float | None, atol: float | None, min_cosine: float | None
) -> Checked:
    """Runs model A as `reference` and model B as `tested`, and compares their outputs and layers."""
    # The models' nodes come from a recording, which a backend that only gives results cannot make.
    recorded = reference if reference.is_timed else reference.on_setup(None)
    with ExitStack() as stack, collector_paused():
        a, b = record_sides([recorded, tested], stack, runs=1)
        expected = a.outputs if recorded is reference else outputs_of_first_inference(reference, a.outputs)
        tolerance = a.tolerance(rtol, atol)
        rows, inputs = tally_outputs(a, b, tolerance, (reference, expected))
        result = new_check_result(
            b, reference, rows, a.notes if recorded is reference else reference.about.notes
        )
        result["against_model"] = reference.label_beside(tested)
        result["model"] = tested.label_beside(reference)
        if min_cosine is not None:
            result["min_cosine"] = min_cosine
            result["ok"] = all(_is_near(row, min_cosine) for row in rows)
        add_notes(result, input_notes(a, b))
        if files := shared_weights(a, b):
            add_notes(result, [Alarm(f"BOTH MODELS READ THE SAME WEIGHTS, in {list_some(files)}")])
        if not result["ok"]:
            _refuse_random_outputs(a)

        try:
            exposed = ExposedModel(a, str(reference.setup)), ExposedModel(b, str(tested.setup))
            layers, notes = measure_layers(*exposed, inputs, tolerance)
        except OpblameError as error:
            add_notes(result, [f"there are no layers, since a model does not run in pieces: {error.message}"])
        else:
            add_notes(result, notes)
            if states_narrow_precision(reference.about) or states_narrow_precision(tested.about):
                for layer in layers:
                    layer.has_reduced_precision = True
            _add_layers(result, layers, a, b, is_tolerance_given=tolerance.is_given or min_cosine is not None)
    if result["ok"] or result["only_rounding"]:
        refuse_unmeasured_check(result)
    return result


def _is_near(row: OutputRow, min_cosine: float) -> bool:
    cosine = row.get("cosine")
    return row["ok"] or (cosine is not None and cosine >= min_cosine)


def _refuse_random_outputs(a: Side) -> None:
    if not a.is_repeatable:
        raise OpblameError(
            f"the outputs of {a.request.model} differ from run to run, so nothing can be checked",
            "the model draws random numbers: turn that off with --inputs, or remove the random op",
        )


def _add_layers(
    result: Checked, layers: Sequence[LayerErrors], a: Side, b: Side, is_tolerance_given: bool
) -> None:
    result["layers"] = [layer.layer() for layer in layers]
    if result["ok"]:
        return
    if departure := find_departure(layers):
        name_first_bad(result, _first_bad(departure), a.capture)
    elif _do_layers_explain_outputs(result) and b.is_repeatable:
        result["cause"] = "rounding"
        result["only_rounding"] = not is_tolerance_given
    else:
        add_notes(result, ["no node can be named: each layer that could be measured agrees"])


def _do_layers_explain_outputs(result: Checked) -> bool:
    """Says whether the outputs' errors show in the layers too, and every layer was measured alone."""
    layers = result["layers"]
    output_ratios = [row.get("sqnr_db") for row in result["rows"] if not row["ok"]]
    ratios = [layer["sqnr_db"] for layer in layers if layer["sqnr_db"] is not None]
    if not ratios or any(layer["own_sqnr_db"] is None for layer in layers):
        return False
    return all(ratio is not None and ratio >= min(ratios) - _EXPOSURE_DB for ratio in output_ratios)


def _first_bad(departure: Departure) -> FirstBad:
    layer = departure.layer.layer()
    excess = departure.layer.excess
    assert excess
    return {
        "node": layer["name"],
        "type": layer["type"],
        "nodes": layer["nodes"],
        "cause": departure.cause,
        "why": departure.why,
        "tensor": excess.in_model,
        "on_equal_inputs": excess.alone or excess.in_model,
        "file": None,
        "line": None,
        "text": None,
    }

"""Whether a setup computes what the reference does, and if not, which node goes wrong first."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from opblame.analysis.accuracy.agreement import compare_outputs, outputs_agree
from opblame.analysis.accuracy.tolerances import Array, Tolerance
from opblame.analysis.results.base import add_notes, new_result
from opblame.analysis.results.runs import Checked, not_compared
from opblame.experiment.reproducers.wrong_result import write_dump, write_witness
from opblame.experiment.request import Request, Shapes
from opblame.experiment.sides import Side, blamed
from opblame.experiment.variation import varying_outputs
from opblame.experiment.wrong_node.search import Search
from opblame.formats.model_formats import peek_format
from opblame.io.files import StrPath
from opblame.io.folders import scratch_folder
from opblame.io.output_folder import DUMP, REPRODUCER, check_folder
from opblame.io.outputs import Guard
from opblame.model.errors import OpblameError
from opblame.model.gc_pause import collector_paused
from opblame.model.notes import Alarm, prefixed, unmeasured_in
from opblame.model.text import some
from opblame.tools.base.tool import Progress
from opblame.tools.registry import REFERENCES


def _check_tolerance(rtol: float | None, atol: float | None) -> None:
    for name, value in (("--rtol", rtol), ("--atol", atol)):
        if value is not None and not 0 <= value < float("inf"):
            raise OpblameError(f"{name} is {value}", "give a number of 0 or more")


def _reference(request: Request) -> str:
    if peek_format(request.model) not in REFERENCES:
        raise OpblameError(
            f"{request.model} has no reference of its own",
            "name one, such as --against iree,flag=--iree-llvmcpu-target-cpu=generic",
        )
    return request.reference()


def _first_outputs(tested: Side) -> dict[str, Array]:
    """Those of a fresh process, in which a generator with a seed starts as it does in the reference."""
    with tested.request.compiled_for_results() as session:
        runner = session.start()
        runner.run(1)
        return dict(zip(tested.outputs, runner.outputs(), strict=True))


def _both_outputs(
    tested: Side, plain: Request, tolerance: Tolerance
) -> tuple[dict[str, Array], dict[str, Array]]:
    """Those of the reference and of the tested side, under the names of the latter."""
    plain.inputs = replace(plain.inputs, shared=tested.session.inputs)
    with (
        blamed("the reference", plain.about.setup, "failed"),
        plain.compiled_for_results() as session,
    ):
        plain.progress("running the reference")
        runner = session.start()
        runner.run(1)
        arrays = runner.outputs()
        names = tested.outputs if len(arrays) == len(tested.outputs) else map(str, range(len(arrays)))
        expected = dict(zip(names, arrays, strict=True))
        if outputs_agree(expected, tested.outputs, tolerance) or not varying_outputs(runner, expected):
            return expected, tested.outputs
    if not outputs_agree(expected, first := _first_outputs(tested), tolerance):
        raise OpblameError(
            f"the outputs of the reference ({plain.about.setup}) differ from run to run, "
            "so nothing can be checked against them",
            "it draws random numbers: turn that off with --inputs, or cut it out",
        )
    tested.notes.append("the model draws random numbers, so the first inference of each side was compared")
    return expected, first


def _refuse_empty_check(result: Checked, tested: Request, plain: Request, is_named: bool) -> None:
    """Raises if a pass would rest on nothing. `is_named` says that the user chose the reference."""
    reasons = not_compared(result["rows"])
    if len(reasons) == len(result["rows"]):
        raise OpblameError(
            f"nothing was compared: on these inputs, {some(reasons) or 'the model has no output'}",
            "give inputs that are valid for the model with --inputs",
        )
    for alarm in unmeasured_in(result["notes"]):
        raise OpblameError(
            f"{result['setup']} was not checked against {result['against']}. {alarm}",
            "name a setup that runs as asked on this machine, with --on or --against",
        )
    tests_threads = is_named and tested.about.threads != plain.about.threads
    if tested.effective_settings() == plain.effective_settings() and not tests_threads:
        raise OpblameError(
            f"nothing was compared: {result['setup']} runs with the same settings as the reference, "
            f"{result['against']}",
            "name another setup with --on, or another reference with --against",
        )


def check(
    model: StrPath,
    on: str | None = None,
    *,
    against: str | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    shapes: Shapes | None = None,
    inputs: StrPath | None = None,
    seed: int = 0,
    dump: StrPath | None = None,
    nodes: str | Sequence[str] = (),
    repro: StrPath | None = None,
    timeout: float | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> Checked:
    """Runs `model` on the setup `on` and on the reference, and compares what they compute.

    The arguments are the options of `opblame check`. A mismatch makes `ok` false, and raises nothing.
    A check that would compare nothing raises an `OpblameError`.
    """
    _check_tolerance(rtol, atol)
    chosen = [nodes] if isinstance(nodes, str) else list(nodes)
    if chosen and not dump:
        raise OpblameError("--node chooses what --dump saves", "add --dump DIR")
    if dump and repro and Path(dump).resolve() == Path(repro).resolve():
        raise OpblameError("--dump and --repro name one folder", "give each its own")
    request = Request(model, on, shapes, inputs, seed, timeout, progress)
    plain = Request(model, against or _reference(request), timeout=timeout, progress=progress)
    guard = Guard.of_all([request.guard(force), plain.guard(force)], force)
    for folder, kind in ((dump, DUMP), (repro, REPRODUCER)):
        if folder:
            check_folder(Path(folder), kind, guard)
    with ExitStack() as stack, collector_paused():
        tested = Side("", request, stack.enter_context(scratch_folder()), stack, passes=False)
        tested.record(runs=1)
        tolerance = tested.tolerance(rtol, atol)
        expected, actual = _both_outputs(tested, plain, tolerance)
        rows = compare_outputs(expected, actual, tolerance)
        ok = all(row["ok"] for row in rows)
        result: Checked = {
            **new_result(tested.notes),
            "model": request.about.model,
            "setup": request.about.setup,
            "against": plain.about.setup,
            "ok": ok,
            "only_rounding": False,
            "first_bad_node": None,
            "cause": None,
            "first_bad": None,
            "rows": rows,
            "dumped": [],
            "repro": None,
        }
        add_notes(
            result, prefixed("the reference", [n for n in plain.about.notes if n not in result["notes"]])
        )
        for reason in not_compared(rows):
            add_notes(result, [Alarm(f"AN OUTPUT WAS NOT COMPARED: on these inputs, {reason}")])
        if dump or not ok:
            search = Search(tested, plain, tolerance)
            if dump:
                result["dumped"] = write_dump(search, chosen, Path(dump), guard)
            if not ok:
                search.locate(result, expected)
            if repro and result["first_bad"]:
                result["repro"] = write_witness(search, result["first_bad"], Path(repro), guard)
        if ok or result["cause"] == "rounding":
            _refuse_empty_check(result, request, plain, bool(against))
        if repro and not result["repro"]:
            result["notes"].append("no node was found wrong, so no reproducer was written")
    return result

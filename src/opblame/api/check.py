"""Whether a setup computes what the reference does, and if not, which node goes wrong first."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from opblame.analysis.agreement import Tolerance, compare_outputs
from opblame.analysis.results.base import new_result
from opblame.analysis.results.runs import Checked
from opblame.api.experiment import Side, blamed
from opblame.api.jobs import Progress, Request, Shapes
from opblame.api.mismatch import Search
from opblame.api.run import StrPath
from opblame.api.witness import write_dump, write_witness
from opblame.backends import REFERENCES
from opblame.formats.files import peek_format
from opblame.formats.folders import scratch_folder
from opblame.formats.outputs import Guard
from opblame.model.bulk import collector_paused
from opblame.model.capture import Discard
from opblame.model.errors import OpblameError
from opblame.views.output_folder import DUMP, REPRODUCER, check_folder


def _tolerance(rtol: float | None, atol: float | None) -> Tolerance:
    for name, value in (("--rtol", rtol), ("--atol", atol)):
        if value is not None and not 0 <= value < float("inf"):
            raise OpblameError(f"{name} is {value}", "give a number of 0 or more")
    return Tolerance(rtol, atol)


def _reference(request: Request, against: str | None) -> str:
    if against:
        return against
    if (kind := peek_format(request.model)) not in REFERENCES:
        raise OpblameError(
            f"{request.model} has no reference of its own",
            "name one, such as --against iree,flag=--iree-llvmcpu-target-cpu=generic",
        )
    function = request.setup.get("function")
    return REFERENCES[kind] + (",function=" + function.replace(",", "\\,") if function else "")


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
    """
    tolerance, chosen = _tolerance(rtol, atol), [nodes] if isinstance(nodes, str) else list(nodes)
    if chosen and not dump:
        raise OpblameError("--node chooses what --dump saves", "add --dump DIR")
    if dump and repro and Path(dump).resolve() == Path(repro).resolve():
        raise OpblameError("--dump and --repro name one folder", "give each its own")
    request = Request(model, on, shapes, inputs, seed, timeout, progress)
    plain = Request(model, _reference(request, against), timeout=timeout, progress=progress)
    guard = Guard.of_all([request.guard(force), plain.guard(force)], force)
    for folder, kind in ((dump, DUMP), (repro, REPRODUCER)):
        if folder:
            check_folder(Path(folder), kind, guard)
    with ExitStack() as stack, collector_paused():
        tested = Side("", request, stack.enter_context(scratch_folder()), stack, passes=False)
        tested.record()
        plain.inputs = replace(plain.inputs, shared=tested.session.inputs)
        with (
            blamed("the reference", plain.about.setup, "failed"),
            plain.prepared(Discard(plain.about), profiled=False) as session,
        ):
            request.progress("running the reference")
            session.run(1)
            arrays = session.outputs()
            names = tested.outputs if len(arrays) == len(tested.outputs) else map(str, range(len(arrays)))
            expected = dict(zip(names, arrays, strict=True))
            rows = compare_outputs(expected, tested.outputs, tolerance)
            ok = all(row["ok"] for row in rows)
            if not ok:
                session.run(1)
                if not all(
                    row["ok"]
                    for row in compare_outputs(expected, dict(zip(expected, session.outputs(), strict=False)))
                ):
                    raise OpblameError(
                        "its own outputs differ from run to run, so nothing can be checked against them",
                        "it draws random numbers or keeps state: turn that off with --inputs, or cut it out",
                    )
        result: Checked = {
            **new_result(request.about.notes),
            "model": request.about.model,
            "setup": request.about.setup,
            "against": plain.about.setup,
            "ok": ok,
            "first_bad_node": None,
            "cause": None,
            "first_bad": None,
            "rows": rows,
            "dumped": [],
            "repro": None,
        }
        if plain.about.setup == request.about.setup:
            result["notes"].append("the setup is the reference itself; name another with --on or --against")
        if dump or not ok:
            search = Search(tested, plain, tolerance)
            if dump:
                result["dumped"] = write_dump(search, chosen, Path(dump), guard)
            if not ok:
                search.locate(result, expected)
            if repro and result["first_bad"]:
                result["repro"] = write_witness(search, result["first_bad"], Path(repro), guard)
        if repro and not result["repro"]:
            result["notes"].append("no node was found wrong, so no reproducer was written")
    return result

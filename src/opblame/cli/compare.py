import sys
from pathlib import Path
from typing import Any

import click

import opblame
from opblame.cli.common import (
    PATH,
    complete_backend,
    fail_above_option,
    force_option,
    format_option,
    gate_status,
    input_options,
    json_option,
    max_option,
    print_changes,
    progress,
    seed_option,
    seeded_weights_option,
    timeout_option,
)


@click.command()
@click.argument("model", type=PATH)
@click.argument("model_b", type=PATH, required=False)
@click.option(
    "--on",
    multiple=True,
    metavar="SETUP",
    shell_complete=complete_backend,
    help="Side A's, then side B's; or one for both.",
)
@input_options
@click.option("--rounds", type=int, metavar="N", help="Each has fresh processes; by default 10.")
@click.option("--budget", type=float, metavar="SECONDS", help="As many rounds as fit into this time.")
@click.option(
    "--no-passes", is_flag=True, help="Do not look for the first pass that differs, which is quicker."
)
@click.option("-o", "--output", type=PATH, metavar="FILE", help="Keep the result, with both sides' captures.")
@click.option("--repro", type=PATH, metavar="DIR", help="Write and try a reproducer of the worst regression.")
@seeded_weights_option
@fail_above_option
@format_option
@max_option
@seed_option
@timeout_option
@force_option
@json_option
def compare(
    model: Path, no_passes: bool, form: str, limit: int | None, as_json: bool, **options: Any
) -> None:
    """Run two setups or two models in turns: what got slower, and why.

    ort==1.20.1 as a setup installs that release. Given a file that -o wrote, it prints that result again.

    \b
    Example: opblame compare model.onnx --on ort==1.20.1 --on ort --repro bug
    Example: opblame compare old.onnx new.onnx --on openvino --fail-above 5
    """
    from opblame.views.changes import as_csv
    from opblame.views.comparison import CSV_KEYS, comparison_page

    def show(result: Any) -> None:
        page = comparison_page(result, limit is not None)
        print_changes(page, "json" if as_json else form, lambda: as_csv(result["rows"], CSV_KEYS))

    try:
        with progress() as report:
            result = opblame.compare(
                model, passes=not no_passes, limit=limit or None, progress=report, **options
            )
    except opblame.RunError as error:
        if error.result:
            show(error.result)
        raise
    show(result)
    sys.exit(gate_status(result))

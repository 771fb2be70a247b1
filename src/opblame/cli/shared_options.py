"""Defines the options that several commands share."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import click

from opblame.model.errors import OpblameError

Command = TypeVar("Command", bound=Callable[..., None])

PATH = click.Path(path_type=Path, readable=False)
"""click does not check such a path, so that a bad one gets the same message as through the API."""

_SIZES = re.compile(r"[0-9]{1,18}([xX,][0-9]{1,18})*")
"""It matches `1x128` and `1,128`. A size of 18 digits still fits into 64 bits."""


def _parse_shapes(_context: object, _option: object, words: Sequence[str]) -> dict[str, tuple[int, ...]]:
    shapes = {}
    for word in words:
        name, _, sizes = word.rpartition("=")
        if not name or not _SIZES.fullmatch(sizes):
            raise OpblameError(f"--shape {word} is not NAME=SIZES", "write it as --shape input_ids=1x128")
        shapes[name] = tuple(int(size) for size in re.findall(r"\d+", sizes))
    return shapes


def _parse_lengths(_context: object, _option: object, words: Sequence[str]) -> list[int]:
    lengths = [part for word in words for part in word.split(",")]
    for length in lengths:
        if not length.isdecimal():
            raise OpblameError(
                f"--context {length} is not a number", "write it as --context 32 --context 1024"
            )
    return [int(length) for length in lengths]


def complete_backend(_context: object, _option: object, typed: str) -> list[str]:
    """Returns the backends that a shell should offer for what was typed so far."""
    from opblame.tools.registry import BACKENDS

    return [name for name in BACKENDS if name.startswith(typed)]


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
force_option = click.option(
    "--force", is_flag=True, help="Replace an existing file that opblame did not write, but never an input."
)
max_option = click.option(
    "--max", "limit", type=click.IntRange(0), metavar="N", help="Print at most N rows; 0 prints all."
)
seed_option = click.option(
    "--seed", default=0, metavar="N", help="The seed of the random inputs that --inputs does not give."
)
timeout_option = click.option("--timeout", type=float, metavar="SECONDS", help="Give up after this long.")
onednn_version_option = click.option(
    "--onednn-version", metavar="X.Y", help="The version of benchdnn to write for; by default the log's."
)
on_option = click.option(
    "--on",
    metavar="SETUP",
    shell_complete=complete_backend,
    help="Where to run a model, such as ort,threads=1.",
)
timeline_option = click.option(
    "--timeline",
    type=click.Choice(["device", "host"]),
    help="Whose times to use, in a run with work on a GPU; by default the device's.",
)
_fail_above_option = click.option(
    "--fail-above",
    type=float,
    metavar="PCT",
    help="Exit with 1 if a slow-down is beyond noise and more than PCT percent.",
)
_gate_option = click.option(
    "--gate",
    type=click.Choice(["rows", "total"]),
    help="What may fail: each row and the total, which is the default, or the total alone.",
)
_fail_inconclusive_option = click.option(
    "--fail-inconclusive", is_flag=True, help="Exit with 1 if the run is too noisy to decide."
)
depth_option = click.option("--depth", type=click.IntRange(1), metavar="N", help="Cut scopes to N levels.")
_by_option = click.option(
    "--by",
    type=click.Choice(["node", "type", "scope", "layer", "line"]),
    help="Judge all nodes of a type, a scope, a repeated layer or a line of Python as one row.",
)
format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "json", "csv", "markdown"]),
    default="table",
    help="How to print the result.",
)
seeded_weights_option = click.option(
    "--seeded-weights",
    is_flag=True,
    help="Make up the reproducer's weights and inputs, to keep them private.",
)
_rtol_option = click.option(
    "--rtol", type=float, metavar="R", help="The relative tolerance; by default it suits the data type."
)
_atol_option = click.option(
    "--atol",
    type=float,
    metavar="A",
    help="The absolute tolerance; by default it suits the type and the values.",
)
_shape_option = click.option(
    "--shape",
    "shapes",
    multiple=True,
    callback=_parse_shapes,
    metavar="NAME=1x128",
    help="An input's shape, or a symbolic dimension's size.",
)
_prompt_option = click.option(
    "--prompt", type=int, metavar="N", help="Give a decoder N new tokens on an empty cache."
)
_context_option = click.option(
    "--context", type=int, metavar="N", help="Give a decoder one new token after N cached ones."
)
_contexts_option = click.option(
    "--context",
    multiple=True,
    callback=_parse_lengths,
    metavar="N",
    help="Time a decoder's first token, and a later one, at N tokens of context; repeatable.",
)
_inputs_option = click.option(
    "--inputs", type=PATH, metavar="F.npz", help="A file of input values; other inputs are seeded."
)


def verdict_options(command: Command) -> Command:
    """Adds the options of `diff` and `compare` that say what is judged, and what fails."""
    return _by_option(depth_option(_fail_above_option(_gate_option(_fail_inconclusive_option(command)))))


def tolerance_options(command: Command) -> Command:
    """Adds `--rtol` and `--atol`."""
    return _rtol_option(_atol_option(command))


def input_options(command: Command) -> Command:
    """Adds `--shape`, `--prompt`, `--context` and `--inputs`, as `opblame.record` takes them."""
    return _shape_option(_prompt_option(_context_option(_inputs_option(command))))


def bench_options(command: Command) -> Command:
    """Adds what `model_options` does, with any number of contexts."""
    return on_option(_shape_option(_prompt_option(_contexts_option(_inputs_option(command)))))


def model_options(command: Command) -> Command:
    """Adds `--on` and the options of the inputs."""
    return on_option(input_options(command))


def row_limit(max_rows: int | None, as_json: bool, default: int) -> int | None:
    """Returns how many rows to print, or None for all. Without `--max`, only a table is cut to `default`."""
    if max_rows is None:
        return None if as_json else default
    return max_rows or None

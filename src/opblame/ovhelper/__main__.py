"""`python -m opblame.ovhelper MODEL` runs it for 10 s, prints the FPS, and draws the graph that ran."""

import argparse
import os
import sys
from pathlib import Path
from typing import Any

from opblame.formats.model_formats import peek_format
from opblame.io.outputs import Guard
from opblame.model.errors import OpblameError
from opblame.model.text import printable
from opblame.ovhelper import fill_tensors_with_random, test_infer_queue, visualize_model
from opblame.ovhelper._openvino import ov
from opblame.ovhelper._picture import PAGE

_DEVICE = "CPU"
_REQUESTS = 2
_MAX_INFERENCES = 20_000
_MAX_SECONDS = 10
_MAX_ERROR_LENGTH = 400
"""Only this many characters at the end of OpenVINO's own message are shown."""


def _print_dynamic_inputs(compiled: Any) -> None:
    for port in compiled.inputs:
        if port.get_partial_shape().is_dynamic:
            shape = list(fill_tensors_with_random(port).shape)
            print(f"input {printable(port.get_node().get_friendly_name())} is dynamic, and ran as {shape}")


def _time_and_draw(path: Path, force: bool) -> None:
    page = f"{path}_{_DEVICE}_{os.environ.get('OPT_LINENUM', '')}.html"
    Guard((path,), force=force).check(Path(page), PAGE)
    try:
        compiled = ov.Core().compile_model(str(path), _DEVICE, {"PERF_COUNT": "YES"})
        _, _, fps, _ = test_infer_queue(compiled, _REQUESTS, _MAX_INFERENCES, _MAX_SECONDS)
    except RuntimeError as error:
        peek_format(path)  # It says more about a file that is no model.
        reason = " ".join(str(error).split())[-_MAX_ERROR_LENGTH:]
        raise OpblameError(
            f"OpenVINO cannot run {path}: {reason}",
            "for a model that needs shapes or real inputs, use `opblame bench` and `opblame graph`",
        ) from error
    _print_dynamic_inputs(compiled)
    print(f"test_infer_queue FPS:{fps:.1f}")
    visualize_model(compiled.get_runtime_model(), filename=page)
    print(f"wrote {printable(page)}")


def main() -> None:
    """Runs the command line. The module's docstring is its help."""
    parser = argparse.ArgumentParser("python -m opblame.ovhelper", description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--force", action="store_true", help="replace a page that it did not write")
    arguments = parser.parse_args()
    try:
        _time_and_draw(arguments.model, arguments.force)
    except OpblameError as error:
        print(f"error: {printable(error.message)}\n  {error.hint}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()

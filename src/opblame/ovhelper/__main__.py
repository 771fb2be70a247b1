"""`python -m opblame.ovhelper MODEL` runs it for 10 s, prints the FPS, and draws the graph that ran."""

import argparse
import os
import sys
from pathlib import Path

from opblame.formats.model_formats import peek_format
from opblame.io.outputs import Guard
from opblame.model.errors import OpblameError
from opblame.model.text import printable
from opblame.ovhelper import fill_tensors_with_random, test_infer_queue, visualize_model
from opblame.ovhelper._openvino import ov
from opblame.ovhelper._picture import PAGE

_DEVICE, _REQUESTS, _MOST_INFERENCES, _SECONDS = "CPU", 2, 20_000, 10


def _run(path: Path, force: bool) -> None:
    page = f"{path}_{_DEVICE}_{os.environ.get('OPT_LINENUM', '')}.html"
    Guard((path,), force=force).check(Path(page), PAGE)
    try:
        compiled = ov.Core().compile_model(str(path), _DEVICE, {"PERF_COUNT": "YES"})
        fps = test_infer_queue(compiled, _REQUESTS, _MOST_INFERENCES, _SECONDS)[2]
    except RuntimeError as error:
        peek_format(path)  # It says more about a file that is no model.
        raise OpblameError(
            f"OpenVINO cannot run {path}: {' '.join(str(error).split())[-400:]}",
            "for a model that needs shapes or real inputs, use `opblame bench` and `opblame graph`",
        ) from error
    for port in (port for port in compiled.inputs if port.get_partial_shape().is_dynamic):
        shape = list(fill_tensors_with_random(port).shape)
        print(f"input {printable(port.get_node().get_friendly_name())} is dynamic, and ran as {shape}")
    print(f"test_infer_queue FPS:{fps:.1f}")
    visualize_model(compiled.get_runtime_model(), filename=page)
    print(f"wrote {printable(page)}")


def main() -> None:
    parser = argparse.ArgumentParser("python -m opblame.ovhelper", description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--force", action="store_true", help="replace a page that it did not write")
    arguments = parser.parse_args()
    try:
        _run(arguments.model, arguments.force)
    except OpblameError as error:
        print(f"error: {printable(error.message)}\n  {error.hint}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()

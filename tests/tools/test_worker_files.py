"""A worker may run on Python 3.8, which cannot evaluate an annotation such as `dict[str, Any]`."""

from pathlib import Path

import pytest

import opblame

TOOLS = Path(opblame.__file__).with_name("tools")


@pytest.mark.parametrize("tool", ["ort", "openvino", "iree", "onnx_mlir"])
@pytest.mark.parametrize("name", ["hosted.py", "standalone.py"])
def test_a_file_that_a_worker_runs_postpones_its_annotations(tool, name):
    assert "from __future__ import annotations" in (TOOLS / tool / name).read_text().splitlines()

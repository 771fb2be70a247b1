"""A worker may run on Python 3.8, which cannot evaluate an annotation such as `dict[str, Any]`."""

from pathlib import Path

import pytest

import opblame

TOOLS = Path(opblame.__file__).with_name("tools")


@pytest.mark.parametrize("tool", ["ort", "openvino", "iree", "onnx_mlir", "pytorch"])
@pytest.mark.parametrize("name", ["hosted.py", "standalone.py"])
def test_a_file_that_a_worker_runs_postpones_its_annotations(tool, name):
    assert "from __future__ import annotations" in (TOOLS / tool / name).read_text().splitlines()


def test_pytorchs_worker_postpones_its_annotations_and_takes_only_the_arrays_from_opblame():
    files = [file for file in (TOOLS / "pytorch/worker").glob("*.py") if file.name != "__init__.py"]
    assert files
    for file in files:
        lines = file.read_text().splitlines()
        assert "from __future__ import annotations" in lines, file
        imports = {line.split()[1] for line in lines if line.startswith(("from opblame", "import opblame"))}
        assert imports <= {"opblame.runtime.arrays"}, file

"""A view of a capture starts quickly, since it imports neither numpy nor the tools."""

import subprocess
import sys

import pytest
from places import FIXTURES
from support import cli

SLOW_IMPORTS = {"numpy", "opblame.tools.registry", "opblame.tools.detection"}


@pytest.mark.parametrize("words", [["top"], ["report"], ["show", "source"], ["graph", "-o", "graph.dot"]])
def test_a_view_of_a_capture_avoids_slow_imports(tmp_path, words):
    command, *options = words
    done = cli(
        command, FIXTURES / "format-1.opb", *options, cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1"}
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "opblame.store.reader" in imported
    assert not SLOW_IMPORTS & imported


def test_the_tools_that_give_advice_load_without_numpy():
    code = "import sys, opblame.tools.registry; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

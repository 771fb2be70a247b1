import os
import subprocess
import sys
from pathlib import Path

import made_up
import pytest
from filelock import FileLock
from support import assert_conserved_everywhere, cli, program

import opblame
from opblame.build import profiler_cost
from opblame.runtime.host.server import switch_off_telemetry

switch_off_telemetry()
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# Each of thousands of processes imports numpy, whose OpenBLAS then spins on the other core for 0.08 s.
# A recorded program would keep the usual name of this variable, OPENBLAS_NUM_THREADS, in its setup.
os.environ["GOTO_NUM_THREADS"] = "1"


def pytest_make_parametrize_id(val, argname):
    """Compressed bytes hold a time stamp, and both processes must give a test the same name."""
    return argname if isinstance(val, bytes) else None


SLOW_FILES = (
    "tools/tensorflow/test_backends.py",
    "tools/iree/test_real_models.py",
    "tools/iree/test_inputs.py",
    "experiment/test_check.py",
    "experiment/test_failures.py",
)
"""They go first, or one process would run the last of them while the other has nothing left."""

RUNTIME_FIXTURES = {"demo_output", "older", "browser"}
"""A test that uses one of these, even through another fixture, gets the marker `runtime`."""
SHARED_RECORDINGS = {"demo_output", "encoders"}


def _file_of(item):
    return item.path.relative_to(Path(__file__).parent).as_posix()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share its fixtures, so they go to one process; and so do all that share a recording."""
    items.sort(key=lambda item: _file_of(item) not in SLOW_FILES)
    for item in items:
        is_shared = SHARED_RECORDINGS.intersection(item.fixturenames)
        item.add_marker(pytest.mark.xdist_group("demo" if is_shared else _file_of(item)))
        if RUNTIME_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.runtime)


@pytest.fixture(scope="session")
def demo_output(tmp_path_factory):
    """The demo's folder and screen. It is the one recording with every pass that most tests share."""
    folder = tmp_path_factory.mktemp("demo")
    return folder, cli("demo", cwd=folder, env={"COLUMNS": "100"}).stdout


@pytest.fixture(scope="session")
def demo(demo_output):
    with opblame.open(demo_output[0] / "demo.opb") as run:
        yield run


OLDER = {"onnxruntime": "1.17.3", "openvino": "2024.6.0", "numpy": "1.26.4"}


@pytest.fixture(scope="session")
def older(request):
    """An environment with older releases of the runtimes and without opblame, and their versions."""
    folder = request.config.cache.mkdir("older-" + "-".join(OLDER.values()))
    with FileLock(f"{folder}.lock"):  # Two processes run the tests.
        if not (folder / "ready").exists():
            subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
            pins = [f"{name}=={version}" for name, version in OLDER.items()]
            subprocess.run([folder / "bin/python", "-m", "pip", "install", "--quiet", *pins], check=True)
            (folder / "ready").touch()
    return folder, OLDER


@pytest.fixture(scope="session")
def cpp_compiler():
    """Inductor compiles its kernels with it."""
    return program("g++")


@pytest.fixture
def times_as_measured(monkeypatch):
    """Leaves the profiler's cost in the launches. Else one of a microsecond has a rate only in some runs."""
    monkeypatch.setattr(profiler_cost, "_MAX_MS_PER_EVENT", 0.0)


@pytest.fixture
def toy(tmp_path):
    with opblame.open(made_up.write(tmp_path / "toy.opb")) as run:
        yield run


@pytest.fixture
def imported(tmp_path):
    """Imports files, and checks that every view of the result conserves time."""
    runs = []

    def run(*files):
        runs.append(opblame.import_files(files, tmp_path / f"{len(runs)}.opb"))
        assert_conserved_everywhere(runs[-1])
        return runs[-1]

    yield run
    for each in runs:
        each.close()

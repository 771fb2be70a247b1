import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import made_up
import pytest
from support import cli

import opblame


@pytest.fixture(scope="session")
def demo_output(tmp_path_factory):
    """The demo's folder and screen. It is the one recording with every pass that most tests share."""
    folder = tmp_path_factory.mktemp("demo")
    return folder, cli("demo", cwd=folder, env={"COLUMNS": "100"}).stdout


@pytest.fixture(scope="session")
def demo(demo_output):
    with opblame.open(demo_output[0] / "demo.opb") as run:
        yield run


@pytest.fixture
def toy(tmp_path):
    with opblame.open(made_up.write(tmp_path / "toy.opb")) as run:
        yield run

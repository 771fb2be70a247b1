"""`bisect`, on releases that are the installed ONNX Runtime with a delay or a fault put in."""

import os
import re
import shlex
import subprocess
import sys

import numpy as np
import pytest
from onnx import numpy_helper
from places import ROOT
from support import (
    OPBLAME,
    cli,
    cli_json,
    matmul_model,
    model,
    node,
    one_error,
    program,
    saved,
    tensor,
    weight,
)

import opblame
from opblame.experiment.bisecting.search import Search, new_trial
from opblame.model.setup import Setup

RELEASE = """\
#!{python}
import os, runpy, sys
if sys.argv[1:4] == ["-Im", "pip", "index"]:
    sys.exit(print("onnxruntime (1.10)\\nAvailable versions: {versions}"))
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

def load(self, path, *rest, real=onnxruntime.InferenceSession.__init__, **options):
    if {refuses}:
        raise RuntimeError("Unsupported model IR version")
    with open(path, "rb") as file:
        real(self, file.read().replace(*{swap!r}), *rest, **options)

onnxruntime.InferenceSession.__init__ = load
onnxruntime.__version__ = "{version}"
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Takes, for each release, the bytes that it swaps in a model, or None if it refuses models."""
    monkeypatch.setenv("OPBLAME_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")

    def make(releases, only_listed=()):
        versions = ", ".join([*releases, *only_listed])
        for version, swap in releases.items():
            name = f"ort-{version}-python{sys.version_info.major}.{sys.version_info.minor}"
            python = tmp_path / "cache/environments" / name / "bin/python"
            python.parent.mkdir(parents=True)
            settings = {"version": version, "versions": versions, "swap": swap, "refuses": swap is None}
            python.write_text(RELEASE.format(python=sys.executable, **settings))
            python.chmod(0o755)

    return make


UNCHANGED = (b"", b"")


def repeated(path):
    """The weights of its Tile say how much work its Erf has. They are 1,000 and 1."""
    nodes = [node("Tile", "x times", "t", "tile"), node("Erf", "t", "e", "erf")]
    nodes.append(node("ReduceMax", "e", "y", "max", keepdims=0))
    times = numpy_helper.from_array(np.array([1000, 1]), "times")
    return saved(model(nodes, [tensor("x", [1, "n"])], [tensor("y", [])], [times]), path)


def with_work(factor):
    return np.array([1000, 1]).tobytes(), np.array([1000 * factor, 1]).tobytes()


def search(count, first_bad, broken=()):
    def try_release(base, release):
        if int(release.version) in broken:
            raise opblame.OpblameError("it does not load")
        return new_trial(base, release, int(release.version) >= first_bad)

    releases = [Setup("ort", version=str(number)) for number in range(count)]
    found = Search(releases, try_release, lambda step: None)
    last_good, first, skipped = found.first_bad_after(releases[0])
    return int(last_good.version), int(first.version), [int(each.version) for each in skipped], found.trials


@pytest.mark.parametrize("first_bad", range(1, 17))
def test_each_trial_halves_the_releases(first_bad):
    last_good, found, skipped, trials = search(17, first_bad)
    assert (last_good, found, skipped) == (first_bad - 1, first_bad, [])
    assert len(trials) == 4


def test_a_release_that_cannot_be_tried_matters_only_next_to_the_change():
    assert search(9, 7, broken={4})[:3] == (6, 7, [])
    assert search(9, 5, broken={4, 5})[:3] == (3, 6, [4, 5])


@pytest.mark.runtime
@pytest.mark.alone
def test_a_loss_in_two_steps_with_a_release_that_refuses_the_model(publish, tmp_path):
    publish({"1.8": UNCHANGED, "1.9": with_work(3), "1.10": None, "1.11": with_work(3), "1.12": with_work(9)})
    ends = ["--good", "ort==1.8,threads=1", "--bad", "ort==1.12,threads=1"]
    result = cli_json("bisect", repeated(tmp_path / "m.onnx").name, *ends, "--shape", "n=256", cwd=tmp_path)
    assert (result["last_good"], result["first_bad"]) == ("ort==1.8,threads=1", "ort==1.9,threads=1")
    assert (result["change"], result["nodes"][0], result["alarms"]) == ("slower", "erf", [])
    assert result["ratio"] > 2
    assert result["command"] == (
        "opblame compare m.onnx --on ort==1.8,threads=1 --on ort==1.9,threads=1 --shape n=256"
    )
    assert result["notes"] == ["the change came in several steps: ort==1.9,threads=1 and ort==1.12,threads=1"]
    [skipped] = [row for row in result["rows"] if row["verdict"] == "skipped"]
    assert "Unsupported model IR version" in skipped["why"]


@pytest.mark.runtime
def test_a_wrong_result_towards_older_releases_past_one_that_cannot_be_installed(publish, tmp_path):
    wrong = (b"Relu", b"Tanh")
    publish({"1.12": UNCHANGED, "1.11": UNCHANGED, "1.9": wrong, "1.8": wrong}, only_listed=["1.10"])
    path = matmul_model(tmp_path / "m.onnx", size=16)
    screen = cli("bisect", path, "--good", "ort==1.12", "--bad", "ort==1.8", "--check").stdout
    assert screen.startswith("THE RELEASE IS NOT CERTAIN: the change may have come in ort==1.10")
    assert "The first bad release is ort==1.9: m.onnx gives another result" in screen
    assert "The first wrong node is relu" in screen
    assert f"opblame check {path} --on ort==1.9 --against ort==1.11" in screen
    assert "cannot install ort==1.10" in screen
    with pytest.raises(
        opblame.OpblameError, match=r"nothing to search for: ort==1\.11 agrees with ort==1\.12"
    ):
        opblame.bisect(path, "ort==1.12", "ort==1.11", check=True)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["ort==1.20", "--bad", "ort==1.20.0"], "are the same release"),
        (["ort==1.20", "--bad", "openvino==2025.0"], "differ in more than their release"),
        (["ort==1.20,opt=2", "--bad", "ort==1.21"], "differ in more than their release"),
        (["ort,python=x", "--bad", "ort,python=x"], "is no published release"),
        (["ort==1.20", "--bad", "ort==1.21", "--rtol", "1"], "add --check"),
    ],
)
def test_a_bad_request_installs_nothing(tmp_path, words, message):
    path = matmul_model(tmp_path / "m.onnx", size=4)
    done = cli("bisect", path, "--good", *words, status=2, env={"OPBLAME_CACHE": str(tmp_path / "cache")})
    assert message in one_error(done.stderr)
    assert not (tmp_path / "cache").exists()


@pytest.mark.runtime
@pytest.mark.alone
def test_the_manuals_recipe_for_git_bisect(tmp_path):
    git = [program("git"), "-c", "user.name=test", "-c", "user.email=test@example.com"]
    repository = tmp_path / "repository"
    repository.mkdir()

    def run(*words):
        return subprocess.check_output([*git, *words], cwd=repository, text=True).strip()

    run("init", "--quiet")
    for message, size in {"first": 96, "broken": None, "same": 96, "wider": 384}.items():
        nodes = [node("MatMul", "x w", "m", "mm"), node("ReduceMax", "m", "y", "max", keepdims=0)]
        proto = model(nodes, [tensor("x", [256, 256])], [tensor("y", [])], [weight("w", 256, size or 1)])
        proto.doc_string = message
        (repository / "model.onnx").write_bytes(proto.SerializeToString()[: None if size else 99])
        run("add", "model.onnx")
        run("commit", "--quiet", "--message", message)
        if message == "first":
            run("tag", "v1.0")

    page = (ROOT / "docs/guides/bisect.md").read_text()
    recipe = re.search(r"^```bash\n(.*?)^```", page, re.MULTILINE | re.DOTALL)[1]
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/opblame").write_text(f'#!/bin/sh\nexec {shlex.join(OPBLAME)} "$@"\n')
    (tmp_path / "bin/opblame").chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "TMPDIR": str(tmp_path)}
    done = subprocess.run(
        ["bash", "-ec", recipe], cwd=repository, env=environment, capture_output=True, text=True
    )
    assert f"{run('rev-parse', 'HEAD')} is the first bad commit" in done.stdout, done.stdout + done.stderr

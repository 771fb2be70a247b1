"""A new tool is one package and one line of the registry. `abacus/` is that package."""

import shutil

import pytest
from places import ROOT
from support import assert_conserved, cli, cli_json, matmul_model, one_error

TIMES = "# abacus times\nmm MatMul 3.0\nrelu Relu 0.5\n"


@pytest.fixture(scope="module")
def with_abacus(tmp_path_factory):
    """The environment of an opblame to which nothing else was done."""
    folder = tmp_path_factory.mktemp("source")
    tools = shutil.copytree(ROOT / "src/opblame", folder / "opblame") / "tools"
    shutil.copytree(ROOT / "tests/tools/abacus", tools / "abacus")
    registry = tools / "registry.py"
    registry.write_text(registry.read_text().replace('    "mlir",\n', '    "mlir",\n    "abacus",\n'))
    return {"PYTHONPATH": str(folder)}


@pytest.fixture
def model(tmp_path):
    return matmul_model(tmp_path / "m.onnx", 512)


def test_its_files_are_imported(with_abacus, model, tmp_path):
    times = tmp_path / "times.txt"
    times.write_bytes(TIMES.replace("\n", "\r\n").encode("utf-16"))
    assert "is nothing that import reads" in one_error(cli("top", times, status=2).stderr)

    top = cli_json("import", times, model, "-o", tmp_path / "run.opb", env=with_abacus)
    assert [(row["nodes"], row["ms"]) for row in top["rows"]] == [(["mm"], 3.0), (["relu"], 0.5)]
    assert top["rows"][0]["gflop_s"] == pytest.approx(2 * 512**3 / 3.0e6)
    # A capture is read without the tool that made it.
    assert cli_json("top", tmp_path / "run.opb")["rows"] == top["rows"]


@pytest.mark.runtime
def test_a_model_is_recorded_on_it(with_abacus, model, tmp_path):
    top = cli_json("record", model, "--on", "abacus", "--runs", 10, cwd=tmp_path, env=with_abacus)
    assert sorted(row["name"] for row in top["rows"]) == ["MatMul mm", "Relu relu"]
    assert [row["calls"] for row in top["rows"]] == [1, 1]
    assert_conserved(top)


@pytest.mark.runtime
def test_the_experiments_run_on_it(with_abacus, model):
    assert cli_json("check", model, "--on", "abacus", env=with_abacus)["ok"]
    assert (
        cli_json("bench", model, "--on", "abacus", "--count", 5, env=with_abacus)["rows"][0]["inferences"]
        == 5
    )
    sides = ["--on", "ort,opt=0", "--on", "abacus"]
    comparison = cli_json("compare", model, *sides, "--rounds", 2, "--no-passes", env=with_abacus)
    assert comparison["outputs"]["agree"]
    assert sorted(row["nodes"] for row in comparison["rows"] if row["nodes"]) == [["mm"], ["relu"]]


@pytest.mark.runtime
def test_what_it_cannot_do_is_refused_in_words(with_abacus, model, tmp_path):
    done = cli("repro", model, "mm", "--on", "abacus", "-o", tmp_path / "bug", env=with_abacus, status=2)
    assert "abacus cannot run a piece of a model" in one_error(done.stderr)
    assert not (tmp_path / "bug").exists()

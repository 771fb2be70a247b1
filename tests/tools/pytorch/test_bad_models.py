"""What is no `FILE.py:FUNCTION`, or one that fails, gets one message with the next step."""

import subprocess
import sys

import pytest
from support import cli, one_error

pytestmark = pytest.mark.runtime

BAD = """\
import torch


def helper():
    raise ValueError("no weights \\x1b[2J here")


def raises():
    return helper()


def bare():
    return torch.nn.Linear(2, 2)


def wrong_shape():
    return (lambda x: x @ x), (torch.ones(2, 3),)


def on_a_device():
    return torch.exp, (torch.ones(2, device="meta"),)


def fine():
    return torch.exp, (torch.ones(64),)
"""

SAVE = """
import pathlib, torch

class Trap:
    def __reduce__(self):
        return pathlib.Path.touch, (pathlib.Path("sprung"),)

model = torch.nn.Linear(8, 2)
torch.save(Trap(), "zipped.pt")
torch.save(Trap(), "old.bin", _use_new_zipfile_serialization=False)
torch.jit.script(model).save("scripted.pt")
torch.export.save(torch.export.export(model, (torch.ones(1, 8),)), "exported.pt2")
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bad")
    (folder / "bad.py").write_text(BAD)
    subprocess.run([sys.executable, "-c", SAVE], cwd=folder, check=True, capture_output=True)
    return folder


def error_of(folder, *words):
    stderr = cli("record", *words, cwd=folder, status=2).stderr
    assert not list(folder.glob("*.opb"))
    return stderr


@pytest.mark.parametrize(
    ("words", "parts"),
    [
        ("gone.py:build", ["gone.py: no such file"]),
        ("bad.py", ["no function in it is named", "bad.py:raises"]),
        ("bad.py:", ["write bad.py:FUNCTION"]),
        ("bad.py:nope", ["bad.py has no function 'nope'", "helper, raises, bare"]),
        ("bad.py:bare", ["returned one Linear", "return model, (x,)"]),
        ("bad.py:on_a_device", ["the device 'meta'", ".cpu()"]),
        ("bad.py:fine --on ort", ["use --on torch"]),
        ("bad.py:fine --on inductor,env.CXX=/nowhere", ["needs a C++ compiler", "--on torch"]),
        ("bad.py:fine --on inductor,freezin=1", ["did you mean: freezing"]),
    ],
)
def test_the_message_names_the_cause_and_the_next_step(folder, words, parts):
    message = one_error(error_of(folder, *words.split()))
    assert [part for part in parts if part not in message] == []


@pytest.mark.parametrize(
    ("function", "lines", "exception"),
    [("raises", [9, 5], "ValueError: no weights \\x1b[2J"), ("wrong_shape", [17], "RuntimeError: mat1")],
)
def test_an_exception_is_shown_with_the_users_frames_alone(folder, function, lines, exception):
    stderr = error_of(folder, f"bad.py:{function}")
    frames = [line.strip().partition(", in ")[0] for line in stderr.splitlines() if 'File "' in line]
    assert frames == [f'File "{folder / "bad.py"}", line {line}' for line in lines]
    assert exception in stderr
    assert "\x1b" not in stderr


@pytest.mark.parametrize(
    ("file", "loader"),
    [
        ("zipped.pt", "torch.load"),
        ("old.bin", "torch.load"),
        ("scripted.pt", "torch.jit.load"),
        ("exported.pt2", "torch.export.load"),
    ],
)
def test_a_pickled_file_is_refused_and_not_loaded(folder, file, loader):
    message = one_error(error_of(folder, file))
    assert f"{loader}('{file}'" in message
    assert not (folder / "sprung").exists()


def test_the_function_that_the_refusal_shows_works(folder, tmp_path):
    function = [line.removeprefix("    ") for line in error_of(folder, "exported.pt2").splitlines()[-3:]]
    (tmp_path / "net.py").write_text("\n".join(["import torch", *function]))
    assert (
        "aten::linear"
        in cli(
            "record", tmp_path / "net.py:build", "--runs", 5, "-o", tmp_path / "run.opb", cwd=folder
        ).stdout
    )

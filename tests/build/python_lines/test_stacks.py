"""What the builder keeps of the frames that a tool found."""

import pytest
from made_up_lines import LINEAR, PACKAGES, own

from opblame.build.python_lines.stacks import with_kept_frames
from opblame.model.compilation import Node
from opblame.model.python_lines import Frame


def kept(*stacks, root=None):
    nodes, source = with_kept_frames([Node("n", "Add", 1, frames=tuple(stack)) for stack in stacks], root)
    return [node.frames for node in nodes], source


def names(*paths, root=None):
    stacks, _ = kept(*([Frame(str(path), 1)] for path in paths), root=root)
    return [stack[0].file for stack in stacks]


@pytest.mark.parametrize(
    ("path", "name"),
    [
        (f"{PACKAGES}/timm/models/vit.py", "timm/models/vit.py"),
        ("/usr/lib/python3/dist-packages/timm/vit.py", "timm/vit.py"),
        (r"C:\Users\Al Ice\venv\Lib\site-packages\timm\vit.py", "timm/vit.py"),
        (f"{PACKAGES}/old-1.0.egg/old/net.py", "old/net.py"),
        (f"{PACKAGES}/safetensors/torch/io.py", "safetensors/torch/io.py"),
        (
            "/root/.cache/huggingface/modules/transformers_modules/org/m/net.py",
            "transformers_modules/org/m/net.py",
        ),
        ("/home/alice/.cache/torch/hub/dinov2_main/vit.py", "dinov2_main/vit.py"),
        ("/home/alice/.pyenv/versions/3.11.7/lib/python3.11/contextlib.py", "contextlib.py"),
        (r"C:\Users\alice\AppData\Local\Programs\Python\Python311\Lib\json\decoder.py", "json/decoder.py"),
    ],
)
def test_a_librarys_file_is_named_from_its_package(path, name):
    [stack], _ = kept([Frame(path, 3), own(5)])
    assert [(frame.file, frame.owner) for frame in stack] == [(name, "library"), ("net.py", "user")]


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (["/home/alice/p/net.py", "/home/alice/p/parts/act.py"], ["net.py", "parts/act.py"]),
        (["/srv/p/a/net.py", "/srv/p/b/net.py"], ["a/net.py", "b/net.py"]),
        (["/app/net.py", "/app/parts/act.py"], ["net.py", "parts/act.py"]),
        (["/home/alice/net.py", "/home/bob/act.py", "/tmp/x/y.py"], ["net.py", "act.py", "y.py"]),
        (["/scratch/alice/p/net.py", "/scratch/bob/q/act.py"], ["net.py", "act.py"]),
        (["/mnt/nfs/home/alice/net.py", "/mnt/nfs/data/alice/act.py"], ["net.py", "act.py"]),
        (["/home/alice/net.py", "/home/bob/net.py"], ["net.py", "other-2/net.py"]),
        ([r"C:\Users\alice\p\net.py", r"D:\work\lib\act.py"], ["net.py", "act.py"]),
        (["../../home/alice/p/net.py", "./act.py", "../up.py"], ["net.py", "act.py", "up.py"]),
        (["/srv/p/x/../net.py", "/srv/p/net.py"], ["net.py", "net.py"]),
        (
            ["/srv/p/net.py", "/srv/p/timm/vit.py", f"{PACKAGES}/timm/vit.py"],
            ["net.py", "timm/vit.py", "other-2/timm/vit.py"],
        ),
    ],
)
def test_the_users_files_get_distinct_names_without_homes(paths, expected):
    assert names(*paths) == expected


def test_files_below_the_root_are_named_from_it(tmp_path):
    inside, outside = tmp_path / "p/models/net.py", tmp_path / "q/net.py"
    assert names(inside, outside, "act.py", root=tmp_path / "p") == ["models/net.py", "net.py", "act.py"]
    assert names("/home/alice/p/net.py", root=tmp_path.parents[-1]) == ["p/net.py"]


def test_frames_of_the_framework_and_generated_ones_go():
    noise = [
        Frame("<eval_with_key>.3", 5),
        Frame("/tmp/torchinductor_alice/ab/cab.py", 9),
        Frame(f"{PACKAGES}/jax/_src/api.py", 9),
        Frame("/usr/lib/python3.12/contextlib.py", 81),
        Frame("/srv/p/net.py", 0),
    ]
    [stack], source = kept([own(7), *noise, LINEAR])
    assert [frame.place for frame in stack] == [("net.py", 7)]
    assert source == {"net.py": {7: "statement 7"}}


def test_a_node_with_only_the_frameworks_frames_keeps_that_of_its_layer():
    inner = [
        "nn/modules/container.py",
        "nn/modules/module.py",
        "nn/modules/activation.py",
        "nn/functional.py",
    ]
    layer = [Frame(f"{PACKAGES}/torch/{file}", 3) for file in [*inner, "_ops.py"]]
    plumbing = [Frame("tensorflow/python/framework/ops.py", 1278)]
    (stack, none), _ = kept(layer, plumbing)
    assert [(frame.file, frame.owner) for frame in stack] == [("torch/nn/modules/activation.py", "framework")]
    assert none == ()


def test_a_folder_is_pytorch_by_its_files_and_not_by_its_name():
    mine = Frame("/srv/p/torch/net.py", 3)
    checkout = [
        Frame("/srv/pytorch/torch/nn/modules/linear.py", 134),
        Frame("/srv/pytorch/torch/overrides.py", 9),
    ]
    [stack], _ = kept([mine, *checkout])
    assert [(frame.file, frame.owner) for frame in stack] == [("net.py", "user")]


SOURCE = '''\
import torch
BEFORE = 1
def forward(x):
    """Has two
    lines."""
    a = x + 1  # é
    b = a * 2
    c = b - 3
    d = c / 4
    return d
AFTER = 2
'''


@pytest.mark.parametrize(
    "content",
    [
        SOURCE.encode(),
        SOURCE.replace("\n", "\r\n").encode("utf-8-sig"),
        SOURCE.replace("import torch", "# coding: latin-1").replace("BEFORE", "\fBEFORE").encode("latin-1"),
    ],
)
def test_text_and_context_are_read_within_the_function(tmp_path, content):
    (tmp_path / "net.py").write_bytes(content)
    path = str(tmp_path / "net.py")
    [stack], source = kept([Frame(path, 6)], root=tmp_path)
    assert stack[0].text == "a = x + 1  # é"
    assert source == {
        "net.py": {3: "def forward(x):", 6: "    a = x + 1  # é", 7: "    b = a * 2", 8: "    c = b - 3"}
    }
    assert list(kept([Frame(path, 10)], root=tmp_path)[1]["net.py"]) == [3, 8, 9, 10]
    assert list(kept([Frame(path, 2)], root=tmp_path)[1]["net.py"]) == [2]


def test_no_file_is_kept_whole(tmp_path):
    (tmp_path / "net.py").write_text("def forward(x):\n    y = x\n    return y\n")
    assert kept([Frame("net.py", 2)], root=tmp_path)[1] == {"net.py": {2: "    y = x"}}


@pytest.mark.parametrize(
    ("content", "text"), [(None, ""), (b"\xff\n\xfe\n", ""), (b"x\n", ""), (b"(\ny\n", "y")]
)
def test_a_file_that_cannot_be_read_or_parsed_loses_only_text(tmp_path, content, text):
    if content:
        (tmp_path / "net.py").write_bytes(content)
    assert kept([Frame("net.py", 2)], root=tmp_path)[1] == {"net.py": {2: text}}


def test_a_file_that_a_model_only_names_is_not_read(tmp_path):
    (tmp_path / "net.py").write_text(SOURCE)
    assert kept([Frame(str(tmp_path / "net.py"), 6)])[1] == {"net.py": {6: ""}}

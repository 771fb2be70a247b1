"""The manual's examples run, and the public names are the ones that it lists."""

import inspect
import re
import shlex
import subprocess
import sys

import decoder_models
import pytest
from places import ROOT
from support import OPBLAME, cli, cli_json

import opblame
from opblame.cli.main import app

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(language):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.MULTILINE | re.DOTALL)
    return [block for page in PAGES for block in pattern.findall(page.read_text())]


@pytest.mark.parametrize(
    "line", [line for block in blocks("sh") for line in block.splitlines() if "demo.opb" in line]
)
def test_a_command_of_the_manual(demo_output, line):
    assert cli(*shlex.split(line, comments=True)[1:], cwd=demo_output[0]).stdout.strip()


@pytest.mark.parametrize("code", blocks("python"))
def test_a_program_of_the_manual(demo_output, code):
    assert (
        "conv" in subprocess.check_output([sys.executable, "-c", code], cwd=demo_output[0], text=True).lower()
    )


@pytest.mark.runtime
@pytest.mark.parametrize("name", ["time", "slower", "right"])
def test_a_tutorial(tmp_path, name, request):
    if name == "time":
        request.getfixturevalue("cpp_compiler")
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    page = (ROOT / f"docs/guides/tutorial-{name}.md").read_text()
    steps = re.findall(r"^\$ (\w+) (.*)\n((?![$`]|\.\.\.).*)?", page, re.MULTILINE)
    assert steps
    for program, words, first_line in steps:
        command = [*(OPBLAME if program == "opblame" else [sys.executable]), *shlex.split(words)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        is_verdict = program == "opblame" and ("--fail-above" in words or "NOT" in first_line)
        assert done.returncode in (0, int(is_verdict)), done.stderr
        if not words.startswith("compare"):  # Its first words depend on the times.
            assert done.stdout.startswith(first_line.partition(":")[0])


@pytest.mark.runtime
def test_the_tutorial_on_tuning(tmp_path):
    subprocess.run([sys.executable, ROOT / "docs/examples/models.py"], cwd=tmp_path, check=True)
    page = (ROOT / "docs/guides/tutorial-faster.md").read_text()
    recording, tuning, *_ = map(shlex.split, re.findall(r"^\$ opblame (.*)", page, re.MULTILINE))
    advice = [finding["command"] for finding in cli_json(*recording, "--runs", "5", cwd=tmp_path)["findings"]]
    assert advice[0] == shlex.join(["opblame", *tuning[:-2]])
    result = cli_json(*tuning, cwd=tmp_path)
    assert result["rows"][0]["finding"]
    assert result["confirmation"]["ratio"] < 0.5


@pytest.mark.runtime
def test_the_tutorial_on_tokens_with_tiny_decoders_in_the_place_of_the_exports(tmp_path):
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    for folder, make in (("smollm", decoder_models.optimum), ("fused", decoder_models.genai)):
        (tmp_path / folder).mkdir()
        make(tmp_path / folder / "model.onnx")
    page = (ROOT / "docs/guides/tutorial-token.md").read_text()
    steps = re.findall(r"^\$ opblame (.*)\n(.*)", page, re.MULTILINE)
    assert steps
    for line, first_line in steps:
        words = [sys.executable if word == "python" else word for word in shlex.split(line)]
        quickly = {"bench": ["--count", "3"], "record": ["--runs", "5"]}.get(words[0], [])
        done = cli(words[0], *quickly, *words[1:], cwd=tmp_path)
        assert f"{first_line.partition(':')[0]}: " in done.stdout + done.stderr


def test_each_command_that_a_page_mentions_has_those_options():
    mention = re.compile(r"(?:^ {4}|^\$ |`)opblame ([a-z]+)([^`#\n]*)", re.MULTILINE)
    for page in PAGES:
        for name, rest in mention.findall(page.read_text()):
            options = {word for each in app.commands[name].params for word in each.opts + each.secondary_opts}
            # `--vs` divides arguments, and is no option to click.
            used = re.findall(r"(?<=[ \[])--?[a-z][\w-]*", rest.partition(" -- ")[0])
            assert set(used) - {"--vs"} <= options, (page, name, rest)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_links_lead_to_files_and_headings():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert anchor in anchors(linked) if anchor else linked.exists(), (page, target, anchor)


def test_the_files_that_the_architecture_page_names_exist():
    page = (ROOT / "docs/reference/architecture.md").read_text()
    paths = re.findall(r"`(\w+/[\w/.-]*)`", page)
    assert len(paths) > 20
    assert [
        path for path in paths if not (ROOT / path).exists() and not (ROOT / "src/opblame" / path).exists()
    ] == []


def test_the_public_api_is_the_documented_one():
    assert opblame.__all__ == [
        *("ArgumentError", "Executor", "ExecutorError", "KernelError", "OpblameError", "ParseError"),
        *("Picture", "Report", "Run", "RunError", "UnknownFunctionError", "UnsupportedOpError"),
        *(
            "bench",
            "bisect",
            "check",
            "compare",
            "demo",
            "diff",
            "doctor",
            "import_files",
            "open",
            "record",
            "report",
            "repro",
            "tune",
        ),
    ]
    functions = [
        opblame.record,
        opblame.open,
        opblame.bench,
        opblame.diff,
        opblame.compare,
        opblame.report,
        opblame.repro,
        opblame.check,
        opblame.bisect,
        opblame.tune,
        opblame.import_files,
        opblame.demo,
        opblame.doctor,
    ]
    methods = [name for name in vars(opblame.Run) if not name.startswith("_") and name != "path"]
    manual = (ROOT / "docs/reference/api.md").read_text().replace('"', "'")
    for function in (*functions, *(getattr(opblame.Run, name) for name in methods)):
        parameters = inspect.signature(function).parameters.values()
        plain = inspect.Signature([p.replace(annotation=p.empty) for p in parameters if p.name != "self"])
        assert f"`{function.__name__}{plain}`" in manual

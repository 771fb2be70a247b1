"""A program behaves under `record` as it does alone, and leaves nothing of its inputs behind."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import numpy as np
import psutil
import pytest
from program_support import QUICK, WITH_SESSION, calls_by_id, last_json, recorded, rows_model, script
from support import OPBLAME, cli, cli_json, model, node, one_error, saved, tensor

import opblame

pytestmark = pytest.mark.runtime

SERVER = """
    import signal
    had = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: had.append(number))
    for _ in range(5):
        call()
    print(os.getpid(), flush=True)
    while not had:
        time.sleep(0.01)
    time.sleep(0.5)
    print(had)
    sys.exit(3)
"""


@contextmanager
def serving(folder, *options):
    """Yields `opblame record` and the server's process id, once that has made its calls."""
    (folder / "tmp").mkdir()
    command = [
        *OPBLAME,
        "record",
        "-o",
        "run.opb",
        *QUICK,
        *options,
        "--",
        *script(folder, WITH_SESSION, SERVER),
    ]
    environment = os.environ | {"TMPDIR": str(folder / "tmp")}
    with subprocess.Popen(
        command,
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield process, int(process.stdout.readline())
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def test_streams_tracebacks_and_the_exit_status_are_the_programs_own(tmp_path):
    command = script(
        tmp_path,
        WITH_SESSION,
        """
        print(sys.stdin.read().upper(), call().sum(), sys.argv[1:], sys.path, "sitecustomize" in sys.modules)
        session.run(None, {"wrong": 1})
        """,
    )
    command += ["--json", "--debug", "a b"]
    alone = subprocess.run(command, cwd=tmp_path, input="typed", capture_output=True, text=True)
    done, run = recorded(tmp_path, command, input="typed", status=1)
    assert alone.returncode == 1
    assert done.stdout == alone.stdout
    assert done.stderr.startswith(alone.stderr)
    assert calls_by_id(run) == {"rows": 1}
    assert "1 call raised an exception" in done.stderr
    assert "the program exited with status 1" in done.stderr


def test_json_has_standard_output_to_itself(tmp_path):
    done, _ = recorded(tmp_path, script(tmp_path, WITH_SESSION, "call(); print('mine')"), "--json")
    assert json.loads(done.stdout)["program"]["wall_ms"] > 0
    assert "mine" in done.stderr


def test_its_own_sitecustomize_still_runs(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("import onnxruntime\nMINE = 'mine'\n")
    command = script(tmp_path, WITH_SESSION, "import sitecustomize; call(); print(sitecustomize.MINE)")
    done, run = recorded(tmp_path, command, env={"PYTHONPATH": str(tmp_path / "site")})
    assert done.stdout == "mine\n"
    assert calls_by_id(run) == {"rows": 1}


def test_its_own_profiler_still_works(tmp_path):
    own = """
        import json
        options.enable_profiling = True
        session = ort.InferenceSession("rows.onnx", options)
        call(), call()
        print(sum(event["name"] == "model_run" for event in json.load(open(session.end_profiling()))))
    """
    done, run = recorded(tmp_path, script(tmp_path, WITH_SESSION, own))
    assert done.stdout == "2\n"
    assert calls_by_id(run) == {"rows": 2}


def test_an_error_in_the_hook_does_not_reach_the_program(tmp_path):
    sabotage = """
        call()
        sys.modules["_opblame_hook.recorder"].Recorder.bin_of = lambda *_: 1 / 0
        print(call().shape)
    """
    done, run = recorded(tmp_path, script(tmp_path, WITH_SESSION, sabotage))
    assert done.stdout == "(8, 256)\n"
    assert "the hook failed, so it may have missed calls: ZeroDivisionError" in done.stderr
    assert calls_by_id(run) == {"rows": 1}


def test_an_exception_of_its_signal_handler_does_reach_it(tmp_path):
    alarm = """
        import signal
        def expire(*_):
            raise TimeoutError
        signal.signal(signal.SIGALRM, expire)
        call()
        sys.modules["_opblame_hook.recorder"].Recorder.bin_of = lambda *_: signal.raise_signal(signal.SIGALRM)
        try:
            call()
        except TimeoutError:
            print("expired")
    """
    assert recorded(tmp_path, script(tmp_path, WITH_SESSION, alarm))[0].stdout == "expired\n"


@pytest.mark.parametrize(
    ("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGINT), (os.kill, signal.SIGTERM)]
)
def test_a_signal_reaches_the_program_once_and_the_recording_goes_on(tmp_path, send, number):
    with serving(tmp_path) as (process, _):
        send(process.pid, number)
        assert process.stdout.read() == f"[{int(number)}]\n"
        assert process.wait() == 3
    (row,) = opblame.open(tmp_path / "run.opb").top()["rows"]
    assert (row["calls"], row["method"]) == (5, "replayed")


def test_a_killed_program_keeps_what_was_logged(tmp_path):
    with serving(tmp_path) as (process, server):
        os.kill(server, signal.SIGKILL)
        assert process.wait() == 128 + signal.SIGKILL
    result = opblame.open(tmp_path / "run.opb").top()
    assert [(row["calls"], row["method"]) for row in result["rows"]] == [(5, "replayed")]
    assert "the program was ended by Killed; these are its calls up to then" in result["notes"]


def test_no_input_outlives_a_recording_that_is_itself_killed(tmp_path):
    with serving(tmp_path) as (process, server):
        assert list((tmp_path / "tmp").rglob("*.inputs"))
        process.kill()
        deadline = time.monotonic() + 30
        while list((tmp_path / "tmp").glob("opblame-*")) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert not list((tmp_path / "tmp").glob("opblame-*"))
        with suppress(psutil.NoSuchProcess):
            assert psutil.Process(server).status() == psutil.STATUS_ZOMBIE


def test_timeout_ends_a_server_and_its_children_and_is_no_failure(tmp_path):
    forever = """
        call()
        if os.fork():
            call()
        else:
            print(os.getpid(), flush=True)
        time.sleep(600)
    """
    done, run = recorded(tmp_path, script(tmp_path, WITH_SESSION, forever), "--timeout", 6)
    assert calls_by_id(run) == {"rows": 2}
    assert "the program was stopped by --timeout" in done.stderr
    with suppress(psutil.NoSuchProcess):
        assert psutil.Process(int(done.stdout)).status() == psutil.STATUS_ZOMBIE


def test_no_value_argument_or_folder_is_left_anywhere(tmp_path):
    (tmp_path / "tmp").mkdir()
    command = [*script(tmp_path, WITH_SESSION, "call()"), "--password", "hunter2"]
    _, run = recorded(tmp_path, command, env={"TMPDIR": str(tmp_path / "tmp")})
    assert not [path for path in (tmp_path / "tmp").rglob("*") if path.is_file() and path.stat().st_size]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["main.py", "rows.onnx", "run.opb", "tmp"]
    assert np.full(4, 0.4375, np.float32).tobytes() not in run.path.read_bytes()
    shown = json.dumps([run.top(), run.workload("rows").top()])
    assert "hunter2" not in shown
    assert str(tmp_path) not in shown


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (
            [sys.executable, "-I", "main.py"],
            2,
            "the hook never started, so main.py was not recorded\n  Python skips",
        ),
        (["true"], 2, "the hook never started, so true was not recorded\n  it needs a Python"),
        (
            [sys.executable, "-c", "exit(7)"],
            7,
            "imported none of onnxruntime, openvino, torch; it exited with",
        ),
        ([sys.executable, "main.py"], 2, "no model ran: main.py imported onnxruntime, and no call"),
        (["no-such-program", "main.py"], 2, "no-such-program is no program that can be run"),
    ],
)
def test_it_says_why_nothing_was_recorded(tmp_path, words, status, message):
    script(tmp_path, WITH_SESSION)
    assert message in one_error(
        cli("record", "-o", "run.opb", "--", *words, status=status, cwd=tmp_path).stderr
    )
    assert not (tmp_path / "run.opb").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "main.py"], "would overwrite its own input"),
        (["-o", "nowhere/run.opb"], "cannot write"),
        (["--keep-inputs", "."], "is not an earlier sample"),
        (["--on", "ort"], "a program chooses its own runtimes"),
        (["--sampler", "psychic"], "psychic"),
    ],
)
def test_what_cannot_work_is_refused_before_the_program_runs(tmp_path, options, message):
    done = cli("record", *options, "--", *script(tmp_path, "print('ran')"), status=2, cwd=tmp_path)
    assert message in one_error(done.stderr)
    assert not done.stdout


@pytest.mark.slow
def test_memory_and_disk_stay_bounded_when_every_call_has_other_shapes(tmp_path):
    shape = ["a", "b", "c", "d"]
    saved(
        model([node("Shape", "x", "y")], [tensor("x", shape)], [tensor("y", [4], np.int64)]),
        tmp_path / "s.onnx",
    )
    many = """
        import itertools, json, pathlib, resource
        session = ort.InferenceSession("s.onnx", options)
        folder = pathlib.Path(os.environ["PYTHONPATH"].split(os.pathsep)[0]).parent
        used = []
        for number, sizes in enumerate(itertools.product(range(1, 61), repeat=3), 1):
            session.run(None, {"x": np.empty((*sizes, 0), np.float32)})
            if number in (16_000, 216_000):
                disk = sum(path.stat().st_blocks * 512 for path in folder.rglob("*"))
                used.append([resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024, disk])
        print(json.dumps(used))
    """
    done, run = recorded(tmp_path, script(tmp_path, WITH_SESSION, many))
    (early_memory, _), (memory, disk) = last_json(done)
    assert memory - early_memory < 4e6
    assert disk < 3e6
    assert sum(calls_by_id(run).values()) == 60**3
    assert len(calls_by_id(run)) <= 8


def test_a_model_that_is_executable_or_named_like_a_program_is_still_a_model(tmp_path):
    rows_model(tmp_path / "m.onnx").rename(tmp_path / "true")
    (tmp_path / "true").chmod(0o755)
    for name in ("true", "./true"):
        assert cli_json("record", name, "--shape", "x=2x256", *QUICK, cwd=tmp_path)["program"] is None


def test_the_runtimes_telemetry_is_off_in_the_program(tmp_path):
    ask = """
        import openvino
        call()
        print(sys.modules["openvino_telemetry"], os.environ["ORT_DISABLE_TELEMETRY"])
    """
    assert recorded(tmp_path, script(tmp_path, WITH_SESSION, ask))[0].stdout == "None 1\n"

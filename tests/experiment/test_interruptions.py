"""A recording loses its workers, or is killed itself, at each of its steps; and two write to one path."""

import signal
import subprocess
import sys
import time
from contextlib import suppress
from itertools import count

import psutil
import pytest
from scene import Scene

import opblame

pytestmark = pytest.mark.runtime

KILLED_AT = """
import itertools, os, sys, opblame
steps = itertools.count()
def progress(step):
    if next(steps) == int(sys.argv[3]):
        os.kill(os.getpid(), 9)
opblame.record(sys.argv[1], "ort,threads=1", sys.argv[2], runs=2, passes=False, progress=progress)
"""


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path, "ort,threads=1")


def test_the_workers_die_at_each_step(scene, monkeypatch):
    monkeypatch.setenv("SCENE", str(scene.root))
    failures = 0
    for step in count():
        seen = []

        def progress(text, seen=seen, step=step):
            seen.append(text)
            for worker in scene.processes() if len(seen) == step + 1 else ():
                with suppress(psutil.NoSuchProcess):
                    worker.kill()

        scene.capture.write_bytes(scene.before)
        try:
            run = opblame.record(
                scene.model, scene.on, scene.capture, runs=2, passes=False, progress=progress
            )
        except opblame.RunError as error:
            failures += 1
            assert "SIGKILL" in error.message
            assert scene.capture.read_bytes() == scene.before
        else:
            with run:
                assert run.blame("mm")["ms"] > 0
        assert scene.processes() == []
        if len(seen) <= step:
            break
    assert failures >= 3


def test_the_parent_dies_at_each_step(scene, monkeypatch):
    monkeypatch.setenv("SCENE", str(scene.root))
    monkeypatch.setenv("TMPDIR", str(scene.temporary))
    for step in count():
        done = subprocess.run([sys.executable, "-c", KILLED_AT, scene.model, scene.capture, str(step)])
        if done.returncode == 0:
            break
        assert done.returncode == -signal.SIGKILL
        deadline = time.monotonic() + 10
        while scene.processes() and time.monotonic() < deadline:
            time.sleep(0.05)
        assert scene.processes() == []
        assert scene.capture.read_bytes() == scene.before
    assert step >= 5


def test_two_recordings_to_one_path_leave_one_whole(scene):
    both = [scene.start("--no-passes", "--runs", "2", stdout=subprocess.DEVNULL).process for _ in range(2)]
    assert [(each.communicate(), each.returncode)[1] for each in both] == [0, 0]
    assert list(scene.out.iterdir()) == [scene.capture]
    with opblame.open(scene.capture) as run:
        assert run.blame("mm")["ms"] > 0

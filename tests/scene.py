"""A recording that is to fail, and what must hold afterwards."""

import os
import subprocess
import time

import made_up
import psutil
from support import OPBLAME, matmul_model, one_error


class Scene:
    """A model, an older capture at the output, and a temporary folder that must end up empty."""

    def __init__(self, root, on):
        self.root, self.temporary, self.out = root, root / "tmp", root / "out"
        self.on = on
        self.temporary.mkdir()
        self.out.mkdir()
        self.capture = made_up.write(self.out / "run.opb")
        self.before = self.capture.read_bytes()
        self.model = matmul_model(root / "m.onnx")

    def start(self, *words, **options):
        command = [*OPBLAME, "record", self.model, "-o", self.capture, "--on", self.on, *words]
        environment = os.environ | {"TMPDIR": str(self.temporary), "SCENE": str(self.root)}
        self.process = psutil.Popen(command, env=environment, stderr=subprocess.PIPE, text=True, **options)
        return self

    def processes(self):
        found = psutil.process_iter(["environ", "cmdline"])
        return [each for each in found if (each.info["environ"] or {}).get("SCENE") == str(self.root)]

    def child(self, word):
        while self.process.poll() is None:
            for each in self.processes():
                if any(word in argument for argument in each.info["cmdline"] or ()):
                    return each
            time.sleep(0.005)
        raise AssertionError(self.process.stderr.read())

    def message(self, status=2, kept=False):
        stderr = self.process.communicate(timeout=120)[1]
        assert self.process.returncode == status, stderr
        assert self.processes() == []
        assert list(self.temporary.iterdir()) == []
        assert self.capture.read_bytes() == self.before
        assert {path.name for path in self.out.iterdir()} == {"run.opb", *["run.failed.opb"] * kept}
        return one_error(stderr)

"""What every command that runs a model starts with: the checked request, and the opened session."""

import platform
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from opblame.build.builder import CaptureBuilder
from opblame.formats.model_formats import peek_format, saved_model, sha256
from opblame.formats.model_parts import guard_with_models
from opblame.io.files import StrPath
from opblame.io.outputs import Guard
from opblame.model.capture import About, Discard
from opblame.model.errors import OpblameError
from opblame.model.gc_pause import collector_paused
from opblame.model.setup import Setup
from opblame.model.version import VERSION
from opblame.runtime.environments import with_environment
from opblame.runtime.inputs import Array, InputRequest
from opblame.runtime.machine import describe_machine
from opblame.runtime.processes import Processes
from opblame.tools.base.session import Job, Session
from opblame.tools.base.tool import Progress
from opblame.tools.registry import REFERENCES, backend_for, readers_of

_FORMAT_NAMES = {
    "onnx": "ONNX",
    "openvino": "OpenVINO IR",
    "mlir": "MLIR",
    "mlir-bytecode": "MLIR",
    "tf-mlir": "MLIR of TensorFlow's dialect",
    "savedmodel": "a SavedModel",
    "keras": "a Keras model",
}

Shapes = Mapping[str, int | Sequence[int]]


def check_positive(options: Mapping[str, float | None]) -> None:
    for name, value in options.items():
        if value is not None and not value > 0:
            raise OpblameError(f"{name} is {value}", "give a number above 0, or leave it out")


def _shapes(shapes: Shapes) -> dict[str, tuple[int, ...]]:
    found = {name: (sizes,) if isinstance(sizes, int) else tuple(sizes) for name, sizes in shapes.items()}
    for name, sizes in found.items():
        if any(size < 0 for size in sizes):
            raise OpblameError(f"the shape of '{name}' has a size below 0", "give sizes of 0 or more")
    return found


class Request:
    """One model on one setup, with its inputs."""

    def __init__(
        self,
        model: StrPath,
        on: str | None,
        shapes: Shapes | None = None,
        inputs: StrPath | None = None,
        seed: int = 0,
        timeout: float | None = None,
        progress: Progress | None = None,
    ) -> None:
        self.model, self._timeout = Path(model), timeout
        self.progress: Progress = progress or (lambda step: None)
        self.setup = Setup.parse(on or readers_of(peek_format(self.model))[0])
        self._backend = backend_for(self.setup)
        self.inputs = InputRequest(_shapes(shapes or {}), Path(inputs) if inputs else None, seed)
        check_positive({"--timeout": timeout})
        if seed < 0:
            raise OpblameError(f"--seed is {seed}", "give 0 or more")
        self.about = About(
            (saved_model(self.model.absolute()) or self.model).name,
            sha256(self.model),
            self._backend.name,
            self.setup.shareable(),
            datetime.now(UTC).isoformat(timespec="seconds"),
            describe_machine(),
            {"opblame": VERSION, "python": platform.python_version(), **self._backend.versions()},
            inputs_from=self.inputs.describe(),
        )

    def guard(self, force: bool) -> Guard:
        """For the outputs of a command that runs this."""
        inputs = [self.inputs.file] if self.inputs.file else []
        return guard_with_models([*inputs, *self.setup.files], [self.model], force)

    def on_file(self, model: Path, inputs: Path | Mapping[str, Array], on: str | None = None) -> "Request":
        """The same for a piece of the model, with all of its inputs."""
        request = Request(model, on or str(self.setup), timeout=self._timeout, progress=self.progress)
        request.inputs = (
            InputRequest(file=inputs) if isinstance(inputs, Path) else InputRequest(shared=inputs)
        )
        return request

    def reference(self) -> str:
        """The setup that computes the model most plainly. It has this one's function and custom ops."""
        kind = peek_format(self.model)
        if kind not in REFERENCES:
            return str(self.setup)
        plain = Setup.parse(REFERENCES[kind])
        needed = ["function"]
        if self.setup.backend == readers_of(kind)[0]:
            needed.append("library")
        own = [(key, value) for key, value in self.setup.options if key in needed]
        return str(replace(plain, options=(*plain.options, *own)))

    def effective_settings(self) -> tuple[object, ...]:
        """After a run: all that can make its results differ from another setup's, but for the threads."""
        about, stated = self.about, ("threads", "function", *self._backend.stated_options)
        options = {(key, value) for key, value in self.setup.options if key not in stated}
        settings = {key: sorted(value.split()) for key, value in about.settings.items()}
        return about.backend, [about.versions.get(name) for name in self._backend.packages], settings, options

    def requirements(self) -> list[str]:
        """After a run: what pip would install to repeat it."""
        packages = self._backend.packages
        return self._backend.requirements(self.about.versions[packages[0]] if packages else "")

    def _check_format(self) -> None:
        found = peek_format(self.model)
        if found not in self._backend.formats:
            raise OpblameError(
                f"{self.model} is {_FORMAT_NAMES[found]}, which {self._backend.title} does not read",
                f"use --on {readers_of(found)[0]}",
            )

    @contextmanager
    def compiled(
        self, builder: CaptureBuilder, *, passes: bool = False, profiled: bool = True
    ) -> Iterator[Session]:
        """Compiles the model into `builder`. Leaving the block ends every process and removes their files."""
        self._check_format()
        setup = with_environment(self.setup, self._backend.requirements, self._timeout, self.progress)
        with self.setup.hiding_secrets(), Processes(setup.environment, self._timeout) as processes:
            job = Job(self.model, setup, self.inputs, passes, processes, self.progress, builder, profiled)
            with closing(self._backend.open(job)) as session:
                with collector_paused():
                    session.compile()
                yield session

    def compiled_for_results(self) -> AbstractContextManager[Session]:
        """Is `compiled` for plain runs, of which no capture is made."""
        return self.compiled(CaptureBuilder(Discard(self.about)), profiled=False)

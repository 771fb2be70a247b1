"""Checks what a command was asked to run, and opens a session for it."""

import platform
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from opblame.build.builder import CaptureBuilder
from opblame.formats.model_formats import peek_format, saved_model_folder, sha256
from opblame.formats.model_parts import guard_with_models
from opblame.formats.python_function import python_function
from opblame.io.files import StrPath
from opblame.io.outputs import Guard
from opblame.model.capture import About, Discard
from opblame.model.errors import OpblameError
from opblame.model.gc_pause import collector_paused
from opblame.model.piece import PIECE_FUNCTION
from opblame.model.privacy import told_apart
from opblame.model.setup import Setup
from opblame.model.version import VERSION
from opblame.runtime.decoder_inputs import Step
from opblame.runtime.environments import with_environment
from opblame.runtime.inputs import Array, InputRequest
from opblame.runtime.machine import describe_machine
from opblame.runtime.processes import Processes
from opblame.runtime.value_files import input_files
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
    "pytorch": "a PyTorch model",
}
"""Each name completes "the model is ..."."""

Shapes = Mapping[str, int | Sequence[int]]
"""Each key names an input or a symbolic dimension."""


class EffectiveSettings(NamedTuple):
    """All that can make the results of one setup differ from another's, except the number of threads."""

    backend: str
    package_versions: list[str | None]
    settings: dict[str, list[str]]
    """The runtime says that it uses these. Each value is split into sorted words."""
    options: set[tuple[str, str]]
    """These are the setup's options that the settings do not reflect."""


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
        step: Step | None = None,
        *,
        takes_folder: bool = False,
    ) -> None:
        self.model = Path(model)
        self.progress: Progress = progress or (lambda step: None)
        self.setup = Setup.parse(on or _default_backend(peek_format(self.model)))
        self._backend = backend_for(self.setup)
        self._timeout = timeout
        self.whole: Path | None = None
        """If the model is a piece that needs what another model's code has set up, this is that model."""
        self.may_use_device_timeline = False
        self.input_files: list[Path] = []
        """With `takes_folder`, there may be several. The first is that of `inputs`."""
        if inputs:
            self.input_files = input_files(Path(inputs)) if takes_folder else [Path(inputs)]
        self.inputs = InputRequest(
            shapes=_checked_shapes(shapes or {}),
            file=next(iter(self.input_files), None),
            seed=seed,
            step=step,
        )
        check_positive({"--timeout": timeout})
        if seed < 0:
            raise OpblameError(f"--seed is {seed}", "give 0 or more")
        self.about = About(
            model=(saved_model_folder(self.model.absolute()) or self.model).name,
            model_sha256=sha256(self.model),
            backend=self._backend.name,
            setup=self.setup.shareable(),
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            machine=describe_machine(),
            versions={"opblame": VERSION, "python": platform.python_version(), **self._backend.versions()},
        )
        self.use_inputs(self.inputs)

    def guard(self, force: bool) -> Guard:
        """Returns the guard for the outputs of a command that runs this request."""
        return guard_with_models([*self.input_files, *self.setup.files], [self.model], force)

    @property
    def is_timed(self) -> bool:
        """Says whether its backend can be profiled. Any other only gives results to check against."""
        return self._backend.timed

    @property
    def inputs_name(self) -> str | None:
        """Gives the name of the file that it runs on, if that is one of several."""
        return self.inputs.file.name if self.inputs.file and len(self.input_files) > 1 else None

    def on_setup(self, on: str | None, model: Path | None = None) -> "Request":
        """Returns a request with the same inputs on another setup, by default for the same model."""
        request = Request(model or self.model, on, timeout=self._timeout, progress=self.progress)
        request.input_files = self.input_files
        request.use_inputs(self.inputs)
        return request

    def use_inputs(self, inputs: InputRequest) -> None:
        """Makes this request run on other inputs."""
        self.inputs = inputs
        self.about.inputs_from = inputs.describe()
        self.about.input_options = inputs.words(inputs.file and inputs.file.name)

    def label_beside(self, other: "Request") -> str:
        """Returns the model's name, with as much of its path as tells it from the other's."""
        if self.about.model != other.about.model:
            return self.about.model
        return told_apart(self.model, other.model) or self.about.model

    def for_piece(self, model: Path, inputs: Path | Mapping[str, Array], on: str | None = None) -> "Request":
        """Returns a request for a piece of the model, by default on this setup. `inputs` has all of its."""
        if python_function(self.model):
            model = model.with_name(f"{model.name}:{PIECE_FUNCTION}")
        request = Request(model, on or str(self.setup), timeout=self._timeout, progress=self.progress)
        if isinstance(inputs, Path):
            request.inputs = InputRequest(file=inputs)
        else:
            request.inputs = InputRequest(shared=inputs)
        return request

    def share_inputs(self, inputs: Mapping[str, Array]) -> None:
        """Makes this request run on another session's inputs."""
        self.inputs = replace(self.inputs, shared=inputs)

    def has_reference(self) -> bool:
        """Says whether the model's format has a setup that `check` compares with by default."""
        return peek_format(self.model) in REFERENCES

    def reference_setup(self) -> str:
        """Returns the setup that computes the model most plainly, with this one's function and custom ops.

        For a format that has no reference, it returns this setup.
        """
        model_format = peek_format(self.model)
        if model_format not in REFERENCES:
            return str(self.setup)
        reference = Setup.parse(REFERENCES[model_format])
        inherited_keys = ["function"]
        if self.setup.backend == _default_backend(model_format):
            inherited_keys.append("library")
        if model_format == "pytorch":  # Only that environment may have the packages that the model imports.
            inherited_keys.append("python")
            reference = replace(reference, version=self.setup.version)
        inherited = [(key, value) for key, value in self.setup.options if key in inherited_keys]
        return str(replace(reference, options=(*reference.options, *inherited)))

    def effective_settings(self) -> EffectiveSettings:
        """Returns how the model really ran. That is known only after a run."""
        about = self.about
        reflected_keys = ("threads", "function", *self._backend.stated_options)
        return EffectiveSettings(
            backend=about.backend,
            package_versions=[about.versions.get(name) for name in self._backend.packages],
            settings={key: sorted(value.split()) for key, value in about.settings.items()},
            options={(key, value) for key, value in self.setup.options if key not in reflected_keys},
        )

    def requirements(self) -> list[str]:
        """Returns what pip would install to repeat a run. The versions are known only after one."""
        packages = self._backend.packages
        version = self.about.versions[packages[0]] if packages else ""
        # A registry has no build with a label of its own, such as `2.13.0+cpu`.
        return self._backend.requirements(version.partition("+")[0])

    @contextmanager
    def compiled(
        self, builder: CaptureBuilder, *, passes: bool = False, profiled: bool = True
    ) -> Iterator[Session]:
        """Compiles the model into `builder`. Leaving the block ends every process and removes their files."""
        self._check_format()
        setup = with_environment(self.setup, self._backend.requirements, self._timeout, self.progress)
        with self.setup.hiding_secrets(), Processes(setup.environment, self._timeout) as processes:
            job = Job(self.model, setup, self.inputs, passes, processes, self.progress, builder, profiled)
            job.whole = self.whole
            job.may_use_device_timeline = self.may_use_device_timeline
            with closing(self._backend.open(job)) as session:
                with collector_paused():
                    session.compile()
                yield session

    def compiled_for_results(self) -> AbstractContextManager[Session]:
        """Compiles the model for plain runs, of which no capture is made."""
        return self.compiled(CaptureBuilder(Discard(self.about)), profiled=False)

    def _check_format(self) -> None:
        model_format = peek_format(self.model)
        if model_format not in self._backend.formats:
            raise OpblameError(
                f"{self.model} is {_FORMAT_NAMES[model_format]}, which {self._backend.title} does not read",
                f"use --on {_default_backend(model_format)}",
            )


def check_positive(options: Mapping[str, float | None]) -> None:
    """Raises unless each value is None or above 0. The keys are the options' names on the command line."""
    for name, value in options.items():
        if value is not None and not value > 0:  # Written so, it refuses NaN too.
            raise OpblameError(f"{name} is {value}", "give a number above 0, or leave it out")


def prefixed_progress(progress: Progress, prefix: str) -> Progress:
    """Returns a function that reports each step as `PREFIX: STEP`."""
    return lambda step: progress(f"{prefix}: {step}")


def _default_backend(model_format: str) -> str:
    return readers_of(model_format)[0]


def _checked_shapes(shapes: Shapes) -> dict[str, tuple[int, ...]]:
    checked = {}
    for name, sizes in shapes.items():
        shape = (sizes,) if isinstance(sizes, int) else tuple(sizes)
        if any(size < 0 for size in shape):
            raise OpblameError(f"the shape of '{name}' has a size below 0", "give sizes of 0 or more")
        checked[name] = shape
    return checked

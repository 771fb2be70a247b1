"""Answers the parent's calls. `host/server.py` says what a runtime must have."""

from __future__ import annotations

import gc
import os
import sys
from typing import TYPE_CHECKING, Any

import torch

from opblame.runtime.arrays import load_values, save_values

from . import private, user_code
from .compiler import Compiler
from .device import Device, Tracer
from .model import Model
from .options import Options
from .profiler import Profiler, timed_steps
from .program import Program
from .replay import replay_failure
from .user_code import UserError
from .values import named_results, results_in, to_array

if TYPE_CHECKING:
    from collections.abc import Callable

_MAX_INFERENCES_TO_SETTLE = 20
"""Dynamo stops compiling a function again after eight times, by default."""


def _lacks_cpp_compiler(error: BaseException | None) -> bool:
    while error is not None:
        if "InvalidCxxCompiler" in f"{type(error).__name__} {error}":
            return True
        error = error.__cause__ or error.__context__
    return False


class Runtime:
    """Holds one model, in eager mode or compiled."""

    def __init__(self) -> None:
        self._model: Any = None
        self._title = ""
        self._compiler: Compiler | None = None
        self._options: Options | None = None
        self._program: Program | None = None
        self._profiler: Profiler | None = None
        self._tracer: Tracer | None = None
        self._is_profiling = False
        self._log_ends: list[int] = []

    def about(self) -> dict[str, Any]:
        """Returns PyTorch's version."""
        return {"version": str(torch.__version__)}

    def load(
        self,
        models: list[dict[str, str]],
        seed: int,
        threads: int | None,
        compiler: dict[str, Any] | None,
        device: str | None,
    ) -> None:
        """Builds the last of `models`. One before it is built only for what it registers or sets.

        `compiler` has the arguments of `Compiler`, and Inductor's `options`. It is None in eager mode.
        """
        gpu = Device(device) if device else None
        if threads:
            torch.set_num_threads(threads)
        if compiler:
            options = compiler.pop("options")
            gc.disable()  # This imports Dynamo and Inductor.
            self._compiler = Compiler(**compiler)
            gc.enable()
            self._options = Options()
            self._options.apply(options)
        for each in models:
            function, inputs = user_code.build(each["file"], each["function"], each["shown"], seed)
            self._title = f"{each['shown']}:{each['function']}"
        # The setup goes before whatever the user's file has set.
        if threads:
            torch.set_num_threads(threads)
        if self._options:
            self._options.apply(options)
        self._model = Model(function, inputs, gpu)
        self._model.refuse_other_devices()

    def save_inputs(self, file: str) -> list[str]:
        """Writes the tensors among the model's inputs, and returns their names."""
        tensors = self._model.input_tensors()
        save_values(file, {f"input{index}": to_array(each) for index, each in enumerate(tensors.values())})
        return list(tensors)

    def prepare(self, file: str, names: list[str], compile_arguments: Any, cached: bool) -> dict[str, Any]:
        """Replaces some inputs with those in `file`, and makes inferences until nothing more is compiled."""
        model = self._model
        arrays = load_values(file)
        model.replace_inputs({name: arrays[f"input{index}"] for index, name in enumerate(names)})
        digest = model.weights_digest()
        options = {}
        was_compiled = model.original is not model.function
        if self._options:
            options = self._options.changed()
            if not cached:
                self._options.bypass_cache()
            if compile_arguments or not was_compiled:
                model.function = torch.compile(model.original, **compile_arguments)
        elif "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance"):
            torch.compiler.set_stance("force_eager")
        else:
            model.function = model.original
        self._settle()
        model.refuse_other_devices()
        return {
            "threads": torch.get_num_threads(),
            "is_stateful": model.is_stateful,
            "training_modules": model.training_modules(),
            "weights_digest": digest,
            "output_names": list(named_results(model.result)),
            "options": options,
            "capability": torch.backends.cpu.get_cpu_capability(),
        }

    def _settle(self) -> None:
        try:
            self._model.first_inference()
            graph_count = 0
            for _ in range(_MAX_INFERENCES_TO_SETTLE):
                if self._compiler is None or len(self._compiler.graphs) == graph_count:
                    break
                graph_count = len(self._compiler.graphs)
                self._model.restore()
                self._model.infer()
        except (Exception, SystemExit) as error:
            if _lacks_cpp_compiler(error):
                raise UserError(
                    f"Inductor needs a C++ compiler, and '{os.environ.get('CXX', 'g++')}' does not run",
                    "install one (apt install g++), name one with env.CXX=PATH, or use --on torch",
                ) from error
            hint = "see whether it runs --on torch" if self._compiler else "fix the model or its inputs"
            failure = f"the model of {self._title} raised an exception:\n{user_code.users_traceback(error)}"
            raise UserError(failure, hint) from error

    def trace(self) -> dict[str, Any]:
        """Returns the program, what the compiler made of it, and the details that were lost."""
        self._program = Program(self._model, self._compiler)
        return {**self._program.describe(), "lost": private.lost}

    def check_replay(self) -> str | None:
        """Says why the traced program's statements do not compute what the model does, if they do not."""
        assert self._program
        return replay_failure(self._program, self._model)

    def save_constants(self, names: list[str], file: str) -> None:
        """Writes some of the traced program's constants."""
        assert self._program
        constants = self._program.flow.values.constants
        save_values(file, {f"constant{index}": to_array(constants[name]) for index, name in enumerate(names)})

    def caller(self, inputs: dict[str, Any]) -> Callable[[], Any]:
        """Returns a function that makes one inference. `prepare` has given the model its inputs."""
        model = self._model

        def infer() -> Any:
            if self._tracer:
                with self._tracer.step():
                    return model.infer()
            if not self._is_profiling:
                return model.infer()
            if self._profiler:
                with self._profiler.inference():
                    result = model.infer()
            else:
                result = model.infer()
            self._log_ends.append(len(self._compiler.log) if self._compiler else 0)
            return result

        if model.is_stateful:
            infer.restore = model.restore  # type: ignore[attr-defined]
        return infer

    def outputs(self, result: Any) -> list[Any]:
        """Returns the arrays of an inference's result."""
        return [to_array(each) for each in results_in(result)]

    def start_trace(self, warm_up: int) -> None:
        """Has PyTorch's profiler trace the host and the GPU, after this many inferences."""
        self._tracer = Tracer(warm_up)

    def end_trace(self, file: str) -> None:
        """Writes that trace."""
        assert self._tracer
        self._tracer.write(file)
        self._tracer = None

    def start_profile(self, with_eager_ops: bool) -> None:
        """Times the launches of all inferences until `end_profile`. Only eager ops need the profiler."""
        self._is_profiling = True
        if self._compiler:
            self._compiler.switch_timers(on=True)
        if with_eager_ops:
            self._profiler = Profiler()

    def end_profile(self) -> list[list[Any]]:
        """Returns the steps of each inference: a name, a start, an end, and the launches of a graph."""
        calls = self._profiler.stop() if self._profiler else [[] for _ in self._log_ends]
        log = self._compiler.log if self._compiler else []
        log_parts = [log[start:end] for start, end in zip([0, *self._log_ends], self._log_ends)]  # noqa: B905
        inferences = list(map(timed_steps, calls, log_parts))
        if self._compiler:
            self._compiler.switch_timers(on=False)
            log.clear()
        self._is_profiling = False
        self._profiler = None
        self._log_ends = []
        return inferences

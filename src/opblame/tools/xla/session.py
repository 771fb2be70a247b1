"""Runs one model on XLA through TensorFlow. XLA's dumps become stages, and its thunks become launches."""

import os
from functools import partial
from pathlib import Path

from opblame.model.compilation import SOURCE, Fate
from opblame.model.errors import OpblameError
from opblame.tools.base.session import Job
from opblame.tools.tensorflow.dialect.dataflow import Shapes
from opblame.tools.tensorflow.dialect.module import CONSTANTS, line_in_node_name
from opblame.tools.tensorflow.session import TfSession
from opblame.tools.xla.dump import Dump
from opblame.tools.xla.hlo import Instruction


def _xla_flags(job: Job, dump_folder: Path) -> str:
    """Returns the user's `XLA_FLAGS`, with the flags added that make XLA dump its modules."""
    user_flags = (os.environ | job.setup.environment).get("XLA_FLAGS", "")
    if "--xla_dump" in user_flags:
        raise OpblameError("XLA_FLAGS has an --xla_dump flag, and opblame sets those itself", "leave it out")
    flags = [user_flags, f"--xla_dump_to='{dump_folder}'"]
    if job.passes:
        flags.append("--xla_dump_hlo_pass_re=.*")
    return " ".join(flags)


def _source_line_of(instruction: Instruction) -> int:
    return line_in_node_name(instruction.op_name)


class XlaSession(TfSession):
    """XLA compiles during the first inference, and its dumps are read after that."""

    jit = True

    def __init__(self, job: Job) -> None:
        self._dump_folder = job.processes.folder / "xla"
        self._launch_of_instruction: dict[str, int] = {}
        flags = _xla_flags(job, self._dump_folder)
        super().__init__(job, {"XLA_FLAGS": flags} if job.profiled else None)

    def _add_stages(self, shapes: Shapes, hoisted: set[int]) -> None:
        paths = self._dump_folder.glob("*.txt")
        dump = Dump({path.name: partial(path.read_text, errors="replace") for path in paths})
        if self.job.passes:
            dump.add_passes(self.builder, _source_line_of, self.job.progress)
        module = dump.add_optimised_module(self.builder, _source_line_of)
        self._launch_of_instruction = module.launch_of_instruction
        self._mark_constant_nodes()

    def _mark_constant_nodes(self) -> None:
        """Gives the model's constants their fate, unless a launch has them."""
        running = {node for launch in self.builder.launches for node in launch.nodes}
        fates: dict[int, Fate] = {}
        for line in self.builder.listings[SOURCE].lines:
            if line.op in CONSTANTS:
                fates.update({node: "constant" for node in line.nodes if node not in running})
        self.builder.add_fates(fates)

    def _launch_of(self, event: str) -> int | None:
        return self._launch_of_instruction.get(event)

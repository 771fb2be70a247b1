"""Has TensorFlow lower its dialect to StableHLO, with each op located at its node's line of `source`."""

from contextlib import closing
from dataclasses import replace

from opblame.model.errors import OpblameError
from opblame.runtime.host import Host
from opblame.runtime.value_files import write_values
from opblame.runtime.worker import Worker
from opblame.tools.base.session import Job
from opblame.tools.iree.entry import Entry
from opblame.tools.iree.phases import Phases
from opblame.tools.iree.stamps import stamp_file
from opblame.tools.tensorflow import BACKEND
from opblame.tools.tensorflow.user_module import HOSTED, TfSource


def import_tf(job: Job, worker: Worker, phases: Phases) -> Entry:
    if BACKEND.missing():
        raise OpblameError(f"{job.model} needs TensorFlow, which lowers it for IREE", BACKEND.install_hint)
    lowered, inputs = (job.processes.folder / name for name in ("stablehlo.mlir", "lowered-for.npz"))
    # `python=` names IREE's environment, and TensorFlow is that of our own.
    with closing(Host(job.processes, replace(job.setup, options=()), HOSTED)) as host:
        source = TfSource(job, host)
        phases.start_from_listing(source.nodes, source.listing, source.graph())
        phases.builder.about.versions[HOSTED.package] = host.about()["version"]
        write_values(inputs, {f"input{index}": array for index, array in enumerate(source.inputs.values())})
        places = {"inputs": inputs, "stamp": stamp_file(phases.step), "path": lowered}
        fixed = host.call(f"lower {job.model}", "lower", **source.arguments(), **places)
    if names := ", ".join(list(source.inputs)[index] for index in fixed):
        phases.builder.about.notes.append(f"a shape depends on the value of {names}, so that is compiled in")
    worker.call("IREE's MLIR parser", "load", path=lowered, shown=f"{job.model} as StableHLO")
    signature = worker.call("IREE's MLIR parser", "functions")["main"]
    phases.add_phase("import", phases.stamp())
    return Entry("main", source.inputs, signature["inputs"], signature["results"], source.cutter)

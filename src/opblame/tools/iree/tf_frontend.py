"""Has TensorFlow lower its dialect to StableHLO, with each op located at its node's line of `source`."""

from contextlib import closing
from dataclasses import replace

from opblame.model.errors import OpblameError
from opblame.runtime.host import Host
from opblame.runtime.value_files import write_values
from opblame.runtime.worker import Worker
from opblame.tools.base.session import Job
from opblame.tools.iree.entry import Entry
from opblame.tools.iree.phases import IMPORT, Phases
from opblame.tools.iree.stamps import stamp_file
from opblame.tools.tensorflow import BACKEND
from opblame.tools.tensorflow.user_module import HOSTED, TfSource


def import_tf(job: Job, worker: Worker, phases: Phases) -> Entry:
    """Adds the stages `source` and `import`, and leaves the StableHLO module in the worker."""
    if BACKEND.missing():
        raise OpblameError(f"{job.model} needs TensorFlow, which lowers it for IREE", BACKEND.install_hint)
    about = phases.builder.about
    stablehlo_file = job.processes.folder / "stablehlo.mlir"
    inputs_file = job.processes.folder / "lowered-for.npz"

    # `python=` names IREE's environment. TensorFlow comes from our own, so it gets no options.
    with closing(Host(job.processes, replace(job.setup, options=()), HOSTED)) as host:
        source = TfSource(job, host)
        phases.start_from_listing(source.nodes, source.listing, source.graph())
        about.versions[HOSTED.package] = host.about()["version"]
        arrays = {f"input{index}": array for index, array in enumerate(source.inputs.values())}
        write_values(inputs_file, arrays)
        constant_inputs = host.call(
            f"lower {job.model}",
            "lower",
            **source.arguments(),
            inputs=inputs_file,
            stamp=stamp_file(phases.step),
            path=stablehlo_file,
        )
    if constant_inputs:
        input_names = list(source.inputs)
        names = ", ".join(input_names[index] for index in constant_inputs)
        about.notes.append(f"a shape depends on the value of {names}, so that is compiled in")

    worker.call("IREE's MLIR parser", "load", path=stablehlo_file, shown=f"{job.model} as StableHLO")
    signature = worker.call("IREE's MLIR parser", "functions")["main"]
    phases.add_phase(IMPORT, phases.stamp())
    return Entry(
        function="main",
        inputs=source.inputs,
        input_types=signature["inputs"],
        result_types=signature["results"],
        make_cutter=source.cutter,
    )

"""What the importers of other tools' profiles share."""

from bisect import bisect_left
from collections.abc import Sequence
from statistics import median

from opblame.build.builder import CaptureBuilder
from opblame.formats.model_formats import sha256
from opblame.model.capture import About
from opblame.model.cold_start import cold_note
from opblame.model.errors import ONE_BUILD, OpblameError
from opblame.model.graph import Graph
from opblame.model.profile import Profile
from opblame.model.timing import Inference, LaunchTime
from opblame.tools.base.file_kinds import ONNX_MODEL
from opblame.tools.base.import_files import ImportFiles


def read_model(files: ImportFiles, about: About) -> Graph | None:
    """The ONNX model, if there is one. It names the capture."""
    if not (file := files.one(ONNX_MODEL, "ONNX models")):
        return None
    from opblame.formats.onnx.graph_reader import typed_graph
    from opblame.formats.onnx.loading import load_light

    about.model, about.model_sha256 = file.name, sha256(file.path)
    return typed_graph(load_light(files.plain(file), file.shown))


def not_of(shown: object, model: str, name: str) -> OpblameError:
    return OpblameError(
        f"{shown} does not match {model}: that has no node for '{name}', nor for most others",
        f"{ONE_BUILD}, or leave the model out",
    )


def set_apart(about: About, first_ms: float, later_ms: Sequence[float], file: str = "") -> None:
    """Notes a cold first inference that the caller leaves out of its sums. Those of several files add up."""
    about.first_ms = (about.first_ms or 0.0) + first_ms
    about.notes.append(cold_note(first_ms, median(later_ms), file))


def summed_profile(
    builder: CaptureBuilder, times: Sequence[LaunchTime], total_ms: float, inferences: Sequence[Inference]
) -> Profile:
    """Returns the profile of an import. `times` are sums over `inferences`, which may lack their spans."""
    if len(inferences) > 1:
        builder.note(f"times are sums over {len(inferences):,} inferences")
    for index, launch in enumerate(builder.launches):
        if not launch.nodes:  # What could not be matched to a node is not known to be inserted.
            builder.launches[index] = launch._replace(inserted=False)
    return Profile(total_ms, times, inferences)


def check_names(ops: Sequence[Sequence[str]], model: Graph, shown: object, title: str) -> None:
    """Refuses a profile of another model. `ops` has, for each that ran, the names that may be the model's.
    A runtime may add to a name, and a report may cut one short."""
    known = sorted({name for _, op in model.walk() for name in (op.name, *op.outputs) if name})
    whole = set(known)

    def is_known(name: str) -> bool:
        if name.endswith("...") and (at := bisect_left(known, name[:-3])) < len(known):
            return known[at].startswith(name[:-3])
        return name in whole or any(name[:at] in whole for at, mark in enumerate(name) if mark == "/")

    strangers = [names[0] for names in ops if not any(map(is_known, names))]
    if 3 * len(strangers) > 2 * len(ops):
        raise not_of(shown, title, strangers[0])

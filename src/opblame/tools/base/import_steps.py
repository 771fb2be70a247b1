"""Has the steps that the importers of other tools' profiles share."""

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

_CUT_MARK = "..."
"""A report ends a name with this if it has cut the name short."""
_MAX_FOREIGN_SHARE = 2 / 3
"""A runtime renames many ops, so only more unknown names than this are a sign of another model."""


def read_model(files: ImportFiles, about: About) -> Graph | None:
    """Returns the ONNX model among the files, if there is one, and names the capture after it."""
    file = files.one(ONNX_MODEL, "ONNX models")
    if not file:
        return None
    # onnx is slow to import.
    from opblame.formats.onnx.graph_reader import typed_graph
    from opblame.formats.onnx.loading import load_light

    about.model = file.name
    about.model_sha256 = sha256(file.path)
    return typed_graph(load_light(files.plain(file), file.shown))


def wrong_model_error(shown: object, model: str, name: str) -> OpblameError:
    """Returns the refusal of a file whose ops, such as `name`, are mostly not in the model."""
    return OpblameError(
        f"{shown} does not match {model}: the model has no node for '{name}', nor for most other ops",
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


class _ModelNames:
    """The names of a model's nodes and of their results."""

    def __init__(self, model: Graph) -> None:
        self._names = {name for _, op in model.walk() for name in (op.name, *op.outputs) if name}
        self._sorted = sorted(self._names)

    def explain(self, name: str) -> bool:
        """Says whether a runtime's name is one of them, cut short or with more parts after a slash."""
        if name.endswith(_CUT_MARK):
            start = name.removesuffix(_CUT_MARK)
            position = bisect_left(self._sorted, start)
            if position < len(self._sorted):
                return self._sorted[position].startswith(start)
        prefixes = (name[:index] for index, character in enumerate(name) if character == "/")
        return name in self._names or not self._names.isdisjoint(prefixes)


def check_names(ops: Sequence[Sequence[str]], model: Graph, shown: object, title: str) -> None:
    """Refuses a profile of another model. `ops` has, for each op that ran, names that may be the model's."""
    model_names = _ModelNames(model)
    foreign = [names[0] for names in ops if not any(map(model_names.explain, names))]
    if foreign and len(foreign) / len(ops) > _MAX_FOREIGN_SHARE:
        raise wrong_model_error(shown, title, foreign[0])

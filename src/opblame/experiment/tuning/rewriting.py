"""Makes the request that runs a candidate, with a rewritten model if it has one."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from opblame.experiment.request import Request
from opblame.experiment.sides import Side
from opblame.experiment.tuning.candidates import Candidate
from opblame.formats.model_formats import model_content
from opblame.model.compilation import SOURCE
from opblame.model.graph import Graph
from opblame.model.setup import Setup
from opblame.runtime.arrays import save_values
from opblame.runtime.host import Host, Hosted
from opblame.runtime.inputs import Array
from opblame.runtime.processes import Processes
from opblame.tools.base.remedies import Remedy
from opblame.tools.registry import BACKENDS

Rewrites = tuple[Remedy, ...]


class Rewriter:
    """Keeps each rewritten model in a folder of its own, below `folder`. A winner's goes to `output`."""

    def __init__(
        self, start: Side, folder: Path, output: Path, calibration: Callable[[], list[dict[str, Array]]]
    ) -> None:
        self._start = start
        self._folder = folder
        self._output = output
        self._calibration = calibration
        self._models: dict[Rewrites, Path] = {}
        self._folders_made = 0

    def request(self, candidate: Candidate) -> Request:
        """Returns the request, on the start's inputs. It raises if a rewrite fails."""
        model = self._model(candidate.rewrites, candidate.base.backend) if candidate.rewrites else None
        request = self._start.request.on_setup(str(candidate.setup), model)
        request.share_inputs(self._start.session.inputs)
        return request

    def published(self, model: Path) -> Path:
        """Returns the path that a rewritten model gets if it wins."""
        return self._output / model.name

    def keep_only(self, candidate: Candidate) -> None:
        """Removes the models that this candidate is not made from, since each is as large as the user's."""
        for rewrites in list(self._models):
            if candidate.rewrites[: len(rewrites)] != rewrites:
                for file in self._models.pop(rewrites).parent.iterdir():
                    file.unlink()

    def _new_model_path(self) -> Path:
        self._folders_made += 1
        folder = self._folder / f"model-{self._folders_made}"
        folder.mkdir()
        stem = self._start.request.model.name.partition(".onnx")[0].removesuffix(".tuned")
        return folder / f"{stem}.tuned.onnx"

    def _model(self, rewrites: Rewrites, backend: str) -> Path:
        if rewrites not in self._models:
            target = self._new_model_path()
            if rewrites:
                self._rewrite(rewrites[-1], backend, self._model(rewrites[:-1], backend), target)
            else:
                self._copy_original(target)
            self._models[rewrites] = target
        return self._models[rewrites]

    def _copy_original(self, target: Path) -> None:
        """The copy has a name for each node, by which a rewrite is told to keep it."""
        from opblame.formats.onnx.renamed import write_with_weights  # onnx is slow to import.

        model = self._start.request.model
        names = [op.name for _, op in (self._start.capture.graph(SOURCE) or Graph()).walk()]
        write_with_weights(model_content(model, self._folder), model, names, target)

    def _rewrite(self, remedy: Remedy, backend: str, source: Path, target: Path) -> None:
        file = BACKENDS[backend].tuning.rewriter
        assert file
        with Processes({}, None) as processes:
            arguments: dict[str, object] = {"source": source, "target": target, "kept": remedy.kept}
            if remedy.is_calibrated:
                arguments["inputs"] = self._calibration_files(processes.folder)
            # It runs in our own environment, since that of `python=` may lack onnx.
            hosted = Hosted(f"{BACKENDS[backend].title}'s tool", BACKENDS[backend].packages[0], file)
            with closing(Host(processes, Setup(backend), hosted)) as host:
                host.call("rewrite the model", remedy.rewrite, **arguments)

    def _calibration_files(self, folder: Path) -> list[Path]:
        files = []
        for number, inputs in enumerate(self._calibration()):
            files.append(folder / f"inputs-{number}.npz")
            save_values(files[-1], inputs)
        return files

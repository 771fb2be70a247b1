"""A drawn graph, for a file or a notebook."""

import os
from dataclasses import replace
from pathlib import Path

from opblame.analysis.results.drawing import Drawing
from opblame.io.files import write_whole
from opblame.io.outputs import Guard, OutputKind, starts_like
from opblame.model.errors import OpblameError
from opblame.views.dot import dot
from opblame.views.svg import svg

_SVG = OutputKind(
    "picture", starts_like(rb"<svg [^>]*>\s*<g [^>]*>\s*<title>model</title>.{,3000}>stage \w+")
)
_DOT = OutputKind("picture", starts_like(rb"digraph model \{\n  labelloc=t label=<<b>"))


def picture_kind(path: Path) -> OutputKind:
    if (suffix := path.suffix.lower()) not in (".svg", ".dot", ".gv"):
        raise OpblameError(f"cannot tell the format of {path} from its name", "end it in .svg or .dot")
    return _SVG if suffix == ".svg" else _DOT


class Picture:
    """Comes from `Run.graph`. A notebook shows it as it is."""

    def __init__(self, data: Drawing, guard: Guard) -> None:
        self._guard = guard
        self.data = data
        """The object that `graph --json` prints."""

    def __repr__(self) -> str:
        return f"<opblame.Picture of {self.data['model']}, stage {self.data['stage']}>"

    def _repr_svg_(self) -> str:
        return self.svg()

    def dot(self) -> str:
        return dot(self.data)

    def svg(self) -> str:
        return svg(self.dot())

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """As SVG or dot, by the end of the name."""
        kind = picture_kind(Path(path))
        target = replace(self._guard, force=force).check(Path(path), kind)
        write_whole(target, self.svg() if kind is _SVG else self.dot())

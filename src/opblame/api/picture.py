"""Defines `opblame.Picture`: a drawn graph, for a file or a notebook."""

import os
from dataclasses import replace
from pathlib import Path

from opblame.analysis.results.drawing import Drawing
from opblame.io.files import write_whole
from opblame.io.outputs import Guard, OutputKind, starts_like
from opblame.model.errors import OpblameError
from opblame.views.dot import dot
from opblame.views.svg import render_svg

# Each pattern matches the start of a picture that opblame wrote, which another one may replace.
_SVG = OutputKind(
    "picture", starts_like(rb"<svg [^>]*>\s*<g [^>]*>\s*<title>model</title>.{,3000}>stage \w+")
)
_DOT = OutputKind("picture", starts_like(rb"digraph model \{\n  labelloc=t label=<<b>"))


def picture_kind(path: Path) -> OutputKind:
    """Returns the format that the end of a file's name asks for."""
    suffix = path.suffix.lower()
    if suffix == ".svg":
        return _SVG
    if suffix in (".dot", ".gv"):
        return _DOT
    raise OpblameError(f"cannot tell the format of {path} from its name", "end it in .svg or .dot")


class Picture:
    """Comes from `Run.graph`. A notebook shows it as it is."""

    def __init__(self, data: Drawing, guard: Guard) -> None:
        self._guard = guard
        self.data = data
        """This is the object that `graph --json` prints."""

    def __repr__(self) -> str:
        return f"<opblame.Picture of {self.data['model']}, stage {self.data['stage']}>"

    def _repr_svg_(self) -> str:
        return self.svg()

    def dot(self) -> str:
        """Returns the graph in Graphviz's language."""
        return dot(self.data)

    def svg(self) -> str:
        """Lays the graph out, and returns it as SVG."""
        return render_svg(self.dot())

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Writes the picture as SVG or as dot, according to the end of the name."""
        kind = picture_kind(Path(path))
        target = replace(self._guard, force=force).check(Path(path), kind)
        write_whole(target, self.svg() if kind is _SVG else self.dot())

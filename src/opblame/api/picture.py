"""A drawn graph, for a file or a notebook."""

import os
from pathlib import Path

from opblame.analysis.results.drawing import Drawing
from opblame.formats.files import write_whole
from opblame.model.errors import OpblameError
from opblame.views.dot import dot
from opblame.views.svg import svg


def picture_format(path: Path) -> str:
    if (suffix := path.suffix.lower()) not in (".svg", ".dot", ".gv"):
        raise OpblameError(f"cannot tell the format of {path} from its name", "end it in .svg or .dot")
    return "svg" if suffix == ".svg" else "dot"


class Picture:
    """Comes from `Run.graph`. A notebook shows it as it is."""

    def __init__(self, data: Drawing) -> None:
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

    def save(self, path: str | os.PathLike[str]) -> None:
        """As SVG or dot, by the end of the name."""
        write_whole(Path(path), self.svg() if picture_format(Path(path)) == "svg" else self.dot())

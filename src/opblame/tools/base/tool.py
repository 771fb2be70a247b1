"""What a tool's package tells the registry.

Every command may read this for every tool. So a package's `__init__.py` imports little, and its functions
import the session or the importer only when they are called.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from opblame.tools.base.backend import Backend

if TYPE_CHECKING:
    from opblame.build.builder import CaptureBuilder
    from opblame.io.streams import InputFile
    from opblame.model.library_log import Log
    from opblame.model.profile import Profile
    from opblame.model.program import Workload
    from opblame.model.setup import Setup
    from opblame.runtime.processes import Processes
    from opblame.tools.base.file_kinds import FileKind
    from opblame.tools.base.import_files import ImportFiles

Progress = Callable[[str], None]
"""Is told of each step that takes a while."""


@dataclass(frozen=True, kw_only=True)
class Importer:
    """Reads the files that a tool wrote without opblame. It has `import_files` or `read_log`."""

    title: str
    """Completes "FILE is ...", such as `a profile of ONNX Runtime`."""
    reads: str
    """Completes "import reads ...", such as `profiles of ONNX Runtime`."""
    kinds: tuple["FileKind", ...]
    """One file of these kinds makes an import this tool's."""
    beside: tuple["FileKind", ...] = ()
    """The other kinds that it reads along with those, such as the model."""
    reads_trees: bool = False
    """Whether it reads the folders of `--mlir-print-ir-tree-dir`."""
    leftovers: str = ""
    """A pattern for the names of other files that the tool leaves among its own, which are passed over."""

    import_files: "Callable[[ImportFiles, CaptureBuilder, Progress], Profile | None] | None" = None
    """Gives the builder the stages and the launches. Returns the times, if the files have any."""
    split_ranks: "Callable[[ImportFiles], dict[int, list[InputFile]]] | None" = None
    """Returns the files of each rank, which are then imported one rank at a time; nothing if there is one."""
    read_log: "Callable[[Sequence[InputFile], Progress], Log] | None" = None
    """For a library's log, which has no model and no stages."""


class UserCommand(NamedTuple):
    """A program of the user's that is to be recorded."""

    words: Sequence[str]
    setup: "Setup"
    processes: "Processes"
    echo: Callable[[bytes], None]
    """Takes the program's own output."""


@dataclass(frozen=True, kw_only=True)
class Watcher:
    """A library that is recorded inside the user's own program, and not on a model."""

    name: str
    """As `--on` spells it."""
    watch: Callable[[UserCommand], tuple["Log", int]]
    """Runs the command. Returns the library's log and the program's exit status."""
    log_line: str
    """Completes "the program printed no ..."."""
    why_silent: str
    """The hint for a program that printed none."""


@dataclass(frozen=True, kw_only=True)
class Hook:
    """How the tool's backend is seen inside a user's Python program."""

    module: str
    """A program imports the runtime under this name."""
    file: Path | None = None
    """Its `install` patches that module. It is None if another tool's does."""
    read_profiles: "Callable[[Any, Sequence[Any], Workload, CaptureBuilder], Profile] | None" = None
    """For a runtime that is profiled in place, and not replayed. It is given the typical one of a workload's
    traced calls, and all its profiles, as the hook wrote them."""


@dataclass(frozen=True, kw_only=True)
class Tool:
    """All that opblame can do with one outside tool. Each package of `tools` has one, named `TOOL`."""

    backend: Backend | None = None
    importer: Importer | None = None
    watcher: Watcher | None = None
    hook: Hook | None = None

"""Holds the events of one profile. All times are nanoseconds on one clock."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from opblame.formats.timeline.columns import Numbering, Numbers, Rows, groups_of
from opblame.formats.timeline.roles import Role, is_device_op, is_launch_call
from opblame.model.errors import OpblameError

MAX_SCOPE_DEPTH = 32
"""Ranges that lie deeper than this add nothing to a scope."""
NO_CORRELATION = -1
_MAX_DISTINCT_OPS = 200_000

_RANGE = np.dtype([("start", "i8"), ("end", "i8"), ("name", "i4")])
_CALL = np.dtype(
    [
        ("start", "i8"),
        ("end", "i8"),
        ("correlation", "i8"),
        ("thread", "i4"),
        ("name", "i4"),
        ("kernel", "i4"),
    ]
)
_WORK = np.dtype(
    [
        *[("start", "i8"), ("end", "i8"), ("correlation", "i8"), ("bytes", "i8")],
        *[("stream", "i4"), ("name", "i4"), ("is_copy", "?")],
    ]
)
_SEQUENCED = np.dtype(
    [("start", "i8"), ("end", "i8"), ("number", "i8"), ("thread", "i4"), ("forward_thread", "i4")]
)
_FLOW_END = np.dtype([("start", "i8"), ("id", "i4"), ("thread", "i4"), ("is_forward", "?")])


class Thread(NamedTuple):
    """This is a thread of the host, by the ids that the profile gives it."""

    process: str
    thread: str


class Stream(NamedTuple):
    """This is a queue of a device, by the ids that the profile gives it."""

    device: str
    stream: str


class XlaModule(NamedTuple):
    """This is the module of XLA that an event belongs to."""

    name: str
    program: str
    """Its number in the process, which tells two compilations of one function apart. It may be empty."""


class EventName(NamedTuple):
    """This is all that identifies a range of the host, apart from its time and its thread."""

    role: Role
    text: str
    shapes: str = ""
    module: XlaModule | None = None
    operands: str = ""
    """For a convolution or a product, this is JSON of the shapes and of the values of all its inputs."""
    call_stack: str = ""
    """Older releases of PyTorch give an op these frames, from the innermost out, with `;` between them."""


def input_shapes(shapes: object) -> str:
    """Returns the shapes of an op's first two inputs, as in `[1,3][3,8]`, if PyTorch recorded them."""
    if not isinstance(shapes, list):
        return ""
    return "".join([str(shape) for shape in shapes[:2] if shape and isinstance(shape, list)]).replace(" ", "")


def module_titles(modules: Iterable[XlaModule]) -> dict[XlaModule, str]:
    """Names each module. Its number differs between runs, so it is shown only where two have one name."""
    distinct = dict.fromkeys(modules)
    counts = Counter(module.name for module in distinct)
    return {
        module: f"{module.name}({module.program})" if counts[module.name] > 1 else module.name
        for module in distinct
    }


def check_op_count(count: int, shown: str) -> None:
    """Raises if a trace has too many distinct ops."""
    if count > _MAX_DISTINCT_OPS:
        raise OpblameError(
            f"{shown} has more than {_MAX_DISTINCT_OPS:,} distinct ops",
            "trace a shorter run, or fewer kinds of event",
        )


class Timeline:
    """A reader fills this in. The tables refer to names, texts, threads and streams by their numbers."""

    def __init__(self, shown: str) -> None:
        self.shown = shown
        """Errors call the profile by this name."""
        self.names = Numbering[EventName]()
        self.texts = Numbering[str]()
        """These are the names of calls and of kernels. The first is empty."""
        self.no_text = self.texts[""]
        self.threads = Numbering[Thread]()
        self.streams = Numbering[Stream]()

        self.ranges: dict[int, Rows] = {}
        """Each thread has these ops, annotations, modules and steps, which nest."""
        self.frames: dict[int, Rows] = {}
        """Each thread has these calls of Python's functions."""
        self.calls = Rows(_CALL)
        """The host made these calls of the device's API. `kernel` is what a launch call says it starts."""
        self.work = Rows(_WORK)
        """The devices ran these kernels and copies. Each has the `correlation` of its launch call."""
        self.sequenced = Rows(_SEQUENCED)
        """These ops have a number of autograd. A backward op has its forward op's, and a `forward_thread`."""
        self.flow_ends = Rows(_FLOW_END)
        """Two of these with one id mark a forward op and its backward op."""

        self.device_names: dict[str, str] = {}
        """A device's model, such as `NVIDIA H100`, is here if the profile states it."""
        self.unread_device_ns = 0
        """Devices were busy for this long with events whose meaning is not known."""

    def add_ranges(self, thread: int, starts: ArrayLike, ends: ArrayLike, names: ArrayLike) -> None:
        """Adds ranges of one thread."""
        self.ranges.setdefault(thread, Rows(_RANGE)).add(start=starts, end=ends, name=names)

    def add_frames(self, thread: int, starts: ArrayLike, ends: ArrayLike, names: ArrayLike) -> None:
        """Adds frames of one thread."""
        self.frames.setdefault(thread, Rows(_RANGE)).add(start=starts, end=ends, name=names)

    def add_ranges_of_threads(self, threads: Numbers, starts: Numbers, ends: Numbers, names: Numbers) -> None:
        """Adds ranges that each have a thread of their own."""
        for thread, chosen in groups_of(threads):
            self.add_ranges(thread, starts[chosen], ends[chosen], names[chosen])

    def ranges_of(self, thread: int) -> Numbers:
        """Returns a thread's ranges, of which it may have none."""
        return self.ranges.get(thread, Rows(_RANGE)).table()

    def frames_of(self, thread: int) -> Numbers:
        """Returns a thread's frames, of which it may have none."""
        return self.frames.get(thread, Rows(_RANGE)).table()

    def has_role(self, *roles: Role) -> Numbers:
        """Says, for the number of each name, whether it has one of these roles."""
        return np.array([name.role in roles for name in self.names.in_order], bool)

    def device_sign(self) -> str:
        """Returns the name of an event that hands work to a device, or an empty string if there is none."""
        calls = [self.texts.in_order[name] for name, _ in groups_of(self.calls.table()["name"])]
        ops = [name.text for name in self.names]
        return next(filter(is_launch_call, calls), "") or next(filter(is_device_op, ops), "")

"""Holds one call while it is translated for one version of benchdnn."""

import re

from opblame.model.library_log import Call
from opblame.tools.onednn.memory_descriptors import Operand, read_operands
from opblame.tools.onednn.problem import modern_shape, read_auxiliary

Version = tuple[int, int]
"""A version is a major and a minor number."""
OLDEST: Version = (1, 1)
NEWEST: Version = (3, 13)

_WORDS_ADDED_IN: dict[Version, str] = {
    (1, 2): "eltwise_clip eltwise_log",
    (1, 3): "binary_max binary_min eltwise_gelu_erf eltwise_gelu_tanh eltwise_pow",
    (1, 6): "eltwise_round",
    (1, 7): "binary_div",
    (1, 8): "binary_sub eltwise_clip_v2 eltwise_logsigmoid",
    (2, 2): "binary_eq binary_ge binary_gt binary_le binary_lt binary_ne eltwise_hardswish eltwise_mish",
    (2, 7): "eltwise_hardsigmoid f64",
    (3, 4): "f8_e4m3 f8_e5m2",
    (3, 5): "s4 u4",
    (3, 6): "e8m0",
    (3, 7): "binary_select f4_e2m1 f4_e3m0",
    (3, 11): "s64",
}
"""These are the algorithms and the data types that oneDNN 1.1 lacks."""
_FIRST_VERSION_OF = {word: version for version, words in _WORDS_ADDED_IN.items() for word in words.split()}
_DROPPED_IN_3 = {"eltwise_bounded_relu", "eltwise_gelu", "eltwise_logsigmoid", "eltwise_soft_relu_v2"}

# Text from the log goes into a batch file, so it must not be able to add options of its own.
_SAFE_OPTION_TEXT = re.compile(r"[\w:.+*; '-]*")
_SAFE_SHAPE = re.compile(r"[\w:.*+-]+")
_TAG = re.compile(r"[A-La-l\d]+")
_FORMATS_WITHOUT_TAG = ("wino", "rnn_packed", "opaque", "any")


class Inexpressible(Exception):
    """Says why this version of benchdnn cannot run the logged problem."""


class Translation:
    """Gives the writers of options a call's parts, and collects what they had to assume."""

    def __init__(self, call: Call, version: Version) -> None:
        self.call = call
        self.version = version
        self.operands = read_operands(call.tensors)
        self.auxiliary = read_auxiliary(call.kind, call.auxiliary)
        self.shape = modern_shape(call.kind, call.shape)
        """A driver may put this into a notation of its own."""
        self.assumptions: list[str] = []
        self.strides_are_handled = False
        """A driver sets this once it has dealt with the strides. Otherwise a call with strides is refused."""
        self._check_text()
        self._check_algorithms_and_types()
        if call.attributes is None:
            self.assume("the log's format has no attributes, so there are none")
        self._check_offsets()

    def _check_text(self) -> None:
        option_text = (self.call.attributes or "") + self.call.auxiliary
        if not _SAFE_OPTION_TEXT.fullmatch(option_text) or not _SAFE_SHAPE.fullmatch(self.shape):
            raise Inexpressible("its line has text that is no part of a problem")
        if "*" in self.shape:
            raise Inexpressible("a size is given at run time, and this version does not log it")

    def _check_algorithms_and_types(self) -> None:
        dtypes = [operand.dtype for operand in self.operands]
        if not all(dtypes):
            raise Inexpressible("oneDNN 0.x does not log its data types")
        words = re.findall(r"\w+", f"{self.call.attributes} {self.call.auxiliary}")
        for word in (*words, *dtypes):
            self.require(*_FIRST_VERSION_OF.get(word, OLDEST), word)
            if word in _DROPPED_IN_3 and self.since(3, 0):
                raise Inexpressible(f"oneDNN 3.0 dropped {word}")

    def _check_offsets(self) -> None:
        for operand in self.operands:
            if "o" in operand.properties:
                raise Inexpressible("a tensor has padded offsets")
            if "0" in operand.properties:
                self.assume("a tensor starts at an offset that is not logged, and here at 0")

    def since(self, major: int, minor: int) -> bool:
        """Says whether benchdnn has this version or a later one."""
        return self.version >= (major, minor)

    def require(self, major: int, minor: int, feature: str) -> None:
        """Raises `Inexpressible` if benchdnn is older than the version that brought a feature."""
        if not self.since(major, minor):
            raise Inexpressible(f"benchdnn has {feature} only from {major}.{minor} on")

    def assume(self, assumption: str) -> None:
        """Notes something that the line has and the log does not say."""
        self.assumptions.append(assumption)

    def optional_operand(self, *names: str) -> Operand | None:
        """Returns the tensor with the first of these names that the call has, or None."""
        for name in names:
            for operand in self.operands:
                if operand.name == name:
                    return operand
        return None

    def operand(self, *names: str) -> Operand:
        """Returns the tensor with the first of these names that the call has, which must have one."""
        if operand := self.optional_operand(*names):
            return operand
        raise Inexpressible(f"its line has no tensor {names[0]}")

    def parameter(self, name: str) -> str:
        """Returns a value of the auxiliary field, which must have it."""
        if name not in self.auxiliary:
            raise Inexpressible(f"this version does not log its {name}")
        return self.auxiliary[name]

    def has_strides(self) -> bool:
        """Says whether some tensor is not dense."""
        return any(operand.strides for operand in self.operands)

    def tag(self, operand: Operand, *, allow_any: bool = True) -> str:
        """Returns a tensor's layout tag.

        That is `any`, if allowed, where the library chose the layout or where no tag can describe it.
        """
        has_flags = operand.extra and not operand.extra.startswith("f0")
        was_chosen = "a" in operand.properties
        if allow_any and (was_chosen or has_flags or operand.format in _FORMATS_WITHOUT_TAG):
            return "any"
        if operand.format != "blocked" or not _TAG.fullmatch(operand.tag):
            raise Inexpressible(f"no tag stands for the layout {operand.tag or operand.format}")
        if not self.since(1, 7) and not operand.tag.isalpha():
            self.assume("benchdnn before 1.7 takes only the blocked layouts that oneDNN has names for")
        return operand.tag

    def layout_options(
        self, tensors: dict[str, Operand], *, strides_since: Version, allow_any: bool = True
    ) -> list[str]:
        """Returns the options for the layouts of `tensors`, whose keys are the names of their tag options.

        benchdnn takes either a tag or strides for a tensor, never both.
        """
        tags = {option: self.tag(operand, allow_any=allow_any) for option, operand in tensors.items()}
        options = []
        all_strides = []
        for option, tag in tags.items():
            strides = "" if tag == "any" else tensors[option].strides
            all_strides.append(strides)
            if not strides:
                options.append(f"--{option}={tag}")
            elif not tag.islower():
                raise Inexpressible("a tensor has both blocks and strides")
        if any(all_strides):
            self.require(*strides_since, "a tensor with strides")
            options.append(f"--strides={':'.join(all_strides)}")
        self.strides_are_handled = True
        return options

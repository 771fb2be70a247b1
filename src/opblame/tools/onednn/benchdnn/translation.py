"""One call on its way to one version of benchdnn."""

import re

from opblame.model.library_log import Call
from opblame.tools.onednn.memory_descriptors import Operand, operands
from opblame.tools.onednn.problem import auxiliary, plain_shape

Version = tuple[int, int]
OLDEST: Version = (1, 1)
NEWEST: Version = (3, 13)

_WORDS_SINCE: dict[Version, str] = {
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
"""The algorithms and the data types that oneDNN 1.1 lacks."""
_SINCE = {word: version for version, words in _WORDS_SINCE.items() for word in words.split()}
_CHANGED_IN_3 = {"eltwise_bounded_relu", "eltwise_gelu", "eltwise_logsigmoid", "eltwise_soft_relu_v2"}
_PLAIN_TEXT = re.compile(r"[\w:.+*; '-]*")


class Inexpressible(Exception):
    """Its argument says why."""


class Target:
    def __init__(self, call: Call, version: Version) -> None:
        self.call, self.version = call, version
        self.operands, self.stated = operands(call.tensors), auxiliary(call.kind, call.auxiliary)
        self.shape = plain_shape(call.kind, call.shape)
        self.assumptions: list[str] = []
        self.used_strides = False
        if not _PLAIN_TEXT.fullmatch(f"{call.attributes or ''}{call.auxiliary}") or not re.fullmatch(
            r"[\w:.*+-]+", self.shape
        ):
            raise Inexpressible("its line has text that is no part of a problem")
        if "*" in self.shape:
            raise Inexpressible("a size is given at run time, and this version does not log it")
        if not all(each.dtype for each in self.operands):
            raise Inexpressible("oneDNN 0.x does not log its data types")
        words = re.findall(r"\w+", f"{call.attributes} {call.auxiliary}") + [
            each.dtype for each in self.operands
        ]
        for word in words:
            self.need(*_SINCE.get(word, OLDEST), word)
            if word in _CHANGED_IN_3 and self.since(3, 0):
                raise Inexpressible(f"oneDNN 3.0 dropped {word}")
        if call.attributes is None:
            self.assumptions.append("the log's format has no attributes, so there are none")
        for each in self.operands:
            if "o" in each.properties:
                raise Inexpressible("a tensor has padded offsets")
            if "0" in each.properties:
                self.assumptions.append("a tensor starts at an offset that is not logged, and here at 0")

    def since(self, major: int, minor: int) -> bool:
        return self.version >= (major, minor)

    def need(self, major: int, minor: int, what: str) -> None:
        if not self.since(major, minor):
            raise Inexpressible(f"benchdnn has {what} only from {major}.{minor} on")

    def find(self, *names: str) -> Operand | None:
        """The first of `names` that it has."""
        return next((each for name in names for each in self.operands if each.name == name), None)

    def get(self, *names: str) -> Operand:
        if found := self.find(*names):
            return found
        raise Inexpressible(f"its line has no tensor {names[0]}")

    def value(self, name: str) -> str:
        if name not in self.stated:
            raise Inexpressible(f"this version does not log its {name}")
        return self.stated[name]

    def tag(self, operand: Operand, *, may_choose: bool = True) -> str:
        """`any` where the library chose the layout, or where no tag can say all that it holds."""
        special = operand.format in ("wino", "rnn_packed", "opaque", "any") or not re.match(
            r"f0|$", operand.extra
        )
        if may_choose and ("a" in operand.properties or special):
            return "any"
        if operand.format != "blocked" or not re.fullmatch(r"[A-La-l\d]+", operand.tag):
            raise Inexpressible(f"no tag stands for the layout {operand.tag or operand.format}")
        if not self.since(1, 7) and not operand.tag.isalpha():
            self.assumptions.append(
                "benchdnn before 1.7 takes only the blocked layouts that oneDNN has names for"
            )
        return operand.tag

    def tags_or_strides(
        self, since: Version, tensors: dict[str, Operand], *, may_choose: bool = True
    ) -> list[str]:
        """`tensors` are by the name of their option. benchdnn takes either for a tensor, never both."""
        tags = {option: self.tag(operand, may_choose=may_choose) for option, operand in tensors.items()}
        strides = {option: "" if tags[option] == "any" else each.strides for option, each in tensors.items()}
        self.used_strides = True
        if any(strides[option] and not tags[option].islower() for option in tags):
            raise Inexpressible("a tensor has both blocks and strides")
        options = [f"--{option}={tag}" for option, tag in tags.items() if not strides[option]]
        if any(strides.values()):
            self.need(*since, "a tensor with strides")
            options.append(f"--strides={':'.join(strides.values())}")
        return options

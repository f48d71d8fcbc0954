"""Why an answer is not OK: codes that programs test, and a text for people, which no logic reads."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntFlag


class ReasonCode(IntFlag):
    """As in msg/ReasonCode.msg, which describes them. Several may hold at once."""

    NONE = 0
    OTHER = 1
    SENSOR_SILENT = 2
    INPUT_STOPPED = 4
    INVALID_INPUT = 8
    OVER_LIMIT = 16
    CLOCK = 32
    CALIBRATION = 64
    POSE = 128
    NOT_SEEN = 256
    NO_ESTIMATE = 512
    TOO_UNCERTAIN = 1024
    AMBIGUOUS = 2048
    BLOCKED = 4096

    @classmethod
    def known(cls, bits: int) -> ReasonCode:
        """The codes of a message. Those that only a later release knows count as OTHER."""
        return cls(bits if bits <= _ALL else bits & _ALL | cls.OTHER)

    @property
    def words(self) -> str:
        """Such as `SENSOR_SILENT NOT_SEEN`, for tables and diagnostics."""
        return " ".join(name for name, code in ReasonCode.__members__.items() if code & self)


_ALL = sum(code.value for code in ReasonCode)


@dataclass(frozen=True)
class Reason:
    """It is false if it has no codes, which means that nothing is wrong."""

    codes: ReasonCode = ReasonCode.NONE
    text: str = ""

    def __bool__(self) -> bool:
        return bool(self.codes != 0)  # Quicker than a flag's own truth value.

    def about(self, source: str) -> Reason:
        """With the sensor or the vehicle that it concerns before its text."""
        return Reason(self.codes, f"{source}: {self.text}") if self else self


NO_REASON = Reason()


def joined(reasons: Iterable[Reason]) -> Reason:
    """All of them as one, each said once."""
    given = dict.fromkeys(filter(None, reasons))
    if len(given) <= 1:
        return next(iter(given), NO_REASON)
    codes = ReasonCode.NONE
    for reason in given:
        codes |= reason.codes
    return Reason(codes, "; ".join(reason.text for reason in given))

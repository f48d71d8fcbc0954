"""The errors that users are meant to read."""

from __future__ import annotations

from som_ros.core.reasons import Reason, ReasonCode


class SomError(Exception):
    """Bad input or a missing prerequisite. The message is one line that names the cause."""

    codes = ReasonCode.NONE  # For the answer that it makes invalid. With none, its catcher chooses.

    def __init__(self, text: object = "", codes: ReasonCode = ReasonCode.NONE) -> None:
        super().__init__(text)
        self.codes = codes or self.codes

    @classmethod
    def of(cls, reason: Reason) -> SomError:
        return cls(reason.text, reason.codes)

    def reason(self, default: ReasonCode = ReasonCode.INVALID_INPUT) -> Reason:
        return Reason(self.codes or default, str(self))


class NoEstimate(SomError):
    """No input is at fault, but there is no answer for now."""

    codes = ReasonCode.NO_ESTIMATE


class OverLimit(SomError):
    """An input holds more than core/limits.py allows."""

    codes = ReasonCode.OVER_LIMIT


class OutputExists(SomError):
    """In a cache this is no fault: another run has made the same entry meanwhile."""

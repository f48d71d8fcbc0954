"""What a check found, and the child process in which it may look."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

Status = Literal["ok", "missing", "outdated", "broken", "warning"]

_PATIENCE = 120  # s
_CHILD = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]);"
    "from som_ros.cli.checkup.probes import answer; answer(sys.argv[2], json.loads(sys.argv[3]))"
)


@dataclass(frozen=True)
class Finding:
    part: str  # "base", an extra's name, "start", "gpu" or "ros"
    name: str
    status: Status
    detail: str
    remedy: str = ""


def ask(probe: Callable[..., str], *arguments: str) -> tuple[Status, str]:
    """Run a probe in a process of its own, since a library built for another NumPy or CPU can kill it."""
    return _answers(probe, [arguments])[0]


def ask_each(probe: Callable[..., str], questions: Sequence[Sequence[str]]) -> list[tuple[Status, str]]:
    """In one process, as packages share most of what they load. One that fails there is asked again alone."""
    together = zip(questions, _answers(probe, questions), strict=True)
    return [ask(probe, *question) if answer[0] == "broken" else answer for question, answer in together]


def _answers(probe: Callable[..., str], questions: Sequence[Sequence[str]]) -> list[tuple[Status, str]]:
    command = [sys.executable, "-c", _CHILD, json.dumps(sys.path), probe.__name__, json.dumps(questions)]
    try:
        child = subprocess.run(command, capture_output=True, timeout=_PATIENCE)
    except subprocess.TimeoutExpired:
        return [("broken", f"gave no answer in {_PATIENCE} s")] * len(questions)
    if child.returncode or not child.stdout:
        return [("broken", f"ended Python with status {child.returncode}")] * len(questions)
    return [(status, detail) for status, detail in json.loads(child.stdout)]

"""The line that stands in for a silence."""

import io
import sys
import time

import pytest

from som_ros.core import waiting


class Terminal(io.StringIO):
    def isatty(self):
        return True

    def lines(self):
        """As a screen shows them, where a carriage return lets later text overwrite earlier."""
        shown = []
        for line in self.getvalue().split("\n"):
            text = ""
            for part in line.split("\r"):
                text = part + text[len(part) :]
            shown.append(text.rstrip())
        return shown


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(waiting, "QUIET", 0.01)


def wait_for_the_line(terminal):
    deadline = time.monotonic() + 30
    while not terminal.lines()[-1].startswith("som eval: working"):
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_it_appears_in_a_silence_and_leaves_no_trace(monkeypatch):
    monkeypatch.setattr(sys, "stdout", terminal := Terminal())
    monkeypatch.setattr(sys, "stderr", terminal)
    with waiting.status_line("som eval"):
        wait_for_the_line(terminal)
        print("a")
        sys.stderr.write("a bar")
        wait_for_the_line(terminal)
        print(" goes on")
        wait_for_the_line(terminal)
    assert terminal.lines() == ["a", "a bar goes on", ""]


def test_it_can_end_before_the_command_does(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with waiting.status_line("som eval") as end:
        wait_for_the_line(terminal)
        end()
        time.sleep(0.1)
        assert terminal.lines() == [""]


def test_a_log_gets_none(capsys):
    with waiting.status_line("som eval"):
        time.sleep(0.1)
    assert capsys.readouterr() == ("", "")

"""What a node has learned of its installation, kept on disk across restarts."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from som_ros.core.limits import MAX_STATE_BYTES
from som_ros.graph.runner import Memory

FORMAT_VERSION = 1
_PARTIAL = ".partial-"  # and the writer's process id
_UNSUMMED_KEYS = {"format_version", "scheme", "learned"}  # The format allows a file without a checksum.


def state_path(folder: str, *names: str) -> Path:
    """The file for some names, such as a site's, a pole's and a node's. No folder is the default one."""
    root = Path(folder) if folder else Path(os.environ.get("ROS_HOME") or "~/.ros", "som_ros")
    parts = [quote(name, safe="").replace(".", "%2E") for name in names if name]
    return Path(root.expanduser(), *parts).with_suffix(".json")


class StateFile:
    """No fault of the disk or the file stops a node: each is passed to `warn`."""

    def __init__(self, path: Path, scheme: str, warn: Callable[[str], None]) -> None:
        """What another `scheme` has saved is not read."""
        self._path, self._scheme, self._warn = path, scheme, warn
        self._saved, self._fault = "", ""
        self._writer = ThreadPoolExecutor(1)  # So that no beam waits for the disk.
        self._writing: Future[None] | None = None

    def load(self) -> Memory:
        """It also removes what a process that was killed while saving has left."""
        with suppress(OSError):
            for partial in self._path.parent.glob(f"{self._path.stem}{_PARTIAL}*"):
                partial.unlink()
        try:
            with self._path.open("rb") as file:
                return self._parse(file.read(MAX_STATE_BYTES + 1))
        except FileNotFoundError:
            pass
        except OSError as error:
            self._warn(f"cannot read the estimates in {self._path}: {error.strerror}")
        except (ValueError, RecursionError) as error:
            self.set_aside(str(error))
        return {}

    def _parse(self, text: bytes) -> Memory:
        if len(text) > MAX_STATE_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_STATE_BYTES} bytes")
        content = json.loads(text)
        if not isinstance(content, dict) or content.get("format_version") != FORMAT_VERSION:
            raise ValueError(f"it is not of format version {FORMAT_VERSION}")
        memory = content.get("learned")
        if not isinstance(memory, dict) or not all(isinstance(each, dict) for each in memory.values()):
            raise ValueError("it holds no estimates")
        is_summed = content.keys() != _UNSUMMED_KEYS
        if is_summed and content.get("checksum") != _checksum(content.get("scheme"), memory):
            raise ValueError("its checksum is wrong")
        return memory if content.get("scheme") == self._scheme else {}

    def set_aside(self, cause: str) -> None:
        aside, self._saved = self._path.with_suffix(".damaged"), ""
        try:
            self._path.replace(aside)
            fate = f"is set aside as {aside.name}"
        except OSError as error:
            fate = f"cannot be set aside ({error.strerror})"
        self._warn(f"starting without the estimates in {self._path}, which {fate}: {cause}")

    def save(self, memory: Memory) -> None:
        """Start to write it if it has changed, unless the disk is still busy with the last."""
        if self._writing and not self._writing.done():
            return
        try:
            header = {"format_version": FORMAT_VERSION, "checksum": _checksum(self._scheme, memory)}
            text = json.dumps(header | {"scheme": self._scheme, "learned": memory})
        except (TypeError, ValueError) as error:
            self._fail(f"they are not plain JSON values ({error})")
            return
        if len(text) > MAX_STATE_BYTES:
            self._fail(f"they are larger than the limit of {MAX_STATE_BYTES} bytes")
        elif memory and text != self._saved:
            self._writing = self._writer.submit(self._write, text)

    def finish(self) -> None:
        if self._writing:
            self._writing.result()

    def _write(self, text: str) -> None:
        partial = self._path.with_suffix(f"{_PARTIAL}{os.getpid()}")
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("w", encoding="ascii") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(self._path)
            self._saved, self._fault = text, ""
        except OSError as error:
            with suppress(OSError):
                partial.unlink()
            self._fail(f"{error.strerror}; see the parameter `state`")

    def _fail(self, cause: str) -> None:
        if cause != self._fault:
            self._warn(f"cannot save the estimates in {self._path}: {cause}")
        self._fault = cause


def _checksum(scheme: object, memory: Memory) -> str:
    """A changed digit leaves valid JSON, and often a plausible estimate."""
    return hashlib.sha256(json.dumps([scheme, memory]).encode()).hexdigest()

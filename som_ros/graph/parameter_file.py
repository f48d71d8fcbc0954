"""ROS 2 parameter files: which of their sections a node takes, and in which order.

Names match as in rcl_yaml_param_parser and rclpy. Unlike there, a node's name alone stands for that
node in any namespace, and a misspelling of one of our nodes or parameters is refused.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches
from itertools import groupby, zip_longest
from pathlib import Path
from typing import Any

from som_ros.core.errors import SomError
from som_ros.core.limits import MAX_KEYS
from som_ros.core.progress import say
from som_ros.core.settings import Settings, read_yaml, validate
from som_ros.graph.node_settings import ROS_PARAMETERS, NodeSettings, Switches

ANY_TERMINAL = "*"

_VALUES = "ros__parameters"
_WILDCARDS = "*", "**"  # One part of a name, and any number of parts.
_NODE_LIKENESS = 0.87  # By difflib, to ours: beam_prediction has 0.90, and radar_frontend 0.86.
_SHORTEST_TELLING_NAME = 7  # A letter away from a shorter one is just another word, as mode is from model.
_NOT_PASSED_ON = {*ROS_PARAMETERS, *NodeSettings.model_fields} - Switches.model_fields.keys()
_Name = tuple[str, ...]  # The parts between a name's slashes.


class ParameterFile:
    def __init__(self, path: Path | None, kinds: Mapping[str, type[Settings]]) -> None:
        """`kinds` has the settings of each of our nodes. With no path, the file is an empty one."""
        self._path, self._kinds = path, kinds
        sections: dict[str, tuple[_Name, dict[str, Any]]] = {}
        for written, values in self._walk(read_yaml(path) if path else None):
            name = ("**", written) if written in kinds else _parts(written) or ("",)
            self._check(name, values, f"{path}, {written}")
            if name[-1] in (*kinds, *_WILDCARDS):  # A name that is written again keeps its first place.
                sections.setdefault(written, (name, {}))[1].update(values)
        self._sections = list(sections.values())

    def by_node(self, root: str) -> dict[str, dict[str, Any]]:
        """The stages' parameters, by each node's name within the namespace `root`.

        A replay's terminals and a pole's further sensors have namespaces of their own. Where that makes a
        difference there are the keys `<name>/<front-end>` and, for all other names, `*/<front-end>`.
        """
        found = {node: self._values(f"{root}/{node}", kind) for node, kind in self._kinds.items()}
        for node in [name for name in self._kinds if name.endswith("_frontend")]:
            usual = found[node]
            for terminal in ANY_TERMINAL, *self._terminals():
                if (values := self._values(f"{root}/{terminal}/{node}", self._kinds[node])) != usual:
                    found[f"{terminal}/{node}"] = values
                if terminal == ANY_TERMINAL:
                    usual = values
        return found

    def switches(self, node: str) -> dict[str, bool]:
        """Those that the file turns on for the node of this full name."""
        return validate(Switches, self._values(node, Switches), f"{self._path}, {node}").turned_on()

    def note_unused(self, nodes: Collection[str]) -> None:
        """Name the sections that miss these nodes, given by their full names, only by the namespace.

        And name the parameters that a node takes from a file only if it is started by itself.
        """
        for name, values in self._sections:
            if unused := [key for key in values if key.partition(".")[0] in _NOT_PASSED_ON]:
                say(
                    f"{self._path}: /{'/'.join(name)}: not used: {', '.join(unused)}. The launch files "
                    "and `som` set those, and only `ros2 run` takes them from a file"
                )
            alike = [node for node in nodes if _parts(node)[-1] == name[-1]]
            if alike and not any(_matches(name, _parts(node)) for node in alike):
                say(f"{self._path}: /{'/'.join(name)} is not used, as the node is {' or '.join(alike)}")

    def _values(self, node: str, kind: type[Settings]) -> dict[str, Any]:
        """A later section overrides an earlier one, however specific that is."""
        parts, fields = _parts(node), kind.model_fields
        taken = (values for name, values in self._sections if _matches(name, parts))
        return {key: value for values in taken for key, value in values.items() if key in fields}

    def _terminals(self) -> list[str]:
        """The parts of names that could be a terminal's: each name's last but one that is spelt out."""
        spelt = ([part for part in name if part not in _WILDCARDS][-2:] for name, _ in self._sections)
        return sorted({part for parts in spelt for part in parts} - self._kinds.keys())

    def _walk(self, document: Any) -> Iterator[tuple[str, dict[str, Any]]]:
        """Each section in the file's order. Nested keys are joined into one name."""
        pending: list[tuple[tuple[str, ...], Any]] = [((), document)] if document is not None else []
        count = 0
        while pending:
            keys, content = pending.pop()
            is_section = len(keys) > 1 and keys[-1] == _VALUES
            content = {} if is_section and content is None else content
            if not isinstance(content, dict):
                raise SomError(
                    f"{self._path} is not a ROS 2 parameter file: {'/'.join(keys) or 'it'} must be "
                    f"a mapping, and values go under a node's name and {_VALUES}"
                )
            if is_section:
                yield "/".join(keys[:-1]), {str(key): value for key, value in content.items()}
            elif (count := count + len(content)) > MAX_KEYS:
                raise SomError(f"{self._path} has over {MAX_KEYS} keys for namespaces and nodes")
            else:
                pending += [((*keys, str(key)), content[key]) for key in reversed(content)]

    def _check(self, name: _Name, values: Mapping[str, Any], source: str) -> None:
        node = name[-1]
        if not all(part in _WILDCARDS or re.fullmatch(r"[A-Za-z_]\w*", part, re.ASCII) for part in name):
            raise SomError(f"{source}: each part of a node's name is a ROS name, * or **")
        shared = *ROS_PARAMETERS, *NodeSettings.model_fields
        own = {key: value for key, value in values.items() if key.partition(".")[0] not in shared}
        if node in self._kinds:
            validate(self._kinds[node], own, source)
        elif node in _WILDCARDS:  # What we do not know may be for others' nodes.
            known = set(Switches.model_fields).union(*(kind.model_fields for kind in self._kinds.values()))
            for key in values.keys() - known:
                if meant := [ours for ours in sorted(known) if _is_typo(key, ours)]:
                    raise SomError(f"{source}: {key}: unknown name; is it {meant[0]}?")
        elif node == "player":
            raise SomError(f"{source}: the player takes its settings as launch arguments")
        elif meant := get_close_matches(node.lower(), self._kinds, 1, _NODE_LIKENESS):
            # A driver may well be called lidar_front. Its parameters tell it from a misspelling.
            has_only_ours = own and own.keys() <= self._kinds[meant[0]].model_fields.keys()
            if has_only_ours or _is_typo(node, meant[0]):
                raise SomError(f"{source}: there is no such node; is it {meant[0]}?")


def _parts(name: str) -> _Name:
    """A run of ** stands for no more than one does."""
    runs = groupby(filter(None, name.split("/")))
    return tuple(part for first, run in runs for part in ([first] if first == "**" else run))


def _matches(pattern: _Name, node: _Name) -> bool:
    matched = {0}  # How many of the node's parts the pattern so far can stand for.
    for part in pattern:
        if part == "**":
            matched = set(range(min(matched), len(node) + 1))
        elif not (matched := {n + 1 for n in matched if n < len(node) and part in ("*", node[n])}):
            return False
    return len(node) in matched


def _is_typo(given: str, ours: str) -> bool:
    """Whether one letter is wrong, missing or extra, or two are swapped."""
    same = next((i for i, (a, b) in enumerate(zip_longest(given.lower(), ours)) if a != b), len(ours))
    rest, right = given.lower()[same:], ours[same:]
    is_near = right[1:] in (rest, rest[1:]) or right in (rest[1:], rest[1::-1] + rest[2:])
    return is_near and len(ours) >= _SHORTEST_TELLING_NAME

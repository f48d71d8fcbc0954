"""Validated settings, as the site file and the stages' parameters use them."""

from __future__ import annotations

import re
from itertools import accumulate, chain
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from som_ros.core.errors import SomError
from som_ros.core.limits import MAX_YAML_BYTES, MAX_YAML_DEPTH

_BYTES_PER_VALUE = 16  # of the limit. rosbag2's metadata takes about 25.


class Settings(BaseModel):
    """Immutable, finite, and intolerant of misspelt names."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


S = TypeVar("S", bound=Settings)


def validate(kind: type[S], values: object, source: str, **context: object) -> S:
    """Build settings from plain values, or name each wrong one and where it came from."""
    try:
        return kind.model_validate(values, context=context)
    except ValidationError as error:
        faults = []
        for fault in error.errors():
            name = ".".join(map(str, fault["loc"]))
            text = fault["msg"].removeprefix("Value error, ")
            if fault["type"] == "extra_forbidden":
                text = "unknown name"
            elif fault["input"] is None or isinstance(fault["input"], str | int | float):
                text += f" (got {fault['input']!r})"
            faults.append(f"{name}: {text}" if name else text)
        raise SomError(f"{source}: {'; '.join(faults)}") from None


def read_yaml(path: Path, limit: int = MAX_YAML_BYTES) -> Any:
    """Read YAML 1.2, in which `28e9` is a number, `no` is text and a repeated key is an error."""
    yaml = YAML(typ="safe", pure=True)
    try:
        with path.open("rb") as file:
            text = file.read(limit + 1)
        _check_effort(path, text, limit)
        if (tree := yaml.compose(text)) is None:
            return None
        if _expanded_size(tree, {}) > limit:
            raise SomError(f"{path}: its aliases expand to more than the limit of {limit} bytes")
        return yaml.constructor.construct_document(tree)
    except OSError as error:
        raise SomError(f"{path}: {error.strerror}") from None
    except MarkedYAMLError as error:
        hint = "; it has no-break spaces, which YAML takes for letters" if "\xa0".encode() in text else ""
        start = f"{error.context}, " if str(error.problem).startswith("but") else ""
        raise SomError(f"{path}, line {error.problem_mark.line + 1}: {start}{error.problem}{hint}") from None
    except YAMLError as error:
        raise SomError(f"{path} is not UTF-8 or UTF-16 text: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise SomError(f"{path} is nested too deeply, or an alias contains itself") from None
    except (ValueError, TypeError, LookupError, AssertionError) as error:  # Such as the date 2024-13-01.
        raise SomError(f"{path} has a value that YAML cannot read: {error}") from None


def _check_effort(path: Path, text: bytes, limit: int) -> None:
    """The parser takes 50 microseconds and a kilobyte for each value, and longer the deeper it lies."""
    if len(text) > limit:
        raise SomError(f"{path} is larger than the limit of {limit} bytes")
    if len(re.findall(rb"[{\[,:?]|-+", text)) > (most := limit // _BYTES_PER_VALUE):
        raise SomError(f"{path} has more values than the limit of {most}")
    steps = (1 if bracket in b"[{" else -1 for bracket in re.findall(rb"[][{}]", text))
    if max(accumulate(steps), default=0) > MAX_YAML_DEPTH:
        raise SomError(f"{path} is nested too deeply: the limit is {MAX_YAML_DEPTH} brackets")


def _expanded_size(node: Node, known: dict[int, int]) -> int:
    """The least bytes that a node would take if its aliases were written out."""
    if id(node) not in known:
        if isinstance(node, ScalarNode):
            known[id(node)] = 1 + len(node.value)
        else:
            children = chain.from_iterable(node.value) if isinstance(node, MappingNode) else node.value
            known[id(node)] = 1 + sum(_expanded_size(child, known) for child in children)
    return known[id(node)]

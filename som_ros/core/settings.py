"""Validated settings, as the site file and the stages' parameters use them."""

from __future__ import annotations

from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from som_ros.core.errors import SomError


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


def read_yaml(path: Path) -> Any:
    """Read YAML 1.2, in which `28e9` is a number, `no` is text and a repeated key is an error."""
    try:
        return YAML(typ="safe", pure=True).load(path.read_bytes())
    except OSError as error:
        raise SomError(f"{path}: {error.strerror}") from None
    except MarkedYAMLError as error:
        raise SomError(f"{path}, line {error.problem_mark.line + 1}: {error.problem}") from None
    except YAMLError as error:
        raise SomError(f"{path} is not UTF-8 or UTF-16 text: {str(error).splitlines()[0]}") from None

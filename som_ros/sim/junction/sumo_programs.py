"""Runs the programs of the eclipse-sumo wheel on XML files in a folder."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import sumo

from som_ros.core.errors import SomError


def element(tag: str, *children: Element, **attributes: object) -> Element:
    """An XML element. A trailing underscore is dropped from an attribute's name, as in `from_`."""
    made = Element(tag, {name.rstrip("_"): str(value) for name, value in attributes.items()})
    made.extend(children)
    return made


def write_xml(path: Path, tag: str, children: Iterable[Element]) -> Path:
    ElementTree.ElementTree(element(tag, *children)).write(path)
    return path


def run_program(name: str, options: dict[str, object]) -> None:
    """Schemas are not checked, since SUMO would look on the network for any that it lacks."""
    command = [str(Path(sumo.SUMO_HOME, "bin", name)), "--xml-validation=never", "--no-warnings"]
    command += [f"--{option}={value}" for option, value in options.items()]
    # The user's SUMO_HOME may name another version.
    environment = {**os.environ, "SUMO_HOME": sumo.SUMO_HOME}
    try:
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    except OSError as error:
        raise SomError(f"cannot start SUMO's {name}: {error}; reinstall eclipse-sumo") from error
    if done.returncode:
        cause = done.stderr.strip().partition("\n")[0] or f"exit status {done.returncode}"
        raise SomError(f"SUMO's {name} failed: {cause}")

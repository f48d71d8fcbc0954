"""Writes requirements/constraints.txt from the environment that it runs in.

`pip freeze` would not do: the ROS wheels leave records under names that are not theirs on PyPI.
"""

from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from som_ros.cli.checkup.packages import declared

ROOT = Path(__file__).resolve().parents[1]
HEADER = "# What `make env` installs on Python 3.11 and newer. `make lock` writes this file."
# PyTorch chooses these for each platform itself.
UNLOCKED = ("nvidia-", "cuda-", "triton")


def listed(name: str) -> list[str]:
    lines = (ROOT / "requirements" / name).read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def closure(requirements: Iterable[str]) -> dict[str, metadata.Distribution]:
    """The installed distributions that these requirements bring."""
    seen: set[tuple[str, str]] = set()
    pending = [(line, "") for line in requirements]
    while pending:
        line, parents_extra = pending.pop()
        wanted = Requirement(line)
        if wanted.marker and not wanted.marker.evaluate({"extra": parents_extra}):
            continue
        for name, extra in {(canonicalize_name(wanted.name), extra) for extra in ("", *wanted.extras)} - seen:
            seen.add((name, extra))
            pending += [(line, extra) for line in metadata.requires(name) or ()]
    return {name: metadata.distribution(name) for name, _ in sorted(seen)}


if __name__ == "__main__":
    ours = [line for part in declared().values() for line in part]
    found = closure([*ours, *listed("ros.txt"), *listed("colcon.txt")])
    pins = [
        f"{name}=={each.version.partition('+')[0]}"
        for name, each in found.items()
        if not name.startswith((*UNLOCKED, "ros-jazzy-"))  # Those are locked in ros.txt.
    ]
    (ROOT / "requirements" / "constraints.txt").write_text("\n".join([HEADER, *pins, ""]))

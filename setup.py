"""The package's metadata is in setup.cfg. This adds the folders that live outside the Python package."""

from pathlib import Path

from setuptools import find_packages, setup

SHARED = {f"som_ros.data.{folder}": folder for folder in ("msg", "config", "examples")}


def files_in(folder: str) -> list[str]:
    """Listed here, as Humble's setuptools has no recursive patterns."""
    found = (path for path in Path(folder).rglob("*") if path.is_file() and path.suffix != ".pyc")
    return [str(path.relative_to(folder)) for path in found]


setup(
    packages=[*find_packages(include=["som_ros", "som_ros.*"]), *SHARED],
    package_dir={"som_ros": "som_ros", **SHARED},
    package_data={
        "som_ros": ["py.typed", *(f"data/{name}" for name in files_in("som_ros/data"))],
        **{name: files_in(folder) for name, folder in SHARED.items()},
    },
)

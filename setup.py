"""The package's metadata is in setup.cfg. This adds the data that lives outside the Python package."""

from pathlib import Path

from setuptools import find_packages, setup


def files_in(root: str, *folders: str) -> list[str]:
    """Listed here, as Humble's setuptools has no recursive patterns."""
    found = (path for folder in folders for path in Path(root, folder).rglob("*"))
    return [str(path.relative_to(root)) for path in found if path.is_file() and path.suffix != ".pyc"]


setup(
    packages=[*find_packages(include=["som_ros", "som_ros.*"]), "som_ros.data"],
    package_dir={"som_ros": "som_ros", "som_ros.data": "."},
    package_data={
        "som_ros": ["py.typed", *files_in("som_ros", "data")],
        "som_ros.data": ["setup.cfg", *files_in(".", "msg", "config", "examples")],
    },
)

"""The package's metadata is in setup.cfg. This adds the folders that live outside the Python package."""

from setuptools import find_packages, setup

SHARED = {"som_ros.data.msg": "msg", "som_ros.data.config": "config"}

setup(
    packages=[*find_packages(include=["som_ros", "som_ros.*"]), *SHARED],
    package_dir={"som_ros": "som_ros", **SHARED},
    package_data={
        "som_ros": ["py.typed", "data/models/*", "data/recordings/*/*"],
        **{name: ["*"] for name in SHARED},
    },
)

"""The places that name dependencies agree with each other, and with the code."""

import re
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from som_ros import __version__
from som_ros.cli.checkup.packages import PACKAGES

ROOT = Path(__file__).parents[2]
MANIFEST = ElementTree.parse(ROOT / "package.xml").getroot()


def pins(lock, name):
    return {canonicalize_name(n): Version(v) for n, v in (line.split("==") for line in lock.listed(name))}


def test_the_doctor_imports_a_module_of_every_base_requirement():
    assert len(PACKAGES["base"]) > 10
    assert [module for module in PACKAGES["base"] if not find_spec(module)] == []


def test_every_requirement_is_locked_within_its_range(lock):
    locked = pins(lock, "constraints.txt")
    for wanted in (Requirement(line) for part in lock.declared().values() for line in part):
        assert locked[canonicalize_name(wanted.name)] in wanted.specifier


def test_the_oldest_versions_are_the_lower_bounds(lock):
    oldest = pins(lock, "oldest.txt")
    for wanted in map(Requirement, lock.declared()["base"]):
        (bound,) = (each.version for each in wanted.specifier if each.operator == ">=")
        assert f"{oldest[canonicalize_name(wanted.name)]}.".startswith(f"{bound}.")


def test_package_xml_names_every_ros_package_in_the_code():
    sources = "".join(
        file.read_text() for folder in ("som_ros", "launch") for file in (ROOT / folder).rglob("*.py")
    )
    used = set(re.findall(r"\b(\w+_(?:msgs|interfaces))[./]msg\b", sources))
    declared = {element.text for element in MANIFEST if element.tag in ("depend", "exec_depend")}
    assert "sensor_msgs" in used
    assert used - declared == set()


def test_there_is_one_version():
    assert MANIFEST.findtext("version") == __version__
    assert f"\nversion: {__version__}\n" in (ROOT / "CITATION.cff").read_text()

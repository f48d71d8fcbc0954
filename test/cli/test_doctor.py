"""Single checks. test/install runs the whole command in installations of its own."""

import shutil

import pytest

from som_ros.cli.checkup import checks, probes
from som_ros.cli.checkup.finding import Finding, ask
from som_ros.cli.checkup.packages import PACKAGES, check_packages
from som_ros.core.files import CONFIG, MESSAGES
from som_ros.nodes.network import PROFILE_VARIABLES

OLD, NEW = PROFILE_VARIABLES


@pytest.mark.parametrize(
    ("source", "status", "detail", "remedy"),
    [
        ("print('noise'); __version__ = '4.100.0'", "ok", "4.100.0", ""),
        ("__version__ = '4.9'", "outdated", "4.9", "install 'tqdm>=4.60'"),
        ("import absent", "broken", "absent", "--force-reinstall"),
        ("raise ValueError('built for\\nanother NumPy')", "broken", "built for another", "--force-reinstall"),
        ("import os; os.kill(os.getpid(), 9)", "broken", "status -9", "--force-reinstall"),
    ],
)
def test_a_package_is_judged_by_importing_it(tmp_path, monkeypatch, source, status, detail, remedy):
    (tmp_path / "tqdm.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(PACKAGES, "base", {name: PACKAGES["base"][name] for name in ("tqdm", "json5")})
    finding, other = check_packages("base")
    assert (other.name, other.status) == ("json5", "ok")
    assert finding.status == status
    assert detail in finding.detail
    assert remedy in finding.remedy
    assert bool(finding.remedy) == bool(remedy)


@pytest.mark.parametrize(("part", "status"), [("base", 1), ("train", 0), ("ros", 0)])
def test_only_the_base_install_decides_the_status(som, monkeypatch, part, status):
    monkeypatch.setattr(
        checks, "check_all", lambda: [Finding(part, "thing", "missing", "not found", "get it")]
    )
    result = som("doctor")
    assert result[0] == status
    assert "For thing:\n  get it\n" in result[1]


def test_built_messages_are_current(ros):
    assert ask(probes.middleware, "rclpy.utilities")[0] == "ok"
    assert ask(probes.messages, "som_ros.msg")[0] == "ok"


@pytest.mark.parametrize(
    ("name", "line"), [("Csi", "float64 more"), ("Csi", "uint8 MORE=1"), ("New", "bool a")]
)
def test_a_changed_definition_asks_for_a_build(ros, tmp_path, monkeypatch, name, line):
    monkeypatch.setattr(probes, "MESSAGES", shutil.copytree(MESSAGES, tmp_path / "msg"))
    with (probes.MESSAGES / f"{name}.msg").open("a") as file:
        print(line, file=file)
    with pytest.raises(probes.Outdated, match=f"definitions of {name}$"):
        probes.messages("som_ros.msg")


def test_a_library_that_is_not_llvm_19_is_found_out(monkeypatch):
    monkeypatch.setenv("DRJIT_LIBLLVM_PATH", "libm.so.6")
    assert ask(probes.llvm, "LLVM-19")[0] == "outdated"
    monkeypatch.delenv("DRJIT_LIBLLVM_PATH")
    assert ask(probes.llvm, "LLVM-0")[0] == "missing"


def test_dockers_default_shared_memory_is_too_small():
    assert [checks.shared_memory(mib << 20).status for mib in (64, 128)] == ["warning", "ok"]


@pytest.mark.parametrize(
    ("middleware", "variables", "remedy"),
    [
        ("rmw_fastrtps_cpp", {"ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET"}, ""),
        ("rmw_fastrtps_cpp", {OLD: str(CONFIG / "fastdds-frames.xml")}, ""),
        ("rmw_fastrtps_cpp", {"ROS_DISCOVERY_SERVER": "127.0.0.1"}, "unset ROS_DISCOVERY_SERVER"),
        ("rmw_cyclonedds_cpp", {"CYCLONEDDS_URI": "mine.xml"}, "export CYCLONEDDS_URI"),
        ("rmw_cyclonedds_cpp", {}, "export CYCLONEDDS_URI"),
        ("rmw_cyclonedds_cpp", {"CYCLONEDDS_URI": str(CONFIG / "cyclonedds-local.xml")}, ""),
        ("rmw_zenoh_cpp", {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}, "rmw_zenohd"),
        ("rmw_connextdds", {}, "export RMW_IMPLEMENTATION=rmw_fastrtps_cpp"),
    ],
)
def test_how_the_nodes_fare_on_their_default_network(middleware, variables, remedy):
    finding = checks.network(variables, middleware)
    assert finding.status == ("warning" if remedy else "ok")
    assert remedy in finding.remedy


@pytest.mark.parametrize(("read", "other"), [(OLD, NEW), (NEW, OLD)])
def test_a_drivers_profile_under_the_wrong_name_is_found(read, other):
    assert checks.drivers_profile({other: "a.xml"}, read).remedy.startswith(f'export {read}="${other}"')
    assert checks.drivers_profile({read: "a.xml"}, read).status == "ok"

"""What the launch files need, as far as that can be tested without upstream's launch."""

import ast
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from live_ros import NODE

from som_ros.core.errors import SomError
from som_ros.core.files import CONFIG
from som_ros.graph.arguments import LAUNCH_ARGUMENTS
from som_ros.graph.node_spec import STAGES
from som_ros.graph.parameter_file import ParameterFile
from som_ros.nodes.plan import plan

ROOT = Path(__file__).parents[2]
BESIDE_ROS2 = {"launch", "launch_ros", "ament_index_python", "yaml"}
BARE = [sys.executable, "-S", "-E", "-B"]  # With no site-packages and no PYTHONPATH: the standard library.
RSU, VEHICLE = CONFIG / "rsu.site.yaml", CONFIG / "vehicle.site.yaml"


@pytest.fixture(autouse=True)
def middleware(monkeypatch):
    """Named, so that planning needs no rclpy."""
    monkeypatch.setitem(
        os.environ, "RMW_IMPLEMENTATION", os.environ.get("RMW_IMPLEMENTATION", "rmw_fastrtps_cpp")
    )


def reached_from(file, found):
    """Every module that a file imports, in a function or not, and those that ours among them import."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0)
            for alias in node.names:
                parts = ".".join(filter(None, (getattr(node, "module", ""), alias.name))).split(".")
                for module in {".".join(parts[: end + 1]) for end in range(len(parts))} - found.keys():
                    path = ROOT.joinpath(*module.split("."))
                    ours = [
                        each for each in (path.with_suffix(".py"), path / "__init__.py") if each.is_file()
                    ]
                    found[module] = bool(ours)
                    for each in ours:
                        reached_from(each, found)
    return found


def foreign(modules):
    return {module.partition(".")[0] for module in modules} - sys.stdlib_module_names - {"som_ros"}


@pytest.mark.parametrize("graph", LAUNCH_ARGUMENTS)
def test_a_launch_file_reaches_only_what_the_systems_python_has(graph):
    modules = reached_from(ROOT / "launch" / f"{graph}.launch.py", {})
    assert {"launch_ros"} <= foreign(modules) <= BESIDE_ROS2
    assert "importlib" not in modules  # With it, an import could hide from this test.
    ours = [name for name, is_ours in modules.items() if is_ours and name != "som_ros.nodes.launching"]
    assert "som_ros.graph.arguments" in ours
    subprocess.run([*BARE, "-c", f"import {', '.join(ours)}"], cwd=ROOT, check=True)


def test_the_walk_sees_into_functions_and_the_bare_python_is_bare():
    assert {"pydantic", "rosbags"} <= foreign(reached_from(ROOT / "som_ros/nodes/entry.py", {}))
    assert subprocess.run([*BARE, "-c", "import pydantic"], cwd=ROOT, capture_output=True).returncode


@pytest.mark.parametrize("arguments", [("plan", "rsu", "{}"), ("csi_frontend",)])
def test_an_executable_that_lacks_a_dependency_says_so_in_one_line(arguments):
    done = subprocess.run([*BARE, *NODE[1:], *arguments], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert "activate the virtual environment" in done.stderr


def arguments_of(graph, **given):
    defaults = {name: argument.default for name, argument in LAUNCH_ARGUMENTS[graph].items()}
    return {name: str(value) for name, value in (defaults | given).items()}


def test_a_roadside_units_plan(tmp_path):
    (tmp_path / "p.yaml").write_text("/pole/csi_frontend: {ros__parameters: {snr: 4, use_sim_time: true}}")
    given = arguments_of(
        "rsu", site=RSU, namespace="pole", csi="/radio", params=tmp_path / "p.yaml", reliable=True
    )
    nodes = {node["name"]: node for node in plan("rsu", given)}
    assert list(nodes) == ["camera_frontend", "depth_frontend", "csi_frontend", "beam_predictor"]
    csi = nodes["csi_frontend"]
    assert (csi["namespace"], dict(csi["remappings"])["csi"]) == ("/pole", "/radio")
    assert {"snr": 4.0, "site": str(RSU), "reliable": True}.items() <= csi["parameters"].items()
    assert [node["parameters"]["use_sim_time"] for node in nodes.values()] == [False, False, True, False]


def test_a_vehicles_plan_is_printed_whatever_its_scheme_prints(tmp_path):
    (tmp_path / "loud.py").write_text("print('loading'); from one_bounce import OneBounce")
    (tmp_path / "p.yaml").write_text("channel_model: {ros__parameters: {scheme: 'loud:OneBounce'}}")
    given = arguments_of("vehicle", site=VEHICLE, namespace="car7", params=tmp_path / "p.yaml")
    path = os.pathsep.join([str(tmp_path), str(ROOT / "examples"), os.environ.get("PYTHONPATH", "")])
    out = subprocess.check_output(
        [*NODE, "plan", "vehicle", json.dumps(given)], env=os.environ | {"PYTHONPATH": path}
    )
    lidar, channel = json.loads(out)
    assert dict(lidar["remappings"])["lidar/features"] == "/v2x/lidar/features"
    assert (channel["namespace"], channel["parameters"]["vehicle"]) == ("/car7", "ego")


def test_a_replays_plan_has_a_front_end_for_each_vehicle_and_the_player(crossroad):
    *nodes, player = plan("replay", arguments_of("replay", bag=crossroad.path, namespace="try", rate=0))
    spaces = {node["namespace"] for node in nodes if node["name"] == "lidar_frontend"}
    assert spaces == {f"/try/{name}" for name in crossroad.site.v2x.terminals}
    assert (player["name"], player["parameters"]["rate"], player["parameters"]["loop"]) == (
        "player",
        0,
        False,
    )


@pytest.mark.parametrize(
    ("graph", "given", "words"),
    [
        ("rsu", {"site": "nowhere.yaml"}, "nowhere.yaml"),
        ("rsu", {"site": VEHICLE}, "no rsu"),
        ("rsu", {"site": RSU, "params": RSU}, "rsu.site.yaml is not a ROS 2 parameter file"),
        ("rsu", {"site": RSU, "params": "model.yaml"}, "absent.onnx"),
        ("rsu", {"site": RSU, "reliable": "perhaps"}, "reliable"),
        ("rsu", {"site": RSU, "network": "wan"}, "local or lan"),
        ("vehicle", {"site": VEHICLE, "namespace": "7"}, "not a ROS name"),
        ("replay", {"bag": "nowhere"}, "not a rosbag2 folder"),
        ("replay", {"bag": "nowhere", "record": "model.yaml"}, "exists already"),
    ],
)
def test_a_bad_argument_stops_the_plan_by_name(tmp_path, monkeypatch, graph, given, words):
    monkeypatch.chdir(tmp_path)
    Path("model.yaml").write_text("beam_predictor: {ros__parameters: {scheme: mmff-geo, model: absent.onnx}}")
    with pytest.raises(SomError, match=words):
        plan(graph, arguments_of(graph, **given))


@pytest.mark.usefixtures("ros")
def test_sections_match_and_override_as_they_do_in_rclpy(tmp_path, monkeypatch):
    from rclpy.node import Node

    from som_ros.nodes.process import ros

    monkeypatch.undo()
    (path := tmp_path / "p.yaml").write_text(
        "/a/lidar_frontend: {ros__parameters: {min_range: 1.0, max_range: 11.0}}\n"
        "/**: {ros__parameters: {max_range: 12.0}}\n"
        "/*: {ros__parameters: {voxel_size: 0.1}}\n"
        "a: {'*': {lidar_frontend: {ros__parameters: {voxel_size: 0.2}}}}\n"
        "/**/b/*: {ros__parameters: {max_range: 13.0}}\n"
        "/a: {lidar_frontend: {ros__parameters: {max_range: 14.0, min_range: 2.0}}}\n"
        "/b/**: {ros__parameters: {max_wait: 0.01}}\n"
    )
    file = ParameterFile(path, {"lidar_frontend": STAGES["lidar_frontend"].settings_type})
    with ros(["--ros-args", "--params-file", str(path)]):
        for root in "/", "/a", "/b", "/a/b", "/a/c", "/b/a/c":
            node = Node(
                "lidar_frontend", namespace=root, automatically_declare_parameters_from_overrides=True
            )
            theirs = {name: p.value for name, p in node.get_parameters_by_prefix("").items()}
            node.destroy_node()
            assert file.by_node(root)["lidar_frontend"] == {
                k: v for k, v in theirs.items() if type(v) is float
            }


@pytest.mark.parametrize(
    ("pushed", "own", "root"),
    [("/town", "", "/town"), ("/town", "a", "/town/a"), ("/town", "/a", "/a"), ("/", "a", "/a")],
)
def test_a_pushed_namespace_is_put_before_a_relative_one_as_launch_ros_does(pushed, own, root):
    nodes = plan("rsu", arguments_of("rsu", site=RSU, namespace=own, ros_namespace=pushed))
    assert {node["namespace"] for node in nodes} == {root}
    assert dict(nodes[-1]["remappings"])["beam/prediction"] == f"{root}/beam/prediction"

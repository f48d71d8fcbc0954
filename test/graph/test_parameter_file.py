"""Which values each node takes from a parameter file. test/nodes/test_plan.py holds them against rclpy's."""

from functools import partial

import pytest
from helpers import RSU_SITE, V2X_SITE, changed

from som_ros.core.errors import SomError
from som_ros.core.files import CONFIG
from som_ros.core.limits import MAX_KEYS
from som_ros.graph import graphs

FLEET = changed(V2X_SITE, "v2x", terminals=dict.fromkeys(("bus", "van"), V2X_SITE.v2x.terminals["ego"]))
REPLAY = partial(graphs.replay_graph, FLEET, recorded=["bus/points", "van/points"])
POLE = partial(graphs.rsu_graph, RSU_SITE, inputs={})
USUAL = 120.0


@pytest.fixture
def file(tmp_path):
    def write(*sections):
        """Each is a line of YAML, or a name and its values."""
        lines = (s if isinstance(s, str) else f'"{s[0]}": {{ros__parameters: {{{s[1]}}}}}' for s in sections)
        (tmp_path / "params.yaml").write_text("\n".join(lines))
        return tmp_path / "params.yaml"

    return write


def ranges(nodes):
    return [node.settings.max_range for node in nodes if node.name == "lidar_frontend"]


@pytest.mark.parametrize(
    ("name", "root", "expected"),
    [
        ("lidar_frontend", "", [9, 9]),
        ("lidar_frontend", "town/north", [9, 9]),
        ("/**/lidar_frontend", "town", [9, 9]),
        ("/**", "town", [9, 9]),
        ("/*", "", [USUAL, USUAL]),
        ("/lidar_frontend", "", [USUAL, USUAL]),
        ("/*/lidar_frontend", "", [9, 9]),
        ("/*/lidar_frontend", "town", [USUAL, USUAL]),
        ("/van/lidar_frontend", "", [USUAL, 9]),
        ("van/lidar_frontend", "", [USUAL, 9]),
        ("/van/lidar_frontend", "town", [USUAL, USUAL]),
        ("/town/van/lidar_frontend", "/town/", [USUAL, 9]),
        ("/**/bus/*", "town", [9, USUAL]),
        ("/bus/**", "", [9, USUAL]),
        ("/taxi/lidar_frontend", "", [USUAL, USUAL]),
        ("radar_frontend", "", [USUAL, USUAL]),
    ],
)
def test_a_section_reaches_the_nodes_that_it_names(file, name, root, expected):
    path = file((name, "max_range: 9"))
    assert ranges(graphs.configured(REPLAY, path, root)) == expected
    if not root:
        assert ranges(REPLAY(graphs.read_parameters(path))) == expected


def test_nested_keys_are_joined_and_the_later_section_wins(file):
    one, every = "bus: {lidar_frontend: {ros__parameters: {max_range: 7}}}", ("/**", "max_range: 9")
    assert ranges(graphs.configured(REPLAY, file(every, one), "")) == [7, 9]
    assert ranges(graphs.configured(REPLAY, file(one, every), "")) == [9, 9]


def test_one_vehicle_can_go_back_to_what_the_root_has(file):
    path = file(("/**", "max_range: 9"), ("/*/*", "max_range: 8"), ("/van/*", "max_range: 9"))
    assert ranges(REPLAY(graphs.read_parameters(path))) == [8, 9]


def test_a_file_shared_with_other_nodes_gives_ours_only_their_own(file):
    path = file(
        (
            "/**",
            "use_sim_time: true, wheel_base: 2.7, voxel_size_x: 1, max_angle: 3, mode: a, max_wait: 0.02",
        ),
        ("camera_driver", "horizon: far, lens: {focus: 2}"),
        ("csi_frontend", "use_sim_time: false, reliable: true, site: other.yaml, snr: 4"),
        ("beam_predictor", "qos_overrides: {/csi: {subscription: {depth: 3}}}, qos_overrides./tf.depth: 1"),
    )
    nodes = {node.name: node for node in graphs.configured(POLE, path, "pole")}
    assert (nodes["csi_frontend"].settings.snr, nodes["csi_frontend"].switches) == (4, {"reliable": True})
    assert nodes["beam_predictor"].switches == {"use_sim_time": True}
    assert graphs.read_parameters(path)["beam_predictor"] == {"max_wait": 0.02}


@pytest.mark.parametrize(
    "section",
    [
        ("/sensing/lidar_front", "max_range: 9, rpm: 600"),
        ("camera_front", "framerate: 30"),
        ("depth_front", "use_sim_time: true"),
    ],
)
def test_a_driver_named_for_the_front_of_the_car_is_no_misspelling(file, section):
    assert graphs.read_parameters(file(section)) == graphs.read_parameters(None)


def test_a_section_that_misses_by_its_namespace_is_named(file, capsys):
    path = file(("/north/csi_frontend", "snr: 4"), ("/van/lidar_frontend", "max_range: 9"))
    graphs.configured(POLE, path, "north")
    assert not capsys.readouterr().err
    graphs.configured(POLE, path, "south")
    assert "/north/csi_frontend is not used, as the node is /south/csi_frontend" in capsys.readouterr().err
    graphs.read_parameters(path)
    assert "/north/csi_frontend is not used" in capsys.readouterr().err


@pytest.mark.parametrize("path", [None, CONFIG / "parameters.yaml"])
def test_the_shipped_file_changes_nothing_in_any_namespace(path):
    assert graphs.configured(POLE, path, "a/b") == POLE({})


@pytest.mark.parametrize(
    ("section", "words"),
    [
        (("/elsewhere/csi_frontend", "snrr: 4"), "snrr: unknown name"),
        (("/elsewhere/csi_frontend", "snr: -4"), "snr"),
        (("/**", "voxel_sise: 1"), "is it voxel_size"),
        (("/**", "horizn: 1"), "is it horizon"),
        (("/**", "confidencce: 1"), "is it confidence"),
        (("/pole/*", "max_rnage: 1"), "is it max_range"),
        (("/**", "use_sim_time: maybe"), "use_sim_time"),
        (("/**/lidar_front_end", "max_range: 9"), "is it lidar_frontend"),
        (("beam_prediction", "horizon: 0.2"), "is it beam_predictor"),
        (("CSI_frontend", "snr: 4"), "is it csi_frontend"),
        (("lidar_fronted", "voxel: 1"), "is it lidar_frontend"),
        (("lidar_front", "voxel_size: 1, use_sim_time: true"), "is it lidar_frontend"),
        (("/car*/lidar_frontend", "max_range: 9"), "ROS name"),
        (("player", "rate: 2"), "launch arguments"),
        ("csi_frontend: {ros_parameters: {snr: 4}}", "ros__parameters"),
        ("csi_frontend: {ros__parameters: [snr]}", "ros__parameters"),
        ("ros__parameters: {snr: 4}", "under a node's name"),
        ("[csi_frontend]", "not a ROS 2 parameter file"),
        (str({f"n{index}": {} for index in range(MAX_KEYS + 1)}), "keys"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_refused_by_name(file, section, words):
    with pytest.raises(SomError, match=f"params.yaml.*{words}"):
        graphs.configured(POLE, file(section), "")


@pytest.mark.parametrize("name", ["beam_predictor", "/**"])
def test_parameters_that_the_launcher_sets_itself_are_named(file, capsys, name):
    path = file((name, "state: none, horizon: 0.2, reliable: true, qos_overrides./csi.depth: 9"))
    assert graphs.configured(POLE, path, "north")[-1].settings.horizon == 0.2
    (line,) = capsys.readouterr().err.splitlines()
    assert "not used: state, qos_overrides./csi.depth. " in line

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import assert_refused

from som_ros.core.files import CONFIG, MODELS, RECORDINGS
from som_ros.graph.graphs import read_parameters
from som_ros.graph.node_spec import STAGES

ROOT, STREET, CROSSROAD = Path(__file__).parents[2], RECORDINGS / "street", RECORDINGS / "crossroad"
SOM = [sys.executable, "-m", "som_ros.cli"]
COMMANDS = (
    "demo,run rsu,run vehicle,replay,eval,simulate street,simulate crossroad,train,export,info,bench,"
    "convert airsim,convert clouds,convert deepsense,convert rosbag,convert synthsom,convert viwi"
)


@pytest.mark.parametrize("command", ["", *COMMANDS.split(",")])
def test_help(som, command):
    status, out, _ = som(*command.split(), "--help")
    assert (status, out.startswith(f"Usage: som {command}")) == (0, True)


@pytest.mark.parametrize(
    "arguments",
    [
        ["demo", "-o"],
        ["replay", STREET, "-o"],
        ["replay", STREET, "--live", "-o"],
        ["eval", STREET, "--report"],
        ["simulate", "street", "-o"],
        ["simulate", "crossroad", "-o"],
        ["convert", "clouds", ".", "--receiver", "9,0,0", "-o"],
        ["train", "beam", STREET, "-o"],
        ["export", CROSSROAD, "-o"],
        ["dataset", STREET, "-o"],
    ],
)
def test_nothing_is_overwritten(som, tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    Path("scan.bin").write_bytes(bytes(16))
    Path("mine.npz").write_text("precious")
    assert_refused(som(*arguments, "mine.npz"), "mine.npz exists")
    assert Path("mine.npz").read_text() == "precious"


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        (["frobnicate"], "frobnicate"),
        (["replay", "nowhere"], "nowhere"),
        (["replay", STREET, "--site", CONFIG / "vehicle.site.yaml"], "nothing to replay"),
        (["replay", STREET, "--scheme", "hold"], "only `som eval`"),
        (["replay", STREET, "--scheme", "tr37885"], "channel_model"),
        (["replay", STREET, "--model", CONFIG / "rsu.site.yaml"], "not a usable ONNX"),
        (
            ["replay", STREET, "--scheme", "mmff-geo", "--model", MODELS / "mirrors-net.onnx"],
            "not for mmff-geo",
        ),
        (["eval", STREET, "--scheme", "mmf"], "unknown scheme"),
        (["eval", STREET, "--scheme", "mmff"], "needs a model"),
        (["eval", STREET, "--scheme", "no.such:Thing"], "PYTHONPATH"),
        (["eval", STREET, "--scheme", "pathlib:Path"], "subclass"),
        (["eval", STREET, "--scheme", "zero"], "none of the bags"),
        (["eval", STREET, "--horizon", 2], "--horizon"),
        (["run", "rsu", "--site", "nowhere.yaml"], "nowhere.yaml"),
        (["run", "rsu", "--site", CONFIG / "vehicle.site.yaml"], "no rsu"),
        (["run", "rsu", "--site", CONFIG / "rsu.site.yaml", "--topic", "imag=x"], "imag"),
        (["run", "vehicle", "--site", CROSSROAD / "site.yaml"], "which vehicle"),
        (["simulate", "street", "--frames", 0, "-o", "bag"], "--frames"),
        (["simulate", "street", "--paper", "--vehicles", 3, "-o", "bag"], "one vehicle"),
        (["convert", "clouds", ".", "--receiver", "1,2", "-o", "bag"], "X,Y,Z"),
        (["convert", "clouds", ".", "--receiver", "1,2,3", "-o", "bag"], "holds no"),
        (["export", CROSSROAD, "-o", "paths.csv"], ".npz"),
        (["export", STREET, "-o", "paths.npz"], "no v2x"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(som, tmp_path, monkeypatch, arguments, word):
    monkeypatch.chdir(tmp_path)
    assert_refused(som(*arguments), word)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("beam_predictor: {ros__parameters: {horizn: 0.2}}", "horizn"),
        ("beam_predictor: {ros__parameters: {horizon: 2}}", "horizon"),
        ("beam_predicter: {ros__parameters: {horizon: 0.2}}", "beam_predicter"),
        ("beam_predictor: {horizon: 0.2}", "ros__parameters"),
    ],
)
def test_a_misspelt_parameter_is_named(som, tmp_path, text, word):
    (tmp_path / "params.yaml").write_text(text)
    assert_refused(som("replay", STREET, "--params", tmp_path / "params.yaml"), word)


def test_the_shipped_parameter_file_holds_the_defaults():
    for name, values in read_parameters(CONFIG / "parameters.yaml").items():
        assert values == STAGES[name].settings_type().model_dump(exclude={"vehicle"})
    assert read_parameters(CONFIG / "parameters.yaml").keys() == STAGES.keys()


def test_a_terminated_command_leaves_nothing(tmp_path):
    process = subprocess.Popen([*SOM, "replay", CROSSROAD, "-o", tmp_path / "out"])
    while not list(tmp_path.glob("*/out/*.mcap")) and process.poll() is None:
        time.sleep(0.01)
    process.send_signal(signal.SIGTERM)
    # CPython ends by SIGINT, which a shell shows as 130 too, if the interrupt has passed through an `exec`.
    assert process.wait(60) in (130, -signal.SIGINT)
    assert not list(tmp_path.iterdir())


def test_the_demo_falls_back_without_ros_and_needs_no_torch(tmp_path):
    code = (
        "import sys; sys.modules['rclpy'] = None; from som_ros.cli.main import main;"
        "assert main(['demo']) == 0; assert not {'torch', 'mitsuba', 'open3d'} & set(sys.modules)"
    )
    out = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout
    assert "Replaying offline: ROS 2" in out
    assert out.index("Steering straight") < out.index("angle_error_mean_rad")
    assert {path.name for path in (tmp_path / "som-demo").iterdir()} == {
        "blockage.mp4",
        "blockage.png",
        "junction",
        "beam.png",
        "channel.png",
        "report.html",
    }


def test_bench_gives_each_ratio_from_its_two_times(som):
    pytest.importorskip("open3d")
    figures = json.loads(som("bench", "--json", "--only", "lidar", "--length", 0.01)[1])["lidar"]
    assert figures["speedup_vs_open3d"] == figures["open3d"]["p50_ms"] / figures["ours"]["p50_ms"]
    assert figures["adjusted_rand_index"] > 0.95
    assert figures["ours"]["peak_mb"] < figures["open3d"]["peak_mb"]

"""Each way of installing, used from a folder outside the checkout."""

import json
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOURCE = "source install/setup.bash\n"
WHERE = "python -c 'from som_ros.core.files import DATA; print(DATA)'"
PIP = 'python -m pip install -q --no-compile --no-index "$1"'
MESSAGE = """python -c '
import som_ros, som_ros.msg
from rclpy.serialization import deserialize_message, serialize_message
sent = som_ros.msg.BeamPrediction(vehicle_id="car")
assert deserialize_message(serialize_message(sent), type(sent)) == sent
print(som_ros.__file__, som_ros.msg.__file__, sep="\\n")'"""


def assert_scores(environment, start=""):
    """Returns the folder of the data that was scored, which must be the installation's own."""
    data = Path(environment.run(start + WHERE).strip())
    assert data.is_relative_to(environment.folder)
    assert environment.run(start + "som compile 2>&1") == "The kernels are compiled.\n"
    scores = json.loads(environment.run(start + 'som eval "$1"/recordings/* --jobs 1 --json', data))
    assert scores["beam"]["default"]["angle_error_mean_rad"] < 0.03
    assert scores["channel"]["default"]["pdp_overlap"] > 0.3
    return data


def assert_demo(environment, start="", option=""):
    out = environment.run(f"{start}som demo {option}")
    assert "Replaying offline" in out
    assert {"report.html", "beam.png"} <= {path.name for path in (environment.folder / "som-demo").iterdir()}


def assert_carries(installed, repository, *folders):
    listing = ["git", "--git-dir", repository, "ls-tree", "-r", "--name-only", "HEAD", *folders]
    names = subprocess.check_output(listing, text=True).splitlines()
    assert names
    assert [name for name in names if not (installed / name).is_file()] == []


def test_a_wheel_with_the_base_dependencies_alone(new_environment, wheel, repository):
    user = new_environment()
    user.run(PIP, wheel)
    user.run("python -c 'import rclpy'", status=1)
    assert_carries(assert_scores(user), repository, "msg", "config", "examples")
    assert_carries(user.packages, repository, "som_ros")
    assert_demo(user)


def test_pip_from_a_git_url(new_environment, repository):
    user = new_environment()
    user.run('python -m pip install -q --no-compile "$1"', f"git+{repository.as_uri()}")
    assert_scores(user)


@pytest.fixture(scope="module")
def workspace(ros, new_environment, repository):
    """Built into install/ and, with symbolic links, into linked/. They share build/, to compile once."""
    user = new_environment(ros=True)
    user.run('git clone -q "$1" src/som_ros', repository)
    # The build has this environment's own colcon and Python, as it has a system's.
    build = 'PATH=${PATH#*:} colcon build --install-base "$@"'
    user.run(build, "install")
    # A quick build generates the messages' empty __init__.py in the second of the clone.
    generated = "build/som_ros/rosidl_generator_py/som_ros/__init__.py"
    user.run('touch -r "$1" src/som_ros/som_ros/__init__.py', generated)
    user.run(build, "install")
    shutil.rmtree(user.folder / "build/som_ros/ament_cmake_python")  # ament cannot put its link over this.
    user.run(build, "linked", "--symlink-install")
    return user


def test_colcon(workspace, repository):
    data = assert_scores(workspace, SOURCE)
    assert data.is_relative_to(workspace.folder / "install")
    assert_carries(data, repository, "msg", "config", "examples")
    share = workspace.folder / "install/som_ros/share/som_ros"
    assert_carries(share, repository, "launch", "config", "examples")
    assert_demo(workspace, SOURCE, "--offline")


def test_colcon_with_symbolic_links(workspace, repository):
    start = "source linked/setup.bash\n"
    assert assert_scores(workspace, start).is_relative_to(workspace.folder / "src")
    share = workspace.folder / "linked/som_ros/share/som_ros"
    assert_carries(share, repository, "launch", "config", "examples")
    workspace.run(start + MESSAGE)
    said = workspace.run(start + "linked/som_ros/lib/som_ros/csi_frontend 2>&1", status=1)
    assert "needs the parameter `site`" in said
    said = workspace.run(
        start + """linked/som_ros/lib/som_ros/plan rsu '{"network": "wan"}' 2>&1""", status=1
    )
    assert "local or lan" in said
    assert not workspace.run("git -C src/som_ros status --porcelain")


def test_colcon_runs_the_tests(workspace):
    choice = "--install-base linked --ctest-args -R '^radio$'"
    workspace.run(f"PATH=${{PATH#*:}} colcon test --return-code-on-test-failure {choice}")
    results = workspace.folder / "build/som_ros/test_results/som_ros/radio.xunit.xml"
    assert "test_codebook" in results.read_text()


def test_the_messages_need_ros_alone(workspace, new_environment):
    subscriber = new_environment(base=False, ros=True)
    subscriber.run("python -c 'import onnxruntime'", status=1)
    subscriber.run(f'cd "$1"; {SOURCE}{MESSAGE}', workspace.folder)


@pytest.mark.parametrize("first", ["pip", "colcon"])
def test_the_messages_beside_a_pip_install(workspace, new_environment, wheel, first):
    user = new_environment(ros=True)
    user.run(PIP, wheel)
    order = f"export PYTHONPATH={user.packages}:$PYTHONPATH\n" if first == "pip" else ""
    code, messages = user.run(f'cd "$1"; {SOURCE}{order}{MESSAGE}', workspace.folder).splitlines()
    assert Path(code).is_relative_to(user.folder if first == "pip" else workspace.folder)
    assert Path(messages).is_relative_to(workspace.folder)


def test_the_services_command_starts_the_nodes_and_stops_cleanly(workspace):
    share = workspace.folder / "install/som_ros/share/som_ros/config"
    (workspace.folder / "site.yaml").symlink_to(share / "rsu.site.yaml")
    command = (share / "som-rsu.service").read_text().partition("ExecStart=")[2].splitlines()[0]
    words = ["timeout", "--foreground", "120", *shlex.split(command)]  # It passes on signal and status.
    with subprocess.Popen(
        words, cwd=workspace.folder, env=workspace.variables, stderr=subprocess.PIPE, text=True
    ) as service:
        try:
            assert any("csi_frontend" in line and "WARN" in line for line in service.stderr)
        finally:
            service.send_signal(signal.SIGTERM)
        service.communicate(timeout=60)
    assert service.returncode == 0

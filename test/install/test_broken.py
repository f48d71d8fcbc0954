"""`som doctor`, in real installations that lack something."""

import json
import shlex

import pytest


@pytest.fixture
def user(new_environment, wheel):
    user = new_environment()
    user.run('python -m pip install -q --no-compile --no-index "$1"', wheel)
    return user


def examine(user, status):
    report = json.loads(user.run("som doctor --json", status=status))
    assert report["ok"] == (status == 0)
    return {check["name"]: check for check in report["checks"]}


def test_missing_extras_and_ros_are_no_failure(user):
    checks = examine(user, 0)
    assert {checks[name]["status"] for name in ("torch", "sionna-rt", "rclpy", "messages")} == {"missing"}
    assert checks["kernels"]["status"] == "ok"
    assert "torch>=2.5" in shlex.split(checks["torch"]["remedy"])
    assert all(check["remedy"] for check in checks.values() if check["status"] != "ok")


def test_it_runs_without_numpy_and_names_what_is_lost(user):
    (user.packages / "numpy").unlink()
    (user.packages / "som_ros/data/models/detector.onnx").unlink()
    checks = examine(user, 1)
    statuses = [checks[name]["status"] for name in ("numpy", "scipy", "bundled data", "typer")]
    assert statuses == ["missing", "broken", "missing", "ok"]
    assert "detector.onnx" in checks["bundled data"]["detail"]


def test_it_runs_without_the_libraries_of_its_own_modules(user):
    for name in "packaging", "natsort":
        (user.packages / name).unlink()
    checks = examine(user, 1)
    assert [checks[name]["status"] for name in ("packaging", "natsort", "typer")] == [
        "missing",
        "missing",
        "ok",
    ]

"""On a validation scene's true geometry, which tells the ray tracer's error from the scene's."""

import importlib
from pathlib import Path

import pytest

pytest.importorskip("som_ros.sim.backend")

from som_ros.propagation.tracer import Tracer
from som_ros.sim.links import CARRIER


def test_specular_paths_are_sionnas(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    benchmark = importlib.import_module("tracer")
    scene = benchmark.crossroad()
    geometry, materials = benchmark.true_geometry(scene.world)
    tracer, truths = Tracer(geometry, CARRIER, materials=materials), benchmark.sionna_paths(scene, 0, 100_000)
    links = [(tracer.paths(truth.tx_position, truth.rx_position), truth) for truth in truths]
    match = benchmark.match(links, diffracted=False)
    assert len(match.gain_errors) >= 15 and match.only_theirs <= 2
    assert match.gain_errors.max() < 0.1 and match.delay_errors.max() < 0.1

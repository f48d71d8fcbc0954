"""The documented Python calls, for interfaces.py: `python interface_calls.py NAME ARGUMENT...`.

Each imports what it needs itself, as its imports are part of its cost.
"""

import sys
from pathlib import Path


def replay(bag_path: str) -> None:
    from som_ros.recording.bag import Bag
    from som_ros.recording.replay import graph_for, replay

    bag = Bag(Path(bag_path))
    print(sum(1 for _ in replay(bag, graph_for(bag, {}))), "messages")


def responses(bag_path: str) -> None:
    """For every link in a bag that `som replay` wrote."""
    import numpy as np

    from som_ros.core.messages import ChannelPaths
    from som_ros.radio.response import frequency_response, impulse_response, mimo_response
    from som_ros.recording.bag import Bag

    bag, offsets = Bag(Path(bag_path)), np.linspace(-1e9, 1e9, 256)
    line = np.outer(np.arange(8), [0, 0.00535, 0])
    for topic in (name for name, kind in bag.types.items() if kind.endswith("/ChannelPaths")):
        for paths in bag.read(topic, ChannelPaths):
            impulse_response(paths, bandwidth=2e9, taps=2048)
            frequency_response(paths, offsets, time=1e-3, chi=1.0)
            mimo_response(paths, tx_elements=line, rx_elements=line[:4], offsets=offsets)


def codebook(directions: str) -> None:
    import numpy as np

    from som_ros.core.site import BeamArray
    from som_ros.radio.arrays import direction_to
    from som_ros.radio.codebook import Codebook

    array = BeamArray(position=(0, 0, 6), rpy=(0, 0.2, 0), carrier=28e9, antennas=128, rows=8, beams=32)
    beams = Codebook.of(array)
    for y in np.linspace(-20, 20, int(directions)):
        direction = direction_to(array.pose, np.array([20, y, 1.5]))
        beams.gains_towards(direction)
        beams.rank_towards(direction, 0.01)


def clear_share(bag_path: str) -> None:
    from som_ros.evaluate.clear_links import clear_share
    from som_ros.recording.bag import Bag

    print(clear_share(Bag(Path(bag_path)), "default", links=200, seed=0))


def launch(graph: str, *arguments: str) -> None:
    """What a launch file does, for where `ros2 launch` is missing: run `plan`, and start what it lists."""
    import json
    import subprocess

    from som_ros.core.waiting import status_line
    from som_ros.graph.arguments import LAUNCH_ARGUMENTS

    defaults = {name: each.default for name, each in LAUNCH_ARGUMENTS[graph].items()}
    values = {name: each if isinstance(each, str) else json.dumps(each) for name, each in defaults.items()}
    values |= dict(each.split(":=", 1) for each in arguments)
    node, started = [sys.executable, "-m", "som_ros.nodes"], []
    with status_line("som_ros, checking the graph"):
        planned = json.loads(subprocess.check_output([*node, "plan", graph, json.dumps(values)]))
    for process in planned:
        options = [f"-r={a}:={b}" for a, b in [("__ns", process["namespace"]), *process["remappings"]]]
        options += [f"-p={name}:={json.dumps(value)}" for name, value in process["parameters"].items()]
        words = [word for option in options for word in option.split("=", 1)]
        started.append(subprocess.Popen([*node, process["name"], "--announce", "--ros-args", *words]))
    for each in started:
        each.wait()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])

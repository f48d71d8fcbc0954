"""Time and memory of every command, importer, launch file and documented Python call, as whole processes.

    python benchmarks/interfaces.py [--only PATTERN]... [--bag BAG]... [--folder DIR]

Each runs on a small input and, where the input has a size, on one ten times as large. A launch file or
`som run` is timed to its first answer. `--bag` adds `som eval` and `som replay` on a recording of your own.
Run it on an idle machine, after `som compile`. It resumes: delete a file in DIR/results to measure again.
"""

from __future__ import annotations

import argparse
import lzma
import os
import re
import shlex
import shutil
import sys
import tempfile
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

from common import Results, kept, run_som, table
from interface_inputs import TESTS, WRITERS, made
from process_cost import Failed, cost_of
from recordings import OUT

from som_ros.core.files import RECORDINGS
from som_ros.core.geometry import NANOSECONDS
from som_ros.core.settings import read_yaml

SCALES = 1, 10
LONGEST_SILENCE = 3.0  # s
_HERE = Path(__file__).resolve().parent
_PROGRAMS = {
    "som": [sys.executable, "-m", "som_ros.cli"],
    "call": [sys.executable, str(_HERE / "interface_calls.py")],
}
_NAMESPACE = f"som_interfaces_{os.getpid()}"
_POLE, _CARS = (shlex.quote(str(RECORDINGS / name / "site.yaml")) for name in ("junction", "crossroad"))
_BAGS = "street", "junction", "crossroad"
_UNSEEN_SITE = "--site-id 777"  # No model or constant was fitted to it.

# {NAME} is an input of interface_inputs.py or of DERIVED, and {N} is N times the scale.
COMMANDS = {
    "help": "som --help",
    "doctor": "som doctor",
    "compile": "som compile",
    "demo": "som demo -o out",
    "bench": "som bench --only lidar --length 0.05",
    "migrate": "som migrate {old-model} -o out.onnx",
    "info": "som info {junction}",
    **{f"replay-{name}": f"som replay {{{name}}} -o out" for name in _BAGS},
    "replay-video": "som replay {street} --video out.mp4",
    "replay-live": "som replay {crossroad} --live",
    **{f"eval-{name}": f"som eval {{{name}}}" for name in _BAGS},
    "eval-report": "som eval {crossroad} --report out.html",
    "calibrate": "som calibrate {street}",
    "coverage": "som coverage {junction} -o out",
    "dataset": "som dataset {junction} -o out",
    "export-paths": "som export {answers} -o out.npz",
    "export-table": "som export {answers} -o out.csv --table scatterers",
    "train-beam": "som train beam {street} --epochs 1 -o out.onnx",
    "train-scatterers": "som train scatterers {crossroad} --epochs 1 -o out.onnx",
    "train-detector": "som train detector {street} --epochs 1 -o out.onnx",
    **{f"simulate-{name}": f"som simulate {name} {_UNSEEN_SITE} --frames {{1}} -o out" for name in _BAGS},
    "convert-airsim": (
        "som convert airsim {airsim}/recording --insite {airsim}/insite -o out "
        "--carrier 28e9 --csi-carrier 3.5e9 --transform 120,-40,0.9,30"
    ),
    "convert-clouds": "som convert clouds {clouds}/scans --poses {clouds}/poses.txt -o out",
    "convert-insite": "som convert insite {insite} --links {20} -o out",
    **{
        f"convert-{name}": f"som convert {name} {{{name}}} -o out"
        for name in ("dair-v2x", "deepsense", "rosbag", "synthsom", "viwi")
    },
    "python-replay": "call replay {crossroad}",
    "python-responses": "call responses {answers}",
    "python-codebook": "call codebook {1000}",
    "python-clear-share": "call clear_share {drive}",
    "run-rsu": f"som run rsu --site {_POLE} --state none --namespace {_NAMESPACE}",
    "run-vehicle": (
        f"som run vehicle --site {_CARS} --vehicle car0 --topic v2x=lidar/features --namespace {_NAMESPACE}"
    ),
    "launch-rsu": f"launch rsu site:={_POLE} state:=none namespace:={_NAMESPACE}",
    "launch-vehicle": (
        f"launch vehicle site:={_CARS} vehicle:=car0 v2x:=lidar/features namespace:={_NAMESPACE}"
    ),
    "launch-replay": f"launch replay bag:={{junction}} namespace:={_NAMESPACE}",
}
# Inputs that a command makes of others.
DERIVED = {
    "answers": "replay {crossroad}",
    "drive": "convert clouds {clouds}/scans --poses {clouds}/poses.txt",
}
_PLACEHOLDER = re.compile(r"\{([\w-]+)\}")


def filled(command: str, scale: int, folder: Path) -> list[str]:
    return [_PLACEHOLDER.sub(lambda m: str(_input(m[1], scale, folder)), w) for w in shlex.split(command)]


def _input(name: str, scale: int, folder: Path) -> Path | int:
    if name.isdecimal():
        return int(name) * scale
    if name in WRITERS:
        return made(name, scale, folder)
    if not (path := folder / f"{name}-x{scale}").exists():
        if name in DERIVED:
            run_som(*filled(DERIVED[name], scale, folder), "-o", path)
        else:
            folder.mkdir(parents=True, exist_ok=True)
            path.write_bytes(lzma.decompress((TESTS / "release/models/mirrors-net.onnx.xz").read_bytes()))
    return path


def _program(program: str, *words: str) -> list[str]:
    if program != "launch":
        return [*_PROGRAMS[program], *words]
    if shutil.which("ros2"):
        return ["ros2", "launch", "som_ros", f"{words[0]}.launch.py", *words[1:]]
    print("there is no `ros2 launch`, so its planner and nodes are started directly", file=sys.stderr)
    return [*_PROGRAMS["call"], "launch", *words]


def measure(name: str, command: str, scale: int, inputs: Path) -> Results:
    program, *words = filled(command, scale, inputs)
    verb, _, graph = name.partition("-")
    print(f"{name}, x{scale}", file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch:
        run = partial(cost_of, _program(program, *words), Path(scratch))
        if verb in ("run", "launch"):
            from interface_feeds import fed

            with fed(graph, _NAMESPACE) as has_answered:
                return run(has_answered)
        if verb in ("eval", "replay"):
            stated = read_yaml(Path(words[1], "metadata.yaml"))["rosbag2_bagfile_information"]
            return run() | {"recorded_s": stated["duration"]["nanoseconds"] / NANOSECONDS}
        return run()


def row(name: str, runs: list[Results]) -> list[str]:
    def pair(key: str, form: str) -> str:
        return " / ".join(format(run[key], form) for run in runs)

    small, large = runs[0], runs[-1]
    is_library = name.startswith("python-")  # Then the loop, and its progress, are the caller's.
    speeds = [f"{run['recorded_s'] / run['wall_s']:.2f}" for run in runs if "recorded_s" in run]
    faults = {
        "silent": not is_library and max(run["silence_s"] for run in runs) > LONGEST_SILENCE,
        "grows too fast": any(large[key] > SCALES[-1] * small[key] for key in ("cpu_s", "peak_mb")),
    }
    costs = pair("cpu_s", ".1f"), pair("wall_s", ".1f"), pair("peak_mb", ".0f"), pair("silence_s", ".1f")
    return [name, *costs, " / ".join(speeds), ", ".join(fault for fault, holds in faults.items() if holds)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--only", action="append", metavar="PATTERN", help="Such as eval-street or 'convert-*'."
    )
    parser.add_argument("--bag", action="append", type=Path, default=[])
    parser.add_argument("--folder", type=Path, default=OUT / "interfaces", metavar="DIR")
    options = parser.parse_args()
    commands, folder = dict(COMMANDS), options.folder.absolute()
    for bag in options.bag:
        for verb in "eval", "replay":
            commands[f"{verb}-bag-{bag.name}"] = f"som {verb} {shlex.quote(str(bag.absolute()))}"
    names = [name for name in commands if any(fnmatch(name, each) for each in options.only or ["*"])]
    if not names:
        parser.error(f"--only matches none of {', '.join(commands)}")

    def costs(name: str) -> list[Results]:
        has_size = _PLACEHOLDER.search(commands[name]) and name != "migrate"
        return [
            kept(
                f"{name}-x{n}",
                partial(measure, name, commands[name], n, folder / "inputs"),
                folder / "results",
            )
            for n in (SCALES if has_size else SCALES[:1])
        ]

    rows, failed = [], []
    for name in names:
        try:
            rows.append(row(name, costs(name)))
        except Failed as error:
            print(error, file=sys.stderr)
            failed.append(name)
    header = "", "CPU, s", "wall, s", "peak, MB", "longest silence, s", "times real time", "faults"
    table("Small input / ten times that", header, rows)
    if failed:
        raise SystemExit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()

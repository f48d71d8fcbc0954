"""Every measurement of `som bench`, and the ratios between them."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from som_ros.bench import frames, references, stages
from som_ros.bench.peers import Drive, simulate_peers
from som_ros.bench.streets import Load, simulate
from som_ros.bench.timing import WARM_UP, Figures, apart, ratio
from som_ros.core.geometry import Array

POINTS = 48_000
_LEAD_SECONDS = 2  # of a drive, for the live graph to settle in before it is timed
_SIXTEEN, _SIXTY_FOUR = Load(16, 10, 10, 20), Load(64, 10, 10, 10)


@dataclass(frozen=True)
class Plan:
    cores: int = 1  # For each comparison. The live graphs get two.
    length: float = 1.0  # Scales the number of samples.
    scan: Array | None = None

    def count(self, usual: int) -> int:
        return WARM_UP + max(round(usual * self.length), 1)


def _beam(plan: Plan) -> Figures:
    ours = apart(plan.cores, stages.beam_slots, plan.count(200))
    paper = apart(plan.cores, references.paper_slots, plan.count(15))
    with tempfile.TemporaryDirectory() as folder:
        mmff = apart(plan.cores, references.export_mmff, model := Path(folder, "mmff.onnx"))
        mmff = mmff if "skipped" in mmff else apart(plan.cores, stages.beam_slots, plan.count(40), 1, model)
    ratios = {  # By the mean, as not every slot has the same work.
        "speedup_vs_paper": ratio(paper, ours, "mean_ms"),
        "speedup_vs_onnx_mmff": ratio(mmff, ours, "mean_ms"),
    }
    return {"ours": ours, "paper": paper, "onnx_mmff": mmff, **ratios}


def _lidar(plan: Plan) -> Figures:
    points = frames.scan(POINTS, plan.scan)
    ours = apart(plan.cores, stages.cuboids, plan.count(200), points)
    theirs = apart(plan.cores, references.open3d_cuboids, plan.count(30), points)
    agreement = theirs.pop("adjusted_rand_index", None)
    return {
        "ours": ours,
        "open3d": theirs,
        "speedup_vs_open3d": ratio(theirs, ours),
        "adjusted_rand_index": agreement,
    }


def _channel(plan: Plan) -> Figures:
    figures: Figures = {}
    for suffix, vehicles, count in ("", 2, plan.count(12)), ("_36_links", 9, plan.count(2)):
        scanned = apart(plan.cores, references.scanned_links, count, vehicles)
        figures[f"ours{suffix}"] = ours = apart(plan.cores, references.our_links, scanned)
        for name, diffraction in [("sionna", True), ("specular", False)][: 1 if suffix else 2]:
            figures[name + suffix] = theirs = apart(
                plan.cores, references.sionna_links, count, vehicles, diffraction
            )
            figures[f"speedup_vs_{name}{suffix}"] = ratio(theirs, ours)
    return figures


def _live(plan: Plan) -> Figures:
    seconds = max(20 * plan.length, 1)

    def roadside(load: Load, *, launched: bool = False, broadcasting: bool = False) -> Figures:
        return _unavailable(load) or apart(2, _on_dds, "live_rsu", load.path, seconds, launched, broadcasting)

    drive = Drive(16, 10 * math.ceil(seconds + _LEAD_SECONDS))

    def vehicle(peers: int) -> Figures:
        return _unavailable(drive) or apart(2, _on_dds, "live_vehicle", drive.path, seconds, peers)

    return {
        "rsu_1_vehicle": roadside(Load(1, 30, 30, 10)),
        "rsu_16_vehicles": roadside(_SIXTEEN),
        "rsu_16_in_turn": roadside(Load(16, 10, 10, 10, in_turn=True)),
        "rsu_16_launched": roadside(_SIXTEEN, launched=True),
        # These fill 200 m of street. CSI alone gives no valid angle so far along the array.
        "rsu_64_vehicles": roadside(_SIXTY_FOUR, broadcasting=True),
        "rsu_100_hz": roadside(Load(1, 100, 30, 10)),
        "vehicle_4_peers": vehicle(4),
        "vehicle_16_peers": vehicle(16),
    }


def _unavailable(load: Load | Drive) -> Figures:
    """Makes a load's recording. Gives nothing, or why it was skipped."""
    made = apart(2, simulate if isinstance(load, Load) else simulate_peers, load)
    return made if "skipped" in made else {}


def _on_dds(name: str, *arguments: object) -> Figures:
    from som_ros.bench import live

    return dict(getattr(live, name)(*arguments))


def _scaling(plan: Plan) -> Figures:
    """Each job at one size and at ten times that."""
    crowd = Drive(40, plan.count(8))
    jobs: dict[str, Callable[[int], Figures]] = {
        "points": lambda n: apart(
            plan.cores, stages.cuboids, plan.count(20), frames.scan(n * POINTS, plan.scan)
        ),
        "vehicles": lambda n: (
            _unavailable(_SIXTY_FOUR)
            or apart(plan.cores, stages.beam_slots, plan.count(40), 6 * n, None, _SIXTY_FOUR.path)
        ),
        "peers": lambda n: (
            _unavailable(crowd) or apart(plan.cores, stages.vehicle_slots, crowd.slots, 4 * n, crowd.path)
        ),
        "bag_length": lambda n: apart(plan.cores, stages.long_replay, plan.count(30) * n),
    }
    figures: Figures = {}
    for name, job in jobs.items():
        figures[name], figures[f"{name}_x10"] = once, tenfold = job(1), job(10)
        figures[f"{name}_time_ratio"] = ratio(tenfold, once)
        figures[f"{name}_memory_ratio"] = ratio(tenfold, once, "peak_mb")
    return figures


PARTS = {"beam": _beam, "lidar": _lidar, "channel": _channel, "live": _live, "scaling": _scaling}

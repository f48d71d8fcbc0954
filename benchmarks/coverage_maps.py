"""`som coverage` against Sionna RT's radio map, and against the true traffic's cuboids.

python benchmarks/coverage_maps.py [BAG...] takes about a minute for each bag of `som simulate junction`, made
without --tracks or --scene. By default they are the street benchmark's sites 200 and 201.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import table
from street_bags import make_missing, recipes

from som_ros.core import topics
from som_ros.core.geometry import Array, Pose, unit
from som_ros.core.messages import VehicleTruth
from som_ros.core.spread import in_turn
from som_ros.evaluate.coverage.mapping import coverage_in
from som_ros.evaluate.coverage.maps import Coverage, Surface
from som_ros.evaluate.coverage.request import Request
from som_ros.evaluate.coverage.scans import scans_of
from som_ros.evaluate.coverage.survey import survey_of
from som_ros.radio.arrays import direction_to
from som_ros.radio.codebook import Codebook
from som_ros.radio.metrics import decibels
from som_ros.radio.traced import is_served
from som_ros.recording.bag import Bag
from som_ros.recording.true_site import true_pole
from som_ros.sim.backend import dr, mi, rt
from som_ros.sim.junction.place import make_place
from som_ros.sim.junction.town import JunctionTown
from som_ros.sim.run import Run
from som_ros.sim.world import World

_SAMPLES = 10_000_000  # rays, of which 40 meet a receiver's panel at 100 m
_PANEL = np.array([[-0.5, -0.25], [0.5, -0.25], [0.5, 0.25], [-0.5, 0.25]])  # m across and up
_WEAKEST = -125.0  # dB of path gain, at which the array's full gain of 21 dB leaves 3 dB under the noise
_GANTRY_AHEAD, _GANTRY_HEIGHT, _GANTRY_TILT = 8.0, 8.0, 15.0  # m, m and degrees: the other mount
_OWN_MARGIN = 0.3  # m round a cuboid within which a receiver is on it, as in the command
_BUSY, _CLEAR = 0.05, 0.1  # shares of time blocked from which traffic matters, and under which a way is clear


class Truth(NamedTuple):
    """Of the n cells that a map calls ground."""

    is_served: Array
    is_cut: Array  # by what stands
    is_narrow: Array  # Whether that shadow ends within half a cell on both sides, as a post's does.
    path_gains_db: Array
    traffic_shares: Array
    beam_gains: Array  # (n, beams) on the direct path


def radio_map(world: World, antenna: Array, receivers: Array) -> Array:
    """(n,) path gains, each the mean over a small upright panel that faces the antenna.

    A level plane would miss sloping ground, and rays would graze it. A panel stands over its own ground.
    """
    across = unit(np.cross(receivers - antenna, (0, 0, 1)))
    corners = receivers[:, None] + _PANEL[:, :1] * across[:, None] + _PANEL[:, 1:] * (0, 0, 1)
    faces = 4 * np.arange(len(receivers))[:, None] + (0, 1, 2, 0, 2, 3)
    mesh = mi.Mesh("panels", corners.size // 3, faces.size // 3)
    parameters = mi.traverse(mesh)
    parameters["vertex_positions"] = mi.Float(corners.astype(np.float32).ravel())
    parameters["faces"] = mi.UInt32(faces.astype(np.uint32).ravel())
    parameters.update()
    scene = world.scene
    scene.tx_array = scene.rx_array = rt.PlanarArray(num_rows=1, num_cols=1, pattern="iso", polarization="V")
    scene.add(rt.Transmitter("pole", antenna.tolist()))
    found = rt.RadioMapSolver()(
        scene,
        measurement_surface=mesh,
        samples_per_tx=_SAMPLES,
        max_depth=3,
        diffuse_reflection=True,
        refraction=False,
        diffraction=True,
    )
    scene.remove("pole")
    return np.asarray(found.path_gain.numpy().reshape(-1, 2).mean(axis=1))


def cut_by_cuboids(antenna: Array, receivers: Array, cuboids: Array) -> Array:
    """(n,) whether any of (m, 7) cuboids is in the way, other than one that stands where the receiver is."""
    turns, halves = np.exp(-1j * cuboids[:, 6]), cuboids[:, 3:6] / 2

    def local(points: Array) -> Array:
        offsets = points[:, None] - cuboids[:, :3]
        level = (offsets[..., 0] + 1j * offsets[..., 1]) * turns
        return np.stack([level.real, level.imag, offsets[..., 2]], axis=-1)

    start, ends = local(antenna[None]), local(receivers)
    with np.errstate(divide="ignore", invalid="ignore"):
        one, other = (-halves - start) / (ends - start), (halves - start) / (ends - start)
    enters, leaves = np.minimum(one, other).max(axis=2), np.maximum(one, other).min(axis=2)
    is_own = (np.abs(ends[..., :2]) < halves[:, :2] + _OWN_MARGIN).all(axis=2)
    return np.asarray(((np.maximum(enters, 0) < np.minimum(leaves, 1)) & ~is_own).any(axis=1))


def truth_for(found: Coverage, bag: Bag, world: World, town: JunctionTown, pose: Pose) -> Truth:
    rows, columns = np.nonzero(found.surface >= Surface.OPEN)
    places = np.column_stack([found.x[columns], found.y[rows]])
    receivers, antenna = np.column_stack([places, town.height(places) + found.receiver_height]), pose.position
    frames = bag.read(topics.TRUTH_VEHICLES, VehicleTruth)
    aside = found.cell / 2 * unit(np.cross(receivers - antenna, (0, 0, 1)))
    is_cut, left, right = (world.is_cut(antenna[None], receivers + way * aside) for way in (0, 1, -1))
    return Truth(
        is_served(pose, receivers),
        is_cut,
        is_cut & ~left & ~right,
        decibels(radio_map(world, antenna, receivers)),
        np.mean([cut_by_cuboids(antenna, receivers, frame.cuboids) for frame in frames], axis=0),
        Codebook.of(true_pole(bag).beam_array).gains_towards(direction_to(pose, receivers)),
    )


def compared(bag: Bag) -> Iterator[tuple[str, Coverage, Truth]]:
    """For the present mount, whose true pose the command is not told, and for a gantry over the road."""
    source, stated = bag.site.source, bag.site.need_rsu().beam_array
    assert source.site_id is not None and source.seed is not None, "not a simulated junction"
    town = make_place(
        Run("junction", source.site_id, source.seed), 1, len(bag.site.poles), None, None
    ).scenery
    assert isinstance(town, JunctionTown)
    dr.set_thread_count(1)
    world, survey = (
        World(town, [], stated.carrier, separate=True),
        survey_of(scans_of(bag), stated.pose.position),
    )

    found = coverage_in(survey, bag.site, Request())
    yield "present", found, truth_for(found, bag, world, town, true_pole(bag).beam_array.pose)
    place = stated.pose.apply(np.array([_GANTRY_AHEAD, 0, 0]))[:2]
    heading = math.degrees(math.atan2(-place[1], -place[0]))  # Towards the junction's middle.
    found = coverage_in(survey, bag.site, Request(tuple(place), _GANTRY_HEIGHT, heading, _GANTRY_TILT))
    pose = Pose.from_rpy([*place, float(town.height(place[None])[0]) + _GANTRY_HEIGHT], found.mount_rpy)
    yield "gantry", found, truth_for(found, bag, world, town, pose)


def _errors(errors: Array) -> str:
    if not len(errors):
        return "-"
    median, high = np.percentile(np.abs(errors), (50, 90))
    return f"{median:.1f}, {high:.1f} ({len(errors)})"


def power_row(found: Coverage, truth: Truth) -> list[str]:
    """Within 60 degrees of broadside: behind the array stands its own mast."""
    cells = found.surface >= Surface.OPEN
    gains, beams = found.path_gain_db[cells], found.best_beam[cells]
    is_known = truth.is_served & ~np.isnan(gains)
    errors = np.maximum(gains, _WEAKEST) - np.maximum(truth.path_gains_db, _WEAKEST)
    is_shaded = is_known & truth.is_cut & (np.maximum(gains, truth.path_gains_db) > _WEAKEST)
    is_aimed = is_known & ~truth.is_cut & ~np.isnan(beams)
    direct = truth.beam_gains[is_aimed]
    losses = decibels(direct.max(axis=1) / direct[np.arange(len(direct)), beams[is_aimed].astype(int)])
    return [
        f"{is_known.sum()} of {truth.is_served.sum()}",
        _errors(errors[is_known & ~truth.is_cut]),
        _errors(errors[is_shaded]),
        f"{np.median(errors[is_shaded]):+.1f}" if is_shaded.any() else "-",
        f"{np.mean(losses < 3):.2f}",
    ]


def blockage_row(found: Coverage, truth: Truth) -> list[str]:
    cells = found.surface >= Surface.OPEN
    shares, sight = found.blocked_share[cells], found.line_of_sight[cells]
    is_known, wanted = ~np.isnan(shares), np.where(truth.is_cut, 1, truth.traffic_shares)
    errors = np.abs(shares - wanted)
    is_busy = is_known & (sight == 1) & ~truth.is_cut & (np.maximum(shares, wanted) > _BUSY)
    is_driven = is_known & (found.surface[cells] == Surface.DRIVEN)
    is_missed = wanted[shares < _CLEAR] > 0.5
    return [
        f"{is_known.sum()} of {cells.sum()}",
        f"{errors[is_known].mean():.3f}",
        f"{errors[is_driven].mean():.3f}",
        f"{errors[is_busy].mean():.3f} on {wanted[is_busy].mean():.2f} ({is_busy.sum()})",
        f"{is_missed.mean():.3f} ({np.mean(is_missed & ~truth.is_narrow[shares < _CLEAR]):.3f})",
        f"{np.mean(wanted[shares > 0.5] < _CLEAR):.3f}",
    ]


def main(paths: Sequence[Path]) -> None:
    if not paths:
        make_missing(wanted := recipes(Path(), validation=False)["junctions"][:2], in_turn)
        paths = [recipe.path for recipe in wanted]
    powers, blockages = [], []
    for path in paths:
        for mount, found, truth in compared(Bag(path)):
            powers.append([path.name, mount, *power_row(found, truth)])
            blockages.append([path.name, mount, *blockage_row(found, truth)])
    names = "Site", "Mount", "Cells known"
    errors = "Error in sight, dB: median, 90% (cells)", "In shadow", "Bias in shadow", "Beam within 3 dB"
    table("Path gain against Sionna RT's radio map", [*names, *errors], powers)
    errors = "Mean error", "Where traffic drove", "Where traffic blocks, on a true mean of (cells)"
    table(
        "Share of time blocked",
        [*names, *errors, "Wrongly clear (in wide shadows)", "Wrongly blocked"],
        blockages,
    )


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]])

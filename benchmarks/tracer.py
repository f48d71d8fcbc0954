"""The ray tracer against Sionna RT on validation scenes' true geometry, and its speed there.

python benchmarks/tracer.py [SCENE...] takes about a minute. A scene is `crossroad`, `junction` or `etoile`.

Paths within 40 dB of each link's strongest are compared with those of Sionna RT 2.2's own solver, at a
million samples. Diffracted paths differ by a median of 0.6 to 2.1 dB each. Sionna RT 2.2 gives a wedge's
reflection terms the opposite sign, so its field jumps at a reflection's shadow boundary. Ours is continuous
there, and is tested against the exact field of a conducting wedge.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from common import table
from scipy.constants import epsilon_0, speed_of_light

from som_ros.core.geometry import Array
from som_ros.core.messages import Interaction, PathTruth
from som_ros.propagation.materials import material_table
from som_ros.propagation.tracer import Effort, Paths, Tracer
from som_ros.radio.metrics import decibels, delay_spread, echo_profile
from som_ros.sim.crossroad import Crossroad
from som_ros.sim.junction.convergence import SIONNA_SAMPLES, sampled_paths
from som_ros.sim.junction.facets import Elements, Facets, dot
from som_ros.sim.junction.links import End, LinkTracer
from som_ros.sim.junction.passage import point_on
from som_ros.sim.junction.place import make_place
from som_ros.sim.links import CARRIER
from som_ros.sim.materials import material
from som_ros.sim.run import Run
from som_ros.sim.world import World
from som_ros.world.geometry import NO_TERRAIN, Edges, Faces, Geometry, Material, Terrain

THOROUGH = Effort(
    for_faces=1024, for_edges=512, paired=256, doubles=256, floor=1e-6, chains=8192, patches=4096
)
_ENDS = 7
_RANGE = 1e-4  # of a link's strongest path's power. Weaker paths are not compared.
_SAME_POINT = 0.1  # m. Sionna RT's points are in single precision.
_STILL = np.zeros(3)


class Scene(NamedTuple):
    world: World
    ends: Array  # (n, 3)


def crossroad(site_id: int = 100) -> Scene:
    made = Crossroad(site_id, 0, _ENDS, "high")
    truth, _ = next(made.frames(1))
    return Scene(made.world, truth.antennas[:_ENDS])


def junction(site_id: int = 101, city: str | None = None) -> Scene:
    """Its vehicles that are nearest to its pole."""
    place = make_place(Run("junction", site_id, 0), 1, 1, None, city)
    passages = place.traffic.passages
    world, motions = (
        World(place.scenery, [each.vehicle for each in passages], CARRIER),
        [each.at(0) for each in passages],
    )
    world.place([motion.pose if motion else None for motion in motions])
    ends = np.array(
        [
            point_on(motion, each.vehicle.antenna)[0]
            for each in place.traffic.connected
            if (motion := each.at(0))
        ]
    )
    return Scene(world, ends[np.argsort(np.linalg.norm(ends[:, :2], axis=1))[: 2 * _ENDS : 2]])


SCENES = {"crossroad": crossroad, "junction": junction, "etoile": lambda: junction(112, "etoile")}


def true_geometry(world: World) -> tuple[Geometry, Array]:
    """And its table of materials. Ground that is level becomes the terrain."""
    names = list(dict.fromkeys(world._materials))
    rows = np.array([material(name, CARRIER, getattr(world.town, "materials", {})) for name in names])
    rows[:, 1] /= 2 * np.pi * CARRIER * epsilon_0
    materials = np.vstack([material_table(CARRIER), rows])
    kinds = (
        len(Material) + np.array([names.index(name) for name in world._materials])[world._part[world.present]]
    )

    elements, terrain = Facets(world).placed(), NO_TERRAIN
    corners, triangles = _quadrilaterals(elements)
    is_ground = kinds[triangles] == len(Material) + (names.index("ground") if "ground" in names else -1)
    if is_ground.any() and np.ptp(corners[is_ground, :, 2]) == 0:
        terrain = Terrain(0.0, 0.0, 1.0, np.full((2, 2), corners[is_ground][0, 0, 2]))
        materials[Material.GROUND] = rows[names.index("ground")]
        corners, triangles = corners[~is_ground], triangles[~is_ground]
    faces = Faces(corners, triangles, kinds[triangles], np.zeros((len(corners), 3)))

    wedges = elements.shapes[elements.facets :]
    start, step, normals = wedges[:, :3], wedges[:, 3:6] * wedges[:, 12:13], wedges[:, 6:12].reshape(-1, 2, 3)
    is_reversed = dot(np.cross(normals[:, 0], step), normals[:, 1]) > 0
    ends = np.stack([start, start + step], axis=1)
    ends[is_reversed] = ends[is_reversed, ::-1]
    owners = kinds[elements.triangles[elements.facets :, 0]]
    edges = Edges(ends, normals, np.arange(len(ends)), owners, np.zeros((len(ends), 3)))
    return Geometry(faces, edges, terrain=terrain), materials


def _quadrilaterals(elements: Elements) -> tuple[Array, Array]:
    """The corners of faces, and a triangle of each. A facet's two triangles are one face if it is convex."""
    faces, triangles, facets = [], [], elements.of_triangle[:, 0]
    order = np.argsort(facets, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(facets[order])) + 1):
        corners = elements.corners[members]
        if len(members) == 2:
            is_shared = np.abs(corners[0, :, None] - corners[1]).max(axis=2) < 1e-6
            own, other = is_shared.any(axis=1).argmin(), is_shared.any(axis=0).argmin()
            ring = np.insert(np.roll(corners[0], -own, axis=0), 2, corners[1, other], axis=0)
            sides = np.roll(ring, -1, axis=0) - ring
            if (np.cross(sides, np.roll(sides, -1, axis=0)) @ elements.normals[members[0]] > 0).all():
                faces.append(ring)
                triangles.append(members[0])
                continue
        faces.extend(corners[:, [0, 1, 2, 2]])
        triangles.extend(members)
    return np.array(faces), np.array(triangles)


class Match(NamedTuple):
    """Of one kind of path, on some links."""

    gain_errors: Array  # dB, of the paths that both found
    delay_errors: Array  # ns
    only_ours: int
    only_theirs: int


def match(links: Sequence[tuple[Paths, PathTruth]], *, diffracted: bool) -> Match:
    """Paths are the same if their interactions and points are."""
    errors, only_ours, only_theirs = [], 0, 0
    for ours, theirs in links:
        kinds, points = (
            np.zeros((len(theirs.gains), 3), int),
            np.tile(theirs.rx_position, (len(theirs.gains), 3, 1)),
        )
        places = np.arange(len(theirs.point_paths)) - np.searchsorted(theirs.point_paths, theirs.point_paths)
        kinds[theirs.point_paths, places], points[theirs.point_paths, places] = (
            theirs.point_types,
            theirs.points,
        )
        is_same = (ours.interactions[:, None] == kinds).all(axis=2)
        is_same &= np.abs(ours.points[:, None] - points).max(axis=(2, 3)) < _SAME_POINT
        powers = np.abs(ours.amplitudes) ** 2, np.abs(theirs.gains) ** 2
        least = _RANGE * max(each.max(initial=0) for each in powers)
        counts = [
            (power > least) & (each != Interaction.DIFFUSE).all(axis=1)
            & ((each == Interaction.DIFFRACTION).any(axis=1) == diffracted)
            for power, each in zip(powers, (ours.interactions, kinds), strict=True)
        ]  # fmt: skip
        only_ours += int((counts[0] & ~is_same.any(axis=1)).sum())
        only_theirs += int((counts[1] & ~is_same.any(axis=0)).sum())
        for mine in np.flatnonzero(is_same[:, counts[1]].any(axis=1)):
            other = np.argmin(np.abs(ours.points[mine] - points).max(axis=(1, 2)) + ~is_same[mine])
            delay = ours.lengths[mine] / speed_of_light - theirs.delays[other]
            errors.append((decibels(powers[0][mine]) - decibels(powers[1][other]), 1e9 * delay))
    gains, delays = np.abs(np.reshape(errors, (-1, 2))).T
    return Match(gains, delays, only_ours, only_theirs)


def sionna_paths(scene: Scene, source: int, samples: int = SIONNA_SAMPLES) -> list[PathTruth]:
    """From one end to those after it, by Sionna RT's own solver."""
    ends = {str(index): End(end, _STILL) for index, end in enumerate(scene.ends[source:])}
    return sampled_paths(scene.world, 0, ends, samples)


def _match_rows(name: str, tracers: dict[str, Tracer], truths: Sequence[PathTruth]) -> list[list[str]]:
    rows = []
    for search, tracer in tracers.items():
        links = [(tracer.paths(truth.tx_position, truth.rx_position), truth) for truth in truths]
        for kind in "specular", "diffracted":
            gains, delays, *alone = match(links, diffracted=kind == "diffracted")
            figures = f"{np.median(gains):.3f}", f"{gains.max():.3f}", f"{delays.max():.4f}"
            rows.append([name, search, kind, str(len(gains)), *map(str, alone), *figures])
    return rows


def _channel_row(name: str, geometry: Geometry, materials: Array, truths: Sequence[PathTruth]) -> list[str]:
    Tracer(geometry, CARRIER, materials=materials).paths(truths[0].tx_position, truths[0].rx_position)
    started, tracer = time.process_time(), Tracer(geometry, CARRIER, materials=materials)
    found = [tracer.paths(truth.tx_position, truth.rx_position) for truth in truths]
    spent, figures = time.process_time() - started, []
    for ours, truth in zip(found, truths, strict=True):
        direct = float(np.linalg.norm(truth.tx_position - truth.rx_position) / speed_of_light)
        pair = (
            (np.abs(ours.amplitudes) ** 2, ours.lengths / speed_of_light),
            (np.abs(truth.gains) ** 2, truth.delays),
        )
        gain, spread = np.diff(
            [(decibels(each[0].sum()), 1e9 * delay_spread(*each)) for each in pair], axis=0
        )[0]
        overlap = np.minimum(*(echo_profile(powers, delays, direct) for powers, delays in pair)).sum()
        if len(truth.gains):
            figures.append((truth.line_of_sight, abs(gain), abs(spread), overlap))
    in_sight, gains, spreads, overlaps = np.transpose(figures)
    by_state = [
        f"{np.median(errors):.2f} ({len(errors)})" if len(errors) else "-"
        for errors in (gains[in_sight > 0], gains[in_sight == 0])
    ]
    sizes = str(len(geometry.faces.ids)), str(len(geometry.edges.ids))
    return [
        name,
        *sizes,
        *by_state,
        f"{np.median(spreads):.1f}",
        f"{overlaps.mean():.2f}",
        f"{1e3 * spent / len(found):.1f}",
    ]


def whole_channels(scene: Scene) -> list[PathTruth]:
    """Between every two ends, with diffuse paths, as a junction's truth is made."""
    ends = {str(index): End(end, _STILL) for index, end in enumerate(scene.ends)}
    return LinkTracer(scene.world).trace(
        0, ends, list(combinations(ends, 2)), [None] * len(scene.world.vehicles)
    )


def main(names: Sequence[str]) -> None:
    matches, channels = [], []
    for name in names:
        scene = SCENES[name]()
        geometry, materials = true_geometry(scene.world)
        tracers = {
            "usual": Tracer(geometry, CARRIER, materials=materials),
            "thorough": Tracer(geometry, CARRIER, materials=materials, efforts=(THOROUGH, THOROUGH)),
        }
        channels.append(_channel_row(name, geometry, materials, whole_channels(scene)))
        matches += _match_rows(name, tracers, [*sionna_paths(scene, 0), *sionna_paths(scene, 1)])
    counts = "Both found", "Only ours", "Only Sionna RT"
    errors = "Gain error, median (dB)", "Worst (dB)", "Worst delay error (ns)"
    table("Paths within 40 dB of a link's strongest", ["Scene", "Search", "Paths", *counts, *errors], matches)
    errors = "Gain error in sight, dB (links)", "Blocked", "Delay spread error (ns)"
    table("Whole channels", ["Scene", "Faces", "Edges", *errors, "`pdp_overlap`", "ms a link"], channels)


if __name__ == "__main__":
    main(sys.argv[1:] or list(SCENES))

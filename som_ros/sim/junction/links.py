"""The true millimetre-wave paths of a junction's or a crossroad's links.

`truth/vehicles` has every road user but the parked cars. `truth/paths` has the paths, every 100 ms, from each
pole to every connected vehicle and between the vehicles that have a LiDAR. They have up to three
interactions, of which one may be a diffraction. Each link also has up to 96 first-order diffuse paths.
Doppler shifts include the turning of antennas and bodies. Materials are Sionna RT's, after ITU-R P.2040, and
people are dry skin.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from som_ros.core.messages import PathTruth
from som_ros.sim.junction.search import Effort
from som_ros.sim.junction.solver import Solver
from som_ros.sim.links import CARRIER, End, path_truth
from som_ros.sim.run import FRAME
from som_ros.sim.traffic import Motion
from som_ros.sim.world import World

__all__ = ["EFFORT", "End", "LinkTracer"]

EFFORT = Effort(even_rays=6_000, aimed_rays=16_000, clear_tries=10_000, blocked_tries=400_000)


class LinkTracer:
    """Paths of up to three interactions between isotropic, vertically polarised antennas."""

    def __init__(self, world: World, effort: Effort = EFFORT, seed: int = 0) -> None:
        self._solver, self._seed = Solver(world, CARRIER, effort), seed

    def trace(
        self,
        stamp_ns: int,
        ends: Mapping[str, End],
        links: Sequence[tuple[str, str]],
        motions: Sequence[Motion | None],
    ) -> list[PathTruth]:
        """One for each link, in the world as it was last placed. `motions` are those of all its vehicles."""
        names = list(dict.fromkeys(name for link in links for name in link))
        places = np.array([ends[name].position for name in names], float)
        pairs = np.array([[names.index(name) for name in link] for link in links])
        bodies = np.zeros((len(motions) + 1, 3, 3))  # The last is the scenery.
        for index, motion in enumerate(motions):
            if motion is not None:
                bodies[index] = motion.pose.position, motion.velocity, motion.angular
        truths = []
        for link, paths in zip(links, self._solver.solve(places, pairs, self._seed), strict=True):
            origins, velocities, turns = np.moveaxis(bodies[paths.objects], 2, 0)
            moving = velocities + np.cross(turns, paths.points - origins)
            pair = {name: ends[name] for name in link}
            truths.append(path_truth(stamp_ns, FRAME, pair, paths._replace(gains=paths.gains[:, 0]), moving))
        return truths

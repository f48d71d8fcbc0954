"""A channel model of your own: free space, and one weak echo from each of the largest clusters.

PYTHONPATH=examples som eval BAG --scheme one_bounce:OneBounce --scheme default
"""

import numpy as np

from som_ros.channel.scheme import ChannelScheme, Link, Propagation, Rays, Route


class OneBounce(ChannelScheme):
    def propagate(self, link: Link) -> Propagation:
        cuboids = link.clusters.cuboids
        owners = np.argsort(-cuboids[:, 3] * cuboids[:, 5])[:5]
        scatterers = cuboids[owners, :3]
        # A ray has a first and a last point. The direct ray's are both the link's midpoint.
        places = np.vstack([link.antennas.mean(axis=0), scatterers])
        points = np.stack([places, places], axis=1)
        lengths = link.lengths(points)
        rays = Rays(
            routes=np.array([Route.DIRECT, *[Route.DIFFUSE] * len(owners)]),
            points=points,
            lengths=lengths,
            amplitudes=link.wavelength / (4 * np.pi * lengths) * np.append(1, np.full(len(owners), 0.2)),
            clusters=np.append(-1, owners).repeat(2).reshape(-1, 2),
        )
        return Propagation(rays, scatterers, owners)

"""A made-up link, to compile kernels on before the first scan comes."""

from __future__ import annotations

import numpy as np

from som_ros.channel.clusters import find_clusters, owners_of
from som_ros.channel.link import LinkModel
from som_ros.channel.scheme import ChannelScheme, Link, Propagation, Rays, Route
from som_ros.core.geometry import Pose
from som_ros.core.messages import LidarFeatures
from som_ros.core.site import Site
from som_ros.world.tracking import Motions


def made_up_link(carrier: float) -> Link:
    """Two cars 20 m apart, each with a post beside it."""
    post = np.array([[0, 500, height] for height in (-100, 0, 100)], np.int16)
    tx, rx = (
        LidarFeatures(
            stamp_ns=0,
            vehicle_id=name,
            origin=place,
            antenna=Pose(place),
            velocity=np.zeros(3),
            ground=np.zeros(3),
            voxels=post,
        )
        for name, place in (("tx", np.array([0.0, 0, 2])), ("rx", np.array([20.0, 0, 2])))
    )
    return Link(
        tx, rx, carrier, find_clusters([tx, rx]), Motions(np.arange(2), np.zeros((2, 3)), np.zeros(2, bool))
    )


def echo_of(link: Link) -> Propagation:
    """One ray, by way of the first cluster."""
    points = link.clusters.cuboids[None, [0, 0], :3]
    clusters = owners_of(points[0], link.clusters.cuboids)[None]
    rays = Rays(np.array([Route.MIRROR]), points, link.lengths(points), np.ones(1), clusters)
    return Propagation(rays, points[:, 0], clusters[:, 0], keys=np.zeros(1, np.int64))


class _Echo(ChannelScheme):
    def propagate(self, link: Link) -> Propagation:
        return echo_of(link)


def compile_link_model(site: Site) -> None:
    """Compile all that a `LinkModel` runs, other than its scheme."""
    v2x = site.need_v2x()
    link = made_up_link(v2x.carrier)
    LinkModel(v2x, _Echo(site, None)).step(link.tx, link.rx, 0)

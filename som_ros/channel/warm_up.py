"""A made-up link, to compile kernels on before the first scan comes."""

from __future__ import annotations

import numpy as np

from som_ros.channel.batch import answer_links
from som_ros.channel.clusters import find_clusters, owners_of
from som_ros.channel.link import LinkModel, LinkStep
from som_ros.channel.motions import Motions
from som_ros.channel.placement import place_scatterers
from som_ros.channel.scheme import ChannelScheme, Link, Propagation, Rays, Route
from som_ros.core.site import Site
from som_ros.world.warm_up import compile_scene, made_up_scans


def made_up_link(carrier: float) -> Link:
    tx, rx = made_up_scans()
    return Link(
        tx, rx, carrier, find_clusters([tx, rx]), Motions(np.arange(2), np.zeros((2, 3)), np.zeros(2, bool))
    )


def echo_of(link: Link) -> Propagation:
    """One ray, by way of the first cluster."""
    points = link.clusters.cuboids[None, [0, 0], :3]
    clusters = owners_of(points[0], link.clusters.cuboids)[None]
    rays = Rays(np.array([Route.SPECULAR]), points, link.lengths(points), np.ones(1), clusters)
    return Propagation(rays, points[:, 0], clusters[:, 0], keys=np.zeros(1, np.int64))


class _Echo(ChannelScheme):
    def propagate(self, link: Link) -> Propagation:
        return echo_of(link)


def compile_link_model(site: Site) -> None:
    """Compile the scene, all that a `LinkModel` runs but its scheme, and the placement that schemes share."""
    compile_scene()
    v2x = site.need_v2x()
    link = made_up_link(v2x.carrier)
    answer_links([LinkStep(LinkModel(v2x, _Echo(site, None)), link.tx, link.rx, 0, ())], lambda: None)
    place_scatterers(link, np.ones(len(link.clusters.cuboids), int))

"""What the default's network is told about rays and clusters.

Everything is relative to the link and symmetric in its ends, so that moving the whole scene or
swapping transmitter and receiver changes nothing.
"""

from __future__ import annotations

import numpy as np

from som_ros.channel.clusters import grouped
from som_ros.channel.mirrors import Traced
from som_ros.channel.scene import OWN_ROOF
from som_ros.channel.scheme import Link, Route
from som_ros.core.geometry import Array, unit
from som_ros.core.voxels import least_of_runs
from som_ros.radio.metrics import decibels

RAY_FEATURES, CLUSTER_FEATURES = 55, 20


def ray_features(link: Link, traced: Traced) -> Array:
    """(p, RAY_FEATURES)."""
    rays, found, count = traced.rays, traced.candidates, len(traced.cuts)
    gains = decibels(np.abs(rays.amplitudes / rays.amplitudes[0]) ** 2).clip(-90)
    clear = traced.clear
    stronger = (gains[:, None] < gains - 0.01) @ (clear & (rays.routes != Route.DIFFUSE)).astype(float)
    cuts = [
        traced.cuts[..., 0].clip(-3, 3) / 2,
        np.tanh(4 * traced.cuts[..., 0]),
        traced.cuts[:, 1:, 1].clip(-2, 2),
    ]
    has_edge = (rays.routes >= Route.EDGE) & (rays.routes <= Route.ROOF)
    # Each point should have been seen from its own end; the other end seeing it too says more.
    own, other = traced.unseen[:, [0, 1], [0, 1]], traced.unseen[:, [0, 1], [1, 0]]
    columns = [
        np.eye(len(Route))[rays.routes],
        np.eye(OWN_ROOF + 1)[found.edges[:, 0].astype(int)] * has_edge[:, None],
        gains / 20 + 1.5,
        clear,
        np.log1p(stronger) - 2.5,
        np.log1p(np.maximum(rays.lengths - link.distance, 0)) - 2,
        *cuts,
        np.log1p(traced.cuts[:, 1, 2:]) - 1,
        np.log1p(traced.cuts[:, 0, 3]) / 2,
        np.arcsinh(found.mirrors[:, 0]) / 2,
        found.mirrors[:, 1].clip(-2, 2),
        np.log1p(found.mirrors[:, 2]) / 2,
        found.mirrors[:, 3:],
        found.edges[:, 1].clip(-2, 2),
        np.log(found.edges[:, 2] + 0.01) * has_edge / 2,
        np.log1p(found.edges[:, 3:6]) / 2,
        found.edges[:, 6:9],
        np.log1p(found.edges[:, 9:] / 0.05) / 2,
        np.log(np.sort(own, axis=1) + 0.2),
        np.log(np.sort(other, axis=1) + 0.2),
        found.points[..., 2].clip(0, 6).mean(axis=1) - 2,
        np.tile([np.log(link.distance / 40), *np.sort(traced.heights).clip(1, 4) - 2.5], (count, 1)),
    ]
    return np.column_stack(columns).astype(np.float32)


def cluster_features(link: Link) -> Array:
    """(m, CLUSTER_FEATURES): the paper's cuboid, as seen from the link."""
    points, cuboids = link.clusters.points, link.clusters.cuboids
    order, _, counts = grouped(link.clusters.labels)
    if not len(order):
        return np.zeros((0, CLUSTER_FEATURES), np.float32)
    detours = link.lengths_via(points) - link.distance
    nearest = order[least_of_runs(detours[order], link.clusters.labels[order])]
    arms = points[nearest, None] - link.antennas
    spans, directions = np.linalg.norm(arms, axis=2), unit(arms)
    headings = np.column_stack([np.cos(cuboids[:, 6]), np.sin(cuboids[:, 6]), np.zeros(len(cuboids))])
    along = np.einsum("mej,mj->me", directions, headings)
    bottoms = cuboids[:, 2] - cuboids[:, 5] / 2 - link.ground(cuboids[:, :2])
    columns = [
        np.log(cuboids[:, 3:6] + 0.2),
        np.log(counts) / 2 - 1,
        np.arcsinh(np.column_stack([bottoms, bottoms + cuboids[:, 5]])) - 1,
        np.log1p(detours[nearest].clip(0)) - 2,
        np.log1p(np.searchsorted(np.sort(detours[nearest]), detours[nearest])) - 2.5,
        np.log(np.sort(spans, axis=1) + 1) - 3,
        (directions[:, 0] * directions[:, 1]).sum(axis=1),
        np.abs(along.sum(axis=1)),  # Zero where the long side mirrors one end into the other.
        np.sort(np.abs(along), axis=1),
        np.abs(headings @ unit(np.diff(link.antennas, axis=0)[0])),
        np.log1p(np.linalg.norm(points[nearest] - cuboids[:, :3], axis=1)),
        np.arcsinh(points[nearest, 2] - link.antennas[:, 2].mean()),
        link.motions.dynamic,
        np.tile([np.log(link.distance / 40), np.log(len(counts) / 50)], (len(counts), 1)),
    ]
    return np.column_stack(columns).astype(np.float32)


def incidence(traced: Traced, clusters: int) -> Array:
    """(m, p): how many of each ray's interactions are on each cluster."""
    matrix = np.zeros((clusters, len(traced.cuts)), np.float32)
    contacts = traced.contacts
    np.add.at(matrix, (traced.rays.clusters[contacts], np.nonzero(contacts)[0]), 1)
    return matrix

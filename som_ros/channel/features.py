"""What the default's network is told about rays and clusters.

Everything is relative to the link and symmetric in its ends, so that moving the whole scene or
swapping transmitter and receiver changes nothing.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from som_ros.channel.clusters import grouped
from som_ros.channel.mirrors import Traced
from som_ros.channel.scene import OWN_ROOF
from som_ros.channel.scheme import Link, Route
from som_ros.core.features import CLUSTER_FEATURES, EDGE_SORTS, RAY_FEATURES, ROUTES
from som_ros.core.geometry import Array, unit
from som_ros.core.voxels import least_of_runs
from som_ros.radio.metrics import decibels


def ray_features(link: Link, traced: Traced) -> Array:
    """(p, RAY_FEATURES), each scaled to a size of about 1."""
    rays, found, clear = traced.rays, traced.candidates, traced.clear
    gains = decibels(np.abs(rays.amplitudes / rays.amplitudes[0]) ** 2).clip(-90)
    stronger = (gains[:, None] < gains - 0.01) @ (clear & (rays.routes != Route.DIFFUSE)).astype(float)
    # Each point should have been seen from its own end; the other end seeing it too says more.
    own, other = (np.log(np.sort(traced.unseen[:, [0, 1], ends], axis=1) + 0.2) for ends in ([0, 1], [1, 0]))
    lower, higher = np.sort(traced.heights).clip(1, 4) - 2.5
    columns = {
        **dict(zip(ROUTES, np.eye(len(Route))[rays.routes].T, strict=True)),
        "gain": gains / 20 + 1.5,
        "clear": clear,
        "stronger_rays": np.log1p(stronger) - 2.5,
        "excess_length": np.log1p(np.maximum(rays.lengths - link.distance, 0)) - 2,
        **_cut_columns(traced.cuts),
        **_mirror_columns(found.mirrors),
        **_edge_columns(found.edges, (rays.routes >= Route.EDGE) & (rays.routes <= Route.ROOF)),
        "unseen.least_own": own[:, 0],
        "unseen.most_own": own[:, 1],
        "unseen.least_other": other[:, 0],
        "unseen.most_other": other[:, 1],
        "height": found.points[..., 2].clip(0, 6).mean(axis=1) - 2,
        "link.distance": np.log(link.distance / 40),
        "link.lower_antenna": lower,
        "link.higher_antenna": higher,
    }
    return _table(columns, RAY_FEATURES, len(gains))


def _cut_columns(cuts: Array) -> dict[str, Array]:
    depths, tops, sizes, distances = (
        dict(zip(("wall", "obstacle", "own_roof"), figure, strict=True)) for figure in cuts.T
    )
    return {
        **{f"cut_depth.{face}": depth.clip(-3, 3) / 2 for face, depth in depths.items()},
        **{f"cut_sign.{face}": np.tanh(4 * depth) for face, depth in depths.items()},
        "obstacle.top": tops["obstacle"].clip(-2, 2),
        "own_roof.top": tops["own_roof"].clip(-2, 2),
        "obstacle.size": np.log1p(sizes["obstacle"]) - 1,
        "obstacle.distance": np.log1p(distances["obstacle"]) - 1,
        "wall.distance": np.log1p(distances["wall"]) / 2,
    }


def _mirror_columns(mirrors: Array) -> dict[str, Array]:
    margin, top, length, is_vehicle, most_cosine, least_cosine = mirrors.T
    return {
        "mirror.margin": np.arcsinh(margin) / 2,
        "mirror.top": top.clip(-2, 2),
        "mirror.length": np.log1p(length) / 2,
        "mirror.is_vehicle": is_vehicle,
        "mirror.most_cosine": most_cosine,
        "mirror.least_cosine": least_cosine,
    }


def _edge_columns(edges: Array, has_edge: Array) -> dict[str, Array]:
    sort, top, turn, size, near, far, least_along, most_along, across, sum_along, sum_across = edges.T
    return {
        **dict(zip(EDGE_SORTS, np.eye(OWN_ROOF + 1)[sort.astype(int)].T * has_edge, strict=True)),
        "edge.top": top.clip(-2, 2),
        "edge.turn": np.log(turn + 0.01) * has_edge / 2,
        "edge.size": np.log1p(size) / 2,
        "edge.near_arm": np.log1p(near) / 2,
        "edge.far_arm": np.log1p(far) / 2,
        "edge.least_along": least_along,
        "edge.most_along": most_along,
        "edge.across": across,
        "edge.sum_along": np.log1p(sum_along / 0.05) / 2,
        "edge.sum_across": np.log1p(sum_across / 0.05) / 2,
    }


def _table(columns: Mapping[str, Array | float], names: Sequence[str], rows: int) -> Array:
    """The columns in the order that model files record."""
    table = np.empty((rows, len(names)), np.float32)
    for index, name in enumerate(names):
        table[:, index] = columns[name]
    return table


def cluster_features(link: Link) -> Array:
    """(m, CLUSTER_FEATURES): the paper's cuboid, as seen from the link."""
    points, cuboids = link.clusters.points, link.clusters.cuboids
    order, _, counts = grouped(link.clusters.labels)
    if not len(order):
        return np.zeros((0, len(CLUSTER_FEATURES)), np.float32)
    detours = link.lengths_via(points) - link.distance
    nearest = order[least_of_runs(detours[order], link.clusters.labels[order])]
    arms = points[nearest, None] - link.antennas
    spans, directions = np.linalg.norm(arms, axis=2), unit(arms)
    headings = np.column_stack([np.cos(cuboids[:, 6]), np.sin(cuboids[:, 6]), np.zeros(len(cuboids))])
    along = np.einsum("mej,mj->me", directions, headings)
    bottoms = cuboids[:, 2] - cuboids[:, 5] / 2 - link.ground(cuboids[:, :2])
    length, width, height = np.log(cuboids[:, 3:6] + 0.2).T
    near_arm, far_arm = np.log(np.sort(spans, axis=1) + 1).T - 3
    least_along, most_along = np.sort(np.abs(along), axis=1).T
    columns = {
        "length": length,
        "width": width,
        "height": height,
        "points": np.log(counts) / 2 - 1,
        "bottom": np.arcsinh(bottoms) - 1,
        "top": np.arcsinh(bottoms + cuboids[:, 5]) - 1,
        "excess_length": np.log1p(detours[nearest].clip(0)) - 2,
        "excess_rank": np.log1p(np.searchsorted(np.sort(detours[nearest]), detours[nearest])) - 2.5,
        "near_arm": near_arm,
        "far_arm": far_arm,
        "arms_cosine": (directions[:, 0] * directions[:, 1]).sum(axis=1),
        "specular_miss": np.abs(
            along.sum(axis=1)
        ),  # Zero where the long side mirrors one end into the other.
        "least_along": least_along,
        "most_along": most_along,
        "along_link": np.abs(headings @ unit(np.diff(link.antennas, axis=0)[0])),
        "off_centre": np.log1p(np.linalg.norm(points[nearest] - cuboids[:, :3], axis=1)),
        "rise": np.arcsinh(points[nearest, 2] - link.antennas[:, 2].mean()),
        "dynamic": link.motions.dynamic,
        "link.distance": np.log(link.distance / 40),
        "link.clusters": np.log(len(counts) / 50),
    }
    return _table(columns, CLUSTER_FEATURES, len(counts))


def incidence(traced: Traced, clusters: int) -> Array:
    """(m, p): how many of each ray's interactions are on each cluster."""
    matrix = np.zeros((clusters, len(traced.cuts)), np.float32)
    contacts = traced.contacts
    np.add.at(matrix, (traced.rays.clusters[contacts], np.nonzero(contacts)[0]), 1)
    return matrix

"""The ray tracer's search, against trying every chain."""

import numpy as np
import pytest
from ray_scenes import (
    CARRIER,
    crossroads,
    faces_of,
    heights_over,
    smooth_tracer,
    terrain_of,
)
from street_links import LINKS, STREET, by_ids, power

from som_ros.core.messages import Interaction
from som_ros.propagation import link
from som_ros.propagation.tracer import Effort, Tracer
from som_ros.world.geometry import Geometry, Terrain

EXHAUSTIVE = Effort(
    for_faces=1024, for_edges=512, paired=512, doubles=256, floor=1e-8, chains=8192, patches=256
)


def crosses(corners, starts, ends):
    """(segments,) whether each meets a rectangle, away from its own ends."""
    origin, sides = corners[:, 0], corners[:, [1, 3]] - corners[:, :1]
    frames = np.linalg.inv(np.concatenate([sides, np.cross(sides[:, :1], sides[:, 1:])], axis=1))
    a, b = (np.einsum("nfi,fij->nfj", points[:, None] - origin, frames) for points in (starts, ends))
    with np.errstate(all="ignore"):
        share = a[..., 2] / (a[..., 2] - b[..., 2])
        inside = np.abs(a[..., :2] + share[..., None] * (b - a)[..., :2] - 0.5).max(axis=2) <= 0.5
    return (inside & (np.abs(share - 0.5) < 0.5 - 1e-7)).any(axis=1)


def brute_force(geometry, tx, rx, chains, pivot):
    """Of (n, depth) indices, those with a clear path. Any at the place `pivot` are of edges."""
    corners, depth = geometry.faces.corners, chains.shape[1]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 3] - corners[:, 0])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    points, is_valid = np.zeros((len(chains), depth + 2, 3)), np.ones(len(chains), bool)
    points[:, 0], points[:, -1] = tx, rx

    def height(place, point):
        return ((point - corners[chains[:, place], 0]) * normals[chains[:, place]]).sum(axis=1, keepdims=True)

    sides = [(tx, range(pivot)), (rx, range(depth - 1, pivot, -1))]
    images = [[np.tile(end, (len(chains), 1))] for end, _ in sides]
    for each, (_, places) in zip(images, sides, strict=True):
        for place in places:
            each.append(each[-1] - 2 * height(place, each[-1]) * normals[chains[:, place]])
    if pivot < depth:
        start, end = geometry.edges.ends[chains[:, pivot]].transpose(1, 0, 2)
        offsets, step = np.array([each[-1] - start for each in images]), end - start
        radii = np.linalg.norm(np.cross(offsets, step), axis=2)
        share = (
            ((offsets * step).sum(axis=2) * radii[::-1]).sum(axis=0)
            / radii.sum(axis=0)
            / (step**2).sum(axis=1)
        )
        lit = np.einsum("snk,nfk->snf", offsets, geometry.edges.normals[chains[:, pivot]]).max(axis=2) > 0
        points[:, pivot + 1], is_valid = (
            start + share[:, None] * step,
            (np.abs(share - 0.5) < 0.5) & lit.all(axis=0),
        )
    for each, (_, places) in zip(images, sides, strict=True):
        point = points[:, pivot + 1]
        for place, image in zip(places[::-1], each[:0:-1], strict=True):
            behind, ahead = height(place, image), height(place, point)
            point = points[:, place + 1] = image + behind / (behind - ahead + 1e-30) * (point - image)
            origin, spans = corners[chains[:, place], 0], corners[:, [1, 3]] - corners[:, :1]
            spans = spans[chains[:, place]]
            shares = np.einsum("nk,nsk->ns", point - origin, spans) / (spans**2).sum(axis=2)
            is_valid &= (behind[:, 0] < 0) & (ahead[:, 0] > 1e-6) & (np.abs(shares - 0.5) <= 0.5).all(axis=1)
    points, chains = points[is_valid], chains[is_valid]
    is_cut = crosses(corners, points[:, :-1].reshape(-1, 3), points[:, 1:].reshape(-1, 3)).reshape(
        -1, depth + 1
    )
    kinds = [Interaction.DIFFRACTION if place == pivot else Interaction.SPECULAR for place in range(depth)]
    return {tuple(zip(kinds, chain, strict=True)) for chain in chains[~is_cut.any(axis=1)]}


@pytest.mark.parametrize("seed", [0, 1])
def test_the_search_finds_what_trying_every_chain_does(seed):
    geometry, antennas = crossroads(seed, reach=26.0, vehicles=4, poles=0, trees=0, gaps=(1.5, 3))
    # Ground just under the walls lets them make a skyline. Its paths are not compared.
    geometry = geometry._replace(terrain=terrain_of(lambda x, y: -1.1))
    once = np.unique(geometry.edges.ends.mean(axis=1).round(6), axis=0, return_index=True)[1]
    edges = type(geometry.edges)(*(values[once] for values in geometry.edges))  # Corners have two.
    geometry = geometry._replace(edges=edges._replace(ids=np.arange(len(once))))
    effort = EXHAUSTIVE._replace(floor=0, doubles=0, paths=10_000, dynamic_range=0)
    tracer = smooth_tracer(geometry, efforts=(effort, effort))
    faces, edges, count = len(geometry.faces.ids), len(geometry.edges.ids), 0
    for tx, rx in (antennas[0], antennas[1]), (antennas[-1], antennas[2]):
        expected = set()
        for depth, pivot in (1, 1), (2, 2), (3, 3), (1, 0), (2, 0), (2, 1), (3, 1):
            chains = np.indices([edges if place == pivot else faces for place in range(depth)])
            expected |= brute_force(geometry, tx, rx, chains.reshape(depth, -1).T, pivot)
        found = {chain for chain in by_ids(tracer.paths(tx, rx)) if chain and min(i for _, i in chain) >= 0}
        # What passes within a millimetre of a face may go either way.
        assert len(found ^ expected) <= 0.01 * len(expected)
        assert all(Interaction.DIFFRACTION in dict(chain) for chain in found ^ expected)
        count += len(expected)
    assert count > 150


def test_triangles_reflect_as_their_rectangles_do():
    corners = STREET.faces.corners, STREET.faces.corners[:, [[0, 1, 2, 2], [2, 3, 0, 0]]]
    tracers = [smooth_tracer(Geometry(faces_of(each)), efforts=(EXHAUSTIVE,) * 2) for each in corners]
    for ends in LINKS[::3]:
        found = (each.paths(*ends) for each in tracers)
        whole, halved = (
            np.sort(each.lengths[each.interactions[:, 0] != Interaction.DIFFRACTION]) for each in found
        )
        assert halved == pytest.approx(whole)


def test_the_usual_search_finds_nearly_all_of_the_power():
    usual, exhaustive = Tracer(STREET, CARRIER), Tracer(STREET, CARRIER, efforts=(EXHAUSTIVE, EXHAUSTIVE))
    assert 8 < usual.is_cut(*np.transpose(LINKS, (1, 0, 2))).sum() < 30
    errors = [10 * np.log10(power(usual.paths(*ends)) / power(exhaustive.paths(*ends))) for ends in LINKS]
    assert np.abs(errors).max() < 1.5 and np.abs(errors).mean() < 0.2


def test_segments_are_cut_as_every_face_and_the_terrain_say():
    rng = np.random.default_rng(0)
    starts, ends = rng.uniform([-150, -150, 0], [150, 150, 9], (2, 400, 3))
    ends = starts + (ends - starts) * rng.random((400, 1)) ** 2
    are_cut = Tracer(Geometry(STREET.faces), CARRIER).is_cut(starts, ends)
    assert np.array_equal(are_cut, crosses(STREET.faces.corners, starts, ends)) and 40 < are_cut.sum() < 360
    for shape in (2, 2), (5, 40), (65, 65):
        terrain = Terrain(-100.0, -90.0, 200 / max(shape), rng.uniform(0, 5, shape))
        samples = starts + np.linspace(0, 1, 4000)[:, None, None] * (ends - starts)
        lowest = heights_over(terrain, samples.reshape(-1, 3)).reshape(4000, -1).min(axis=0)
        are_cut = Tracer(Geometry(terrain=terrain), CARRIER).is_cut(starts, ends)
        assert are_cut[lowest < 0].all() and not are_cut[lowest > 0.05].any() and 40 < are_cut.sum() < 360


def test_a_short_list_of_chains_keeps_the_strongest():
    few = link.BLOCKED._replace(chains=48, floor=0.0)
    usual, short = Tracer(STREET, CARRIER), Tracer(STREET, CARRIER, efforts=(few, few))
    for ends in LINKS[::4]:
        assert short.paths(*ends).keys[0] == usual.paths(*ends).keys[0]

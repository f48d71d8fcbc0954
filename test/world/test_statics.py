"""Overhead things, posts, foliage and low buildings, from scans that were cast on boxes and balls."""

import numpy as np
import pytest
from street_scans import MAP, Seen, Sensor, box

from som_ros.world.geometry import Geometry, Material

A, POLE = Sensor(), Sensor("pole", 0, -10, height=7)
TRUNK = box(20, 8, 0.3, 0.3, 4)
OVERHEAD = {
    "arm": ([box(22, 2, 0.3, 8, 5.9, 5.3), box(22, 6, 0.3, 0.3, 5.5)], 5.6),
    "gantry": ([box(22, 0, 0.6, 16, 6.8, 5.4), box(22, 8, 0.5, 0.5, 5.5), box(22, -8, 0.5, 0.5, 5.5)], 6.0),
    "bridge": ([box(26, 0, 12, 32, 6.4, 5)], 5.6),
}


def whole(seen):
    """With the walls, since a wide overhead thing may be one."""
    geometry = seen.scene.geometry(0, MAP.apply(np.array([[0, 0, 1.9], [45, 0, 1.9]])))
    seen.tracer = type(seen.tracer)(Geometry(*geometry[:3]), 28e9)
    return seen


@pytest.mark.parametrize("name", OVERHEAD)
def test_an_overhead_thing_blocks_what_goes_through_it_and_nothing_beneath(name):
    boxes, middle = OVERHEAD[name]
    seen = whole(Seen(A.scan(boxes)))
    assert seen.blocks((0, 1, middle), (45, 1, middle))
    assert not any(seen.blocks((0, 1, z), (45, 1, z)) for z in (1, 2, 4.4, 8.5))
    assert not seen.foliage((0, 1, 4.4), (45, 1, 4.4))


def test_a_tunnels_roof_blocks_and_reflects():
    seen = Seen(A.scan([box(0, 0, 300, 32, 6, 5.5)]))
    assert not seen.blocks((0, 0, 1.9), (60, 0, 1.9))
    assert all(seen.blocks((x, y, 1.9), (x + 1, y, 9)) for x, y in ((0, 0), (25, 3), (-38, -8)))
    paths = seen.paths((0, 0, 1.9), (50, 0, 1.9))
    (echo,) = paths.points[(paths.interactions == (1, 0, 0)).all(axis=1), 0]
    assert MAP.to_local(echo[None])[0] == pytest.approx([25, 0, 5.5], abs=0.05)


def test_a_post_is_thin_and_diffracts():
    seen = Seen(A.scan([box(12, 5, 0.2, 0.2, 8)]))
    assert [seen.blocks((0, y, 2), (30, y, 2)) for y in (4.7, 5, 5.3)] == [False, True, False]
    assert len(seen.faces.ids) == 2
    assert np.abs(MAP.to_local(seen.edges.ends[:, 0])[:, :2] - (12, 5)).max() < 0.25


@pytest.mark.parametrize("depth", [0.02, 1.0], ids=["opaque", "porous"])
def test_foliage_is_a_crown_on_a_thin_trunk(depth):
    seen = Seen(A.scan([TRUNK], balls=[((20, 8, 6), 2.5, depth)]))
    assert seen.foliage((0, 8, 6), (40, 8, 6)) == pytest.approx(5, abs=1.5)
    assert not seen.blocks((0, 9, 6), (40, 9, 6))
    assert not seen.foliage((0, 9, 2.5), (40, 9, 2.5))
    assert [seen.blocks((0, y, 2), (40, y, 2)) for y in (7.5, 8, 8.5)] == [False, True, False]


@pytest.mark.parametrize("sensor", [A, POLE])
def test_a_low_building_blocks_and_is_neither_metal_nor_foliage(sensor):
    seen = Seen(sensor.scan([box(20, 8, 9, 7, 3.5)]))
    assert all(seen.blocks((x, 0, 2), (x, 12, 2)) for x in (16.5, 18, 20, 22, 23.5))
    assert not seen.blocks((20, 0, 4.3), (20, 15, 4.3))
    assert Material.WALL in seen.faces.materials
    assert Material.METAL not in seen.faces.materials
    assert not len(seen.crowns.ids)


def test_a_tree_keeps_its_id_while_hidden_and_goes_once_seen_through():
    tree, screen = {"balls": [((20, 8, 6), 2.5, 0.02)]}, box(5, 3, 0.3, 6, 4.5)
    first = [A.scan([], time, **tree) for time in (0, 0.1)]
    hidden = Seen(*first, A.scan([screen], 9, **tree))
    assert hidden.crowns.ids.tolist() == Seen(first[0]).crowns.ids.tolist()
    assert len(hidden.crowns.ids) == 1
    assert not len(Seen(*first, A.scan([], 0.2)).crowns.ids)

"""The ray tracer on whole streets: its symmetries and its limits."""

import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from ray_scenes import (
    CARRIER,
    WAVELENGTH,
    faces_of,
    screen,
    shifted,
    wall,
)
from street_links import ANTENNAS, LINKS, STREET, by_ids, power

from som_ros.core.compiled import Kernel
from som_ros.core.errors import SomError
from som_ros.propagation import link
from som_ros.propagation.tracer import NO_ID, Tracer, compile_tracer
from som_ros.world.geometry import NO_TERRAIN, Crowns, Geometry, Terrain


def test_links_are_reciprocal():
    tracer = Tracer(STREET, CARRIER)
    for tx, rx in LINKS:
        there, back = tracer.paths(tx, rx, (1, 2, 0), (3, -4, 0)), tracer.paths(rx, tx, (3, -4, 0), (1, 2, 0))
        forwards, backwards = by_ids(there), by_ids(back, backwards=True)
        assert forwards.keys() == backwards.keys()
        pairs = [(index, backwards[chain]) for chain, index in forwards.items()]
        for index in set(range(len(there.keys))) - set(forwards.values()):
            pairs.append((index, back.keys.tolist().index(there.keys[index])))
        first, second = np.transpose(pairs)
        sizes = np.abs(there.jones[first]).max(axis=(1, 2), keepdims=True)
        assert (np.abs(there.jones[first] - back.jones[second].transpose(0, 2, 1)) < 1e-3 * sizes).all()
        assert there.lengths[first] == pytest.approx(back.lengths[second], abs=1e-5)
        assert there.dopplers[first] == pytest.approx(back.dopplers[second], abs=0.1)


def test_doppler_is_the_rate_of_the_phase_and_keys_follow_paths():
    step, velocities = 1e-4, np.array([[7, -3, 0], [-2, 9, 0.5]])
    faces, edges = STREET.faces, STREET.edges
    later = STREET._replace(
        faces=faces._replace(corners=faces.corners + step * faces.velocities[:, None]),
        edges=edges._replace(ends=edges.ends + step * edges.velocities[:, None]),
    )
    for ends in LINKS[::5]:
        before = Tracer(STREET, CARRIER).paths(*ends, *velocities)
        after = Tracer(later, CARRIER).paths(*(ends + step * velocities), *velocities)
        _, first, second = np.intersect1d(before.keys, after.keys, return_indices=True)
        assert len(first) > 0.9 * len(before.keys) and np.array_equal(before.ids[first], after.ids[second])
        rates = (before.lengths[first] - after.lengths[second]) / (step * WAVELENGTH)
        assert before.dopplers[first] == pytest.approx(rates, abs=10)
        assert before.moving.any() and not before.moving.all()


def test_a_map_with_a_far_origin_gives_the_same_paths():
    offset = np.array([691_234.5, 5_334_567.8, 520.0])
    here, there = Tracer(STREET, CARRIER), Tracer(shifted(STREET, offset), CARRIER)
    for tx, rx in LINKS[::3]:
        near, far = here.paths(tx, rx), there.paths(tx + offset, rx + offset)
        first, second = by_ids(near), by_ids(far)
        strongest = list(first)[:20]
        first, second = [first[chain] for chain in strongest], [second[chain] for chain in strongest]
        assert near.lengths[first] == pytest.approx(far.lengths[second], abs=1e-6)
        assert near.amplitudes[first] == pytest.approx(far.amplitudes[second], rel=1e-4)
        assert power(far) == pytest.approx(power(near), rel=0.05)


def test_paths_are_ordered_whole_and_do_not_depend_on_earlier_links():
    tracer = Tracer(STREET, CARRIER)
    for ends in LINKS:
        found = tracer.paths(*ends)
        assert (
            0 < len(found.keys) == len(set(found.keys)) <= 128
            and (np.diff(np.abs(found.amplitudes)) <= 0).all()
        )
        assert np.array_equal(found.interactions == 0, found.ids == NO_ID)
        assert (found.interactions[:, 0] == 0).any() != tracer.is_cut(*ends)[0]
        points = np.concatenate(
            [
                np.tile(ends[0], (len(found.keys), 1, 1)),
                found.points,
                np.tile(ends[1], (len(found.keys), 1, 1)),
            ],
            1,
        )
        assert np.linalg.norm(np.diff(points, axis=1), axis=2).sum(axis=1) == pytest.approx(found.lengths)
        assert all(map(np.array_equal, found, Tracer(STREET, CARRIER).paths(*ends)))


@pytest.mark.parametrize("seed", range(12))
def test_degenerate_geometry_gives_finite_paths(seed):
    """Small whole numbers make faces of no area, ends on faces and edges, and ends that coincide."""
    rng, scale = np.random.default_rng(seed), [1, 1, 1e-9, 3e7][seed % 4]

    def numbers(*shape):
        return scale * rng.integers(-2, 3, shape).astype(float)

    count = [0, 1, 40][seed % 3]
    faces = faces_of(numbers(count, 4, 3))._replace(materials=rng.integers(0, 6, count))
    edges = type(STREET.edges)(numbers(count, 2, 3), numbers(count, 2, 3), *faces[1:])
    terrain = Terrain(0, 0, scale, numbers(3, 2) / 2 - scale) if seed % 2 else NO_TERRAIN
    tracer = Tracer(Geometry(faces, edges, Crowns(numbers(count, 7), faces.ids), terrain), CARRIER)
    for tx, rx in product(numbers(5, 3), repeat=2):
        assert all(np.isfinite(values).all() for values in tracer.paths(tx, rx, numbers(3), numbers(3)))


def count_compiled():
    modules = [module for name, module in sys.modules.items() if name.startswith("som_ros.propagation.")]
    return sum(
        len(each.signatures)
        for module in modules
        for each in vars(module).values()
        if isinstance(each, Kernel)
    )


def trace_odd_arrays():
    """Returns how many more kernels were needed than `compile_tracer` made ready."""

    def odd(values):
        values = np.asfortranarray(values.astype(np.float32 if values.dtype == float else np.int32))
        values.flags.writeable = False
        return values

    compile_tracer(CARRIER)
    ready, parts = count_compiled(), [type(part)(*map(odd, part)) for part in STREET[:3]]
    for geometry in (
        Geometry(*parts, Terrain(0, 0, 4, odd(STREET.terrain.heights))),
        Geometry(),
        screen((0, 0), (1, 0), 1),
    ):
        tracer = Tracer(geometry, 28_000_000_000, rain_rate=0)
        for end in odd(ANTENNAS):
            tracer.paths((0, 0, 1), end)
        assert len(tracer.is_cut(odd(ANTENNAS), (0, 0, 1))) == 9
        assert len(tracer.foliage(ANTENNAS[:0], ANTENNAS[:0])) == 0
    return count_compiled() - ready


def test_nothing_is_compiled_after_the_start():
    """In a new process, where no other test has loaded a kernel."""
    code = "import test_tracer; print(test_tracer.trace_odd_arrays())"
    folders = f"import sys; sys.path[:0] = {[str(folder) for folder in Path(__file__).parents[:2]]}"
    assert subprocess.check_output([sys.executable, "-c", f"{folders}; {code}"], text=True) == "0\n"


@pytest.mark.parametrize("bad", [np.nan, np.inf, -1e200])
@pytest.mark.parametrize(
    ("part", "field"),
    [
        ("faces", "corners"),
        ("faces", "velocities"),
        ("edges", "ends"),
        ("edges", "normals"),
        ("edges", "velocities"),
        ("crowns", "cuboids"),
    ],
)
def test_what_has_an_unusable_number_is_left_out(part, field, bad):
    whole = getattr(STREET, part)
    spoilt = getattr(whole, field).copy()
    spoilt.reshape(len(spoilt), -1)[::2, -1] = bad
    geometries = whole._replace(**{field: spoilt}), type(whole)(*(values[1::2] for values in whole))
    tracers = [Tracer(STREET._replace(**{part: each}), CARRIER) for each in geometries]
    for ends in LINKS[::9]:
        found, expected = (tracer.paths(*ends) for tracer in tracers)
        assert sorted(found.keys) == sorted(expected.keys)
        assert power(found) == pytest.approx(power(expected), rel=1e-6, abs=0)


def test_foliage_cuts_a_segment_only_if_it_is_deeper_than_allowed():
    tracer = Tracer(Geometry(crowns=Crowns(np.array([[0, 0, 1, 3, 3, 3, 0]]), np.array([5]))), CARRIER)
    start, ends = (-9, 0, 1), [(9, 0, 1), (-0.5, 0, 1), (-5, 0, 1)]
    cuts = [tracer.is_cut(start, ends, depth).tolist() for depth in (0, 1.1, 3.1, np.inf)]
    assert cuts == [[1, 1, 0], [1, 0, 0], [0, 0, 0], [0, 0, 0]]


ONE_WALL = faces_of(wall((0, 0), (1, 0), 1))


@pytest.mark.parametrize(
    ("geometry", "options", "message"),
    [
        (Geometry(terrain=Terrain(0, 0, 1, np.full((2, 2), np.inf))), {}, "finite"),
        (Geometry(terrain=Terrain(0, 0, 0, np.zeros((2, 2)))), {}, "cell"),
        (Geometry(terrain=Terrain(0, 0, 1, np.zeros((1, 5)))), {}, "nodes"),
        (Geometry(ONE_WALL._replace(materials=np.array([6]))), {}, "materials must be from 0 to 5"),
        (Geometry(ONE_WALL._replace(ids=np.arange(2))), {}, "corners have the shape"),
        (Geometry(faces_of(np.zeros((20_001, 4, 3)))), {}, "at most 20000"),
        (Geometry(), {"carrier": 0}, "carrier"),
        (Geometry(), {"rain_rate": np.nan}, "rain"),
        (Geometry(), {"materials": np.ones((2, 4))}, "6 rows"),
        (Geometry(), {"materials": np.full((6, 4), 2)}, "scattering from 0 to 1"),
        (Geometry(), {"efforts": (link.CLEAR._replace(chains=1),) * 2}, "effort"),
    ],
)
def test_bad_input_is_refused(geometry, options, message):
    with pytest.raises(SomError, match=message):
        Tracer(geometry, **{"carrier": CARRIER} | options)


def test_bad_ends_are_refused():
    tracer = Tracer(Geometry(ONE_WALL), CARRIER)
    for method in tracer.paths, tracer.is_cut, tracer.foliage:
        with pytest.raises(SomError, match="finite"):
            method((0, 0, 0), (0, np.nan, 0))

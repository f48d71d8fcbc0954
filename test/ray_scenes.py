"""Geometries for the ray tracer's tests and what they expect of them."""

import numpy as np

from som_ros.propagation.absorption import air_loss_db_per_m
from som_ros.propagation.tracer import NO_ID, Tracer
from som_ros.world.geometry import NO_TERRAIN, Crowns, Edges, Faces, Geometry, Material, Terrain, joined
from som_ros.world.terrain import height_at

UP = np.array([0.0, 0.0, 1.0])
CARRIER = 28e9
WAVELENGTH = 299_792_458 / CARRIER
CONDUCTOR = 1 - 1e14j


def friis(length):
    """The amplitude, less what the air takes."""
    return WAVELENGTH / (4 * np.pi * length) * 10 ** (-air_loss_db_per_m(CARRIER, 0) * length / 20)


def smooth_tracer(geometry, permittivity=CONDUCTOR, **options):
    """Every material is alike, thick, and scatters nothing."""
    materials = np.tile([permittivity.real, -permittivity.imag, 0, 100], (len(Material), 1))
    return Tracer(geometry, CARRIER, materials=materials, **options)


def find(paths, *ids):
    """The index of the one path that meets these."""
    (index,) = np.flatnonzero((paths.ids == [*ids, *[NO_ID] * (3 - len(ids))]).all(axis=1))
    return index


def _rows(count, first_id, material, velocity):
    return (
        first_id + np.arange(count),
        np.full(count, int(material)),
        np.tile(np.array(velocity, float), (count, 1)),
    )


def faces_of(corners, material=Material.WALL, velocity=(0, 0, 0), first_id=0):
    corners = np.array(corners, float).reshape(-1, 4, 3)
    return Faces(corners, *_rows(len(corners), first_id, material, velocity))


def edges_of(ends, normals, material=Material.WALL, velocity=(0, 0, 0), first_id=0):
    ends, normals = (np.array(values, float).reshape(-1, 2, 3) for values in (ends, normals))
    return Edges(ends, normals, *_rows(len(ends), first_id, material, velocity))


def wall(start, end, top, bottom=0.0):
    """Its corners. Its front is on the right of the way from start to end."""
    return [[*start, bottom], [*end, bottom], [*end, top], [*start, top]]


def screen(start, end, top, bottom=0.0, **options):
    """A wall with edges at its ends and along its top."""
    a, b, c, d = corners = np.array(wall(start, end, top, bottom), float)
    normal = np.cross(b - a, UP) / np.linalg.norm(b - a)
    return Geometry(
        faces_of(corners, **options), edges_of([b, c, c, d, d, a], [normal, -normal] * 3, **options)
    )


def box(centre, size, yaw=0.0, bottom=0.0, **options):
    """Four sides and a lid, with their eight edges."""
    turn = np.array([[np.cos(yaw), np.sin(yaw)], [-np.sin(yaw), np.cos(yaw)]])
    ring = centre + np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * size[:2] / 2 @ turn
    sides = np.array([wall(ring[i], ring[(i + 1) % 4], bottom + size[2], bottom) for i in range(4)])
    normals = np.cross(sides[:, 1] - sides[:, 0], UP)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    ends = [*sides[:, 1:3], *sides[:, 2:4]]
    pairs = [(normals[i], normals[(i + 1) % 4]) for i in range(4)] + [(normal, UP) for normal in normals]
    return Geometry(faces_of([*sides, sides[:, 3]], **options), edges_of(ends, pairs, **options))


def together(*parts, terrain=NO_TERRAIN):
    """With new ids."""
    tables = [joined(*(part[index] for part in parts)) for index in range(3)]
    return Geometry(*(table._replace(ids=np.arange(len(table.ids))) for table in tables), terrain)


def terrain_of(height, cell=4.0, nodes=64):
    """Round the origin, from a function of x and y."""
    axis = cell * (np.arange(nodes) - nodes // 2)
    x, y = np.meshgrid(axis, axis, indexing="ij")
    return Terrain(axis[0], axis[0], cell, height(x, y) + np.zeros_like(x))


def shifted(geometry, offset):
    faces, edges, crowns, terrain = geometry
    return Geometry(
        faces._replace(corners=faces.corners + offset),
        edges._replace(ends=edges.ends + offset),
        crowns._replace(cuboids=crowns.cuboids + [*offset, 0, 0, 0, 0]),
        Terrain(terrain.x + offset[0], terrain.y + offset[1], terrain.cell, terrain.heights + offset[2]),
    )


def crossroads(seed, reach=120.0, vehicles=50, poles=40, trees=30, gaps=(0, 0, 3)):
    """Two streets of uneven house fronts, with traffic, and eight antennas on roofs and one up a pole."""
    rng, parts, crowns, antennas = np.random.default_rng(seed), [], [], []
    heading = np.exp(1j * rng.uniform(0, 2 * np.pi))

    def place(arm, along, sideways):
        point = heading * 1j**arm * complex(along, sideways)
        return np.array([point.real, point.imag])

    for arm in range(4):
        for side in (-1, 1):
            along = 12.0
            while along < reach:
                width, back, top = rng.uniform(5, 12), side * rng.uniform(11, 13), rng.uniform(6, 30)
                front = place(arm, along, back), place(arm, along + width, back)
                parts.append(screen(*front[::side], top, -1.0))
                flank = place(arm, along, back + side * 10), place(arm, along, back)
                parts.append(screen(*flank[::side], top, -1.0))
                along += width + rng.choice(gaps)
    slots = [
        (arm, along, lane)
        for arm in range(4)
        for along in np.arange(12, reach, 13)
        for lane in (-5, -2, 2, 5)
    ]
    for index, slot in enumerate(rng.permutation(len(slots))[:vehicles]):
        arm, along, lane = slots[slot]
        size = np.array([11, 2.5, 3.0] if index % 6 == 5 else [4.5, 1.8, rng.uniform(1.2, 1.7)])
        centre, yaw = (
            place(arm, along + rng.uniform(-1, 1), lane),
            np.angle(heading * 1j**arm) + rng.normal(0, 0.02),
        )
        velocity = [*place(arm, -2 * lane, 0), 0]
        parts.append(box(centre, size, yaw, 0.2, material=Material.METAL, velocity=velocity))
        antennas += [[*centre, size[2] + 0.3]] * int(along < 70)
    for _ in range(poles):
        centre = place(rng.integers(4), rng.uniform(10, reach), rng.choice([-8, 8]))
        parts.append(
            box(centre, np.array([0.2, 0.2, 7.0]), rng.uniform(0, 2), -1.0, material=Material.CLUTTER)
        )
    for _ in range(trees):
        crowns.append([*place(rng.integers(4), rng.uniform(10, reach), rng.choice([-8, 8])), 6, 5, 4, 6, 0])
    parts.append(Geometry(crowns=Crowns(np.array(crowns, float).reshape(-1, 7), np.arange(trees))))
    terrain = terrain_of(lambda x, y: 0.1 * np.sin(x / 17) * np.cos(y / 23))
    return together(*parts, terrain=terrain), np.array([*antennas[:8], [*place(0, 9, 9), 6.0]])


def heights_over(terrain, points):
    return np.array([z - height_at(terrain, x, y) for x, y, z in points])

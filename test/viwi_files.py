"""A street with one car, written in ViWi's formats from their description. It uses none of som_ros."""

from dataclasses import dataclass, field

import cv2
import h5py
import numpy as np
from scipy.io import savemat

LIGHT = 299_792_458.0
STEP = 0.08979
LANES = (9, 9.5, 10, 10.5, 11)
ANTENNA = 1.6
NEAR_WALL, FAR_WALL = -6.0, 26.0
# Cuboids about the car's place, as opposite corners and a BGR colour: body, cabin, roof and two axles.
CAR = [
    ((-2.25, -0.9, 0.25), (2.25, 0.9, 0.95), (40, 40, 190)),
    ((-1.2, -0.8, 0.95), (1.2, 0.8, 1.42), (50, 40, 30)),
    ((-1.2, -0.8, 1.42), (1.2, 0.8, 1.5), (40, 40, 190)),
    ((-1.7, -0.91, 0), (-1.05, 0.91, 0.6), (15, 15, 15)),
    ((1.05, -0.91, 0), (1.7, 0.91, 0.6), (15, 15, 15)),
]
BUS = ((46.5, 13, 0), (51, 15, 4.5), (30, 170, 200))


def grid(first=370, last=640, stride=10, lanes=LANES):
    return [(k * STEP, y) for k in range(first, last, stride) for y in lanes]


@dataclass
class Camera:
    position: tuple = (45.6, 0.3, 5.2)
    pitch: float = 0.35
    yaw: float = 1.52
    fov: float = 1.7
    width: int = 192
    fixtures: list = field(default_factory=list)

    def __post_init__(self):
        height, focal = self.width * 9 // 16, self.width / 2 / np.tan(self.fov / 2)
        right = np.array([np.sin(self.yaw), -np.cos(self.yaw), 0])
        ahead = np.array(
            [*np.cos(self.pitch) * np.array([np.cos(self.yaw), np.sin(self.yaw)]), -np.sin(self.pitch)]
        )
        u, v = np.meshgrid(np.arange(self.width) + 0.5 - self.width / 2, np.arange(height) + 0.5 - height / 2)
        self.rays = ahead + (u[..., None] * right + v[..., None] * np.cross(ahead, right)) / focal
        self._inverse = np.moveaxis(1 / (self.rays + 1e-12), -1, 0).astype(np.float32).copy()
        self._depth = np.full(u.shape, 1000.0, np.float32)
        self._colour = np.full((*u.shape, 3), (230, 190, 150), np.uint8)
        ground = (-500, -500, -1), (500, 500, 0), (95, 95, 95)
        wall = (-500, FAR_WALL, 0), (500, FAR_WALL + 1, 7), (130, 160, 175)
        for cuboid in ground, wall, *self.fixtures:
            self._draw(self._colour, self._depth, cuboid, (0, 0, 0))
        points = self.position + self.rays * self._depth[..., None]
        self._colour[(np.abs(np.abs(points[..., 1] - 10) - 3.5) < 0.1) & (points[..., 2] < 0.01)] = 220

    def _draw(self, colour, depth, cuboid, offset):
        corners = (np.add(cuboid[:2], offset) - self.position).astype(np.float32)
        low, high = corners[..., None, None] * self._inverse
        entries = np.minimum(low, high)
        entry = entries.max(axis=0)
        hit = (entry > 0) & (entry < np.maximum(low, high).min(axis=0)) & (entry < depth)
        depth[hit] = entry[hit]
        colour[hit] = np.array([0.7, 0.85, 1.0])[entries[:, hit].argmax(axis=0), None] * cuboid[2]
        return hit

    def render(self, x, y):
        """BGR, planar depth, and the pixels of the car."""
        colour, depth = self._colour.copy(), self._depth.copy()
        return colour, depth, np.any([self._draw(colour, depth, part, (x, y, 0)) for part in CAR], axis=0)


def write_frames(folder, number, camera, places, *, depth="cam_{n}_{x}_{y}", flag="", store=None):
    for name in "rgb", "depth_maps":
        (folder / name).mkdir(parents=True, exist_ok=True)
    for x, y in places:
        colour, metres, _ = camera.render(x, y)
        cv2.imwrite(str(folder / "rgb" / f"cam_{number}_{x:g}_{y:g}{flag}.jpg"), colour)
        if depth:
            name = depth.format(n=number, x=f"{x:g}", y=f"{y:g}") + flag
            stored = store(metres) if store else metres
            savemat(folder / "depth_maps" / f"{name}.mat", {"depth": np.dstack([stored] * 3)})


def trace(station, x, y, blocked=False):
    """Rows of azimuth, zenith and phase in degrees, delay and dBm: by the ground, two walls, or neither."""
    rows = []
    walls = [(y, 0), (2 * FAR_WALL - y, 11), (2 * NEAR_WALL - y, 12)]
    for mirrored, loss in walls[int(blocked) :]:
        for z, ground_loss in (ANTENNA, 0), (-ANTENNA, 13):
            ray = np.array([x, mirrored, z]) - station
            length = np.linalg.norm(ray)
            angles = np.degrees([np.arctan2(ray[1], ray[0]), np.arccos(ray[2] / length)])
            phase = -length / LIGHT * 60e9 % 1 * 360 - 180
            rows.append([*angles, phase, length / LIGHT, -68 - 20 * np.log10(length) - loss - ground_loss])
    return np.array(sorted(rows, key=lambda row: -row[4]))


def write_raw(folder, stations, places, *, blocked=lambda x: False, silent=lambda x: False):
    """Every file lists the users in an order of its own."""
    folder = folder / "RayTracing Scenarios" / "street"
    folder.mkdir(parents=True)
    rng = np.random.default_rng(1)
    places = rng.permutation(places)
    table = [(user + 1, *places[user], ANTENNA, 0, 0) for user in rng.permutation(len(places))]
    savemat(folder / "street.Loc.mat", {"Loc_array_full": np.array(table)})
    savemat(folder / "street.params.mat", {"num_BS": len(stations), "carrier_freq": 28e9})
    for bs, station in enumerate(stations, 1):
        paths = [trace(station, x, y, blocked(x))[: 0 if silent(x) else None] for x, y in places]
        for kind, columns in ("DoD", [0, 1, 4]), ("CIR", [2, 3, 4]):
            flat = [len(places)]
            for user in rng.permutation(len(places)):
                rows = np.column_stack([np.arange(len(paths[user])) + 1, paths[user][:, columns]])
                flat += [user + 1, len(rows), *rows.ravel()]
            savemat(folder / f"street.{bs}.{kind}.mat", {f"{kind}_array_full": np.array(flat)})
    return folder


def channel(paths, antennas, bandwidth, kept=32, subcarriers=64, axis=np.cos):
    """(subcarriers, antennas), by the generator's formula."""
    azimuth, zenith, phase = np.radians(paths[:, :3]).T
    gains = np.sqrt(10 ** (paths[:, 4] / 10) / subcarriers) * np.exp(1j * phase)
    by_subcarrier = np.exp(-2j * np.pi * np.outer(np.arange(kept), paths[:, 3]) * bandwidth / subcarriers)
    return (
        gains
        * by_subcarrier
        @ np.exp(1j * np.pi * np.outer(np.sin(zenith) * axis(azimuth), np.arange(antennas)))
    )


def write_generated(folder, stations, places, *, antennas=32, bandwidth=0.5e9, **band):
    (folder / "data").mkdir(parents=True)
    with h5py.File(folder / "data" / "wireless_dataset.mat", "w", userblock_size=512) as root:
        cells = []
        for bs, station in enumerate(stations):
            users = []
            for number, (x, y) in enumerate(np.random.default_rng(2).permutation(places)):
                user = root.create_group(f"#refs#/user{bs}_{number}")
                values = channel(trace(station, x, y), antennas, bandwidth, **band)
                user["channel"] = np.rec.fromarrays([values.real, values.imag], names="real,imag")
                user["loc"] = [[x], [y], [ANTENNA]]
                users.append([user.ref])
            cell = root.create_group(f"#refs#/station{bs}")
            cell.create_dataset("user", data=users, dtype=h5py.ref_dtype)
            cells.append([cell.ref])
        root.create_dataset("wireless_dataset", data=cells, dtype=h5py.ref_dtype)
    return folder / "data" / "wireless_dataset.mat"


def write_samples(folder, camera, station, course):
    """MMFF-Net's layout: two frames in a folder that is named after the third place."""
    codebook = np.exp(-2j * np.pi * np.outer(np.arange(8), np.arange(64)) / 64)
    for start, (next_x, next_y) in enumerate(course[2:]):
        sample = folder / f"{next_y:g}_{next_x:g}"
        sample.mkdir(parents=True)
        for x, y in course[start : start + 2]:
            colour, metres, _ = camera.render(x, y)
            cv2.imwrite(str(sample / f"cam_2_{x:g}_{y:g}.png"), colour)
            savemat(sample / f"cam_2_{x:g}_depth_{y:g}.mat", {"depth": np.dstack([metres] * 3)})
            response = channel(trace(station, x, y), 8, 80e6)
            energy = np.log2(1 + np.abs(response / response.std() @ codebook.conj()) ** 2).mean(axis=0)
            with h5py.File(sample / f"cam_2_{x:g}_{y:g}_sub6.mat", "w") as root:
                root["energy"] = energy[:, None]

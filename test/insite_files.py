"""A small Wireless InSite project, with paths from the image method.

The ground is level, at GROUND. A long wall has its face at y = 20, and a kiosk stands at x = 18 to 22 and
y = 3 to 5. The transmitter is 6 m up at the origin, and the receivers are 2 m up.
"""

import numpy as np
from scipy.constants import speed_of_light

CARRIER, POWER, GROUND, WALL = 28e9, 30.0, 35.0, 20.0
KIOSK = np.array([[18.0, 3, GROUND], [22, 5, GROUND + 8]])
TRANSMITTER = np.array([0, 0, GROUND + 6])
ROUTE = [np.array([40, -10 + 0.5 * index, GROUND + 2]) for index in range(49)]  # Hidden from y = 5.5 to 11.
GRID = [np.array([x, y, GROUND + 2]) for y in (-8.0, 2, 12, 22) for x in (10.0, 20, 30)]
BOUNCE_DB = -6.0
PATTERNS = {
    "isotropic": lambda cosine: 1.0,
    "HalfWaveDipole": lambda cosine: 1.641 * np.cos(np.pi / 2 * cosine) ** 2 / (1 - cosine**2),
    "omnidirectional": lambda cosine: 1.5 * (1 - cosine**2),
}


def block(kind, *lines, name=""):
    return "\n".join([f"begin_<{kind}> {name}", *lines, f"end_<{kind}>"])


def row(*values):
    return " ".join(f"{value:.10g}" for value in values)


def vertices(points):
    return "\n".join([f"nVertices {len(points)}", *(row(*point) for point in points)])


def reference(level, longitude=10.0):
    return block("reference", "cartesian", f"longitude {longitude}", "latitude 50", "visible no", level)


def box(low, high):
    (west, south, bottom), (east, north, top) = low, high
    ring = [(west, south), (east, south), (east, north), (west, north)]
    sides = zip(ring, ring[1:] + ring[:1], strict=True)
    return [[(*a, bottom), (*b, bottom), (*b, top), (*a, top)] for a, b in sides] + [
        [(*a, top) for a in ring]
    ]


def feature(kind, level, structures, shift=(0, 0, 0), longitude=10.0):
    def structure(faces):
        blocks = (block("face", "Material 0", vertices(np.add(face, shift))) for face in faces)
        return block("structure", block("sub_structure", *blocks))

    group = block("structure_group", *map(structure, structures))
    return "Format type:keyword version: 1.1.0\n" + block(kind, reference(level, longitude), group) + "\n"


def point_set(kind, number, role, points, *layout):
    pattern = block("pattern", "antenna 0", "waveform -1", *(f"rotation_{axis} 0.0" for axis in "xyz"))
    return block(
        kind,
        f"project_id {number}",
        "active",
        block("location", reference("terrain"), *layout, vertices(points)),
        block(role, pattern, f"power {POWER}" if role == "transmitter" else "NoiseFigure 3"),
        name=f"{kind} {number}",
    )


def is_hidden(start, end):
    along = np.linspace(start, end, 2000)
    return bool(((along > KIOSK[0]) & (along < KIOSK[1])).all(axis=1).any())


def courses(start, end):
    """The points of the direct path and of the one off the wall, where nothing is in their way."""
    if end[1] > WALL:
        return []
    image = np.array([start[0], 2 * WALL - start[1], start[2]])
    bounce = image + (end - image) * (WALL - image[1]) / (end[1] - image[1])
    found = [np.array([start, end]), np.array([start, bounce, end])]
    return [points for points in found if not any(map(is_hidden, points, points[1:]))]


def delay_of(points):
    return np.linalg.norm(np.diff(points, axis=0), axis=1).sum() / speed_of_light


def gain_db(points):
    return -20 * np.log10(4 * np.pi * CARRIER * delay_of(points)) + BOUNCE_DB * (len(points) - 2)


def write_results(folder, name, start, ends, kinds, pattern, shift):
    files = {
        kind: ["# <number of receiver points>", str(len(ends))]
        for kind in ("paths", "cir", "toa", "doa", "dod")
    }
    files["pl"] = ["# X(m), Y(m), Z(m), Distance(m), PathLoss(dB)"]
    for number, end in enumerate(ends, 1):
        found = courses(start, end)
        for kind, lines in files.items():
            lines.append(row(number, *end + shift, 0, 250) if kind == "pl" else row(number, len(found)))
        files["paths"] += ["-80 1e-07 0"] if found else []
        for index, points in enumerate(found, 1):
            aims = points[[1, -2]] - points[[0, -1]]
            aims /= np.linalg.norm(aims, axis=1, keepdims=True)
            power = POWER + gain_db(points) + sum(10 * np.log10(pattern(aim[2])) for aim in aims)
            out, back = (np.degrees([np.arccos(z), np.arctan2(y, x)]) for x, y, z in aims)
            delay, bounces = delay_of(points), len(points) - 2
            files["paths"] += [
                row(index, bounces, power, 40, delay, *back, *out),
                "Tx-" + "R-" * bounces + "Rx ",
            ]
            files["paths"] += [row(*point + shift) for point in points]
            files["cir"].append(row(index, 40, delay, power))
            files["toa"].append(row(index, delay, power))
            files["doa"].append(row(index, *back[::-1], power))
            files["dod"].append(row(index, *out[::-1], power))
    folder.mkdir(exist_ok=True)
    for kind in kinds:
        (folder / f"model.{kind}.{name}.p2m").write_text("\n".join(files[kind]) + "\n")


def write_project(
    folder, kinds=("paths",), sets=("route",), antenna="isotropic", pattern=None, shift=(0.25, 0, 0), poles=1
):
    """The route is set 2 and the grid set 3. `shift` moves everything on the map."""
    folder.mkdir()
    up = np.array([0, 0, GROUND])
    ground = [(-200, -200, GROUND), (200, -200, GROUND), (200, 200, GROUND), (-200, 200, GROUND)]
    (folder / "ground.ter").write_text(feature("terrain", "sealevel", [[ground]], shift))
    buildings = [box((-50, WALL, 0), (90, 30, 15)), box(*KIOSK - up)]
    (folder / "town.city").write_text(feature("city", "terrain", buildings, shift))
    starts = [TRANSMITTER - [5 * index, 0, 0] for index in range(poles)]
    lines = [
        point_set("points", 1, "transmitter", np.array(starts) - up + shift),
        point_set("route", 2, "receiver", np.array([ROUTE[0], ROUTE[-1]]) - up + shift, "spacing 0.5"),
        point_set("grid", 3, "receiver", [GRID[0] - up + shift], "side1 20", "side2 30", "spacing 10"),
    ]
    (folder / "model.txrx").write_text("\n".join(lines) + "\n")
    setup = block(
        "project",
        block("globals", "longitude 10", "latitude 50"),
        block("studyarea", "active", name="study"),
        block("feature", "feature 0", "city", "active", "filename ./town.city"),
        block("feature", "feature 1", "terrain", "active", "filename ./ground.ter"),
        block("txrx_sets", "filename ./model.txrx"),
        block(
            "antenna", "antenna 0", f"type {antenna}", "waveform 0", "cable_loss 0", "VSWR 1", name=antenna
        ),
        block("Waveform", "waveform 0", f"CarrierFrequency {CARRIER:.3f}"),
    )
    (folder / "model.setup").write_text(f"Format type:keyword version: 1.1.0\n{setup}\n")
    for point, start in enumerate(starts, 1):
        for kind in sets:
            name, ends = (
                f"t{point:03}_01.r00{2 if kind == 'route' else 3}",
                ROUTE if kind == "route" else GRID,
            )
            write_results(folder / "study", name, start, ends, kinds, pattern or PATTERNS[antenna], shift)
    return folder

"""A made-up roadside unit with a crooked array, its passes, and DeepSense's files for them."""

from typing import NamedTuple

import numpy as np

STATION = np.array([33.42, -111.93])
METRES_PER_DEGREE = np.array([110_912.0, 93_003.0])  # North and east, there.


class Pass(NamedTuple):
    places: np.ndarray  # (n, 2) latitudes and longitudes as the GPS has them
    powers: np.ndarray  # (n, 64), beam 1 first
    boxes: np.ndarray  # (n, 4)


def passes(count=10, rows=30, gps_error=0.6, seed=0):
    """Cars go north and south, 15 m east of an array that is 6 degrees off. Beam 1 is on the left."""
    rng, made = np.random.default_rng(seed), []
    for index in range(count):
        north = (-1) ** index * (np.linspace(-11, 11, rows) + rng.uniform(-0.4, 0.4))
        true = np.column_stack([north, np.full(rows, 15.0 + 2 * (index % 2))])
        angles = np.arctan2(*true.T)
        apart = angles[:, None] + 0.1 - np.radians(np.linspace(45, -45, 64))
        powers = (0.05 + np.exp(-((apart / 0.08) ** 2))) * rng.lognormal(0, 0.01, apart.shape)
        middles = 480 - 336 * np.tan(angles)
        boxes = np.column_stack([middles - 40, 0 * middles + 200, middles + 40, 0 * middles + 250]).round()
        made.append(Pass(STATION + (true + rng.normal(0, gps_error, 2)) / METRES_PER_DEGREE, powers, boxes))
    return made


def write_arrays(folder, made, scenario=2):
    folder.mkdir(parents=True, exist_ok=True)
    places = np.vstack([p.places for p in made])
    fields = {
        "unit1_pwr_60ghz": np.vstack([p.powers for p in made])[:, ::-1],
        "unit2_loc": places,
        "unit1_loc": np.tile(STATION, (len(places), 1)),
        "seq_index": np.repeat(np.arange(len(made)) + 1, [len(p.places) for p in made])[:, None],
    }
    for name, values in fields.items():
        np.save(folder / f"scenario{scenario}_{name}_1-{len(places)}.npy", values)
    return folder


def write_native(folder, made):
    """Gives the table's lines, which are also in scenario2.csv."""
    for name in "unit1/mmWave_data", "unit1/GPS_data", "unit2/GPS_data":
        (folder / name).mkdir(parents=True)
    np.savetxt(folder / "unit1/GPS_data/gps_location.txt", STATION)
    lines = ["index,unit1_rgb,unit1_pwr_60ghz,unit1_loc,unit2_loc,unit1_bbox,seq_index,time_stamp[UTC]"]
    for number, one in enumerate(made):
        for step, (place, powers, box) in enumerate(zip(*one, strict=True)):
            n = len(lines)
            files = (
                f"./unit1/mmWave_data/mmWave_power_{n + 70}.txt",
                f"./unit2/GPS_data/gps_location_{n + 70}.txt",
            )
            np.savetxt(folder / files[0], powers, newline="\r\n")
            np.savetxt(folder / files[1], place)
            time = f"['{3 + number // 60:02}-{number % 60:02}-{step // 8:02}-{step % 8 * 125}']"
            station, image = "./unit1/GPS_data/gps_location.txt", f"./unit1/camera_data/image_{n}.jpg"
            lines.append(
                f'{n},{image},{files[0]},{station},{files[1]},"{[box.tolist()]}",{number + 1},{time}'
            )
    (folder / "scenario2.csv").write_text("\n".join(lines) + "\n")
    return lines

"""Bearings from synthetic radios, and beams from altered ray-traced CSI: python benchmarks/csi.py [BAG...]

The bags are simulated streets; without any, the bundled one serves. The docs' figures are of that and of
sites 202 and 203, with 60 frames each. An answer is confidently wrong if it is off by over 0.05 and by over
four deviations.

Bearings are the strongest path's sine, in 200 draws for each row, with a timing offset anywhere in the prefix
and 20 dB of SNR. Three echoes are 6 to 15 dB down and 30 to 250 ns late. Indoors there are twenty, 8 to 22 dB
down and within 100 ns. Errors are 0.15 rad and 1 dB for each antenna. The rows of passes are 40 of 20
messages each. Other arrays have 32 subcarriers over 100 MHz, and echoes that are 10 to 150 ns late, each with
its own elevation and polarisation. Beams are the default scheme's, within 0.8 rad of broadside.
"""

from __future__ import annotations

import importlib
import sys
import time
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from common import table

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.files import RECORDINGS
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.frontends.csi import CsiFrontend, CsiSettings
from som_ros.recording.bag import Bag
from som_ros.recording.replay import graph_for, replay

# The tests' radios, with a seed that neither they nor any tuning used.
sys.path.append(str(Path(__file__).resolve().parents[1] / "test"))
radios: Any = importlib.import_module("radios")
panels: Any = importlib.import_module("panels")
RNG = np.random.default_rng(47)
DRAWS = 200
INDOORS: dict[str, Any] = {"count": 20, "levels": (-22, -8), "delays": (2e-9, 100e-9)}
Row = tuple[float, float, float]  # A sine's error and deviation, NaN if there is none, and the CPU's seconds.


def heard(frontend: Any, response: Array, subcarriers: Array, sine: float, stamp_ns: int = 0) -> Row:
    message, start = radios.message(response, subcarriers, stamp_ns), time.process_time()
    try:
        paths = frontend.step(message).paths
    except SomError:
        paths = []
    found, deviation = paths[0][:2] if len(paths) else (np.nan, np.nan)
    return abs(found - sine), deviation, time.process_time() - start


def singles(
    name: str, antennas: int, *, junk: bool = False, errors: bool = False, parts: int = 1, **channel: Any
) -> Iterator[Row]:
    """One message to each of many fresh front-ends. Without a name, it is one wideband matrix."""
    radio = radios.RADIOS.get(name, radios.Radio(np.zeros(1), 1.0, 0.0))
    for sine in RNG.uniform(-0.8, 0.8, DRAWS):
        subcarriers, paths = radio.subcarriers, [(sine, 0, 1), *radios.echoes(RNG, **channel)]
        response = radios.sounded(RNG, subcarriers, antennas, paths, RNG.uniform(-1, 1) * radio.prefix)
        response *= radios.jumps(RNG, antennas, parts)
        if errors:
            response *= np.exp(RNG.normal(size=(antennas, 2)) @ [0.12, 0.15j])
        if junk:
            subcarriers, response = radios.with_junk(RNG, radio, response, RNG.choice(list(radios.JUNK)))
        yield heard(radios.front_end(antennas), response, subcarriers, sine)


def passes(antennas: int, parts: int, *, at_reset: bool = False) -> Iterator[Row]:
    """Vehicles that are heard 20 times at 10 Hz, each by a fresh front-end, among echoes that fade."""
    subcarriers = radios.RADIOS["Wi-Fi 40 MHz"].subcarriers
    for _ in range(DRAWS // 5):
        frontend, echoes, factors = radios.front_end(antennas), radios.echoes(RNG), np.ones(antennas)
        for index, sine in enumerate(np.linspace(RNG.uniform(-0.8, 0.8), RNG.uniform(-0.8, 0.8), 20)):
            if not at_reset or index == 10:
                factors = radios.jumps(RNG, antennas, parts)
            fading = [(*echo[:2], echo[2] * np.exp(2j * np.pi * RNG.random())) for echo in echoes]
            response = factors * radios.sounded(RNG, subcarriers, antennas, [(sine, 0, 1), *fading])
            yield heard(frontend, response, subcarriers, sine, index * NANOSECONDS // 10)


def summary(errors: Array, deviations: Array) -> list[str]:
    given = np.isfinite(errors)
    return [
        f"{given.mean():.1%}",
        f"{np.median(errors[given]):.4f}",
        f"{np.median(deviations[given]):.4f}",
        f"{np.mean(errors[given] < 1.96 * deviations[given]):.0%}",
        f"{np.mean(errors > np.maximum(4 * deviations, 0.05)):.1%}",
    ]


COLUMNS = ["Answered", "Median error", "Median deviation", "In the 95% interval", "Confidently wrong"]
CASES: dict[str, Callable[[], Iterator[Row]]] = {
    "SRS 30 kHz, comb 2; 4": lambda: singles("SRS 30 kHz, comb 2", 4),
    "SRS 15 kHz, comb 2; 4": lambda: singles("SRS 15 kHz, comb 2", 4),
    "Wi-Fi 160 MHz; 4": lambda: singles("Wi-Fi 160 MHz", 4),
    "802.11ax 80 MHz; 2": lambda: singles("802.11ax 80 MHz", 2),
    "Wi-Fi 80 MHz; 2": lambda: singles("Wi-Fi 80 MHz", 2),
    "Intel 5300, 20 MHz; 3": lambda: singles("Intel 5300, 20 MHz", 3),
    "Wi-Fi 20 MHz, junk; 4": lambda: singles("Wi-Fi 20 MHz", 4, junk=True),
    "Wi-Fi 80 MHz, junk; 2": lambda: singles("Wi-Fi 80 MHz", 2, junk=True),
    "One wideband matrix; 4": lambda: singles("", 4),
    "One wideband matrix; 8": lambda: singles("", 8),
    "Wi-Fi 80 MHz, errors; 2": lambda: singles("Wi-Fi 80 MHz", 2, errors=True),
    "Wi-Fi 80 MHz, errors; 8": lambda: singles("Wi-Fi 80 MHz", 8, errors=True),
    "Wi-Fi 20 MHz, indoors, errors; 2": lambda: singles("Wi-Fi 20 MHz", 2, errors=True, **INDOORS),
    "Wi-Fi 80 MHz, indoors, errors; 4": lambda: singles("Wi-Fi 80 MHz", 4, errors=True, **INDOORS),
    "Quarter turns, first message; 3": lambda: singles("Wi-Fi 40 MHz", 3, parts=4),
    "Quarter turns, first message; 8": lambda: singles("Wi-Fi 40 MHz", 8, parts=4),
    "No jumps, passes; 2": lambda: passes(2, 1),
    "Quarter turns, each packet; 2": lambda: passes(2, 4),
    "Quarter turns, each packet; 3": lambda: passes(3, 4),
    "Half turns, each packet; 4": lambda: passes(4, 2),
    "Quarter turns at a reset; 2": lambda: passes(2, 4, at_reset=True),
    "Half turns at a reset; 4": lambda: passes(4, 2, at_reset=True),
}
PANELS = "4 places, both slants", "4 by 2, both slants", "uneven line of 6", "upright ring of 8"
STREETS = [
    *((8, fault) for fault in radios.STREET_FAULTS if "half" not in fault),
    (4, "half turns, each packet"),
    (3, "quarter turns, each packet"),
    (2, "none"),
    (2, "quarter turns, each packet"),
    (2, "reset"),
]


def bearings() -> Iterator[list[str]]:
    for name, rows in CASES.items():
        errors, deviations, seconds = np.array(list(rows())).T
        yield [*name.split("; "), *summary(errors, deviations), f"{1e3 * np.median(seconds):.1f}"]


def other_arrays() -> Iterator[list[str]]:
    rng = np.random.default_rng(47)
    for name, error in product(PANELS, (0, 20)):
        array, rows = panels.array_of(name), []
        for _ in range(DRAWS):
            paths = panels.street(rng)
            faults = np.exp(
                rng.normal(size=(array.antennas, 2)) @ [0.12, 1j * np.radians(error)] * bool(error)
            )
            response = panels.heard(rng, array, paths) * faults
            rows.append(
                heard(CsiFrontend(array, CsiSettings()), response, panels.SUBCARRIERS, paths[0][0][1])
            )
        errors, deviations, seconds = np.array(rows).T
        yield [
            name.capitalize(),
            f"{error}°",
            *summary(errors, deviations),
            f"{1e3 * np.median(seconds):.1f}",
        ]


def beams(bags: list[Bag]) -> Iterator[list[str]]:
    wanted = topics.CAMERA_FEATURES, topics.DEPTH_FEATURES
    seen = [[event for event in replay(bag, graph_for(bag, {})) if event.topic in wanted] for bag in bags]
    for antennas, name in STREETS:
        runs = [
            radios.street_beams(bag, features, antennas, radios.STREET_FAULTS[name])
            for bag, features in zip(bags, seen, strict=True)
        ]
        errors, deviations, is_ok = np.concatenate(runs).T
        yield [name.capitalize(), str(antennas), *summary(errors, deviations), f"{is_ok.mean():.0%}"]


if __name__ == "__main__":
    table("Bearings", ["CSI", "Antennas", *COLUMNS, "ms"], bearings())
    table("Other arrays", ["Array", "Phase errors", *COLUMNS, "ms"], other_arrays())
    streets = [Bag(Path(path)) for path in sys.argv[1:] or [str(RECORDINGS / "street")]]
    table("Beams", ["Fault", "Antennas", *COLUMNS, "OK"], beams(streets))

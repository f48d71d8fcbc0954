"""Track files of the INTERACTION data set: a row for each road user at each time.

`--tracks` replays a file of the INTERACTION data set. It needs the columns `track_id`, `timestamp_ms`, `x`
and `y`, and uses `psi_rad`, `length`, `width`, `agent_type` and `case_id` where they are present. The road is
laid where the file's vehicles drive, and the town is drawn round it. The stretch of time comes from the
busier half of the file.

The files have no heights, so a body is chosen by its size and type. A gap of up to 2 s is bridged. A case of
the prediction challenge has at most 40 frames, so ask for no more. A file of pedestrians alone is refused, as
it shows no road. The limits are 256 MB, 2 million lines, 200,000 tracks, 2 km and 24 hours.
"""

from __future__ import annotations

import math
from array import array
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter1d

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.limits import MAX_COORDINATE, MAX_FILE_TRACKS, MAX_RANGE, MAX_TRACKS_DURATION, check_count
from som_ros.core.tables import Row, Table

MAX_SPEED = 100.0  # m/s
MAX_GAP = 2.0  # s without a row, after which a track starts anew
_SIZES = {"length": (0.1, 30.0), "width": (0.1, 5.0)}  # m
_WALKING = 0.3  # m/s, below which a step's direction is noise
_UNMOTORISED = ("pedestrian", "person", "bicycle", "bike", "cyclist", "tricycle")


@dataclass(frozen=True, eq=False)
class Track:
    case: str  # The prediction challenge's files hold many clips, each with a clock of its own.
    id: str
    agent_type: str  # In lower case, or empty.
    times: Array  # (n,) s from the start of its case, n >= 2
    places: Array  # (n, 3): x and y in metres, and the unwrapped yaw
    length: float | None
    width: float | None

    @property
    def is_motorised(self) -> bool:
        if self.agent_type:
            return not self.agent_type.startswith(_UNMOTORISED)
        return self.length is not None and self.length > 2


def read_tracks(path: Path) -> list[Track]:
    """In the order of their cases and first times. A row without a position is a gap."""
    table = Table(path, "track_id")
    table.need("timestamp_ms", "x", "y")
    # People on foot have no heading or size, so their rows may end after the velocity.
    optional = set(table.columns) - {"track_id", "timestamp_ms", "x", "y", "vx", "vy"}
    samples: dict[tuple[str, str], array[float]] = defaultdict(lambda: array("d"))
    types: dict[tuple[str, str], str] = {}
    for row in table.rows(optional):
        if sample := _sample(row):
            key = row.cells.get("case_id", "").removesuffix(".0"), row.text("track_id").removesuffix(".0")
            samples[key].extend(sample)
            types[key] = types.get(key) or row.cells.get("agent_type", "").lower()
            check_count(len(samples), MAX_FILE_TRACKS, "tracks")
    rows = {key: np.array(values).reshape(-1, 6) for key, values in samples.items()}
    starts = _starts(path, rows)
    tracks = [
        track
        for key, values in rows.items()
        for track in _pieces(path, *key, types[key], values - [starts[key[0]], 0, 0, 0, 0, 0])
    ]
    return sorted(tracks, key=lambda track: (track.case, track.times[0], track.id))


def _sample(row: Row) -> list[float]:
    """Milliseconds, x, y, yaw, length and width, with NaN for what is not given."""
    x, y, yaw, length, width = (
        math.nan if row.cells.get(name, "").lower() in ("", "na", "n/a", "null") else row.number(name)
        for name in ("x", "y", "psi_rad", *_SIZES)
    )
    if math.isnan(x) or math.isnan(y):
        return []
    if max(abs(x), abs(y)) > MAX_COORDINATE:
        raise SomError(f"{row.place}: x or y is over the limit of {MAX_COORDINATE:g} m")
    if abs(yaw) > 4 * math.pi:
        raise SomError(f"{row.place}: psi_rad is {yaw:g}, which is too large for radians")
    for (name, (least, most)), size in zip(_SIZES.items(), (length, width), strict=True):
        if size and (size < least or size > most):
            raise SomError(f"{row.place}: {name} is {size:g}, not {least:g} to {most:g} m")
    return [row.stamp_ns("timestamp_ms") / 1e6, x, y, yaw, length or math.nan, width or math.nan]


def _starts(path: Path, rows: dict[tuple[str, str], Array]) -> dict[str, float]:
    """Each case's first time, once the file's extent is known to be within the limits."""
    if not rows:
        raise SomError(f"{path} has no row with a position")
    spread = np.ptp(np.concatenate([values[:, 1:3] for values in rows.values()]), axis=0).max()
    if spread > MAX_RANGE:
        raise SomError(f"{path} has tracks {spread:.0f} m apart, over the limit of {MAX_RANGE:.0f} m")
    times: dict[str, list[float]] = defaultdict(list)
    for (case, _), values in rows.items():
        times[case] += [values[:, 0].min(), values[:, 0].max()]
    if (duration := sum(max(span) - min(span) for span in times.values()) / 1000) > MAX_TRACKS_DURATION:
        raise SomError(f"{path} lasts {duration:.0f} s, over the limit of {MAX_TRACKS_DURATION:.0f} s")
    return {case: min(span) for case, span in times.items()}


def _pieces(path: Path, case: str, name: str, agent_type: str, rows: Array) -> list[Track]:
    """One id's rows, cut at long gaps."""
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    waits, steps = np.diff(rows[:, 0]) / 1000, np.linalg.norm(np.diff(rows[:, 1:3], axis=0), axis=1)
    if (leaps := np.flatnonzero(steps > MAX_SPEED * waits)).size:
        at = leaps[0]
        fault = f"leaps {steps[at]:.0f} m in {waits[at]:g} s" if waits[at] else "is in two places at once"
        track = f"track {name} of case {case}" if case else f"track {name}"
        raise SomError(f"{path}: {track} {fault}, at x = {rows[at + 1, 1]:g}, y = {rows[at + 1, 2]:g}")
    rows = rows[np.append(True, waits > 0)]
    length, width = (None if np.isnan(sizes).all() else float(np.nanmedian(sizes)) for sizes in rows.T[4:])
    tracks = []
    for piece in np.split(rows, np.flatnonzero(np.diff(rows[:, 0]) > 1000 * MAX_GAP) + 1):
        if len(piece) > 1:
            times, points = piece[:, 0] / 1000, piece[:, 1:3]
            places = np.column_stack([points, _yaws(times, points, piece[:, 3])])
            tracks.append(Track(case, name, agent_type, times, places, length, width))
    return tracks


def _yaws(times: Array, points: Array, recorded: Array) -> Array:
    """As recorded or, where none is, the way that the track moves."""
    if (known := np.isfinite(recorded)).any():
        # A box looks the same from both ends, so a tracker may turn it round for a moment.
        yaws = np.unwrap(recorded[known], period=np.pi)
        yaws += np.pi * (np.cos(yaws - recorded[known]).mean() < 0)
    else:
        velocity = gaussian_filter1d(np.gradient(points, times, axis=0), 2, axis=0, mode="nearest")
        if not (known := np.linalg.norm(velocity, axis=1) > _WALKING).any():
            return np.zeros(len(times))
        yaws = np.unwrap(np.arctan2(velocity[known, 1], velocity[known, 0]))
    return np.asarray(np.interp(times, times[known], yaws))

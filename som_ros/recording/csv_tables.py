"""Beams, tracks and scatterers as CSV, which a spreadsheet opens without changing an id.

Units are those of the messages. An unknown number is an empty cell, and a blockage with no end in sight lasts
`inf`. A row of `beams` is a beam, valid or not. One of `tracks` is a road user in a slot, and one of
`scatterers` a scatterer or a link with none.

A spreadsheet rounds a long id, drops the zeros of `007`, runs `=1+1` and makes a date of `MARCH1`. So text
gets an apostrophe before it if it starts with anything but a letter from A to Z, or reads as an English date,
a truth value or `NA`. Every numeric id of a track, blocker, cluster or scatterer has one. `removeprefix("'")`
gives the original. A beam's id stays a number, and so do times in ns, of which a spreadsheet keeps 15 digits.
"""

from __future__ import annotations

import csv
import math
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from som_ros.beam.scheme import MODALITIES
from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.files import staged
from som_ros.core.geometry import Array
from som_ros.core.messages import BeamPrediction, Result, Scatterers, Stamped, Status, Tracks
from som_ros.core.reasons import ReasonCode

Row = dict[str, Any]

_PLACE, _VELOCITY = ("x", "y", "z"), ("vx", "vy", "vz")
_CUBOID = (*_PLACE, "length", "width", "height", "yaw")
_BEAM_NUMBERS = (
    *("angle", "angle_std", "elevation", "elevation_std", "probes"),
    *("los_probability", "blockage_probability", "blockage_time", "blockage_duration"),
)
# What a spreadsheet or pandas may take for a number, a formula, a date, a truth value or a gap.
_NOT_PLAIN = re.compile(
    r"[^a-z]|(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?"
    r"|nov(ember)?|dec(ember)?)[\W\d]"
    r"|(true|false|nan?|n/a|null|none|inf|infinity)\s*$",
    re.IGNORECASE,
)


def _cell(value: Any) -> Any:
    """Text that could be read as anything else gets an apostrophe before it. An unknown number is empty."""
    if isinstance(value, str):
        return f"'{value}" if _NOT_PLAIN.match(value) else value
    return None if value is None or not value > -math.inf else value


def _named(names: Iterable[str], values: Array | None, prefix: str = "") -> Row:
    return {prefix + name: None if values is None else float(values[i]) for i, name in enumerate(names)}


def _state(message: Result) -> Row:
    names = {status.value: status.name for status in Status}
    return {
        "status": names.get(message.status, message.status),
        "reason": message.reason,
        "reason_codes": ReasonCode(message.reason_codes).words,
    }


def _beam_rows(pole: str, beam: BeamPrediction) -> Iterator[Row]:
    firsts = {"beam": beam.beams, "probability": beam.probabilities, "gain_db": beam.gains_db}
    yield {
        "stamp_ns": beam.stamp_ns,
        "target_ns": beam.target_ns,
        "pole": pole,
        "vehicle_id": beam.vehicle_id,
        **_state(beam),
        **{name: values[0].item() if len(values) else None for name, values in firsts.items()},
        "beams": " ".join(map(str, beam.beams)),
        **{name: getattr(beam, name) for name in _BEAM_NUMBERS},
        "blocker_id": str(beam.blocker_id) if beam.blocker_id >= 0 else "",
        "serving_pole": beam.serving_pole,
        **_named(_PLACE, beam.position),
        **_named(_VELOCITY, beam.velocity),
        **_named(MODALITIES, beam.weights, "weight_"),
    }


def _track_rows(pole: str, tracks: Tracks) -> Iterator[Row]:
    for index, track in enumerate(tracks.ids):
        yield {
            "stamp_ns": tracks.stamp_ns,
            "pole": pole,
            "track_id": str(track),
            "vehicle_id": tracks.vehicle_ids[index],
            **_named(_CUBOID, tracks.cuboids[index]),
            **_named(_VELOCITY, tracks.velocities[index]),
            "yaw_rate": float(tracks.yaw_rates[index]),
            **_named(("xx", "xy", "yy"), tracks.covariances[index], "covariance_"),
            **_named(_PLACE, tracks.antennas[index], "antenna_"),
            "unseen": float(tracks.unseen[index]),
        }


def _scatterer_rows(_: str, found: Scatterers) -> Iterator[Row]:
    """A link without scatterers keeps one row, for its status."""
    clusters = {cluster: index for index, cluster in enumerate(found.cluster_ids.tolist())}
    listed: list[Any] = [(each, found.positions[i], found.owners[i]) for i, each in enumerate(found.ids)]
    for scatterer, position, owner in listed or [("", None, "")]:
        index = clusters.get(owner)
        yield {
            "stamp_ns": found.stamp_ns,
            "tx_id": found.tx_id,
            "rx_id": found.rx_id,
            **_state(found),
            "scatterer_id": str(scatterer),
            **_named(_PLACE, position),
            "cluster_id": "" if owner == -1 else str(owner),
            "dynamic": None if index is None else int(found.dynamic[index]),
            **_named(_CUBOID, None if index is None else found.cuboids[index], "cluster_"),
            **_named(_VELOCITY, None if index is None else found.velocities[index], "cluster_"),
            **_named(_PLACE, found.tx_position, "tx_"),
            **_named(_PLACE, found.rx_position, "rx_"),
        }


class Table(NamedTuple):
    name: str
    port: str
    kind: type[Stamped]
    rows: Callable[[str, Any], Iterator[Row]]


_TABLES = (
    Table("beams", topics.BEAM, BeamPrediction, _beam_rows),
    Table("tracks", topics.TRACKS, Tracks, _track_rows),
    Table("scatterers", topics.SCATTERERS, Scatterers, _scatterer_rows),
)


def table_for(path: Path, name: str = "") -> Table:
    """The table of this name or, with none, the one that the file's name has in it."""
    found = [table for table in _TABLES if (table.name == name if name else table.name in path.stem.lower())]
    if len(found) != 1:
        raise SomError(
            f"say what {path} is to hold: --table beams, tracks or scatterers; paths go to .npz or .mat"
        )
    return found[0]


def save_table(table: Table, messages: Iterable[tuple[str, Stamped]], path: Path) -> None:
    """`messages` has each one with the pole that sent it."""
    rows = (row for pole, message in messages for row in table.rows(pole, message))
    with staged(path) as partial, partial.open("w", newline="", encoding="utf-8") as stream:
        try:
            if (first := next(rows, None)) is None:
                raise SomError(f"there are no {table.name} to export")
            writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC)
            writer.writerow(first)
            writer.writerows(map(_cell, row.values()) for row in chain([first], rows))
        except IndexError:
            raise SomError(f"a message on {table.port} has lists of different lengths") from None

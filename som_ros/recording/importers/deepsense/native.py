"""The native layout: a table whose cells name one small file each."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.files import natural_order
from som_ros.core.geometry import Array
from som_ros.recording.importers.deepsense.samples import BEAMS, Sample, file_of, whole_number
from som_ros.recording.importers.summary import Summary
from som_ros.recording.importers.text import Row, read_text

IMAGE_SIZE = 960, 540
_TIME = "time_stamp[utc]"
Rows = Sequence[tuple[Path, Row]]  # Each with its table.


def read_native(rows: Rows, summary: Summary, *, raw_gps: bool) -> list[Sample]:
    """One sample for each power file. A task's shuffled table gets its passes and times from an index."""
    tellers: dict[str, list[tuple[Path, Row]]] = {}
    for table, row in rows:
        if row.cells.get("unit1_pwr"):
            tellers.setdefault(file_of(row, "unit1_pwr", table).name, []).append((table, row))
        elif "unit2_loc" in row.cells:
            summary.skipped("rows without powers", row.place)
    if not tellers:
        raise SomError("no table has a column unit1_pwr_60ghz, which names the power files")
    samples, columns = [], set()
    for name in sorted(tellers, key=lambda name: natural_order(Path(name))):
        told = tellers[name]
        gps = _first(told, "unit2_loc_cal") if not raw_gps else None
        columns.add("unit2_loc_cal" if gps else "unit2_loc")
        if not gps and not raw_gps and _first(told, "unit1_pwr") and _has_calibrated(told):
            summary.skipped("rows whose calibrated position is missing", name)
            continue
        powers, place = (
            _numbers(_first(told, "unit1_pwr"), BEAMS),
            _numbers(gps or _first(told, "unit2_loc"), 2),
        )
        if powers is None or place is None:
            summary.skipped("rows whose powers or position are missing or cut short", name)
            continue
        beside = _first(told, "unit1_pwr")
        assert beside
        station = _first(told, "unit1_loc") or beside.parents[1] / "GPS_data" / "gps_location.txt"
        samples.append(sample := Sample(powers, place, _numbers(station, 2)))
        for table, row in told:
            if row.cells.get("seq_index"):
                sample.run = whole_number(row, "seq_index")
            if row.cells.get(_TIME):
                sample.seconds = _seconds(row)
            if row.cells.get("unit1_rgb"):
                sample.image = _first(told, "unit1_rgb") or file_of(row, "unit1_rgb", table)
    if not samples:
        raise SomError(
            f"none of the {len(tellers)} power files that the tables name is there with its position"
        )
    summary.found(f"{len(samples)} rows of tables, with the positions in {min(columns)}")
    return samples


def add_boxes(samples: Sequence[Sample], rows: Rows, summary: Summary) -> None:
    """By their image's name: lists of corners in a table, or the files of YOLO labels that it names."""
    boxes: dict[str, Array] = {}
    for table, row in rows:
        if (cell := row.cells.get("unit1_bbox")) and row.cells.get("unit1_rgb"):
            name = file_of(row, "unit1_rgb", table).name
            try:
                if cell.startswith("["):
                    boxes[name] = np.array(json.loads(cell), float).reshape(-1, 4)
                elif (file := file_of(row, "unit1_bbox", table)).is_file():
                    labels = np.array(read_text(file).split(), float).reshape(-1, 5)
                    middles, halves = labels[:, 1:3] * IMAGE_SIZE, labels[:, 3:] * IMAGE_SIZE / 2
                    boxes[name] = np.hstack([middles - halves, middles + halves])
            except (ValueError, TypeError):
                raise SomError(f"{row.place}: unit1_bbox is no list of boxes, nor a file of them") from None
    named = {sample.image.name for sample in samples if sample.image}
    summary.skipped("boxes whose image belongs to no row", count=len(boxes.keys() - named))
    for sample in samples:
        sample.boxes = boxes.get(sample.image.name) if sample.image else None


def _first(told: Rows, column: str) -> Path | None:
    files = (file_of(row, column, table) for table, row in told if row.cells.get(column))
    return next((file for file in files if file.is_file()), None)


def _has_calibrated(told: Rows) -> bool:
    """Raw and calibrated positions are many metres apart, and so must not be mixed."""
    return any(
        row.cells.get("unit2_loc_cal") and file_of(row, "unit2_loc_cal", t).parent.is_dir() for t, row in told
    )


def _numbers(file: Path | None, count: int) -> Array | None:
    if file is None or not file.is_file():
        return None
    try:
        values = np.array(read_text(file).replace("\N{MINUS SIGN}", "-").split(), float)
    except ValueError as error:
        raise SomError(
            f"{file} should hold {count} numbers such as 0.25, one on each line: {error}"
        ) from None
    if len(values) > count:
        raise SomError(f"{file} holds {len(values)} numbers, not {count}")
    return values if len(values) == count else None


def _seconds(row: Row) -> float:
    found = re.fullmatch(r"\W*(\d\d?)[-:](\d\d)[-:](\d\d)-(\d{1,3})\W*", row.cells[_TIME])
    if not found:
        raise SomError(f"{row.place}: the time is {row.cells[_TIME]!r}, not one such as ['16-45-05-799']")
    return float(np.dot([int(part) for part in found.groups()], [3600, 60, 1, 0.001]))

"""The native layout: a table whose cells name one small file each."""

from __future__ import annotations

import filecmp
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.files import natural_order
from som_ros.core.geometry import Array
from som_ros.core.limits import MAX_DEEPSENSE_SWEEP_BYTES
from som_ros.importers.deepsense.index import IndexRow
from som_ros.importers.deepsense.samples import BEAMS, Sample
from som_ros.importers.summary import Summary
from som_ros.importers.text import read_text


def read_native(rows: Sequence[IndexRow], summary: Summary, *, raw_gps: bool) -> list[Sample]:
    """One sample for each power file. A task's shuffled table gets its passes and times from an index."""
    by_sweep: dict[str, list[IndexRow]] = {}
    for row in rows:
        if row.cells.get("unit1_pwr"):
            by_sweep.setdefault(row.file("unit1_pwr").name, []).append(row)
        elif "unit2_loc" in row.cells:
            summary.skipped("rows without powers", row.place)
    if not by_sweep:
        raise SomError("no table has a column unit1_pwr_60ghz, which names the power files")
    samples, columns, placed = [], set(), []
    for name in sorted(by_sweep, key=lambda name: natural_order(Path(name))):
        # A row of one step has the position at the sweep, which a window may lack.
        same = sorted(by_sweep[name], key=lambda row: len(row.columns.get("unit2_loc", ())))
        column = "unit2_loc_cal" if not raw_gps and _has_calibrated(same) else "unit2_loc"
        if column == "unit2_loc_cal" and not _first(same, column):
            summary.skipped("rows whose calibrated position is missing", name)
        elif sample := _read_sample(same, column, summary):
            samples.append(sample)
            placed.append(next(row for row in same if _first([row], column)))
            columns.add(placed[-1].columns[column][-1])
        else:
            summary.skipped("rows whose powers or position are missing or cut short", name)
    if not samples:
        raise SomError(
            f"none of the {len(by_sweep)} power files that the tables name is there with its position"
        )
    summary.found(f"{len(samples)} rows of tables, with the positions in {' and '.join(sorted(columns))}")
    _report_old_positions(placed, summary)
    return samples


def _read_sample(same: Sequence[IndexRow], column: str, summary: Summary) -> Sample | None:
    """From all the rows that name one power file."""
    sweep = _sweep_file(same)
    powers, place = _numbers(sweep, BEAMS), _numbers(_first(same, column), 2)
    if sweep is None or powers is None or place is None:
        return None
    station = _first(same, "unit1_loc") or sweep.parent.parent / "GPS_data" / "gps_location.txt"
    sample = Sample(powers, place, _frame_of(sweep), _numbers(station, 2))
    for row in same:
        if row.cells.get("seq_index"):
            sample.run = row.whole_number("seq_index")
        if row.seconds is not None:
            sample.seconds = row.seconds
        if row.cells.get("unit1_rgb"):
            sample.image = _first(same, "unit1_rgb") or row.file("unit1_rgb")
    labels = {row.cells.get("unit1_beam_index", "").removesuffix(".0") for row in same}
    if labels - {"", str(np.argmax(powers) + 1)}:
        summary.skipped("beam labels that are not their sweep's strongest beam", sweep.name)
    return sample


def _sweep_file(same: Sequence[IndexRow]) -> Path | None:
    files = list(dict.fromkeys(_existing(same, "unit1_pwr")))
    for other in files[1:]:
        if not filecmp.cmp(files[0], other, shallow=False):
            raise SomError(
                f"{files[0]} and {other} are two sweeps of one name; convert each recording by itself"
            )
    return files[0] if files else None


def _report_old_positions(rows: Sequence[IndexRow], summary: Summary) -> None:
    """The 2022 challenge gives positions only for the first two of the five steps that end in the sweep."""
    windows = [row for row in rows if row.cells.get("unit2_loc") and len(row.columns["unit2_loc"]) > 1]
    if not windows:
        return
    *older, newest = windows[0].columns["unit2_loc"]
    frames = [(_frame_of(row.file("unit1_pwr")), _frame_of(row.file("unit2_loc"))) for row in windows]
    ages = [sweep - fix for sweep, fix in frames if sweep is not None and fix is not None]
    if ages and not np.median(ages):
        summary.assumed(f"the position in {newest}, since {', '.join(older)} is older than the sweep")
    else:
        age = f", the latter by {np.median(ages):g} frames" if ages else ""
        summary.assumed(
            f"that {newest} is the position at the sweep, though {', '.join(older)} and {newest} are older "
            f"than the sweep{age}; the scenario's own index has positions of the same time"
        )


def _frame_of(file: Path) -> int | None:
    found = re.fullmatch(r"\D*(\d{1,9})", file.stem)
    return int(found[1]) if found else None


def _existing(same: Sequence[IndexRow], column: str) -> Iterator[Path]:
    return filter(Path.is_file, (row.file(column) for row in same if row.cells.get(column)))


def _first(same: Sequence[IndexRow], column: str) -> Path | None:
    return next(_existing(same, column), None)


def _has_calibrated(same: Sequence[IndexRow]) -> bool:
    """Raw and calibrated positions are many metres apart, and so must not be mixed."""
    return any(row.cells.get("unit2_loc_cal") and row.file("unit2_loc_cal").parent.is_dir() for row in same)


def _numbers(file: Path | None, count: int) -> Array | None:
    if file is None or not file.is_file():
        return None
    try:
        values = np.array(
            read_text(file, MAX_DEEPSENSE_SWEEP_BYTES).replace("\N{MINUS SIGN}", "-").split(), float
        )
    except ValueError as error:
        raise SomError(
            f"{file} should hold {count} numbers such as 0.25, one on each line: {error}"
        ) from None
    if len(values) > count:
        raise SomError(f"{file} holds {len(values)} numbers, not {count}")
    return values if len(values) == count else None

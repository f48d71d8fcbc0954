"""The layout in which each field of a scenario is one .npy file."""

from __future__ import annotations

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.limits import MAX_DEEPSENSE_ARRAY_BYTES, MAX_DEEPSENSE_ROWS, check_count
from som_ros.importers.array_files import map_array
from som_ros.importers.deepsense.index import IndexRow
from som_ros.importers.deepsense.samples import BEAMS, Sample
from som_ros.importers.summary import Summary

_SURE = 8  # So many equal best beams in a row are no accident.


def field_of(file: Path) -> str:
    found = re.fullmatch(r"scenario\d+_(.+?)(_\d+-\d+)?", file.stem.lower())
    return found[1] if found else ""


def read_arrays(files: Sequence[Path], summary: Summary, *, raw_gps: bool) -> list[Sample]:
    fields = [field_of(file) for file in files]
    spans: set[str] = set()  # Such as _1-2300.

    def load(field: str, columns: int, rows: int | None = None) -> Array:
        if fields.count(field) != 1:
            raise SomError(f"{files[0].parent} has {fields.count(field)} .npy files of {field}, not one")
        file = files[fields.index(field)]
        values = map_array(file, MAX_DEEPSENSE_ARRAY_BYTES)
        if "_loc" in field and values.dtype.itemsize < 8:
            raise SomError(f"{file} holds degrees as {values.dtype}, which rounds them by up to a metre")
        spans.add(file.stem.lower().partition(field)[2])
        if len(spans - {""}) > 1:
            raise SomError(f"{file} is of other rows than the scenario's other arrays, by its name")
        values = values.reshape(-1, 1) if values.ndim < 2 else values
        if values.shape != (len(values) if rows is None else rows, columns):
            raise SomError(f"{file} has the shape {values.shape}, not ({rows or 'rows'}, {columns})")
        check_count(len(values), MAX_DEEPSENSE_ROWS, f"rows in {file}")
        return np.array(values, float)

    gps = "unit2_loc_cal" if "unit2_loc_cal" in fields and not raw_gps else "unit2_loc"
    powers = load("unit1_pwr_60ghz", BEAMS)[:, ::-1]
    samples = [
        Sample(*row) for row in zip(powers, load(gps, 2, len(powers)), range(len(powers)), strict=True)
    ]
    if "unit1_loc" in fields:
        for sample, station in zip(samples, load("unit1_loc", 2, len(powers)), strict=True):
            sample.station = station
    if "seq_index" in fields:
        for sample, (run,) in zip(samples, load("seq_index", 1, len(powers)), strict=True):
            sample.run = int(run) if np.isfinite(run) else None
    summary.found(f"{len(samples)} rows of arrays, with the positions in {gps}")
    summary.assumed("that the arrays' beams are in the reverse of the native order; the ids are native")
    return samples


def name_images(samples: Sequence[Sample], index: Sequence[IndexRow]) -> None:
    """The arrays have no row numbers, and rows that the index lacks. Their best beams line the two up."""
    wanted = {"unit1_beam_index", "unit1_rgb", "seq_index"}
    numbered = {row.whole_number("index"): row for row in index if wanted <= row.cells.keys()}
    rows = [numbered[number] for number in sorted(numbered)]
    theirs = [row.whole_number("unit1_beam_index") for row in rows]
    ours = [int(np.argmax(sample.powers)) + 1 for sample in samples]
    for first, other, size in SequenceMatcher(None, ours, theirs, autojunk=False).get_matching_blocks():
        for step in range(size if size >= _SURE else 0):
            samples[first + step].image = rows[other + step].file("unit1_rgb")

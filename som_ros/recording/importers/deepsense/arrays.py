"""The layout in which each field of a scenario is one .npy file."""

from __future__ import annotations

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.recording.importers.deepsense.samples import BEAMS, Sample, file_of, whole_number
from som_ros.recording.importers.summary import Summary
from som_ros.recording.importers.text import Row

_SURE = 8  # So many equal best beams in a row are no accident.


def field_of(file: Path) -> str:
    found = re.fullmatch(r"scenario\d+_(.+?)(_\d+-\d+)?", file.stem.lower())
    return found[1] if found else ""


def read_arrays(files: Sequence[Path], summary: Summary, *, raw_gps: bool) -> list[Sample]:
    fields = [field_of(file) for file in files]

    def load(field: str, columns: int, rows: int | None = None) -> Array:
        if fields.count(field) != 1:
            raise SomError(f"{files[0].parent} has {fields.count(field)} .npy files of {field}, not one")
        file = files[fields.index(field)]
        try:
            values = np.load(file, allow_pickle=False).astype(float)
        except (ValueError, EOFError) as error:
            raise SomError(f"{file} is not a whole array of numbers: {error}") from None
        values = values.reshape(-1, 1) if values.ndim < 2 else values
        if values.shape != (rows or len(values), columns):
            raise SomError(f"{file} has the shape {values.shape}, not ({rows or 'rows'}, {columns})")
        return np.asarray(values)

    gps = "unit2_loc_cal" if "unit2_loc_cal" in fields and not raw_gps else "unit2_loc"
    powers = load("unit1_pwr_60ghz", BEAMS)[:, ::-1]
    samples = [Sample(*row) for row in zip(powers, load(gps, 2, len(powers)), strict=True)]
    if "unit1_loc" in fields:
        for sample, station in zip(samples, load("unit1_loc", 2, len(powers)), strict=True):
            sample.station = station
    if "seq_index" in fields:
        for sample, (run,) in zip(samples, load("seq_index", 1, len(powers)), strict=True):
            sample.run = int(run) if np.isfinite(run) else None
    summary.found(f"{len(samples)} rows of arrays, with the positions in {gps}")
    summary.assumed("that the arrays' beams are in the reverse of the native order; the ids are native")
    return samples


def name_images(samples: Sequence[Sample], index: Sequence[tuple[Path, Row]]) -> None:
    """The arrays have no row numbers, and rows that the index lacks. Their best beams line the two up."""
    wanted = {"unit1_beam_index", "unit1_rgb", "seq_index"}
    rows = sorted({whole_number(r, "index"): (t, r) for t, r in index if wanted <= r.cells.keys()}.items())
    theirs = [whole_number(row, "unit1_beam_index") for _, (_, row) in rows]
    ours = [int(np.argmax(sample.powers)) + 1 for sample in samples]
    for first, other, size in SequenceMatcher(None, ours, theirs, autojunk=False).get_matching_blocks():
        for step in range(size if size >= _SURE else 0):
            table, row = rows[other + step][1]
            samples[first + step].image = file_of(row, "unit1_rgb", table)

"""Finding one scenario's rows in a download: a folder, a table, an array or a .zip."""

from __future__ import annotations

import shutil
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

from som_ros.core.errors import SomError
from som_ros.core.files import natural_order
from som_ros.core.limits import MAX_ZIP_RATIO
from som_ros.importers import pictures
from som_ros.importers.deepsense.arrays import field_of, name_images, read_arrays
from som_ros.importers.deepsense.boxes import add_boxes
from som_ros.importers.deepsense.index import read_index, scenario_of, unused_columns
from som_ros.importers.deepsense.native import read_native
from som_ros.importers.deepsense.samples import Sample
from som_ros.importers.summary import Summary

_SMALL = 16 << 20  # bytes, which any archive may unpack to
_UNPACKED = (".csv", ".txt", *pictures.SUFFIXES)


def read_download(
    source: Path,
    scratch: Path,
    wanted: int | None,
    more_tables: Sequence[Path],
    summary: Summary,
    *,
    raw_gps: bool,
    timed: bool,
) -> tuple[int | None, list[Sample]]:
    """The scenario's number and samples. Archives are unpacked under `scratch`. Times are read if `timed`."""
    arrays = [file for file in _files_under(source, ".npy") if field_of(file)]
    if arrays and source.is_file():  # One array stands for its scenario's.
        beside = _files_under(source.parent, ".npy")
        arrays = [file for file in beside if field_of(file) and scenario_of(file) == scenario_of(source)]
    tables = _files_under(source, ".csv")
    for index, archive in enumerate([] if arrays else _files_under(source, ".zip")):
        _unpack(archive, folder := scratch / str(index) / archive.stem)
        tables += _files_under(folder, ".csv")
    if not (arrays or tables):
        raise SomError(f"{source} holds no DeepSense table (.csv) or arrays (scenarioN_*.npy)")
    if arrays:
        wanted = _choose(source, {scenario_of(file) for file in arrays}, wanted)
    own = [table for table in tables if not wanted or scenario_of(table) in (None, wanted)]
    tables = own if own or arrays else tables  # Then only their rows can still be of that scenario.
    rows = [row for table in tables for row in read_index(table, summary, timed=timed)]
    scenario = wanted if arrays else _choose(source, {row.scenario for row in rows}, wanted)
    for table in dict.fromkeys(file for place in more_tables for file in _files_under(place, ".csv")):
        if table not in tables and scenario_of(table) in (None, scenario):
            rows += read_index(table, summary, timed=timed)
    rows = [row for row in rows if row.scenario in (None, scenario)]
    if arrays:
        samples = read_arrays([f for f in arrays if scenario_of(f) == scenario], summary, raw_gps=raw_gps)
        if any(row.cells.get("unit1_bbox") for row in rows):
            name_images(samples, rows)
        count = sum(row.seconds is not None for row in rows)
        summary.skipped("times in tables, since arrays are taken at --rate", count=count)
    else:
        samples = read_native(rows, summary, raw_gps=raw_gps)
    for sensor in "lidar", "radar":
        count = sum(bool(row.cells.get(f"unit1_{sensor}")) for row in rows)
        summary.skipped(f"{sensor} files, which the beam predictor does not take", count=count)
    unused = unused_columns(rows)
    summary.skipped("columns that no stage takes", ", ".join(unused), len(unused))
    add_boxes(samples, rows, summary)
    return scenario, samples


def _choose(source: Path, found: set[int | None], wanted: int | None) -> int | None:
    known = sorted(filter(None, found))
    if (known and wanted not in known) if wanted else len(known) > 1:
        raise SomError(f"{source} has scenarios {', '.join(map(str, known))}: choose one with --scenario")
    return wanted or next(iter(known), None)


def _files_under(source: Path, suffix: str) -> list[Path]:
    if not source.exists():
        raise SomError(f"{source}: no such file or folder")
    found = source.rglob("*") if source.is_dir() else [source]
    files = (f for f in found if f.suffix.lower() == suffix and not f.name.startswith(".") and f.is_file())
    return sorted((file.absolute() for file in files), key=natural_order)


def _unpack(archive: Path, folder: Path) -> None:
    """Tables, text and images. `zipfile` writes no more than the sizes that are checked here."""
    folder.mkdir(parents=True)
    try:
        with zipfile.ZipFile(archive) as opened:
            members = [info for info in opened.infolist() if info.filename.lower().endswith(_UNPACKED)]
            size = sum(info.file_size for info in members)
            if size > max(MAX_ZIP_RATIO * archive.stat().st_size, _SMALL):
                raise SomError(
                    f"{archive} unpacks to {size} bytes, over the limit of {MAX_ZIP_RATIO} times its size; "
                    "unpack it yourself if you trust it"
                )
            if size > shutil.disk_usage(folder).free:
                raise SomError(
                    f"{archive} unpacks to {size} bytes, too many for the temporary folder; set TMPDIR"
                )
            # zipfile unpacks a whole block of the other methods at once, whatever size is stated.
            if any(info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for info in members):
                raise SomError(f"{archive} is packed with a method other than deflate; unpack it first")
            opened.extractall(folder, members)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise SomError(f"{archive} is damaged, cut short or locked: {error}") from None

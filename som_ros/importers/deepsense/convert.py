"""One DeepSense 6G scenario as a roadside unit's bag: positions and boxes in, sweeps as truth."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.files import refuse_existing
from som_ros.core.geodesy import WGS84, east_north
from som_ros.core.geometry import Array
from som_ros.core.messages import BeamReport, CameraFeatures, VehiclePosition
from som_ros.core.progress import progress
from som_ros.core.settings import validate
from som_ros.core.site import BUNDLED, Origin, Site
from som_ros.frontends.camera import box_angles
from som_ros.importers.deepsense.download import read_download
from som_ros.importers.deepsense.samples import BEAMS, IMAGE_SIZE, Sample
from som_ros.importers.pictures import copy_picture, pinhole
from som_ros.importers.summary import Summary
from som_ros.radio.metrics import decibels
from som_ros.recording.bag import BagWriter, write_bag

_CODEBOOK = "beams.csv"
_START, _PAUSE = 1000.0, 3.0  # s
_RATE = 10.0  # Hz, at which DeepSense sweeps
_MAX_GAP = 3600.0  # s between two rows of a pass. A longer one is a clock that stepped back.
_NEW_PASS = 5.0  # m between two rows
_STATION_SPREAD = 10.0  # m by which the fixes of a unit that stands still may differ
_GUESSED = {"position_accuracy": 1.0, "rpy_accuracy": 0.2}  # m and rad: the data set states no mounts
_HEIGHT, _HALF_SECTOR, _FIELD_OF_VIEW = 1.5, 45.0, 110.0  # m, and degrees


@dataclass(frozen=True)
class Options:
    scenario: int | None = None
    tables: Sequence[Path] = ()  # Further places to look for an index and for boxes.
    rate: float | None = None
    raw_gps: bool = False
    detector: str | None = None


def convert_deepsense(source: Path, output: Path, options: Options) -> Summary:
    refuse_existing(output)
    summary = Summary()
    with tempfile.TemporaryDirectory() as folder:
        scenario, samples = read_download(
            source,
            Path(folder),
            options.scenario,
            options.tables,
            summary,
            raw_gps=options.raw_gps,
            timed=not options.rate,
        )
        usable = _usable(source, samples, summary)
        origin = _origin(source, usable)
        places = np.array([east_north(origin, *sample.place) for sample in usable])
        passes = _passes(usable, places, summary)
        times = _times(usable, passes, options.rate, summary)
        slot = (
            float(np.median(np.diff(times)[np.diff(passes) == 0])) if len(set(passes)) < len(passes) else 0.1
        )
        with write_bag(output, _site(scenario, origin, places, slot, options, summary)) as bag:
            angles = np.linspace(_HALF_SECTOR, -_HALF_SECTOR, BEAMS)
            lines = ["id,angle_deg", *(f"{beam},{angle:.3f}" for beam, angle in enumerate(angles, 1))]
            (bag.folder / _CODEBOOK).write_text("\n".join(lines) + "\n", "utf-8")
            for sample, number, time in zip(progress(usable, "converting"), passes, times, strict=True):
                _write(bag, sample, f"pass{number + 1}", round(time * 1e6) * 1000, summary)
    boxed = sum(sample.boxes is not None for sample in usable)
    summary.found(f"{len(usable)} sweeps in {len(set(passes))} passes, {boxed} of them with boxes")
    return summary


def _usable(source: Path, samples: Sequence[Sample], summary: Summary) -> list[Sample]:
    swept = [sample for sample in samples if ((sample.powers > 0) & (sample.powers < np.inf)).all()]
    usable = [sample for sample in swept if _is_fix(sample.place)]
    summary.skipped("rows whose powers or position are no numbers", count=len(samples) - len(usable))
    if len(swept) < 2:
        raise SomError(
            f"{source} has fewer than two rows of powers that are positive; they must not be in dB"
        )
    if len(usable) < 2:
        raise SomError(f"{source} has fewer than two rows with a latitude and then a longitude, in degrees")
    return usable


def _origin(source: Path, samples: Sequence[Sample]) -> Origin:
    stations = [s.station for s in samples if s.station is not None and _is_fix(s.station)]
    if not stations:
        raise SomError(f"{source} has no unit1_loc, the roadside unit's position")
    latitude, longitude = np.median(stations, axis=0)
    origin = Origin(latitude=latitude, longitude=longitude)
    spread = max(np.linalg.norm(east_north(origin, *station)) for station in np.unique(stations, axis=0))
    if spread > _STATION_SPREAD:
        raise SomError(
            f"{source}: unit1_loc strays by {spread:.0f} m: the unit moves, or the rows are of several sites"
        )
    return origin


def _is_fix(place: Array) -> bool:
    return bool((np.abs(place) <= [90, 180]).all() and place.any())


def _passes(samples: Sequence[Sample], places: Array, summary: Summary) -> Array:
    """Counted from 0. Where no table gives the pass, a jump in position starts one."""
    starts = np.linalg.norm(np.diff(places, axis=0), axis=1) > _NEW_PASS
    runs = [sample.run for sample in samples]
    for index, (before, after) in enumerate(pairwise(runs)):
        if before is not None or after is not None:
            starts[index] = before != after
    if None in runs:
        summary.assumed(
            f"for {runs.count(None)} rows without seq_index, that a jump of {_NEW_PASS:g} m starts a pass; "
            "--tables adds an index"
        )
    return np.append(0, np.cumsum(starts))


def _times(samples: Sequence[Sample], passes: Array, rate: float | None, summary: Summary) -> Array:
    """In s. The tables have the time of day alone, so passes follow each other after a pause."""
    steps = np.diff([np.nan if s.seconds is None or rate else s.seconds for s in samples]) % 86400
    within, is_known = np.diff(passes) == 0, (steps > 0) & (steps < _MAX_GAP)
    if unknown := (within & ~is_known).sum():
        summary.assumed(
            f"{rate or _RATE:g} Hz for {unknown} rows" + ("" if rate else " without a usable time")
        )
    # Sweeps that are missing or were skipped leave their gap.
    counted = np.diff([np.nan if s.frame is None else s.frame for s in samples]) / (rate or _RATE)
    counted = np.where((counted > 0) & (counted < _MAX_GAP), counted, 1 / (rate or _RATE))
    steps = np.where(is_known, steps, counted)
    return np.asarray(_START + np.append(0, np.cumsum(np.where(within, steps, _PAUSE))))


def _site(
    scenario: int | None, origin: Origin, places: Array, slot: float, options: Options, summary: Summary
) -> Site:
    centre = places.mean(axis=0)
    across = np.linalg.svd(places - centre, full_matrices=False)[2][1]
    facing = across * np.sign(across @ centre)
    mount: dict[str, Any] = {
        "position": (0, 0, _HEIGHT),
        "rpy": (0, 0, round(float(np.arctan2(facing[1], facing[0])), 4)),
    }
    mount |= _GUESSED
    rsu: dict[str, Any] = {
        "slot": round(min(slot, 1.0), 3),
        "horizon": 0.0,
        "beam_array": mount | {"antennas": 16, "carrier": 60e9, "beams": BEAMS, "codebook": _CODEBOOK},
    }
    if options.detector:
        detector = options.detector if options.detector == BUNDLED else str(Path(options.detector).absolute())
        rsu |= {"camera": mount, "detector": detector}
    summary.assumed(
        f"an array {_HEIGHT:g} m up that faces the road, with beam 1 at {_HALF_SECTOR:g} degrees to the left "
        f"and beam {BEAMS} as far to the right; `som train beam` learns the real ones"
    )
    summary.assumed("a horizon of 0: each sweep is predicted from the position of its own row")
    name = f"deepsense-{scenario}" if scenario else "deepsense"
    values = {
        "format_version": 1,
        "name": f"{name}-raw-gps" if options.raw_gps else name,
        "origin": origin,
        "source": {"kind": "measured", "description": f"DeepSense 6G, scenario {scenario or 'unknown'}"},
        "rsu": rsu,
    }
    return validate(Site, values, "the site")


def _write(bag: BagWriter, sample: Sample, name: str, stamp_ns: int, summary: Summary) -> None:
    size = None
    if sample.image and sample.image.parent.is_dir():
        size = copy_picture(bag, topics.IMAGE, stamp_ns, "camera", sample.image, summary)
    elif sample.image:
        summary.skipped("images whose folder is not there", sample.image.name)
    info = pinhole(stamp_ns, "camera", *(size or IMAGE_SIZE), np.radians(_FIELD_OF_VIEW))
    if size or sample.boxes is not None:
        summary.assumed(f"a camera of {info.width} x {info.height} pixels and {_FIELD_OF_VIEW:g} degrees")
    if size:
        bag.write(topics.CAMERA_INFO, stamp_ns - 1, info)
    if sample.boxes is not None:
        boxes = sample.boxes * ([info.width, info.height] * 2 if sample.are_boxes_shares else 1)
        seen = CameraFeatures(
            stamp_ns=stamp_ns,
            frame="camera",
            width=info.width,
            height=info.height,
            intrinsics=info.intrinsics,
            boxes=boxes,
            scores=np.ones(len(boxes)),
            angles=box_angles(boxes, info),
        )
        bag.write(topics.CAMERA_FEATURES, stamp_ns, seen)
    latitude, longitude = sample.place
    fix = VehiclePosition(
        stamp_ns=stamp_ns, frame=WGS84, vehicle_id=name, latitude=latitude, longitude=longitude
    )
    bag.write(topics.POSITION, stamp_ns, fix)
    beams = np.arange(1, BEAMS + 1)
    sweep = BeamReport(stamp_ns=stamp_ns, vehicle_id=name, beams=beams, powers_db=decibels(sample.powers))
    bag.write(topics.TRUTH_SWEEPS, stamp_ns, sweep)

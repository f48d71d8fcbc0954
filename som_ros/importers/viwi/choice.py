"""One station and one camera out of a download, as a bag has one of each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.importers.summary import Summary
from som_ros.importers.viwi.calibration import calibrate
from som_ros.importers.viwi.files import RAW, Frames, is_wireless, walk
from som_ros.importers.viwi.options import ViwiOptions
from som_ros.importers.viwi.radio import Radio
from som_ros.importers.viwi.raw import Parameters, RawRadio, read_parameters

SAME_POLE = 15.0  # m
_SECTOR = np.radians(50)


class Choice(NamedTuple):
    radio: Radio | None
    bs: int
    camera: int | None  # Where each station has its own.
    is_guess: bool = False  # Whether the files leave it open that the radio is this station's.
    carrier: float | None = None  # Hz, of the millimetre-wave band, if the files state it


def choose_radio(
    cameras: Mapping[int, Frames], files: Sequence[Path], options: ViwiOptions, summary: Summary
) -> Choice:
    """The raw paths if there are any, or else the generator's channels, or else beam energies."""
    if options.wireless:
        given = options.wireless
        others = set(files)
        files = [file for file in walk(given) if is_wireless(file)] if not given.is_file() else [given]
        if not files:
            raise SomError(f"{given} holds neither raw DoD and CIR files nor wireless_dataset.mat")
        others = {file.resolve() for file in others} - {file.resolve() for file in files}
        summary.skipped("wireless files outside --wireless", count=len(others))
    raw = [file for file in files if RAW.fullmatch(file.name)]
    generated = [file for file in files if file not in raw]
    params = [file for file in raw if file.name.lower().endswith(".params.mat")]
    stated = [read_parameters(file, summary) for file in params] or [Parameters()]
    if any(file.name.lower().endswith((".dod.mat", ".cir.mat")) for file in raw):
        choice, used = _from_raw(cameras, raw, stated[0], options, summary)
    elif len({parameters.carrier_freq for parameters in stated}) > 1:
        raise SomError(f"{' and '.join(map(str, params))} differ in carrier; give the folder of one scenario")
    elif generated:
        choice, used = _from_generator(cameras, generated, options, summary), generated
    else:
        choice, used = _from_samples(cameras, options, summary), []
    for file in files:
        if file not in (*used, *params):
            summary.skipped("wireless files that are not needed", file.name)
    return choice._replace(carrier=stated[0].carrier_freq)


def choose_camera(cameras: Mapping[int, Frames], station: Array, options: ViwiOptions) -> int:
    """The camera with the most frames in the sector that the station serves."""

    def served(number: int) -> tuple[int, float]:
        offsets = np.array([(*place, 0) for place in cameras[number].images]) - station
        sines = np.abs(offsets[:, 0]) / np.linalg.norm(offsets, axis=1)
        return int((sines < np.sin(_SECTOR)).sum()), -float(np.median(sines))

    def misplacement(number: int) -> tuple[bool, float]:
        try:
            pose = calibrate(cameras[number], options, Summary()).view.pose
        except SomError:  # If it is chosen all the same, it fails again and says why.
            return True, np.inf
        return bool(np.linalg.norm(pose.position - station) > SAME_POLE), abs(np.cos(pose.yaw))

    best = max(cameras, key=served)
    # Distributed cameras have frames of the same places. Only their poses tell which is the station's.
    rivals = [n for n, frames in cameras.items() if frames.images.keys() & cameras[best].images.keys()]
    return best if len(rivals) == 1 or options.camera_pose else min(rivals, key=misplacement)


def _station(stations: Sequence[int], cameras: Mapping[int, Frames], options: ViwiOptions) -> int:
    if options.bs is None:
        if options.camera and options.camera in stations:
            return options.camera
        return max(stations, key=lambda number: len(cameras[number].images) if number in cameras else 0)
    if options.bs not in stations:
        raise SomError(f"there is no station {options.bs}: choose --bs from {', '.join(map(str, stations))}")
    return options.bs


def _from_raw(
    cameras: Mapping[int, Frames],
    files: Sequence[Path],
    stated: Parameters,
    options: ViwiOptions,
    summary: Summary,
) -> tuple[Choice, list[Path]]:
    matches = {file: match for file in files if (match := RAW.fullmatch(file.name))}
    parts = {file.name[match.end("scenario") :].lower(): file for file, match in matches.items()}
    scenarios = {match["scenario"] for match in matches.values()}
    if len(scenarios) > 1 or len(parts) < len(files):
        found = sorted({str(file.parent / match["scenario"]) for file, match in matches.items()})
        raise SomError(f"there is ray tracing of {' and '.join(found)}; choose one with --wireless")
    stations = sorted({int(match["bs"]) for match in matches.values() if match["bs"]})
    bs = _station(stations, cameras, options)
    endings = ".Loc.mat", f".{bs}.DoD.mat", f".{bs}.CIR.mat"
    if missing := [ending for ending in endings if ending.lower() not in parts]:
        raise SomError(f"{files[0].parent / scenarios.pop()}{missing[0]} is missing")
    loc, dod, cir = (parts[ending.lower()] for ending in endings)
    radio = RawRadio(loc, dod, cir, stated.transmit_power, summary)
    return Choice(radio, bs, bs if max(*stations, stated.num_bs) > 1 else None), [loc, dod, cir]


def _from_generator(
    cameras: Mapping[int, Frames], files: Sequence[Path], options: ViwiOptions, summary: Summary
) -> Choice:
    from som_ros.importers.viwi.generated import GeneratedRadio, count_stations  # Needs h5py.

    if len(files) > 1:
        raise SomError(f"there are {files[0]} and {files[1]}; choose one with --wireless")
    count = count_stations(files[0])
    if count == 1:  # The file lists the active stations without their numbers.
        bs = _station(sorted({1, *cameras}), cameras, options) if options.bs else 1
        return Choice(GeneratedRadio(files[0], 0, summary), bs, bs if bs > 1 else None, is_guess=bs > 1)
    stations = list(cameras) if len(cameras) == count else list(range(1, count + 1))
    bs = _station(stations, cameras, options)
    summary.skipped(f"other stations in {files[0].name}", count=count - 1)
    return Choice(
        GeneratedRadio(files[0], stations.index(bs), summary), bs, bs, is_guess=len(cameras) > count
    )


def _from_samples(cameras: Mapping[int, Frames], options: ViwiOptions, summary: Summary) -> Choice:
    if stations := [number for number, frames in cameras.items() if frames.energies]:
        from som_ros.importers.viwi.energies import EnergyRadio  # Needs h5py.

        # The authors' station 1 goes with their camera 2, so a lone station has any number.
        bs = stations[0] if len(stations) == 1 and options.bs == 1 else _station(stations, cameras, options)
        return Choice(EnergyRadio(cameras[bs].energies, summary), bs, bs)
    if options.station is None:
        raise SomError(
            "found no wireless data (<scenario>.<bs>.DoD.mat, wireless_dataset.mat or *_sub6.mat): "
            "name it with --wireless, or give --station X,Y,Z for a bag without CSI"
        )
    summary.found("no wireless data, so the bag has no CSI")
    return Choice(None, options.bs or 1, options.bs)

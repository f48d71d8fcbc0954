"""A project's .setup, the files that it names, and the results of one of its study areas."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.files import natural_order
from som_ros.core.geodesy import east_north
from som_ros.core.geometry import Array
from som_ros.core.settings import validate
from som_ros.core.site import Origin
from som_ros.importers.insite.keywords import Block, read_blocks
from som_ros.importers.insite.p2m import result_name
from som_ros.importers.summary import Summary

PATH_KINDS = "paths", "cir", "toa"  # The outputs that list paths, the fullest first.
_NAME = result_name("[a-z]+")
_DEGREE = 111e3  # m of latitude
_FARTHEST_ORIGIN = 1e5  # m. A feature that was imported without a place on the globe is much further off.


@dataclass(frozen=True, eq=False)
class Results:
    """What was traced from one transmitter to one set of receivers."""

    transmitters: Block
    point: int  # The transmitter's number in its set, from 1.
    receivers: Block
    files: dict[str, Path]  # By kind of output.

    @property
    def listing(self) -> Path:
        return next(self.files[kind] for kind in PATH_KINDS if kind in self.files)


class Study:
    """`source` is a project's folder, its .setup, or the folder of one of its study areas."""

    def __init__(self, source: Path, summary: Summary) -> None:
        source.stat()
        self._summary = summary
        self.path, folders = _project(source)
        self.setup = read_blocks(self.path).need("project")
        globals_ = self.setup.each("globals")
        self.origin = _origin(globals_[0]) if globals_ else Origin(latitude=0, longitude=0)
        active = {area.name for area in self.setup.each("studyarea") if area.is_active}
        self.folder, *others = sorted(folders, key=lambda f: (f.name not in active, natural_order(f)))
        for other in others:
            summary.skipped("other study areas, which are converted by naming their folders", other)
        self.results = self._results(folders[self.folder])

    def named_file(self, block: Block) -> Path:
        """The file that a block names. Windows ignores case, and the path may be another machine's."""
        name = PureWindowsPath(block.values.get("filename", "").strip('"'))
        folder = self.path.parent
        places = [folder / name.parent.as_posix(), folder]
        # In a project that was copied, a whole path may still lead to the original.
        for place in reversed(places) if name.anchor else places:
            entries = sorted(place.iterdir()) if place.is_dir() else []
            found = [
                entry for entry in entries if entry.name.lower() == name.name.lower() and entry.is_file()
            ]
            if found:
                return next((entry for entry in found if entry.name == name.name), found[0])
        raise block.error(f"needs {name.name or 'a filename'}, which is not in {folder}")

    def offset(self, reference: Block) -> Array:
        """(3,): where the origin that a feature or a set is measured from lies in the project's frame."""
        if "cartesian" not in reference.values:
            raise reference.error("is not cartesian; have InSite save its coordinates in metres")
        own = _origin(reference)
        degrees = math.hypot(own.latitude - self.origin.latitude, own.longitude - self.origin.longitude)
        if degrees * _DEGREE > _FARTHEST_ORIGIN:
            self._summary.assumed(f"the project's origin for {reference.path.name}, whose own is far away")
            return np.zeros(3)
        return np.append(east_north(self.origin, own.latitude, own.longitude), 0.0)

    def _results(self, files: list[Path]) -> list[Results]:
        txrx = self.named_file(self.setup.need("txrx_sets"))
        sets = {block.number("project_id"): block for block in read_blocks(txrx).blocks}
        grouped: dict[tuple[int, ...], dict[str, Path]] = defaultdict(dict)
        for file in files:
            name = _NAME.fullmatch(file.name)
            assert name
            grouped[tuple(map(int, name.group("set", "point", "receivers")))][name["kind"].lower()] = file
        found = []
        for (transmitters, point, receivers), kinds in sorted(grouped.items()):
            if not kinds.keys() & PATH_KINDS:
                self._summary.skipped("results that list no paths", min(kinds.values()).name)
            elif {transmitters, receivers} <= sets.keys():
                found.append(Results(sets[transmitters], point, sets[receivers], kinds))
            else:
                self._summary.skipped(f"results of sets that {txrx.name} lacks", min(kinds.values()).name)
        if not found:
            raise SomError(f"{txrx} has none of the sets that the results in {self.folder} are for")
        active = [r for r in found if r.transmitters.is_active and r.receivers.is_active] or found
        for results in found:
            self._summary.skipped("results of inactive sets", results.listing.name, results not in active)
        return active


def _origin(block: Block) -> Origin:
    degrees = {key: block.number(key, 0.0) for key in ("latitude", "longitude")}
    degrees["longitude"] -= 360 * round(degrees["longitude"] / 360)
    return validate(Origin, degrees, f"{block.path}, line {block.line}")


def _project(source: Path) -> tuple[Path, dict[Path, list[Path]]]:
    """The .setup, and its results by their study area's folder."""
    if source.is_dir():
        setups, searched = _setups(source) or _setups(source.resolve().parent), source
    elif source.suffix.lower() == ".setup":
        setups, searched = [source], source.parent
    else:
        raise SomError(f"{source} is neither a project's folder nor its .setup file")
    if not setups:
        deeper = next((file.parent for file in sorted(source.glob("*/*.setup"))), None)
        raise SomError(f"{source} holds no .setup file" + (f"; try {deeper}" if deeper else ""))
    by_project: dict[str, dict[Path, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for file in sorted([*searched.glob("*"), *searched.glob("*/*")]):
        if (name := _NAME.fullmatch(file.name)) and not file.name.startswith("."):
            by_project[name["project"].lower()][file.parent].append(file)
    studies = {
        project: found
        for project, folders in by_project.items()
        if (found := {folder: files for folder, files in folders.items() if any(map(_lists_paths, files))})
    }
    if not studies:
        raise SomError(
            f"{searched} holds no paths, cir or toa results, such as study/model.paths.t001_01.r002.p2m; "
            "request propagation paths in InSite"
        )
    own = [(setup, studies[setup.stem.lower()]) for setup in setups if setup.stem.lower() in studies]
    if len(own) == 1:
        return own[0]
    if not own and len(studies) == 1 and len(_setups(setups[0].parent)) == 1:  # It was renamed.
        return setups[0], studies.popitem()[1]
    if own:
        raise SomError(f"{searched} holds the results of several projects; name one, such as {own[0][0]}")
    raise SomError(f"the results in {searched} are those of {', '.join(studies)}, not of {setups[0].name}")


def _setups(folder: Path) -> list[Path]:
    return sorted(f for f in folder.iterdir() if f.suffix.lower() == ".setup" and not f.name.startswith("."))


def _lists_paths(file: Path) -> bool:
    return _NAME.sub(r"\g<kind>", file.name).lower() in PATH_KINDS

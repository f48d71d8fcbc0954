"""The street benchmark's recordings. Each is made once, and appears only when it is whole."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from common import run_som
from recordings import OUT

from som_ros.core.site import save_site
from som_ros.core.spread import Spread
from som_ros.recording.bag import Bag
from som_ros.recording.true_site import true_site

_FRAMES, _CITY_FRAMES, _LONG_FRAMES = 150, 100, 250
_ROUTE_LINKS, _GRID_LINKS = 200, 600  # About a LiDAR's 10 Hz along the route; few of a grid's are blocked.


class Recipe(NamedTuple):
    path: Path
    command: tuple[object, ...]  # of `som`, less its output


def recipes(data: Path, *, validation: bool, long: bool = False) -> dict[str, list[Recipe]]:
    """By set. Nothing is chosen on those that are reported, and they share no site with validation's."""
    first, folder = (100, "streets-validation") if validation else (200, "streets-test")
    cities = ("florence", "etoile") if validation else ("munich", "san_francisco")
    projects = ("los_angeles_3.5ghz", "brooklyn_3.5ghz") if validation else ("rosslyn_route",)

    def simulated(offsets: Iterable[int], *options: object, frames: int = _FRAMES) -> list[Recipe]:
        command = "simulate", "junction", "--jobs", 1, "--frames", frames, *options, "--site-id"
        return [Recipe(OUT / "bags" / folder / f"site{first + n}", (*command, first + n)) for n in offsets]

    def converted(name: str, kind: str, source: str, *options: object) -> list[Recipe]:
        return [Recipe(OUT / "bags" / folder / name, ("convert", kind, data / source, *options))]

    sets = {
        "junctions": simulated(range(8)),
        "tracks": simulated((8, 9), "--tracks", data / "tracks" / "crossing.csv"),
        cities[0]: simulated((10, 11), "--scene", cities[0], frames=_CITY_FRAMES),
        cities[1]: simulated((12, 13), "--scene", cities[1], frames=_CITY_FRAMES),
        "two poles": simulated((16,), "--poles", 2),
    }
    if long:
        sets["long"] = simulated((20, 21), frames=_LONG_FRAMES)
    for name in projects:
        links = _GRID_LINKS if validation else _ROUTE_LINKS
        sets[name] = converted(name, "insite", f"insite/{name}", "--links", links)
    if not validation:  # There are too few real scans to spare any.
        sets["dair-v2x"] = converted("dair-v2x", "dair-v2x", "dair-v2x")
        sets["kitti"] = converted("kitti", "clouds", "kitti/velodyne", "--receiver", "30,0,0")
        sets["vlp16"] = converted("vlp16", "clouds", "rosbag2/vlp16_recorded", "--receiver", "30,0,0")
    return sets


def make_missing(wanted: Iterable[Recipe], spread: Spread) -> None:
    missing = [(*recipe.command, "-o", recipe.path) for recipe in wanted if not recipe.path.exists()]
    list(spread(run_som, missing))


def opened(wanted: Sequence[Recipe], *, ideal: bool = False) -> list[Bag]:
    """`--ideal` changes nothing but the site file, so the true one makes each bag serve twice."""
    bags = [Bag(recipe.path) for recipe in wanted]
    for bag in bags if ideal else ():
        save_site(true_site(bag), bag.path / "ideal.yaml")
    return [Bag(bag.path, bag.path / "ideal.yaml") for bag in bags] if ideal else bags

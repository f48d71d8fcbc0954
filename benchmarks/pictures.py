"""Draws pictures of the docs: `python benchmarks/pictures.py [blockage] [coverage] [junctions]`.

Of the others, blockage.py draws reliability.png, and beam.jpg and channel.png are from the demo's report.
"""

from __future__ import annotations

import som_ros.cli  # noqa: F401  # isort: skip  # Before NumPy, so that BLAS gets one thread.

import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from common import run_som
from recordings import OUT
from street_bags import make_missing, recipes

from som_ros.cli.demo import JUNCTION, PROBES, VEHICLE
from som_ros.core.geometry import Array, Pose
from som_ros.core.spread import in_turn
from som_ros.evaluate.followed_link import follow_link
from som_ros.evaluate.link_film import LinkFilm
from som_ros.recording.bag import Bag

_DOCS, _JPEG_QUALITY = OUT.parent / "docs", 85
_COVERAGE_WIDTH, _VIEW_WIDTH = 1200, 720  # pixels; each view is then halved, which smooths its edges
_SITES = 100, 101, 102, 103  # One of each layout.
_ALTITUDE = 70.0  # m, of the view from above
_FRAMES = 100  # of traffic


def _save_jpeg(name: str, pixels: Array) -> None:
    cv2.imwrite(str(_DOCS / name), pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])


def _shrunk(pixels: Array, scale: float) -> Array:
    return cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def blockage() -> None:
    _save_jpeg("blockage.jpg", LinkFilm(follow_link(Bag(JUNCTION), VEHICLE, PROBES)).still())


def coverage() -> None:
    make_missing([recipe := recipes(Path(), validation=True)["junctions"][1]], in_turn)
    with tempfile.TemporaryDirectory() as folder:
        run_som("coverage", recipe.path, "-o", maps := Path(folder, "maps"))
        both = np.hstack([np.asarray(cv2.imread(str(maps / f"{name}.png"))) for name in ("power", "blocked")])
    cv2.imwrite(str(_DOCS / "coverage.png"), _shrunk(both, _COVERAGE_WIDTH / both.shape[1]))


def junctions() -> None:
    pairs = [_from_pole_and_above(site) for site in _SITES]
    _save_jpeg("junctions.jpg", _shrunk(np.vstack([np.hstack(pairs[:2]), np.hstack(pairs[2:])]), 0.5))


def _from_pole_and_above(site_id: int) -> Array:
    from som_ros.sim import links
    from som_ros.sim.camera import RgbdCamera, fine_depth
    from som_ros.sim.junction.installation import equip
    from som_ros.sim.junction.place import make_place
    from som_ros.sim.run import Run
    from som_ros.sim.world import World

    run = Run("junction", site_id, 0)
    place = make_place(run, _FRAMES, 1, None, None)
    (passages, _), stand = place.traffic, place.stands[0]
    world = World(place.scenery, [passage.vehicle for passage in passages], links.CARRIER)
    world.place([motion.pose if (motion := passage.at(0)) else None for passage in passages])
    mount = equip(stand, "rsu", run.site_rng()).camera
    assert mount
    above = Pose.from_rpy((0, 0, stand.foot[2] + _ALTITUDE), (0, np.pi / 2, 0))
    cameras = (RgbdCamera(pose, run.rng("light"), fine_depth, _VIEW_WIDTH) for pose in (mount.pose, above))
    return np.hstack([camera.shoot(world).colour for camera in cameras])


if __name__ == "__main__":
    pictures = {each.__name__: each for each in (blockage, coverage, junctions)}
    for wanted in sys.argv[1:] or pictures:
        pictures[wanted]()

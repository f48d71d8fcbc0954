"""What one pole's beams are scored against. It is read once, for all schemes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from som_ros.beam.truth import Course, courses
from som_ros.core import topics
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import PathTruth, VehicleTruth
from som_ros.core.progress import progress
from som_ros.core.site import BeamArray, Site
from som_ros.evaluate.beam_scores import WARM_UP_NS
from som_ros.evaluate.closed_loop import Slot
from som_ros.radio.traced import TracedRadio, is_served
from som_ros.recording.bag import Bag
from som_ros.recording.placement import placed_site
from som_ros.recording.true_site import true_pole

LEAST_SNR = 1.0  # Linear, on the best beam of a slot that is scored. A link with less is in outage.
_USUAL_PERIOD_NS = NANOSECONDS // 10


class TracedLink(NamedTuple):
    """The pole's channel to one vehicle, at each time that was traced."""

    stamps_ns: Array
    gains: Array  # (times, beams)
    blocked: Array
    scored: Array


class TracedTruth:
    def __init__(self, array: BeamArray, paths: Iterable[PathTruth], courses: Mapping[str, Course]) -> None:
        """`array` has its true pose, and `paths` are those from it."""
        self.radio = TracedRadio(array)
        frames: dict[str, dict[int, tuple[Array, bool]]] = defaultdict(dict)
        for truth in paths:
            if truth.rx_id in courses and courses[truth.rx_id].connected:
                frames[truth.rx_id][truth.stamp_ns] = self.radio.gains(truth), not truth.line_of_sight
        self.links = {name: self._link(found, courses[name]) for name, found in frames.items()}
        steps = [step for link in self.links.values() for step in np.diff(link.stamps_ns)]
        self.period_ns = round(np.median(steps)) if steps else _USUAL_PERIOD_NS
        # Link by link, as `gains` is. Those that are not scored are served too.
        self.slots = [Slot(name, t) for name, link in self.links.items() for t in link.stamps_ns.tolist()]
        self.gains = [gains for link in self.links.values() for gains in link.gains]

    def _link(self, frames: Mapping[int, tuple[Array, bool]], course: Course) -> TracedLink:
        stamps_ns = np.array(sorted(frames))
        gains, blocked = map(np.array, zip(*(frames[stamp_ns] for stamp_ns in sorted(frames)), strict=True))
        scored = (
            is_served(self.radio.pose, course.at(stamps_ns))
            & (stamps_ns >= course.stamps_ns[0] + WARM_UP_NS)
            & (self.radio.snr(gains.max(axis=1)) >= LEAST_SNR)
        )
        return TracedLink(stamps_ns, gains, blocked, scored)

    def measure(self, index: int, beam_ids: Array) -> Array:
        """Some beams' noisy gains in dB, in one of `slots`. Every scheme meets the same noise there."""
        powers_db = self.radio.measure(self.gains[index], np.random.default_rng(index))
        return np.asarray(powers_db[self.radio.codebook.columns(beam_ids)])


class PoleTruth:
    def __init__(self, bag: Bag) -> None:
        """`bag` has one pole, as `Bag.at_pole` gives it."""
        self.bag, self.site = bag, _with_true_array(bag)
        self.rsu = self.site.need_rsu()
        self.courses = courses(bag.read(topics.TRUTH_VEHICLES, VehicleTruth))
        traced = TracedTruth(self.rsu.beam_array, progress(_paths_from_poles(bag), "truth"), self.courses)
        self.traced = traced if traced.links else None


def is_traced(bag: Bag) -> bool:
    """Whether a bag has ray-traced paths from a pole, and says which vehicles they go to."""
    return topics.TRUTH_VEHICLES in bag.types and next(_paths_from_poles(bag), None) is not None


def _paths_from_poles(bag: Bag) -> Iterator[PathTruth]:
    names = {pole.id for pole in bag.site.poles}
    if names:
        yield from (truth for truth in bag.read(topics.TRUTH_PATHS, PathTruth) if truth.tx_id in names)


def _with_true_array(bag: Bag) -> Site:
    """The site as it is scored, whose codebook and radio `--site` may change, with the array where it is."""
    site = placed_site(bag)
    rsu = site.need_rsu()
    true = true_pole(bag).beam_array
    array = rsu.beam_array.model_copy(update={"position": true.position, "rpy": true.rpy})
    return site.model_copy(update={"rsu": rsu.model_copy(update={"beam_array": array})})

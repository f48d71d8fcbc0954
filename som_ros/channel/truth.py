"""Scatterer labels from ray-traced paths, for training and scoring."""

from __future__ import annotations

import zlib
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from som_ros.channel.rays import STRONGEST
from som_ros.core.geometry import Array
from som_ros.core.messages import Interaction, PathTruth
from som_ros.core.site import V2x

# A terminal's clock differs from the truth's by about 10 ms. Snapshots are usually 100 ms apart.
_SAME_SNAPSHOT_NS = 45_000_000


def is_diffuse(truth: PathTruth) -> Array:
    return np.isin(np.arange(len(truth.gains)), truth.point_paths[truth.point_types == Interaction.DIFFUSE])


def labelled(truth: PathTruth) -> Array:
    """Which interactions are scatterers: those of the 25 strongest specular and diffracted paths.

    One whose place is not known is none.
    """
    sharp = np.flatnonzero(~is_diffuse(truth))
    strongest = sharp[np.argsort(-np.abs(truth.gains[sharp]), kind="stable")[:STRONGEST]]
    return np.asarray(np.isin(truth.point_paths, strongest) & np.isfinite(truth.points).all(axis=1))


def can_model(v2x: V2x, truth: PathTruth) -> bool:
    """Whether a traced link is one that a site's channel model is to answer for."""
    ends = truth.tx_id, truth.rx_id
    if v2x.links:
        return ends in v2x.links or ends[::-1] in v2x.links
    known = [v2x.terminals[end] for end in ends if end in v2x.terminals]
    return len(known) == 2 and not all(terminal.is_silent for terminal in known)


def share_of(truth: PathTruth) -> str:
    """The paper's random 3:1:1 split of link snapshots."""
    draw = np.random.default_rng([zlib.crc32(f"{truth.tx_id} {truth.rx_id}".encode()), truth.stamp_ns])
    return str(draw.choice(["train", "train", "train", "validation", "test"]))


class TruthIndex:
    def __init__(self, truths: Iterable[PathTruth]) -> None:
        self.all = list(truths)
        self._links: dict[tuple[str, str], list[PathTruth]] = defaultdict(list)
        for truth in self.all:
            self._links[truth.tx_id, truth.rx_id].append(truth)
        self._stamps = {link: np.array([t.stamp_ns for t in found]) for link, found in self._links.items()}
        self._reaches_ns = {
            link: np.min(np.diff(np.unique(stamps)) // 2, initial=_SAME_SNAPSHOT_NS)
            for link, stamps in self._stamps.items()
        }

    def forecastable(self, horizon_ns: int) -> list[PathTruth]:
        """All but each link's first, for which a forecast would have to be older than the link."""
        firsts = {
            link: stamps.min() + horizon_ns - _SAME_SNAPSHOT_NS for link, stamps in self._stamps.items()
        }
        return [truth for truth in self.all if truth.stamp_ns >= firsts[truth.tx_id, truth.rx_id]]

    def find(self, tx_id: str, rx_id: str, stamp_ns: int) -> PathTruth | None:
        """A link's truth at a time, whichever end it was traced from."""
        for link in (tx_id, rx_id), (rx_id, tx_id):
            if link in self._stamps:
                apart = np.abs(self._stamps[link] - stamp_ns)
                if apart.min() <= self._reaches_ns[link]:
                    return self._links[link][int(apart.argmin())]
        return None

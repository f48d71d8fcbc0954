"""Which function trains each scheme."""

from __future__ import annotations

import pkgutil
from collections.abc import Sequence

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.graph.schemes import SCHEMES, Kind, names_of
from som_ros.learn.job import Job
from som_ros.recording.bag import Bag
from som_ros.recording.sweeps import sweep_topic


def _trainers(*kinds: Kind) -> dict[str, str]:
    return {name: SCHEMES[name].trainer for name in names_of(*kinds) if SCHEMES[name].trainer}


# By what `som train` calls a kind of model. The first of each is its default.
TRAINERS = {
    "detector": {"detector": "detector:train_detector"},
    "beam": _trainers(Kind.BEAM, Kind.TRUTH_BASELINE),
    "scatterers": _trainers(Kind.CHANNEL),
}


def scheme_to_train(kind: str, name: str, bags: Sequence[Bag]) -> str:
    if name == "default":
        if kind == "beam" and all(
            sweep_topic(bag) and topics.TRUTH_VEHICLES not in bag.types for bag in bags
        ):
            return "sweeps"
        return next(iter(TRAINERS[kind]))
    if name not in TRAINERS[kind]:
        raise SomError(f"cannot train {name!r} as a {kind} model: choose from {', '.join(TRAINERS[kind])}")
    return name


def train(job: Job) -> None:
    """Write the job's model. After an interruption, the same job goes on where it stopped."""
    reference = next(table[job.scheme] for table in TRAINERS.values() if job.scheme in table)
    try:
        pkgutil.resolve_name(f"som_ros.learn.{reference}")(job)
    except SomError:
        if not job.has_progress:
            job.finish()
        raise
    job.finish()

"""Which function trains each scheme."""

from __future__ import annotations

import pkgutil
from collections.abc import Sequence

from som_ros.beam.mmff import VARIANTS
from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.learn.job import Job
from som_ros.recording.bag import Bag
from som_ros.recording.sweeps import sweep_topic

# The first of each kind is its default. Only the one that is used gets imported.
TRAINERS = {
    "detector": {"detector": "detector:train_detector"},
    "beam": {
        "mmff-geo": "mmff_geo:train_mmff_geo",
        "sweeps": "sweeps:train_sweeps",
        **dict.fromkeys(VARIANTS, "mmff:train_mmff"),
        "dl-pb": "dl_pb:train_dl_pb",
    },
    "scatterers": {
        "mirrors-net": "mirrors_net:train_mirrors_net",
        **dict.fromkeys(("paper", "nearest"), "scatterer_mlp:train_counts"),
    },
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

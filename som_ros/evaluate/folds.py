"""A site learned from some of its passes and scored on the others, in turn."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from som_ros.core.errors import OutputExists, SomError
from som_ros.core.geometry import Array
from som_ros.core.messages import Event
from som_ros.core.progress import progress
from som_ros.evaluate.sweep_scores import swept_slots
from som_ros.graph.node_spec import NodeSpec
from som_ros.recording.bag import Bag
from som_ros.recording.placement import placed_site
from som_ros.recording.sweeps import Sweep


def folds_of(sweeps: Sequence[Sweep], count: int) -> list[set[str]]:
    """k-fold, grouped by pass: passes go to the folds in turn, in order of time."""
    passes = list(dict.fromkeys(sweep.vehicle_id for sweep in sweeps))
    if len(passes) < count:
        raise SomError(f"{len(passes)} passes cannot make {count} folds")
    return [set(passes[index::count]) for index in range(count)]


def cross_validate(
    bag: Bag,
    node: NodeSpec,
    events: Sequence[Event],
    sweeps: Sequence[Sweep],
    folds: int,
    probes: int,
    kept: Path | None = None,
) -> Array:
    """`kept` is a folder for the folds' models, in which they may be already."""
    from som_ros.learn.site_fit import examples_of, learn_site

    examples, slots = examples_of(bag, sweeps, events), []
    with tempfile.TemporaryDirectory() as folder:
        for index, scored in enumerate(progress(folds_of(sweeps, folds), "folds")):
            model = Path(kept or folder, f"{index}-of-{folds}.onnx")
            if not model.exists():
                learned = [each for each in examples if each.sweep.vehicle_id not in scored]
                with suppress(OutputExists):
                    learn_site(placed_site(bag), learned, model)
            settings = node.settings.model_copy(update={"scheme": "sweeps", "model": str(model)})
            heard = [e for e in events if getattr(e.message, "vehicle_id", None) in (None, *scored)]
            own = [sweep for sweep in sweeps if sweep.vehicle_id in scored]
            slots.append(swept_slots(bag.site, replace(node, settings=settings), heard, own, probes))
    return np.concatenate(slots)

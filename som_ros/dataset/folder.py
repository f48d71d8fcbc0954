"""A data set's folder: JSON Lines for each split, the runs' files, and dataset.json, which describes them."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from som_ros import __version__
from som_ros.core.files import staged
from som_ros.dataset import fields
from som_ros.dataset.runs import Run, Timing, check_bag, write_run
from som_ros.dataset.splits import SPLITS
from som_ros.recording.bag import Bag

FORMAT_VERSION = 1


def write_dataset(
    bags: Sequence[tuple[Bag, str]], path: Path, timing: Timing, options: Mapping[str, Any]
) -> dict[str, Any]:
    """`bags` has each with its split. It gives what dataset.json holds."""
    for bag, _ in bags:
        check_bag(bag)
    with staged(path) as root:
        root.mkdir()
        runs: dict[str, tuple[Run, str]] = {}
        for bag, split in bags:
            name = _new_name(bag.path.resolve().name, {each.lower() for each in runs})
            runs[name] = write_run(bag, root, name, timing), split
        inputs = {name: text for run, _ in runs.values() for name, text in run.inputs.items()}
        described = {
            "keys": fields.KEYS,
            "inputs": {
                key: text
                for name in sorted(inputs)
                for key, text in ((name, inputs[name]), (name + fields.AGE, fields.AGES))
            },
            "labels": fields.LABELS,
        }
        names, splits = [name for group in described.values() for name in group], {}
        for split in SPLITS:
            members = {name: run for name, (run, own) in runs.items() if own == split}
            samples = [sample for run in members.values() for sample in run.samples]
            with (root / f"{split}.jsonl").open("w", encoding="utf-8") as stream:
                for sample in samples:
                    print(json.dumps({name: _finite(sample.get(name)) for name in names}), file=stream)
            splits[split] = {"runs": list(members), "samples": len(samples)}
        description = {
            "format_version": FORMAT_VERSION,
            "made_by": f"som_ros {__version__}",
            "about": "Each line of <split>.jsonl is one link at one time, with every field, null where "
            "unknown. Files are named from this folder. runs/<run>/site.yaml has the sensors' stated mounts.",
            "options": {**timing._asdict(), **options},
            "splits": splits,
            "fields": described,
            "runs": {name: run.description for name, (run, _) in runs.items()},
        }
        (root / "dataset.json").write_text(json.dumps(_finite(description), indent=1), "utf-8")
    return description


def _new_name(name: str, taken: set[str]) -> str:
    numbered = (f"{name}-{number}" for number in range(2, len(taken) + 2))
    return next(each for each in (name, *numbered) if each.lower() not in taken)


def _finite(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value

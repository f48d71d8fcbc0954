"""Remakes the package's bundled models and recordings: `python benchmarks/bundle.py [PART...]`.

The parts are detector, mmff-geo, dl-pb, mirrors-net, recordings and junction. A model is trained unless
out/models has it already, and then copied into the package. The junction is cut from a validation site of the
street benchmark.
"""

from __future__ import annotations

import shutil
import sys
from pathlib import Path

from common import trained
from excerpt import write_excerpt
from recordings import OUT, recordings
from street_bags import make_missing, recipes

from som_ros.cli.demo import JUNCTION, VEHICLE
from som_ros.core.files import MODELS, RECORDINGS
from som_ros.core.spread import in_turn
from som_ros.recording.bag import Bag

# In this order, as mmff-geo learns from the bundled detector's boxes.
_MODELS = {  # The kind, the set that trains it, and any that validates it.
    "detector": ("detector", "street-train", "street-validation"),
    "mmff-geo": ("beam", "mmff-geo-train", ""),
    "dl-pb": ("beam", "street-train", "street-validation"),
    "mirrors-net": ("scatterers", "crossroad-train", "crossroad-validation"),
}
# Chosen by the truth: of the cuts by a bus at sites 100, 101 and 116, it is one of two that leave a
# reflection over 10 dB better than the direct beam. Three more vehicles nearby stay connected.
_START, _END, _OTHERS = 6.0, 10.5, ("user84", "user107", "user129")


def bundle_junction() -> None:
    recipe = recipes(Path(), validation=True)["junctions"][0]
    make_missing([recipe], in_turn)
    source = Bag(recipe.path)
    shutil.rmtree(JUNCTION, ignore_errors=True)
    write_excerpt(source, JUNCTION, _START, _END, [VEHICLE, *_OTHERS])


def bundle(part: str) -> None:
    if part == "junction":
        bundle_junction()
        return
    if part == "recordings":
        for name, made in zip(("street", "crossroad"), recordings("bundled"), strict=True):
            shutil.rmtree(RECORDINGS / name, ignore_errors=True)
            shutil.copytree(made, RECORDINGS / name)
        return
    kind, training, validation = _MODELS[part]
    model = OUT / "models" / f"{part}.onnx"
    if not model.exists():
        paths = recordings(validation) if validation else []
        held_out = [word for path in paths for word in ("--validate", path)]
        trained(part, kind, recordings(training), "--scheme", part, *held_out)
    shutil.copy(model, MODELS)


if __name__ == "__main__":
    for wanted in sys.argv[1:] or [*_MODELS, "recordings", "junction"]:
        bundle(wanted)

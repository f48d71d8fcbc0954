"""Remakes the package's bundled models and recordings: `python benchmarks/bundle.py [PART...]`.

The parts are detector, mmff-geo, dl-pb, mirrors-net and recordings. A model is trained unless
out/models has it already, and then copied into the package.
"""

from __future__ import annotations

import shutil
import sys

from common import trained
from recordings import OUT, recordings

from som_ros.core.files import MODELS, RECORDINGS

# In this order, as mmff-geo learns from the bundled detector's boxes.
_MODELS = {  # The kind, the set that trains it, and any that validates it.
    "detector": ("detector", "street-train", "street-validation"),
    "mmff-geo": ("beam", "mmff-geo-train", ""),
    "dl-pb": ("beam", "street-train", "street-validation"),
    "mirrors-net": ("scatterers", "crossroad-train", "crossroad-validation"),
}


def bundle(part: str) -> None:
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
    for wanted in sys.argv[1:] or [*_MODELS, "recordings"]:
        bundle(wanted)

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
_MODELS = {
    "detector": ("detector", "street"),
    "mmff-geo": ("beam", "street"),
    "dl-pb": ("beam", "street"),
    "mirrors-net": ("scatterers", "crossroad"),
}


def bundle(part: str) -> None:
    if part == "recordings":
        for name, made in zip(("street", "crossroad"), recordings("bundled"), strict=True):
            shutil.rmtree(RECORDINGS / name, ignore_errors=True)
            shutil.copytree(made, RECORDINGS / name)
        return
    kind, scenario = _MODELS[part]
    model = OUT / "models" / f"{part}.onnx"
    if not model.exists():
        held_out = [word for path in recordings(f"{scenario}-validation") for word in ("--validate", path)]
        trained(part, kind, recordings(f"{scenario}-train"), "--scheme", part, *held_out)
    shutil.copy(model, MODELS)


if __name__ == "__main__":
    for wanted in sys.argv[1:] or [*_MODELS, "recordings"]:
        bundle(wanted)

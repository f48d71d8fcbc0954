"""A Hugging Face detector on every labelled image of DAIR-V2X's pole: recall, precision and time.

The images are measured, and the labels are the data set's authors'. The model is downloaded, and exported at
three sizes, in floats and in eight bits. Each row is kept in out/results, so a second run goes on from there.

- All 512 labelled cars, vans, lorries and buses count, however hidden or far. Large ones are 40 pixels high
  or more.
- A vehicle is found by one box that overlaps it by 0.5 of their union. A box on a motorcyclist or tricyclist
  is neither right nor false.
- Time is the median of one thread's processor time, on an AMD EPYC with AVX-512 and VNNI, beside other work.
- The default size and both thresholds were fixed before these images were scored. Making 0.9 DETR's default
  was decided on them.
"""

from __future__ import annotations

import argparse
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from common import Results, kept, overlaps, table
from PIL import Image
from recordings import OUT

from som_ros.core.files import MODELS
from som_ros.core.geometry import Array, Pose
from som_ros.frontends.detector import USUAL_CONFIDENCE, Detector
from som_ros.importers.dair_v2x.labels import read_labels
from som_ros.importers.summary import Summary
from som_ros.learn.detectors.export import ExportDiffers, export_detector, street_frames
from som_ros.learn.detectors.int8 import quantise
from som_ros.learn.detectors.transformers_model import DETR_CONFIDENCE

# DETR's own size for these images is 1333 x 750. The last is the default of `som export`.
SIZES = (1344, 768), (960, 544), (640, 384)
CONFIDENCES = USUAL_CONFIDENCE, DETR_CONFIDENCE
_HIT = 0.5  # intersection over union, as in PASCAL VOC
_LARGE = 40  # pixels of height, from which KITTI calls an object easy
_RIDERS = "motorcyclist", "tricyclist"  # A motorcycle is a vehicle to the front-end, but has no roof.


def detections(model: Path, images: list[Path]) -> Results:
    """Each image's boxes, the best first, and the processor time that one thread took for it."""
    detector, frames = Detector(model), []
    for file in images:
        pixels, started = np.asarray(Image.open(file).convert("RGB")), time.process_time()
        boxes, scores = detector.detect(pixels, min(CONFIDENCES))
        frames.append(
            {"boxes": boxes.tolist(), "scores": scores.tolist(), "s": time.process_time() - started}
        )
    return {"frames": frames, "megabytes": model.stat().st_size / 1e6}


def exported(source: Path, size: tuple[int, int], images: list[Path], *, int8: bool) -> Results:
    """An int8 model that `som export` refuses is scored all the same, to show what its check keeps out."""
    floats = OUT / "models" / f"{source.name}-{size[0]}x{size[1]}.onnx"
    model = floats.with_stem(f"{floats.stem}-int8") if int8 else floats
    try:
        if not model.exists():
            export_detector(source, model, *size, int8=int8)
    except ExportDiffers as error:
        if not int8:
            raise
        with tempfile.TemporaryDirectory() as folder:
            quantise(copy := Path(shutil.copy(floats, folder)), street_frames()[0], *size)
            return detections(copy, images) | {"refusal": str(error)}
    return detections(model, images)


def labelled(file: Path) -> tuple[Array, Array]:
    """The boxes of cars, vans, lorries and buses, however hidden or small; and those of riders."""
    labels = read_labels(file, Pose.from_rpy((0, 0, 0), (0, 0, 0)), Summary())
    labels = [label for label in labels if np.isfinite(label.box).all()]
    vehicles = [label.box for label in labels if label.is_roofed]
    riders = [label.box for label in labels if label.kind in _RIDERS]
    return np.reshape(vehicles, (-1, 4)), np.reshape(riders, (-1, 4))


def matched(boxes: Array, vehicles: Array, riders: Array) -> tuple[Array, int]:
    """Which vehicles are found, and how many boxes are false. Each takes one box; a rider's is neither."""
    is_found, false = np.zeros(len(vehicles), bool), 0
    for shares, on_riders in zip(overlaps(boxes, vehicles), overlaps(boxes, riders), strict=True):
        if (shares * ~is_found).max(initial=0) >= _HIT:
            is_found[(shares * ~is_found).argmax()] = True
        elif on_riders.max(initial=0) < _HIT:
            false += 1
    return is_found, false


def cells(results: Results, labels: list[tuple[Array, Array]]) -> list[str]:
    is_large, row = np.concatenate([boxes[:, 3] - boxes[:, 1] >= _LARGE for boxes, _ in labels]), []
    for confidence in CONFIDENCES:
        frames = [
            matched(np.reshape(frame["boxes"], (-1, 4))[np.array(frame["scores"]) > confidence], *truth)
            for frame, truth in zip(results["frames"], labels, strict=True)
        ]
        is_found, false = np.concatenate([found for found, _ in frames]), sum(count for _, count in frames)
        precision = f"{is_found.sum() / (is_found.sum() + false):.3f}" if is_found.any() or false else "-"
        row += [f"{is_found.mean():.3f}", f"{is_found[is_large].mean():.3f}", precision]
    seconds = np.median([frame["s"] for frame in results["frames"]])
    return [*row, f"{seconds:.2f}", f"{results['megabytes']:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real data; docs/benchmarks.md lists it")
    parser.add_argument("--model", type=Path, default="facebook/detr-resnet-50", help="a name or a folder")
    arguments = parser.parse_args()
    side = arguments.data / "dair-v2x" / "infrastructure-side"
    files = {image: side / "label" / "camera" / f"{image.stem}.json" for image in side.glob("image/*.jpg")}
    if not (images := sorted(image for image, file in files.items() if file.is_file())):
        parser.error(f"{side} has no images with labels under label/camera")
    labels = [labelled(files[image]) for image in images]
    cv2.setNumThreads(1)  # As in the nodes.

    tag = f"{len(images)}-frames"
    found = {"Bundled": kept(f"detector-{tag}", partial(detections, MODELS / "detector.onnx", images))}
    for width, height in SIZES:
        for int8 in False, True:
            name = f"{arguments.model.name}-{width}x{height}" + "-int8" * int8
            work_out = partial(exported, arguments.model, (width, height), images, int8=int8)
            results = kept(f"{name}-{tag}", work_out)
            found[f"{width} x {height}" + ", int8" * int8 + " (refused)" * ("refusal" in results)] = results

    heights = np.concatenate([boxes[:, 3] - boxes[:, 1] for boxes, _ in labels])
    counts = f"{len(images)} images, {len(heights)} vehicles, {(heights >= _LARGE).sum()} of them large"
    scores = [f"{name} at {c:g}" for c in CONFIDENCES for name in ("Recall", "Of large", "Precision")]
    rows = ([name, *cells(results, labels)] for name, results in found.items())
    table(f"{arguments.model} on DAIR-V2X's pole ({counts})", ["Input", *scores, "s a frame", "MB"], rows)


if __name__ == "__main__":
    main()

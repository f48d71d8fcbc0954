"""A detection model to an ONNX file, which is kept only if it finds what its source does."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.files import RECORDINGS, staged
from som_ros.core.geometry import Array
from som_ros.core.limits import MAX_INPUT_PIXELS, check_count
from som_ros.core.sensors import ColourImage
from som_ros.frontends.detector import Detector
from som_ros.learn.detectors.check import FLOAT, INT8, Source, difference
from som_ros.recording.bag import Bag


class ExportDiffers(SomError):
    """The export runs, but does not find what its source does."""


def export_detector(model: Path, output: Path, width: int, height: int, *, int8: bool = False) -> None:
    """`model` is an Ultralytics .pt file, or a Hugging Face model's folder or name."""
    check_count(width * height, MAX_INPUT_PIXELS, "pixels at a detector's input")
    source, (first, last) = _opened(model, int8=int8), street_frames()
    image = cv2.resize(last, (width, height))  # So that neither side resizes it, each in its own way.
    with staged(output) as partial:
        with _blaming(f"cannot export {model}"):
            source.write(partial, width, height)
            if int8:
                from som_ros.learn.detectors.int8 import quantise

                quantise(partial, first, width, height)
        exported = Detector(partial, model).candidates(image)
        with _blaming(f"cannot run {model}"):
            expected = source.candidates(image)
        if found := difference(expected, exported, (width, height), INT8 if int8 else FLOAT):
            remedy = "; try it without --int8" * int8
            raise ExportDiffers(f"the export differs from {model}, and was not kept: {found}{remedy}")


def _opened(model: Path, *, int8: bool) -> Source:
    """Each library takes seconds to import, so only the one that is needed is."""
    if model.suffix == ".pt" and not model.is_dir():
        if not model.is_file():
            raise SomError(f"{model} is not an Ultralytics .pt file; nothing is downloaded for you")
        if int8:
            raise SomError("--int8 is for Hugging Face models only")
        from som_ros.learn.detectors.ultralytics_model import UltralyticsModel

        with _blaming(f"Ultralytics cannot open {model}"):
            return UltralyticsModel(model)
    from som_ros.learn.detectors.hub import folder_of

    folder = folder_of(model)
    from som_ros.learn.detectors.transformers_model import TransformersModel

    with _blaming(f"cannot open {model} as a detection model"):
        return TransformersModel(folder, model)


@contextmanager
def _blaming(failure: str) -> Iterator[None]:
    """Loading and tracing another's model fail in any way that they like."""
    try:
        yield
    except SomError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise SomError(f"{failure}: {cause}") from None


def street_frames() -> tuple[Array, Array]:
    """The bundled street's first and last, which are rendered, and have cars and lorries."""
    bag = Bag(RECORDINGS / "street")
    first, *_, last = bag.read(bag.stream_of(topics.IMAGE) or topics.IMAGE, ColourImage)
    return first.pixels, last.pixels

"""`som export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from som_ros.cli.options import Model, OtherSite, Params, Scheme, Table
from som_ros.core.errors import SomError
from som_ros.core.files import refuse_existing


def export(
    source: Annotated[
        Path,
        Argument(help="A bag, a Hugging Face model's name or folder, or an Ultralytics .pt that you trust."),
    ],
    output: Annotated[
        Path,
        Option(
            "--output", "-o", metavar="FILE", help=".npz or .mat for paths, .csv, or .onnx for a detector."
        ),
    ],
    size: Annotated[
        tuple[int, int], Option(metavar="W H", help="A detector's input, in multiples of 32.")
    ] = (640, 384),
    table: Table = "",
    int8: Annotated[bool, Option("--int8", help="Quantise a Hugging Face detector, for speed.")] = False,
    site: OtherSite = None,
    params: Params = None,
    scheme: Scheme = "",
    model: Model = None,
) -> None:
    """Write a bag's paths for Sionna or MATLAB, or a detection model as a detector.

    Beams, tracks and scatterers go to CSV. A bag that lacks what is asked for is replayed first.

    A Hugging Face model is of DETR's kind, and needs a class of road vehicle, as an Ultralytics one does.
    Only its safetensors are read, and none of its code is run. Keep --size near the camera's shape: YOLO's
    frames are padded, but the others' are stretched. --int8 is faster and loses a little recall. It is
    refused where it changes the boxes much, as it does DETR's at sizes over the default.
    """
    refuse_existing(output)
    if output.suffix.lower() == ".onnx":
        if any(side % 32 or side < 32 for side in size):
            raise SomError(f"--size takes multiples of 32, not {size[0]} {size[1]}")
        from som_ros.learn.detectors.export import export_detector

        export_detector(source, output, *size, int8=int8)
    elif output.suffix.lower() in (".npz", ".mat", ".csv"):
        if int8:
            raise SomError(f"--int8 is for a detector, and {output} does not end in .onnx")
        from som_ros.recording.bag import Bag
        from som_ros.recording.outputs import export_outputs

        export_outputs(Bag(source, site), output, table, params, scheme, model)
    else:
        raise SomError(f"{output} must end in .npz, .mat, .csv or .onnx")
    print(f"wrote {output}")

"""`som train`."""

from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from som_ros.cli.options import Cache, RandomSplit
from som_ros.core.files import refuse_existing


class Kind(str, Enum):
    DETECTOR = "detector"
    BEAM = "beam"
    SCATTERERS = "scatterers"


def train(
    kind: Annotated[Kind, Argument(help="What to train.")],
    bags: Annotated[list[Path], Argument(metavar="BAG...", help="Recordings with truth/... topics.")],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The ONNX file to write.")],
    scheme: Annotated[str, Option(help="The scheme whose model to train.")] = "default",
    validate: Annotated[
        list[Path] | None, Option(metavar="BAG", help="A validation bag. Repeat for more.")
    ] = None,
    epochs: Annotated[int | None, Option(min=1, help="Epochs.  [default: the scheme's own]")] = None,
    imagenet: Annotated[
        Path | None, Option(metavar="FILE", help="ResNet-18 weights to start from (.safetensors).")
    ] = None,
    frozen_blocks: Annotated[
        int, Option(min=0, max=8, help="ResNet blocks to freeze, and cache the output of.")
    ] = 0,
    input_size: Annotated[int, Option(min=64, max=224, help="The side of the ResNets' input.")] = 224,
    seed: Annotated[
        int, Option(min=0, max=10**6, help="The seed of the initial weights and the batches.")
    ] = 0,
    random_split: RandomSplit = False,
    cache: Cache = None,
) -> None:
    """Train a model and export it. Run the same command again to resume."""
    from som_ros.recording.bag import Bag

    refuse_existing(output)
    training, validation = [Bag(path) for path in bags], [Bag(path) for path in validate or []]
    from som_ros.learn import train as learning
    from som_ros.learn.job import Job

    name = learning.scheme_to_train(kind.value, scheme, training)
    learning.train(
        Job(
            name,
            training,
            validation,
            output,
            epochs,
            cache,
            random_split,
            imagenet,
            frozen_blocks,
            input_size,
            seed,
        )
    )
    print(f"wrote {output}")

"""`som migrate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from som_ros.core.files import refuse_existing


def migrate(
    old: Annotated[Path, Argument(metavar="OLD", help="A mirrors-net model of an earlier version.")],
    output: Annotated[Path, Option("--output", "-o", metavar="NEW", help="The ONNX file to write.")],
    bags: Annotated[
        list[Path] | None,
        Argument(metavar="[BAG...]", help="Recordings with truth/paths, to learn counts from."),
    ] = None,
) -> None:
    """Make an earlier version's model usable again.

    It keeps its laws. Its counts of scatterers are learned from the bags by its own recipe, or
    without bags are the bundled model's.
    """
    from som_ros.learn import migration
    from som_ros.recording.bag import Bag

    refuse_existing(output)
    origins = migration.migrate(old, output, [Bag(path) for path in bags or []])
    print(f"wrote {output}\n{origins}")

"""`som migrate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from som_ros.core.files import refuse_existing


def migrate(
    old: Annotated[Path, Argument(metavar="OLD", help="An earlier version's mirrors-net or mmff-geo.")],
    output: Annotated[Path, Option("--output", "-o", metavar="NEW", help="The ONNX file to write.")],
    bags: Annotated[
        list[Path] | None,
        Argument(metavar="[BAG...]", help="Recordings with truth/... topics, to learn from."),
    ] = None,
) -> None:
    """Make an earlier version's model usable again.

    It keeps its recipe, and its laws if it has any. Its network is learned from the bags by that
    recipe, or without bags is the bundled model's.
    """
    from som_ros.learn import migration
    from som_ros.recording.bag import Bag

    refuse_existing(output)
    origins = migration.migrate(old, output, [Bag(path) for path in bags or []])
    print(f"wrote {output}\n{origins}")

"""`som dataset`."""

from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from som_ros.cli.options import OtherSite, numbers
from som_ros.cli.tables import print_table
from som_ros.core.errors import SomError
from som_ros.core.files import refuse_existing


class Unit(str, Enum):
    SITE = "site"
    RUN = "run"


def dataset(
    bags: Annotated[
        list[Path], Argument(metavar="BAG...", help="Recordings with truth/... topics or sweeps.")
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The folder to write, which must not exist.")
    ],
    split_by: Annotated[Unit, Option(help="The grouping: no site, or no run, is in two splits.")] = Unit.SITE,
    shares: Annotated[
        str, Option(metavar="TRAIN,VALIDATION,TEST", help="The ratio in which sites or runs are split.")
    ] = "3,1,1",
    seed: Annotated[int, Option(help="The seed of that random split.")] = 0,
    validate: Annotated[
        list[Path] | None,
        Option(metavar="BAG", help="A bag for validation, in place of the random split. Repeatable."),
    ] = None,
    test: Annotated[
        list[Path] | None,
        Option(metavar="BAG", help="A bag for the test, in place of the random split. Repeatable."),
    ] = None,
    horizon: Annotated[
        float | None,
        Option(min=0, max=5, help="Seconds from inputs to labels.  [default: beams one slot, channels 0]"),
    ] = None,
    max_age: Annotated[float, Option(min=0, max=5, help="An older input is left out, in seconds.")] = 0.25,
    site: OtherSite = None,
) -> None:
    """Write aligned images, depth, clouds, CSI, positions, paths and labels, for a model of your own.

    Sites are told apart by the `name` in their site files, so give recordings of one place one name. Those
    from 900 up go only to the test. With too few sites, validation stays empty first, then the test.
    Splitting by run rewards remembering a site. The same recording given twice is refused.
    """
    from som_ros.core.progress import say
    from som_ros.dataset.folder import write_dataset
    from som_ros.dataset.runs import Timing
    from som_ros.dataset.splits import SPLITS, assign
    from som_ros.recording.bag import Bag

    refuse_existing(output)
    if not (horizon or 0) + max_age >= 0:
        raise SomError("--horizon and --max-age take numbers of seconds")
    parts = numbers(shares, "--shares", "TRAIN,VALIDATION,TEST")
    listed = zip(SPLITS, (bags, validate, test), strict=True)
    given = {split: [Bag(path, site) for path in paths or []] for split, paths in listed}
    options = {"split_by": split_by.value} | ({} if validate or test else {"shares": parts, "seed": seed})
    assigned = assign(given, split_by.value, parts, seed)
    written = write_dataset(assigned, output, Timing(horizon, max_age), options)
    splits = written["splits"]
    rows = [[name, str(len(each["runs"])), str(each["samples"])] for name, each in splits.items()]
    print_table([["split", "runs", "samples"], *rows])
    empty = [name for name, share in zip(SPLITS, parts, strict=True) if share and not splits[name]["runs"]]
    if empty and not (validate or test):
        say(f"no {split_by.value} is left for {' or '.join(empty)}, as a {split_by.value} is never divided")
    print(f"wrote {output}; dataset.json describes its fields")

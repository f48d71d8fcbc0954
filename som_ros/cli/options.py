"""Options that several commands take. Commands import the rest only when they run, so help is quick."""

from __future__ import annotations

import math
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from som_ros.core.errors import SomError
from som_ros.graph.arguments import Network

NewBag = Annotated[
    Path, Option("--output", "-o", metavar="BAG", help="The bag to write, which must not exist.")
]
Params = Annotated[
    Path | None, Option("--params", metavar="FILE", help="A ROS 2 parameter file for the nodes.")
]
OtherSite = Annotated[
    Path | None, Option("--site", metavar="FILE", help="A site file to use in place of the bag's own.")
]
Pole = Annotated[
    str, Option(help="The pole's name in the site file.  [default: the first]", show_default=False)
]
Namespace = Annotated[str, Option(help="The namespace of every node and topic.", show_default=False)]
Reach = Annotated[Network, Option(help="Who can reach the nodes: this host alone, or any host.")]
Scheme = Annotated[str, Option(help="A scheme's name, or your own as module:Class.", show_default=False)]
Model = Annotated[
    Path | None, Option("--model", metavar="FILE", help="The scheme's model, from `som train`.")
]
Cache = Annotated[Path | None, Option(metavar="DIR", help="Keep the front-ends' output there, and reuse it.")]
Detector = Annotated[
    str | None, Option(metavar="FILE", help="The site's detector, from `som export`, or `bundled`.")
]
Table = Annotated[
    str,
    Option(help="beams, tracks or scatterers, for a .csv file whose name does not say.", show_default=False),
]
AsJson = Annotated[bool, Option("--json", help="Print everything as one JSON object.")]
Jobs = Annotated[
    int | None,
    Option("--jobs", "-j", min=1, help="Local processes; 1 keeps all in this one.  [default: one per core]"),
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask cluster to use. Its workers must see the same files.")
]
RandomSplit = Annotated[
    bool, Option("--random-split", help="Use the scatterer paper's random 3:1:1 split of link snapshots.")
]


def numbers(text: str, option: str, names: str) -> tuple[float, ...]:
    """An option's value, which has a number for each of `names`, such as "X,Y,Z"."""
    with suppress(ValueError):
        values = tuple(map(float, text.strip("()[] ").replace("\N{MINUS SIGN}", "-").split(",")))
        if len(values) == len(names.split(",")) and all(map(math.isfinite, values)):
            return values
    raise SomError(f"{option} takes the numbers {names} with commas between them, not {text!r}")

"""Options that several commands take. Commands import the rest only when they run, so help is quick."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Option

NewBag = Annotated[
    Path, Option("--output", "-o", metavar="BAG", help="The bag to write, which must not exist.")
]
Params = Annotated[
    Path | None, Option("--params", metavar="FILE", help="A ROS 2 parameter file for the nodes.")
]
OtherSite = Annotated[
    Path | None, Option("--site", metavar="FILE", help="A site file to use in place of the bag's own.")
]
Namespace = Annotated[str, Option(help="The namespace of every node and topic.", show_default=False)]
Scheme = Annotated[str, Option(help="A scheme's name, or your own as module:Class.", show_default=False)]
Model = Annotated[
    Path | None, Option("--model", metavar="FILE", help="The scheme's model, from `som train`.")
]
Cache = Annotated[Path | None, Option(metavar="DIR", help="Keep the front-ends' output there, and reuse it.")]
RandomSplit = Annotated[
    bool, Option("--random-split", help="Use the scatterer paper's random 3:1:1 split of link snapshots.")
]

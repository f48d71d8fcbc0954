"""Exporting what the nodes send for a bag: as it was recorded or, failing that, from a replay."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.messages import ChannelPaths, Stamped
from som_ros.core.poles import pole_and_port
from som_ros.graph.graphs import read_parameters
from som_ros.recording.bag import Bag
from som_ros.recording.csv_tables import save_table, table_for
from som_ros.recording.replay import graph_for, replay
from som_ros.recording.sionna_paths import save_paths

M = TypeVar("M", bound=Stamped)


def export_outputs(
    bag: Bag, path: Path, table: str, params: Path | None, scheme: str, model: Path | None
) -> None:
    """Write a table if the file is a .csv, and else the paths."""
    if path.suffix.lower() == ".csv":
        chosen = table_for(path, table)
        save_table(chosen, _outputs(bag, chosen.port, chosen.kind, params, scheme, model), path)
    elif table:
        raise SomError(f"--table is for a .csv file, not {path}")
    else:
        save_paths(
            [each for _, each in _outputs(bag, topics.PATHS, ChannelPaths, params, scheme, model)], path
        )


def _outputs(
    bag: Bag, port: str, kind: type[M], params: Path | None, scheme: str, model: Path | None
) -> Iterator[tuple[str, M]]:
    """Each message on a port, with the pole that sent it or "". Any of the options asks for a replay."""
    is_of_links = port in (topics.PATHS, topics.SCATTERERS)
    (bag.site.need_v2x if is_of_links else bag.site.need_rsu)()
    stored = [topic for topic in bag.types if pole_and_port(bag.site, topic)[1] == port]
    if stored and not (params or scheme or model):
        for topic in stored:
            yield from ((pole_and_port(bag.site, topic)[0], message) for message in bag.read(topic, kind))
        return
    unneeded = "beam_predictor" if is_of_links else "channel_model"
    nodes = [node for node in graph_for(bag, read_parameters(params), scheme, model) if node.name != unneeded]
    for topic, _, message in replay(bag, nodes):
        pole, sent_on = pole_and_port(bag.site, topic)
        if sent_on == port and isinstance(message, kind):
            yield pole, message

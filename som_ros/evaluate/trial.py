"""What is to be scored and under which conditions, and which model and node that gives each scheme."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from som_ros.core.errors import SomError
from som_ros.core.models import Model, ModelCard
from som_ros.graph.graphs import Parameters, replay_graph, with_scheme
from som_ros.graph.node_spec import NodeSpec
from som_ros.graph.schemes import DEFAULT, Kind, names_of, stands_for
from som_ros.recording.bag import Bag
from som_ros.recording.impairments import Impairment

BEAM_NODE, CHANNEL_NODE = "beam_predictor", "channel_model"


@dataclass(frozen=True)
class Trial:
    schemes: Sequence[str] = (DEFAULT,)
    models: Sequence[Path] = ()  # Each goes to the scheme, and the site, that it was trained for.
    parameters: Parameters = field(default_factory=dict)
    impairment: Impairment = field(default_factory=Impairment)
    absent: Sequence[str] = ()  # sensors
    dying: Sequence[str] = ()  # sensors that stop half-way through each bag
    random_split: bool = False  # Score only the test fifth of the link snapshots.
    folds: int = 0  # Learn each bag's site from its other passes.
    probes: int = 0  # How many beams the radio tries, and reports.
    cache: Path | None = None

    @cached_property
    def cards(self) -> dict[Path, ModelCard]:
        return {path: _card(path, [name for name in self.schemes if ":" in name]) for path in self.models}

    def was_trained_on(self, bag: Bag) -> bool:
        constants = (card.constants for card in self.cards.values())
        return any("bags" in each and bag.digest in each["bags"] for each in constants)

    def conditions(self) -> list[str]:
        """In words, what a reader of the scores must know."""
        horizons = {values["horizon"] for values in self.parameters.values() if "horizon" in values}
        stated = {
            f"{self.probes} beam(s) probed in each slot": self.probes,
            f"the site learned from its other passes, in {self.folds} folds": self.folds,
            "dim images, and noise on CSI and depth": self.impairment.adverse,
            "depth as a stereo camera's": self.impairment.stereo,
            f"no {' or '.join(self.absent)}": self.absent,
            f"{' and '.join(self.dying)} stopping half-way": self.dying,
            "only the test fifth of the link snapshots": self.random_split,
            f"a horizon of {' and '.join(sorted(map(str, horizons)))} s": horizons,
            f"the model(s) {', '.join(path.name for path in self.models)}": self.models,
        }
        return [words for words, holds in stated.items() if holds]

    def model_for(self, bag: Bag, scheme: str, node: str) -> Path | None:
        known = names_of(Kind.BEAM, Kind.TRUTH_BASELINE) if node == BEAM_NODE else names_of(Kind.CHANNEL)
        fitting = [
            path
            for path, card in self.cards.items()
            if stands_for(scheme, card.scheme) and (card.scheme in known or ":" in scheme)
        ]
        fitting.sort(key=lambda path: (self.cards[path].bound_to or {}).get("name") != bag.site.name)
        return fitting[0] if fitting else None

    def graph(self, bag: Bag, scheme: str, node: str) -> list[NodeSpec]:
        """The node that runs a scheme, last, and its front-ends. Empty if the bag cannot feed it."""
        parameters = with_scheme(self.parameters, node, scheme, self.model_for(bag, scheme, node))
        untracked = {BEAM_NODE: {**parameters.get(BEAM_NODE, {}), "send_tracks": False}}  # None is scored.
        nodes = replay_graph(bag.site, {**parameters, **untracked}, bag.types)
        return [n for n in nodes if (n.name in ("lidar_frontend", CHANNEL_NODE)) == (node == CHANNEL_NODE)]


def _card(path: Path, plug_ins: Sequence[str]) -> ModelCard:
    """A file that `som train` did not make is the first plug-in's, if there is one."""
    try:
        return Model(path).card
    except SomError:
        if not plug_ins or not path.exists():
            raise
        return ModelCard(scheme=plug_ins[0])


def implied_schemes(parameters: Parameters, models: Sequence[Path]) -> list[str]:
    """What to score when no scheme is named: those of the models and parameters, or the default."""
    named = [values["scheme"] for values in parameters.values() if "scheme" in values]
    named += [Model(path).card.scheme for path in models]
    # Scores of `geometric` go under its own name, beside those of a model that corrects it.
    return [DEFAULT if stands_for(DEFAULT, n) and n != "geometric" else n for n in named] or [DEFAULT]

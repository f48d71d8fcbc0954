"""Which schemes each bag can score, checked before any is replayed."""

from __future__ import annotations

from collections.abc import Sequence

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.progress import say
from som_ros.core.spread import Spread, in_turn
from som_ros.evaluate.pole_truth import is_traced
from som_ros.evaluate.replays import is_swept, score_bag
from som_ros.evaluate.results import Evaluation
from som_ros.evaluate.trial import BEAM_NODE, Trial
from som_ros.graph.schemes import BASELINES, DEFAULT, node_for, stands_for
from som_ros.recording.bag import Bag
from som_ros.recording.sweeps import sweep_topic

__all__ = ["Evaluation", "Trial", "evaluate"]


def evaluate(
    bags: Sequence[Bag], trial: Trial, spread: Spread = in_turn, *, in_processes: bool = False
) -> Evaluation:
    """`spread` shares out the bags. `in_processes` shares out the work on each, as `score_bag` says."""
    schemes = list(dict.fromkeys(trial.schemes))
    beam_names = [name for name in schemes if name in BASELINES or node_for(name) == BEAM_NODE]
    channel_names = [name for name in schemes if name == DEFAULT or name not in beam_names]
    for path, card in trial.cards.items():
        if not any(stands_for(name, card.scheme) for name in schemes):
            raise SomError(f"{path} is a model for {card.scheme}: add --scheme {card.scheme}")

    work = []
    for bag in bags:
        if trial.was_trained_on(bag):
            say(f"{bag.path} is what the model was trained on, so this flatters it; --folds does not")
        beams = _beam_schemes(bag, beam_names, trial)
        channels = channel_names if bag.site.v2x and topics.TRUTH_PATHS in bag.types else []
        if not (bag.types.keys() & {topics.TRUTH_VEHICLES, topics.TRUTH_PATHS} or sweep_topic(bag)):
            raise SomError(f"{bag.path} has no truth/... topics to score against; `som replay` needs none")
        work.append((bag, beams, channels))
    if unused := [name for name in schemes if not any(name in (*b, *c) for _, b, c in work)]:
        raise SomError(f"none of the bags has the sensors and the truth to score {', '.join(unused)}")

    if len({is_swept(bag, trial) for bag, beams, _ in work if beams}) > 1:
        raise SomError("some bags' truth is sweeps and others' is positions; score the two kinds apart")
    if trial.folds and trial.models:
        raise SomError("--folds trains its own models, so it takes no --model")

    evaluation = Evaluation(trial=trial)
    for part in spread(score_bag, [(*task, trial, in_processes) for task in work]):
        evaluation.absorb(part)
    return evaluation


def _beam_schemes(bag: Bag, names: list[str], trial: Trial) -> list[str]:
    """Those of some that are to be scored on a bag."""
    if is_swept(bag, trial):
        return [name for name in names if name not in BASELINES]
    if trial.folds:
        raise SomError(f"{bag.path} has no beam sweeps, which --folds needs")
    if trial.probes and not is_traced(bag):
        raise SomError(f"{bag.path} has no beam sweeps or ray-traced paths from a pole, which --probes needs")
    if not bag.site.rsu or topics.TRUTH_VEHICLES not in bag.types:
        return []
    if "stale-sweep" in names and not is_traced(bag):
        raise SomError(f"{bag.path} has no ray-traced paths from a pole, which scheme stale-sweep needs")
    if "position" in names:
        bag.need(topics.POSITION, "scheme position")
    return names

"""A `mirrors-net` or `mmff-geo` model of other features, made into one of today's.

Its network cannot be kept, as nothing makes its inputs any more. Its recipe and any laws can.

With bags, the new network is trained on them by the kept recipe. Without, it is the bundled one, and the file
can be migrated again with bags. The old file is left as it is, and `random` and `zero` still read its laws.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from pydantic import Field

from som_ros.beam import mmff_geo
from som_ros.channel import learned
from som_ros.channel.paper.laws import laws_of
from som_ros.core.errors import SomError
from som_ros.core.features import feature_mismatch
from som_ros.core.models import MIGRATED, Model, copy_with_card
from som_ros.core.settings import Settings, validate
from som_ros.learn.job import Job
from som_ros.learn.recipe import Recipe
from som_ros.recording.bag import Bag


class _StoredRecipe(Settings):
    epochs: int = Field(ge=1)
    batch: int = Field(ge=1)
    rate: float = Field(gt=0)
    milestones: tuple[int, ...] = ()
    decay: float = Field(default=1.0, gt=0)
    weight_decay: float = Field(default=0.0, ge=0)
    clip: float | None = Field(default=None, gt=0)


def migrate(path: Path, output: Path, bags: Sequence[Bag]) -> str:
    """Write the new model, and say where its parts come from."""
    old = Model(path)
    card = old.card
    if card.scheme not in MIGRATED:
        raise SomError(f"{path} is a model for {card.scheme}; only {' and '.join(MIGRATED)} need migrating")
    if not bags and not feature_mismatch(card.scheme, card.features):
        raise SomError(f"{path} works as it is; give bags to train its network again")
    return (_beam_model if card.scheme == mmff_geo.NAME else _scatterer_model)(old, output, bags)


def _beam_model(old: Model, output: Path, bags: Sequence[Bag]) -> str:
    if bags:
        from som_ros.learn.mmff_geo import train_mmff_geo

        _retrain(old, output, bags, train_mmff_geo)
        return f"Its network is learned from the bags, by the recipe of {old.path}."
    bundled = Model(mmff_geo.BUNDLED_MODEL)
    changes = {"recipe": old.card.recipe, "constants": {"network_from": "the bundled model"}}
    copy_with_card(bundled, bundled.card.model_copy(update=changes), output)
    return (
        f"It has the recipe of {old.path}. Its corrections now come from the bundled network, which learned "
        "simulated streets and none of your bags. To learn them from your own, run this again with the bags."
    )


def _scatterer_model(old: Model, output: Path, bags: Sequence[Bag]) -> str:
    path, card, laws = old.path, old.card, laws_of(old)
    if bags:
        from som_ros.learn.mirrors_net import train_mirrors_net

        _retrain(old, output, bags, partial(train_mirrors_net, kept=(laws, card.trained_on)))
        return f"It has the laws of {path}, and its counts of scatterers are learned from the bags."
    bundled = Model(learned.BUNDLED_MODEL)
    changes = {
        "trained_on": tuple(dict.fromkeys([*card.trained_on, *bundled.card.trained_on])),
        "recipe": card.recipe,
        "bound_to": card.bound_to,
        "constants": card.constants | {"counts_from": "the bundled model"},
    }
    copy_with_card(bundled, bundled.card.model_copy(update=changes), output)
    return (
        f"It has the laws and the recipe of {path}. Its counts of scatterers now come from the bundled "
        "network, which learned simulated crossroads and none of your bags, and at other places from the "
        "traced paths. "
        "To learn them from your own, run this again with the bags."
    )


def _retrain(old: Model, output: Path, bags: Sequence[Bag], train: Callable[[Job, Recipe], None]) -> None:
    recipe = Recipe(**validate(_StoredRecipe, old.card.recipe, f"{old.path}, recipe").model_dump())
    job = Job(old.card.scheme, bags, [], output, recipe.epochs)
    try:
        train(job, recipe)
    except SomError:
        if not job.has_progress:
            job.finish()
        raise
    job.finish()

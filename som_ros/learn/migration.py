"""A `mirrors-net` model of other features, made into one of today's.

Its network cannot be kept: it counted from a hidden layer that was fed with candidate rays, and
nothing makes those any more. Its laws and its recipe can.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from pydantic import Field

from som_ros.channel.laws import Laws, laws_of
from som_ros.channel.learned import BUNDLED_MODEL, NAME
from som_ros.core.errors import SomError
from som_ros.core.features import feature_mismatch
from som_ros.core.models import Model, copy_with_card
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
    if card.scheme != NAME:
        raise SomError(f"{path} is a model for {card.scheme}; only those of {NAME} have anything to migrate")
    laws = laws_of(old)
    if bags:
        recipe = Recipe(**validate(_StoredRecipe, card.recipe, f"{path}, recipe").model_dump())
        _retrain(Job(NAME, bags, [], output, recipe.epochs), recipe, laws, card.trained_on)
        return f"It has the laws of {path}, and its counts of scatterers are learned from the bags."
    if not feature_mismatch(NAME, card.features):
        raise SomError(f"{path} works as it is; give bags to train its counts again")
    bundled = Model(BUNDLED_MODEL)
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


def _retrain(job: Job, recipe: Recipe, laws: Laws, sites: Sequence[str]) -> None:
    from som_ros.learn.mirrors_net import train_mirrors_net

    try:
        train_mirrors_net(job, recipe, (laws, sites))
    except SomError:
        if not job.has_progress:
            job.finish()
        raise
    job.finish()

"""One run of `som train`: its bags, their split, and the folder that lets it resume."""

from __future__ import annotations

import hashlib
import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from som_ros.core.errors import SomError
from som_ros.core.features import FEATURES
from som_ros.core.files import refuse_existing
from som_ros.core.models import ModelCard, site_identity
from som_ros.core.site import FIRST_RESERVED_SITE
from som_ros.learn.recipe import Recipe
from som_ros.recording.bag import Bag
from som_ros.recording.placement import placed_site


@dataclass(frozen=True)
class Job:
    scheme: str
    bags: Sequence[Bag]
    validation: Sequence[Bag]
    output: Path
    epochs: int | None = None
    cache: Path | None = None
    random_split: bool = False  # The scatterer paper's 3:1:1 split of snapshots.
    imagenet: Path | None = None
    frozen_blocks: int = 0
    input_size: int = 224
    seed: int = 0  # of the first weights and of the batches
    at_any_site: bool = False  # For reproducing the papers, whose models serve the one site that they learn.

    def __post_init__(self) -> None:
        refuse_existing(self.output)
        for bag in (*self.bags, *self.validation):
            if (bag.site.source.site_id or 0) >= FIRST_RESERVED_SITE and not self.at_any_site:
                raise SomError(f"{bag.path}: sites from {FIRST_RESERVED_SITE} up are kept for acceptance")
        if both := {bag.digest for bag in self.bags} & {bag.digest for bag in self.validation}:
            raise SomError(f"{len(both)} of the bags are given for both training and validation")

    @property
    def folder(self) -> Path:
        return self.output.with_name(f".{self.output.name}.training")

    @property
    def cache_folder(self) -> Path:
        return self.cache or self.folder

    def recipe(self, default: Recipe) -> Recipe:
        """A scheme's recipe, with its schedule scaled to the epochs asked for."""
        epochs = self.epochs or default.epochs
        milestones = tuple(max(round(m * epochs / default.epochs), 1) for m in default.milestones)
        return replace(default, epochs=epochs, milestones=milestones)

    def checkpoint(self) -> Path:
        """Where to keep progress. Other bags or options get another file, and so start afresh."""
        options = self.scheme, self.epochs, self.random_split, self.imagenet, self.seed
        identity = (*options, self.frozen_blocks, self.input_size, [bag.digest for bag in self.bags])
        self.folder.mkdir(parents=True, exist_ok=True)
        return self.folder / f"network-{hashlib.sha256(repr(identity).encode()).hexdigest()[:16]}.npz"

    @property
    def has_progress(self) -> bool:
        return any(self.folder.glob("network-*.npz"))

    def finish(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def card(self, recipe: Recipe, bound_section: str | None = None, **constants: Any) -> ModelCard:
        """The model's metadata. With `bound_section` it will serve only the bags' one site."""
        return ModelCard(
            scheme=self.scheme,
            trained_on=tuple(dict.fromkeys(bag.site.name for bag in self.bags)),
            recipe=asdict(recipe),
            bound_to=self.one_site(bound_section) if bound_section else None,
            constants=constants,
            features=dict(FEATURES.get(self.scheme, {})),
        )

    def one_site(self, section: str) -> dict[str, Any]:
        first, *others = (site_identity(placed_site(bag), section) for bag in (*self.bags, *self.validation))
        if any(other != first for other in others):
            raise SomError(f"scheme {self.scheme} learns one site, but the bags are of several")
        return first

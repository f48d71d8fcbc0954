"""Which bags go to training, validation and test. A run is never divided, nor by default is a site."""

from __future__ import annotations

import random
from collections.abc import Mapping, Sequence

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.site import FIRST_RESERVED_SITE
from som_ros.recording.bag import Bag

TRAIN, VALIDATION, TEST = SPLITS = "train", "validation", "test"


def assign(
    given: Mapping[str, Sequence[Bag]], by: str, shares: Sequence[float], seed: int
) -> list[tuple[Bag, str]]:
    """Each bag with its split. The training bags are split at random, unless another split has bags.

    `by` is "site" or "run", and `shares` are in the order of SPLITS.
    """
    if min(shares) < 0 or not sum(shares) > 0:
        raise SomError("--shares takes numbers that are not negative, nor all 0")
    bags = [(bag, split) for split in SPLITS for bag in given[split]]
    seen: dict[str, Bag] = {}
    for bag, _ in bags:
        if (first := seen.setdefault(bag.digest, bag)) is not bag:
            raise SomError(f"{first.path} and {bag.path} are the same recording")
    groups = [bag.site.name if by == "site" else bag.digest for bag, _ in bags]
    reserved = {
        group
        for group, (bag, _) in zip(groups, bags, strict=True)
        if (bag.site.source.site_id or 0) >= FIRST_RESERVED_SITE
    }
    if not given[VALIDATION] and not given[TEST]:
        assigned = _random_split(sorted(set(groups) - reserved), shares, seed) | dict.fromkeys(reserved, TEST)
        return [(bag, assigned[group]) for group, (bag, _) in zip(groups, bags, strict=True)]
    taken: dict[str, str] = {}
    for group, (bag, split) in zip(groups, bags, strict=True):
        if group in reserved and split != TEST:
            raise SomError(f"{bag.path}: sites from {FIRST_RESERVED_SITE} up may be given only to --test")
        if taken.setdefault(group, split) != split:
            raise SomError(
                f"site {group} would be in both {taken[group]} and {split}; `--split-by run` allows that"
            )
    return bags


def _random_split(groups: Sequence[str], shares: Sequence[float], seed: int) -> dict[str, str]:
    """Each split that has a share gets one group, test before validation. The rest go where most lack."""
    wanted = np.divide(shares, sum(shares)) * len(groups)
    empty = [SPLITS.index(split) for split in (TRAIN, TEST, VALIDATION) if wanted[SPLITS.index(split)]]
    assigned = {}
    for group in random.Random(seed).sample(groups, len(groups)):
        index = empty.pop(0) if empty else int(wanted.argmax())
        wanted[index] -= 1
        assigned[group] = SPLITS[index]
    return assigned

"""The installation that a bag's truth belongs to."""

from __future__ import annotations

from pydantic import ValidationError

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.messages import SiteTruth
from som_ros.core.site import Rsu, Site
from som_ros.recording.bag import Bag
from som_ros.recording.placement import placed_site


def true_site(bag: Bag) -> Site:
    """The bag's truth/site or, if it has none, its site file."""
    truth = next(bag.read(topics.TRUTH_SITE, SiteTruth), None)
    try:
        return Site.model_validate_json(truth.site) if truth else placed_site(bag)
    except ValidationError as error:
        raise SomError(
            f"{bag.path}: {topics.TRUTH_SITE} is no site file: {error.errors()[0]['msg']}"
        ) from None


def true_pole(bag: Bag) -> Rsu:
    """The bag's first pole as it really is. That of `Bag.at_pole` is the one named there."""
    return true_site(bag).at_pole(bag.site.need_rsu().name or "").need_rsu()

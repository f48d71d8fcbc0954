"""The names of the columns of every model input that is built by hand, in their order.

A model file records them, and is refused once they differ. So a column whose meaning, scale or
sign changes takes a new name. test/core/test_features.py pins what each name means.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from itertools import zip_longest

FeatureNames = Mapping[str, tuple[str, ...]]  # by the model's input


def _names(text: str, prefix: str = "") -> tuple[str, ...]:
    return tuple(prefix + name for name in text.split())


_SAMPLE = "present age step rate_step narrowing"
_MMFF_GEO = {
    "samples": (
        *_names(f"{_SAMPLE} innovation path_deviation clear_odds", "csi."),
        *_names(f"{_SAMPLE} innovation widening box_score", "camera."),
        *_names(f"{_SAMPLE} antenna_offset seen_share body_height", "depth."),
    ),
    "context": _names(
        "angle angular_rate bend range speed approach horizon forecast_deviation chance known_for has_range "
        "installation_share other_sensors broadcasts reports"
    ),
}
SAMPLE_COLUMNS = len(_MMFF_GEO["samples"]) // 3  # of each of its branches

CLUSTER_FEATURES = _names(
    "length width height points bottom top excess_length excess_rank near_arm far_arm arms_cosine "
    "specular_miss least_along most_along along_link off_centre rise dynamic link.distance link.clusters"
)
SIGHT_FEATURES = (
    *_names("least_points most_points shared_points shared_excess each_excess", "seen."),
    *_names("top.over_lower top.over_higher bottom.over_lower bottom.over_higher"),
    *_names("same_side margin nearer_gap farther_gap", "mirror."),
)
TRACED_FEATURES = _names("traced link.traced link.in_sight")
POINT_FEATURES = _names(
    "own_arm other_arm arms_cosine rise on_cluster end_margin side_margin top_margin sum_along sum_across "
    "length width height"
)
CONTACT_FEATURES = (
    *_names("mirror mirror_ground mirror_mirror edge edge_ground edge_mirror roof", "route."),
    *_names("gain rank excess_length one_cluster link.distance"),
    *(f"{point}.{name}" for point in ("here", "there") for name in POINT_FEATURES),
)
PAPER_FEATURES = _names("length width height x y z cos_yaw sin_yaw tx.x tx.y tx.z rx.x rx.y rx.z")

FEATURES: dict[str, FeatureNames] = {
    "mmff-geo": _MMFF_GEO,
    "mirrors-net": {
        "clusters": (*CLUSTER_FEATURES, *SIGHT_FEATURES, *TRACED_FEATURES),
        "contacts": CONTACT_FEATURES,
    },
    "paper": {"features": PAPER_FEATURES},
    "nearest": {"features": PAPER_FEATURES},
    "sweeps": {"position": _names("across along bearing speed heading"), "box": _names("bottom left right")},
    "dl-pb": {"echo": tuple(f"{part}.{antenna}" for part in ("real", "imag") for antenna in range(8))},
}

# Files of format 1 name no features. These are the digests of those that they have, and never change.
_FORMAT_1 = {
    "mmff-geo": "e24dcd276988fb31",
    "mirrors-net": "082b6a34566ea45f",
    "paper": "e82aa4026ee2822d",
    "nearest": "e82aa4026ee2822d",
    "sweeps": "0f6ac7bf03283ee9",
    "dl-pb": "457eacfd78bd9131",
}


def _digest(names: FeatureNames) -> str:
    return hashlib.sha256(json.dumps(names, sort_keys=True).encode()).hexdigest()[:16]


def feature_mismatch(scheme: str, recorded: FeatureNames | None) -> str:
    """How a model's features differ from those that its scheme is given. Empty if they are the same."""
    given = FEATURES.get(scheme, {})
    if recorded is None:
        same = _digest(given) == _FORMAT_1.get(scheme, _digest({}))
        return "" if same else "it has those of format 1"
    for name in sorted({*recorded, *given}):
        pairs = zip_longest(recorded.get(name, ()), given.get(name, ()), fillvalue="nothing")
        for column, (then, now) in enumerate(pairs):
            if then != now:
                return f"column {column} of {name} was {then}, and is now {now}"
    return ""

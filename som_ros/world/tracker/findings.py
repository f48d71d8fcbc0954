"""The installation's estimate for people, and for a file that outlasts the process."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import Field
from scipy.spatial.transform import Rotation

from som_ros.core.errors import SomError
from som_ros.core.settings import Settings, validate
from som_ros.world.tracker.installation import POSITION, REPORT, Installation
from som_ros.world.tracker.update import CLOCK, OFFSET, SHIFT, TURN

_Number = Annotated[float, Field(allow_inf_nan=False, gt=-1e15, lt=1e15)]
_PLAUSIBLE = 50.0  # m, rad or s, beyond which no parameter or deviation lies
_ASYMMETRY = 1e-3  # of an information matrix that is scaled by the prior, which rounding explains
_LEAST_EIGENVALUE = 0.5  # of that matrix. The prior alone gives 1.
# A label, with its columns among a sensor's parameters and its unit's size in theirs.
_MOUNT_LABELS = {"shift_m": (slice(SHIFT, TURN), 1.0), "turn_deg": (slice(TURN, CLOCK), np.pi / 180)}
_OTHER_LABELS = {"clock_ms": (slice(CLOCK, OFFSET), 1e-3), "sine_offset": (slice(OFFSET, OFFSET + 1), 1.0)}


class _Stored(Settings):
    sensors: dict[str, list[int]]  # and their columns
    prior: list[_Number]
    prior_deviations: list[Annotated[_Number, Field(ge=0, le=_PLAUSIBLE)]]
    evidence: list[list[_Number]]
    turns: dict[str, tuple[_Number, _Number, _Number]]
    mirrored: list[str]


def estimates(installation: Installation) -> dict[str, str]:
    """What to add to the site file's values, along the site's axes, each with its deviation."""
    deviations, shown = np.sqrt(installation.covariance.diagonal()), {}
    for name, device in installation.devices.items():
        if not installation.is_in_use(name):
            continue
        values, spreads = installation.values[device.columns], deviations[device.columns]
        values[TURN:CLOCK] = installation.turn(name).as_rotvec()
        labels = _OTHER_LABELS if name in (POSITION, REPORT) else _MOUNT_LABELS | _OTHER_LABELS
        for label, (part, unit) in labels.items():
            if device.columns[part].any():
                pairs = zip(values[part] / unit, spreads[part] / unit, strict=True)
                shown[f"{name} {label}"] = ", ".join(f"{mean:+.3f} +- {std:.3f}" for mean, std in pairs)
    return shown | {f"{name} mirrored": "true" for name in sorted(installation.mirrored)}


def stored(installation: Installation) -> dict[str, Any]:
    return {
        "sensors": _layout(installation),
        "prior": installation.prior.tolist(),
        "prior_deviations": installation.prior_deviations.tolist(),
        "evidence": installation.evidence.tolist(),
        "turns": {
            name: Rotation.from_matrix(turn).as_rotvec().tolist()
            for name, turn in installation.knocks.items()
        },
        "mirrored": sorted(installation.mirrored),
    }


def restore(installation: Installation, values: Mapping[str, Any]) -> None:
    """Raises SomError, and changes nothing, unless they are whole and of the same sensors."""
    found, size = validate(_Stored, dict(values), "the saved installation"), len(installation.prior)
    lengths = {
        len(found.prior),
        len(found.prior_deviations),
        len(found.evidence),
        *(len(row) - 1 for row in found.evidence),
    }
    if (
        found.sensors != _layout(installation)
        or lengths != {size}
        or not {*found.turns, *found.mirrored} <= found.sensors.keys()
    ):
        raise SomError("the saved installation is of other sensors")
    evidence, scales = np.array(found.evidence), np.array(found.prior_deviations)
    scaled = np.eye(size) + scales[:, None] * evidence[:, :-1] * scales
    is_symmetric = np.allclose(scaled, scaled.T, atol=_ASYMMETRY)
    if scales[0] or not is_symmetric or np.linalg.eigvalsh(scaled)[0] < _LEAST_EIGENVALUE:
        raise SomError("the saved installation is damaged: it is no normal distribution")
    steps = scales * np.linalg.solve(scaled, scales * (evidence[:, -1] - evidence[:, :-1] @ found.prior))
    if np.abs(found.prior + steps).max() > _PLAUSIBLE:
        raise SomError("the saved installation is damaged: its estimates are absurd")
    installation.prior, installation.prior_deviations = np.array(found.prior), scales
    installation.evidence = evidence
    installation.knocks = {name: Rotation.from_rotvec(turn).as_matrix() for name, turn in found.turns.items()}
    installation.mirrored = set(found.mirrored)
    installation.solve()


def _layout(installation: Installation) -> dict[str, list[int]]:
    return {name: device.columns.tolist() for name, device in installation.devices.items()}

"""What a calibration reports."""

from __future__ import annotations

from dataclasses import dataclass, field

from som_ros.core.site import Site


@dataclass(frozen=True)
class Finding:
    value: float | bool
    was: float | bool  # In the site file.
    unit: str = ""
    deviation: float | None = None


@dataclass(frozen=True)
class Residual:
    """How far one fit's samples lie from it."""

    median: float
    unit: str
    samples: int
    explained: float  # The share of them that the fit accounts for.


@dataclass
class Calibration:
    site: Site  # Corrected.
    estimates: dict[str, Finding] = field(default_factory=dict)
    residuals: dict[str, Residual] = field(default_factory=dict)
    not_estimated: dict[str, str] = field(default_factory=dict)  # Why not.
    notes: list[str] = field(default_factory=list)

"""The site file's antenna arrays: where each antenna is, and the beams that the radio forms."""

from __future__ import annotations

from typing import Any

import numpy as np
from pydantic import Field, model_validator
from scipy.constants import speed_of_light

from som_ros.core.geometry import Array
from som_ros.core.limits import MAX_ANTENNAS, MAX_BEAMS, MAX_WEIGHTS
from som_ros.core.site_values import (
    Angle,
    Bandwidth,
    File,
    Frequency,
    Mount,
    NoiseFigure,
    PhaseAccuracy,
    TransmitPower,
    Vector,
)

SAME_PLACE = 0.02  # wavelengths; at most 0.13 rad of phase
_USUAL_SPACING, _LEAST_SPACING, _MOST_SPACING = 0.5, 0.1, 2.0  # wavelengths
_WIDEST_PANEL = 64  # wavelengths, as 32 antennas take at the widest spacing
_SLANT_DECIMALS = 2  # Slants that agree to so many are one polarisation.

# The radio of a simulated junction, and of a real pole that has none: a 5G panel in the 28 GHz band.
NOMINAL_RADIO: dict[str, float] = {
    "carrier": 28e9,
    "antennas": 128,
    "rows": 8,
    "beams": 32,
    "elevation_beams": 8,
    "transmit_power": 23.0,  # dBm
    "bandwidth": 400e6,
    "noise_figure": 10.0,  # dB
}


class AntennaArray(Mount):
    """An antenna array with broadside along x: a line along y, rows of such lines, or any `elements`."""

    antennas: int = Field(ge=2, le=MAX_ANTENNAS)
    spacing: float = Field(default=_USUAL_SPACING, ge=_LEAST_SPACING, le=_MOST_SPACING)  # wavelengths
    carrier: Frequency
    rows: int | None = Field(default=None, ge=1)  # Antennas are counted along each, from the lowest row up.
    # Each antenna's place in the array's frame, in wavelengths.
    elements: tuple[Vector, ...] | None = Field(default=None, min_length=2, max_length=MAX_ANTENNAS)

    @property
    def element_positions(self) -> Array:
        """(antennas, 3), in wavelengths, in the array's frame."""
        if self.elements:
            return np.array(self.elements)
        rows, columns = np.divmod(np.arange(self.antennas), self.antennas // (self.rows or 1))
        return np.asarray(self.spacing * np.column_stack([np.zeros(self.antennas), columns, rows]))

    @property
    def polarisations(self) -> Array:
        """(antennas,) indices, which antennas of one slant share."""
        return np.zeros(self.antennas, int)

    @property
    def is_line(self) -> bool:
        """Whether all antennas lie along y, so that the array tells nothing but the angle."""
        return not np.ptp(self.element_positions[:, ::2], axis=0).any()

    @property
    def aperture(self) -> tuple[float, float]:
        """Its width and height in wavelengths, with half a spacing beyond each outermost antenna."""
        _, width, height = np.ptp(self.element_positions, axis=0) + self.spacing
        return float(width), float(height)

    @model_validator(mode="before")
    @classmethod
    def _elements_count_the_antennas(cls, values: Any) -> Any:
        is_listed = isinstance(values, dict) and isinstance(values.get("elements"), list | tuple)
        return {"antennas": len(values["elements"]), **values} if is_listed else values

    @model_validator(mode="after")
    def _each_antenna_has_a_place(self) -> AntennaArray:
        for name in "elements", "slants", "phase_offsets":
            if (listed := getattr(self, name, None)) is not None and len(listed) != self.antennas:
                raise ValueError(f"{len(listed)} {name} for {self.antennas} antennas")
        if self.rows and self.elements:
            raise ValueError("give rows or elements, not both: elements places every antenna")
        if self.rows and self.antennas % self.rows:
            raise ValueError(f"{self.antennas} antennas do not make {self.rows} equal rows; count them all")
        if self.rows == self.antennas:
            raise ValueError(f"{self.rows} rows leave one antenna in each; antennas counts those of all rows")
        places, polarisations = self.element_positions, self.polarisations
        if np.abs(places).max() > MAX_ANTENNAS * _MOST_SPACING:
            raise ValueError(f"elements must lie within {MAX_ANTENNAS * _MOST_SPACING:g} wavelengths")
        if self.elements:
            self._check_distances(places, polarisations)
        if all(np.ptp(places[polarisations == one, 1]) < SAME_PLACE for one in set(polarisations)):
            raise ValueError(
                "no two antennas of one polarisation lie side by side, so the array can tell no angle; "
                "elements are [x, y, z], with x ahead, y to the left and z up"
            )
        return self

    def _check_distances(self, places: Array, polarisations: Array) -> None:
        apart = np.linalg.norm(places[:, None] - places, axis=2)
        apart[(polarisations[:, None] != polarisations) | np.eye(self.antennas, dtype=bool)] = np.inf
        first, second = divmod(int(apart.argmin()), self.antennas)
        if not (nearest := float(apart[first, second])):
            raise ValueError(
                f"elements {first} and {second} are at one place, which takes a csi_array with different "
                "slants for them; of a beam_array, list one polarisation"
            )
        if np.isfinite(nearest) and not _LEAST_SPACING <= round(nearest, 6) <= _MOST_SPACING:
            raise ValueError(
                f"the nearest elements are {nearest:.3g} apart, but must be {_LEAST_SPACING:g} to "
                f"{_MOST_SPACING:g}: they are in wavelengths, not in metres or millimetres, "
                f"and a wavelength is {speed_of_light / self.carrier:.4g} m here"
            )
        if self.spacing != _USUAL_SPACING and not (np.abs(apart - self.spacing) < SAME_PLACE).any():
            raise ValueError("spacing does not scale elements, which are in wavelengths; leave it out")


class LinearArray(AntennaArray):
    """The sub-6 GHz array, and how its CSI departs from msg/Csi.msg. `som calibrate` finds that."""

    _nulls = (*Mount._nulls, "phase_offsets", "reversed", "conjugated")

    phase_offsets: tuple[Angle, ...] | None = None  # What each antenna adds, in the CSI as it arrives.
    reversed: bool | None = None  # The CSI has the last antenna first: of a line, that at the +y end.
    conjugated: bool | None = None
    phase_accuracy: PhaseAccuracy | None = None
    slants: tuple[Angle, ...] | None = None  # Each antenna's polarisation, turned about x from the vertical.

    @property
    def polarisations(self) -> Array:
        slants = np.round(self.slants or np.zeros(self.antennas), _SLANT_DECIMALS)
        return np.unique(slants, return_inverse=True)[1]


class BeamArray(AntennaArray):
    _nulls = (*Mount._nulls, "codebook")

    beams: int = Field(default=64, ge=2, le=MAX_BEAMS)  # In a row of the DFT codebook, if there is no file.
    codebook: File | None = None
    elevation_beams: int | None = Field(default=None, ge=1, le=256)  # Rows of `beams`, the lowest first.
    transmit_power: TransmitPower | None = None
    bandwidth: Bandwidth | None = None
    noise_figure: NoiseFigure | None = None  # Of the vehicle's receiver.

    @property
    def beam_rows(self) -> int:
        """Of the DFT codebook. Unless stated, one for each half wavelength of the array's height."""
        return self.elevation_beams or (max(round(2 * self.aperture[1]), 2) if self._has_height else 1)

    @property
    def _has_height(self) -> bool:
        return bool(np.ptp(self.element_positions[:, 2]) >= _LEAST_SPACING)

    @model_validator(mode="after")
    def _the_array_can_form_its_beams(self) -> BeamArray:
        if self.bandwidth and self.bandwidth > self.carrier / 2:
            raise ValueError(f"a bandwidth of {self.bandwidth:g} Hz is over half the carrier")
        if self.beam_rows > 1 and not self._has_height:
            raise ValueError("elevation_beams needs antennas at several heights: give rows or elements")
        if self.is_line:
            return self
        if np.ptp(self.element_positions, axis=0).max() > _WIDEST_PANEL:
            raise ValueError(f"any array but a line may span at most {_WIDEST_PANEL} wavelengths")
        most = min(MAX_BEAMS, MAX_WEIGHTS // self.antennas)
        if not self.codebook and self.beams * self.beam_rows > most:
            raise ValueError(
                f"{self.beams} beams in each of {self.beam_rows} rows (elevation_beams) are more than "
                f"the limit of {most} for {self.antennas} antennas"
            )
        return self

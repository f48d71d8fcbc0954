"""One CSI array over a recording: its phases and wiring so far, and the front-end's features with them."""

from __future__ import annotations

import numpy as np

from som_ros.calibration.findings import Residual
from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.messages import Csi, Event
from som_ros.core.site import LinearArray
from som_ros.core.site_arrays import SAME_PLACE
from som_ros.core.site_sensors import TAPE_MEASURE
from som_ros.frontends.csi import CsiFrontend, CsiSettings
from som_ros.frontends.csi_calibration import Findings
from som_ros.radio.fronts import PlaneWaves
from som_ros.radio.panel import Panel
from som_ros.recording.bag import Bag
from som_ros.recording.replay import read_events

LEAST_SOUNDINGS = 24
_GAP_NS = 18_000_000  # Closer soundings of one vehicle share their errors.
_SILENT = 0.02  # of the median antenna's power
_MOST_MISFIT = 0.2  # The median share of a front's power that is no plane wave.


def soundings_of(bag: Bag, name: str) -> list[Event]:
    latest_ns: dict[str, int] = {}
    kept = []
    for event in read_events(bag, {topics.of_sensor(name, topics.CSI): Csi}):
        csi = event.message
        if isinstance(csi, Csi) and abs(csi.stamp_ns - latest_ns.get(csi.vehicle_id, -_GAP_NS)) >= _GAP_NS:
            latest_ns[csi.vehicle_id] = csi.stamp_ns
            kept.append(event)
    return kept


class Receiver:
    """It learns all that the CSI shows by itself. The ramp and the antennas' order take the tracker."""

    def __init__(self, array: LinearArray, soundings: list[Event]) -> None:
        self.soundings, self._panel = soundings, Panel(array)
        self.period = 1 / self._panel.pitch  # Sines that are so far apart look alike.
        messages = [event.message for event in soundings if isinstance(event.message, Csi)]
        _check_antennas(messages, array.antennas)
        found = _learn(array, messages)
        self.residual = Residual(float(np.sqrt(found.misfit)), "rad", found.looks, 1 - found.misfit)
        self.phases, self.deviations = found.phase_offsets, found.phase_deviations
        self.is_reversed, self.is_sign_known = bool(array.reversed), found.conjugated is not None
        self.is_conjugated = bool(array.conjugated if found.conjugated is None else found.conjugated)
        self.ramp = 0.0  # The offset of all sines that has been moved into `phases`.
        changes = np.angle(np.exp(1j * (self.phases - np.array(array.phase_offsets or 0.0))))
        bends = PlaneWaves(self._panel).bends
        # How far the site file's phases were off, in rad. Their ramp is likely to be off by as much.
        self.scatter = float(np.sqrt(changes @ changes / bends)) if bends else TAPE_MEASURE.phase
        self._is_symmetric = _is_symmetric(array)

    @property
    def slopes(self) -> Array:
        """(antennas,) the phase that each adds, in the CSI as it arrives, if all sines are 1 too high."""
        slopes = 2 * np.pi * self._panel.positions[:, 0]
        return (-1 if self.is_conjugated else 1) * slopes[:: -1 if self.is_reversed else 1]

    def fields(self) -> dict[str, object]:
        """Those of the site file's array."""
        return {
            "phase_offsets": np.angle(np.exp(1j * self.phases)).round(4).tolist(),
            "reversed": self.is_reversed or None,
            "conjugated": self.is_conjugated or None,
        }

    def take_off(self, sine_offset: float) -> None:
        self.phases, self.ramp = self.phases + sine_offset * self.slopes, self.ramp + sine_offset

    def mirror(self) -> None:
        """Give all sines the other sign. Only a symmetric array's antennas do that by their order."""
        if self._is_symmetric:
            self.is_reversed = not self.is_reversed
        else:
            self.is_conjugated = not self.is_conjugated
        self.ramp = -self.ramp

    def turn_time_round(self) -> None:
        """Give the delays the other sign, and the sines too."""
        self.is_conjugated, self.ramp = not self.is_conjugated, -self.ramp


def _check_antennas(soundings: list[Csi], antennas: int) -> None:
    whole = (csi.response for csi in soundings if csi.response.size == len(csi.subcarriers) * antennas)
    powers = [(np.abs(each.reshape(-1, antennas).astype(complex)) ** 2).sum(axis=0) for each in whole]
    shares = [each / each.sum() for each in powers if 0 < each.sum() < np.inf]
    levels = np.median(shares, axis=0) if shares else np.ones(antennas)
    if len(silent := np.flatnonzero(levels < _SILENT * np.median(levels))):
        raise SomError(f"antenna {silent[0]} of the CSI is silent")


def _learn(array: LinearArray, soundings: list[Csi]) -> Findings:
    """What the front-end finds, with the site file's phases and sign taken as unknown."""
    opened = {"phase_accuracy": TAPE_MEASURE.phase, "conjugated": array.conjugated or None}
    frontend, faults = CsiFrontend(array.model_copy(update=opened), CsiSettings()), []
    for csi in soundings:
        try:
            frontend.step(csi)
        except SomError as error:
            faults.append(str(error))
    if len(soundings) - len(faults) < LEAST_SOUNDINGS:
        raise SomError(faults[-1])
    found = frontend.findings()
    if not found.looks:
        raise SomError("no path stands out of the CSI's noise")
    if found.misfit > _MOST_MISFIT:
        raise SomError(
            f"bad fit: {found.misfit:.0%} of the CSI's power is no plane wave, whatever the phases; "
            "check that the antennas are in order, and that their phases do not jump"
        )
    return found


def _is_symmetric(array: LinearArray) -> bool:
    """Whether antennas numbered backwards are its mirror image."""
    across, slants = array.element_positions[:, 1], array.polarisations.tolist()
    keeps_slants = len(set(zip(slants, slants[::-1], strict=True))) == len(set(slants))
    return keeps_slants and bool(np.ptp(across + across[::-1]) < 2 * SAME_PLACE)

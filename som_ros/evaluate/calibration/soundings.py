"""A recording's CSI as the calibration takes it: thinned, and without the site file's corrections."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from som_ros.beam.sightings import direct_path
from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import Csi, CsiFeatures, Stamped
from som_ros.core.site import LinearArray
from som_ros.evaluate.calibration.findings import NotEstimableError
from som_ros.evaluate.calibration.matching import Heard, Matching
from som_ros.frontends.csi import CsiFrontend, CsiSettings
from som_ros.radio.delays import delay_grid, signature
from som_ros.radio.panel import Panel

_GAP_NS = 18_000_000  # Closer estimates of one vehicle share their errors.
_LEAST, _MOST_SIGNATURES = 24, 600
_LEAST_ECHOES = 8
_CLEAR_VOTE = 0.75


class Soundings:
    def __init__(self, messages: Iterable[Stamped], array: LinearArray) -> None:
        self.rows, self.spacing = _even_rows(array)
        # At half a wavelength the front-end's sines are the slopes, and a ramp can push none out of sight.
        places = np.zeros((array.antennas, 3))
        places[self.rows, 2], places[self.rows, 1] = np.indices(self.rows.shape) / 2
        bare = dict.fromkeys(("rows", "slants", "phase_offsets", "reversed", "conjugated"))
        self._array = array.model_copy(update=bare | {"spacing": 0.5, "elements": places.tolist()})
        self._frontend, self._messages = CsiFrontend(self._array, CsiSettings()), list[Csi]()
        latest_ns: dict[str, int] = {}
        fault = ""
        for csi in messages:
            if (
                isinstance(csi, Csi)
                and abs(csi.stamp_ns - latest_ns.get(csi.vehicle_id, -_GAP_NS)) >= _GAP_NS
            ):
                try:
                    self._frontend.by_antenna(csi)
                except SomError as error:
                    fault = str(error)
                    continue
                latest_ns[csi.vehicle_id] = csi.stamp_ns
                self._messages.append(csi)
        if len(self._messages) < _LEAST:
            raise SomError(fault) if fault else NotEstimableError(f"the bag has under {_LEAST} CSI messages")
        self._messages.sort(key=lambda csi: csi.stamp_ns)

    def signatures(self) -> Array:
        chosen = self._messages[:: -(-len(self._messages) // _MOST_SIGNATURES)]
        taps = (
            delay_grid(csi.subcarriers, csi.antennas).taps(self._frontend.by_antenna(csi)) for csi in chosen
        )
        return np.array([signature(one) for one in taps])

    def matched(
        self, offsets: Array, match: Callable[[Heard], Matching], *, presumed: bool
    ) -> tuple[Matching, bool | None]:
        """The direct paths' matching, and whether the CSI is conjugated: None leaves it as `presumed`.

        Conjugation mirrors the angles just as reversed antennas do, but it also turns time round:
        the echoes then come before the path that follows the vehicle.
        """
        trials = {}
        for conjugated in presumed, not presumed:
            array = self._array.model_copy(update={"phase_offsets": tuple(offsets), "conjugated": conjugated})
            features = [
                f for f in map(CsiFrontend(array, CsiSettings()).step, self._messages) if len(f.paths)
            ]
            trials[conjugated] = match(_direct_paths(features)), features
        tried = max(trials, key=lambda conjugated: len(trials[conjugated][0].pairs.bearings))
        delays = self._echo_delays(*trials[tried])
        early = np.count_nonzero(delays < 0) / max(len(delays), 1)
        if len(delays) < _LEAST_ECHOES or max(early, 1 - early) < _CLEAR_VOTE:
            return trials[presumed][0], None
        conjugated = tried != bool(early > 0.5)
        return trials[conjugated][0], conjugated

    def _echo_delays(self, matching: Matching, features: list[CsiFeatures]) -> Array:
        """After the matched path, of those that are well apart from it and cannot have wrapped round."""
        subcarriers, echoes = np.sort(self._messages[0].subcarriers), []
        band = float(np.ptp(subcarriers)) or 1.0
        for index in matching.pairs.bearings:
            sines, _, delays, _ = features[index].paths.T
            echoes += list(delays - delays[np.abs(sines - matching.heard.slopes[index]).argmin()])
        reach = 0.25 / np.diff(subcarriers).min(initial=band)
        return np.array([delay for delay in echoes if 0.75 / band < abs(delay) < reach])


def _even_rows(array: LinearArray) -> tuple[Array, float]:
    """The (rows, places) antennas, and their spacing. Numbered backwards, they must only be mirrored."""
    panel = Panel(array)
    if panel.rows is None or not panel.is_even:
        raise NotEstimableError("it takes antennas in evenly spaced rows that are all alike")
    if sorted((array.antennas - 1 - panel.rows[:, ::-1]).tolist()) != sorted(panel.rows.tolist()):
        raise NotEstimableError("it takes every row's antennas to be numbered in one way")
    return panel.rows, panel.pitch


def _direct_paths(features: Iterable[CsiFeatures]) -> Heard:
    found = [(one.vehicle_id, b) for one in features if (b := direct_path(one, one.stamp_ns / NANOSECONDS))]
    return Heard(np.array([name for name, _ in found]), *np.reshape([b[:3] for _, b in found], (-1, 3)).T)

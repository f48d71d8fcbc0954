"""Sites of several poles, and schemes whose links follow a timetable."""

from dataclasses import replace

import numpy as np
from helpers import SECOND, ns
from plain_schemes import Noting

from som_ros.beam.scheme import Estimate
from som_ros.core.errors import SomError
from som_ros.core.site import Site
from som_ros.radio.codebook import Ranking

NOISE_DB = -174 + 10 * np.log10(400e6) + 10 - 23  # Of the nominal radio, over the power sent.


def site_of(*names, name="poles"):
    """They stand 20 m apart along y, and look along x."""
    array = {"rpy": (0, 0, 0), "carrier": 28e9, "antennas": 32}
    first, *others = (
        {"name": pole, "beam_array": {"position": (0, 20 * n, 6), **array}} for n, pole in enumerate(names)
    )
    return Site.model_validate(
        {"format_version": 1, "name": name, "rsu": first, "other_poles": others or None}
    )


class Sharing(Noting):
    """It gives no gains, follows the detections, and notes what it is shared."""

    shared = []

    def __init__(self, site, model):
        super().__init__(site, model)
        self.places, Sharing.shared = {}, []

    def locate(self, vehicle_id, fix):
        self.places[vehicle_id] = np.append(fix.place, 1.5)

    def predict(self, vehicle_id, stamp_ns, target_ns):
        return Estimate(0.0, 0.01, position=self.places.get(vehicle_id, np.full(3, np.nan)))

    def share(self, pole, tracks):
        Sharing.shared.append((self.rsu.id, pole, tracks))

    def estimates(self):
        return {
            "shared by": " ".join(sorted({pole for own, pole, _ in Sharing.shared if own == self.rsu.id}))
        }


class Scripted(Sharing):
    """By pole, `script` turns a target time in s into an SNR in dB, None for no beam, or an SNR and more."""

    script = {}

    def predict(self, vehicle_id, stamp_ns, target_ns):
        found = self.script[self.rsu.id]((target_ns - ns(0)) / SECOND)
        if found is None:
            raise SomError("it is out of sight")
        snr_db, more = found if isinstance(found, tuple) else (found, {})
        ranking = Ranking(np.arange(3), np.array([0.8, 0.1, 0.1]), 3)
        gains_db = snr_db + NOISE_DB - np.arange(len(ranking.beams))
        estimate = Estimate(
            0.0, 0.01, ranking=ranking, gains_db=gains_db, gain_stds_db=np.ones(len(gains_db))
        )
        return replace(estimate, **more)

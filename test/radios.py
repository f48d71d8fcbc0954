"""CSI as real radios send it: their subcarriers, a random channel, and their faults."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from som_ros.core import topics
from som_ros.core.messages import BeamPrediction, Csi, Event, Status, VehicleTruth
from som_ros.core.site import LinearArray, Site
from som_ros.frontends.csi import CsiFrontend, CsiSettings
from som_ros.graph.graphs import rsu_graph
from som_ros.graph.pipeline import Pipeline
from som_ros.radio.arrays import angle_to

WIFI, WIFI_AX = 312.5e3, 78.125e3  # Hz between subcarriers


class Radio(NamedTuple):
    used: np.ndarray  # indices
    step: float  # Hz
    prefix: float  # s
    size: int = 0  # of its transform, if it sends every bin
    pilots: tuple = ()

    @property
    def subcarriers(self):
        return self.used * self.step


def _both_sides(first, last):
    return np.concatenate([np.arange(-last, -first + 1), np.arange(first, last + 1)])


_VHT80 = _both_sides(2, 122)
RADIOS = {
    "SRS 30 kHz, comb 2": Radio(np.arange(-1632, 1632, 2), 30e3, 2.34e-6),
    "SRS 30 kHz, comb 4": Radio(np.arange(-1631, 1632, 4), 30e3, 2.34e-6),
    "SRS 15 kHz, comb 2": Radio(np.arange(-3264, 3264, 2), 15e3, 4.69e-6),
    "LTE 20 MHz": Radio(_both_sides(1, 600), 15e3, 4.69e-6, 2048),
    "Wi-Fi 20 MHz": Radio(_both_sides(1, 28), WIFI, 0.8e-6, 64, (7, 21)),
    "Wi-Fi 40 MHz": Radio(_both_sides(2, 58), WIFI, 0.8e-6, 128, (11, 25, 53)),
    "Wi-Fi 80 MHz": Radio(_VHT80, WIFI, 0.8e-6, 256, (11, 39, 75, 103)),
    "Wi-Fi 160 MHz": Radio(np.concatenate([_VHT80 - 128, _VHT80 + 128]), WIFI, 0.8e-6, 512),
    "802.11ax 80 MHz": Radio(_both_sides(3, 500), WIFI_AX, 3.2e-6, 1024),
    "Intel 5300, 20 MHz": Radio(np.array([*range(-28, 0, 2), *range(-1, 28, 2), 28]), WIFI, 0.8e-6),
    "Intel 5300, 40 MHz": Radio(np.arange(-58, 59, 4), WIFI, 0.8e-6),
}


def echoes(rng, count=3, levels=(-15, -6), delays=(30e-9, 250e-9)):
    """(sine, delay, gain) rows after a direct path of gain 1. `levels` are in dB."""
    gains = 10 ** (rng.uniform(*levels, count) / 20) * np.exp(2j * np.pi * rng.random(count))
    return list(zip(rng.uniform(-0.95, 0.95, count), rng.uniform(*delays, count), gains, strict=True))


def sounded(rng, subcarriers, antennas, paths, offset=0.0, snr=20.0):
    """A noisy response at half a wavelength's spacing. `snr` is in dB, for a path of gain 1."""
    sines, delays, gains = map(np.array, zip(*paths, strict=True))
    columns = gains * np.exp(2j * np.pi * (rng.random() - np.outer(subcarriers, delays + offset)))
    response = columns @ np.exp(1j * np.pi * np.outer(sines, np.arange(antennas)))
    return response + noise(rng, response.shape) * 10 ** (-snr / 20)


def noise(rng, shape):
    return rng.normal(0, 0.5**0.5, (*shape, 2)) @ [1, 1j]


JUNK = {
    "zeros": lambda rng, shape: np.zeros(shape),
    "noise": lambda rng, shape: 0.1 * noise(rng, shape),
    "random": lambda rng, shape: noise(rng, shape),
    "large random": lambda rng, shape: 30 * noise(rng, shape),
    "constant": lambda rng, shape: np.full(shape, 1.5 + 1.5j),
    "large constant": lambda rng, shape: np.full(shape, 300.0),
    "noisy constant": lambda rng, shape: 20 + 0.1 * noise(rng, shape),
    "any size": lambda rng, shape: noise(rng, shape) * 10 ** rng.uniform(-2, 3, (shape[0], 1)),
}


def with_junk(rng, radio, response, kind):
    """Every bin's frequency and values, with junk in the null subcarriers and the pilots."""
    bins = np.arange(radio.size) - radio.size // 2
    full, is_data = (
        JUNK[kind](rng, (radio.size, response.shape[1])) + 0j,
        ~np.isin(abs(radio.used), radio.pilots),
    )
    full[radio.used[is_data] - bins[0]] = response[is_data]
    return bins * radio.step, full


def jumps(rng, antennas, parts):
    """Each antenna's factor, for a radio whose phases fall on so many parts of a turn."""
    return np.exp(2j * np.pi * rng.integers(parts, size=antennas) / parts)


def front_end(antennas):
    array = LinearArray(position=(0, 0, 0), rpy=(0, 0, 0), antennas=antennas, carrier=3.5e9)
    return CsiFrontend(array, CsiSettings())


def message(response, subcarriers, stamp_ns=0):
    fields = {"carrier": 3.5e9, "subcarriers": subcarriers, "antennas": response.shape[1]}
    return Csi(stamp_ns=stamp_ns, vehicle_id="car", response=response.ravel().astype(np.complex64), **fields)


def _junk(rng, response, _):
    response[[0, 1, 16, 31]] = 30 * np.abs(response).mean() * noise(rng, (4, response.shape[1]))
    return response


def _wideband(_, response, __):
    """The mean over the band, once the timing is aligned."""
    taps = np.fft.ifft(response, 128, axis=0)
    return taps[[np.linalg.norm(taps, axis=1).argmax()]]


def _fixed_errors(_, response, __):
    return response * np.exp(np.random.default_rng(1).normal(size=(response.shape[1], 2)) @ [0.12, 0.15j])


# Each alters a (32, antennas) response, which comes at a share of the way through its recording.
STREET_FAULTS = {
    "none": lambda rng, h, share: h,
    "timing offset": lambda rng, h, share: h * np.exp(2j * np.pi * rng.random() * np.arange(32))[:, None],
    "junk": _junk,
    "one wideband matrix": _wideband,
    "phase and gain errors": _fixed_errors,
    "quarter turns, each packet": lambda rng, h, share: h * jumps(rng, h.shape[1], 4),
    "half turns, each packet": lambda rng, h, share: h * jumps(rng, h.shape[1], 2),
    "reset": lambda rng, h, share: h * 1j ** (np.arange(h.shape[1]) ** 2 * (share > 0.5)),
}


def street_beams(bag, seen, antennas, fault):
    """(beams, 3) errors in rad, NaN if invalid, deviations, and whether the status is OK.

    `seen` are the cameras' features. The CSI is that of the array's first antennas, altered by `fault`.
    Vehicles over 0.8 rad from broadside are left out.
    """
    document, rng, events = bag.site.model_dump(), np.random.default_rng(0), list(seen)
    document["rsu"]["csi_array"]["antennas"] = antennas
    site, messages = Site.model_validate(document), list(bag.read(topics.CSI, Csi))
    for index, csi in enumerate(messages):
        response = fault(rng, csi.response.reshape(32, -1)[:, :antennas].copy(), index / len(messages))
        fields = {"subcarriers": csi.subcarriers[: len(response)], "response": response.ravel()}
        events.append(Event(topics.CSI, csi.stamp_ns, replace(csi, antennas=antennas, **fields)))
    events.sort(key=lambda event: event.time_ns)
    antenna_of = {
        (truth.stamp_ns, name): place
        for truth in bag.read(topics.TRUTH_VEHICLES, VehicleTruth)
        for name, place in zip(truth.vehicle_ids, truth.antennas, strict=True)
    }
    rows = []
    for _, _, beam in Pipeline(site, rsu_graph(site, {}, {})[-2:]).run(events):
        if isinstance(beam, BeamPrediction) and (beam.target_ns, beam.vehicle_id) in antenna_of:
            angle = angle_to(site.rsu.beam_array.pose, antenna_of[beam.target_ns, beam.vehicle_id])
            if abs(angle) < 0.8:
                rows.append((abs(beam.angle - angle), beam.angle_std, beam.status == Status.OK))
    return np.array(rows)

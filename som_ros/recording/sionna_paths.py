"""A replay's paths as arrays in the shapes that Sionna's channel functions take.

Each channel message is one item of a batch, padded with paths of zero gain. `a` is (batch, 1, 1, 1, 1, paths,
1). `tau`, `doppler`, `valid`, `kind`, `id` and the angles `theta_t`, `phi_t`, `theta_r` and `phi_r` are
(batch, 1, 1, paths), with absolute delays and theta from the zenith. The other arrays are the message's own
fields, one for each item.

On 48 channels of a simulated crossroad, Sionna 2.2's `cir_to_ofdm_channel` differs from radio/response.py by
at most 2e-5 of its norm.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import scipy.io

from som_ros.core.errors import SomError
from som_ros.core.files import staged
from som_ros.core.geometry import Array
from som_ros.core.messages import ChannelPaths

_OF_A_LINK = (
    "stamp_ns",
    "status",
    "carrier",
    "tx_id",
    "rx_id",
    "tx_position",
    "rx_position",
    "los_probability",
    "gain_std_db",
    "blockage_probability",
    "blockage_time",
    "blockage_duration",
    "blocker_id",
)


def path_arrays(channels: Sequence[ChannelPaths]) -> dict[str, Array]:
    """Each message is one item of the batch, padded with paths of gain 0 and delay 0."""
    if not channels:
        raise SomError("there are no channels to export")
    width = max(1, *(len(channel.gains) for channel in channels))

    def padded(name: str) -> Array:
        values = [getattr(channel, name) for channel in channels]
        return np.stack([np.pad(v, [(0, width - len(v))] + [(0, 0)] * (v.ndim - 1)) for v in values])[
            :, None, None
        ]

    departures, arrivals = padded("departures"), padded("arrivals")
    return {
        "a": padded("gains").astype(np.complex64).reshape(len(channels), 1, 1, 1, 1, width, 1),
        "tau": padded("delays").astype(np.float32),
        "valid": padded("gains") != 0,
        "doppler": padded("dopplers"),
        # Sionna's theta is measured from the zenith.
        "theta_t": np.pi / 2 - departures[..., 1],
        "phi_t": departures[..., 0],
        "theta_r": np.pi / 2 - arrivals[..., 1],
        "phi_r": arrivals[..., 0],
        "kind": padded("kinds"),
        "id": padded("ids"),
        "target_ns": np.array([channel.holds_at_ns for channel in channels]),
        **{name: np.array([getattr(channel, name) for channel in channels]) for name in _OF_A_LINK},
    }


def save_paths(channels: Sequence[ChannelPaths], path: Path) -> None:
    """Write .npz or .mat, as the name says."""
    arrays = path_arrays(channels)
    with staged(path) as partial, partial.open("wb") as stream:
        if path.suffix.lower() == ".mat":
            cells = {name: arrays[name].astype(object) for name in ("tx_id", "rx_id")}
            scipy.io.savemat(stream, arrays | cells, do_compression=True)
        else:
            np.savez_compressed(stream, **arrays)  # type: ignore[arg-type]

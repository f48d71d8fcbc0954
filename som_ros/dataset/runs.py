"""One bag as samples: for each link and time, the inputs then and the labels one horizon later."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS
from som_ros.core.progress import progress, say
from som_ros.dataset import fields
from som_ros.dataset.files import Files
from som_ros.dataset.labels import Blockages, targets
from som_ros.dataset.streams import Pick, Streams
from som_ros.graph.beam_stage import BeamSettings
from som_ros.radio.codebook import Codebook
from som_ros.recording.bag import Bag
from som_ros.recording.sweeps import sweep_topic

Sample = dict[str, Any]

# Clocks and triggers differ a little. An input may be stamped this share of the slot, or of a shorter
# horizon, after its sample, which keeps it well before the labels.
_LEAD_SHARE = 0.25
_LINK_SLOT = 0.1  # s between the scans of a terminal's LiDAR, as a rule


class Timing(NamedTuple):
    horizon: float | None  # s. None is what `som eval` takes: a pole's own for beams, and 0 for other links.
    max_age: float  # s


class Run(NamedTuple):
    samples: list[Sample]
    inputs: dict[str, str]  # The description of each field that is one.
    description: dict[str, Any]


def check_bag(bag: Bag) -> None:
    for name in (name for pole in bag.site.poles for name in pole.all_sensors):
        if name in fields.KEYS | fields.LABELS or name.endswith(fields.AGE) or name in fields.OF_ENDS:
            raise SomError(f"{bag.path}: the sensor {name} has the name of a sample's field; rename it")
    has_vehicles = bag.site.rsu and topics.TRUTH_VEHICLES in bag.types
    if not (has_vehicles or topics.TRUTH_PATHS in bag.types or sweep_topic(bag)):
        raise SomError(f"{bag.path} has no truth/... topics or beam sweeps to take labels from")


def write_run(bag: Bag, root: Path, name: str, timing: Timing) -> Run:
    """Write the files that the samples name. One that several share is written once."""
    files, streams = Files(root, name, bag), Streams(bag)
    aligned = _aligned(bag, files, streams, timing)
    if not aligned:
        raise SomError(f"{bag.path} has no link with both labels and an input; `som info` shows its stamps")
    wanted = {(pick.topic, pick.number) for _, picks in aligned for pick in picks.values() if pick}
    values, faults = {}, ["its stamp or its vehicle cannot be read"] * streams.undated
    for number, record in streams.records(f"writing {name}"):
        if (record.topic, number) in wanted:
            try:
                values[record.topic, number] = files.input(
                    record, streams.by_topic[record.topic].kind, number
                )
            except SomError as error:
                faults.append(f"{record.topic}: {error}")
    if faults:
        say(f"{bag.path}: left out {len(faults)} unusable messages; the last: {faults[-1]}")
    origin, inputs = {"run": name, "site": bag.site.name, "source": bag.site.source.kind}, {}
    for sample, picks in aligned:
        sample |= origin
        for field, pick in picks.items():
            if pick and (value := values.get((pick.topic, pick.number))):
                sample[field] = value
                sample[field + fields.AGE] = (sample["stamp_ns"] - pick.stamp_ns) / NANOSECONDS
                inputs[field] = fields.INPUTS[streams.by_topic[pick.topic].kind]
    files.site()
    samples = sorted((sample for sample, _ in aligned), key=lambda s: (s["stamp_ns"], s["tx_id"], s["rx_id"]))
    return Run(samples, inputs, _description(bag, streams) | {"unusable_messages": len(faults)})


def _aligned(
    bag: Bag, files: Files, streams: Streams, timing: Timing
) -> list[tuple[Sample, dict[str, Pick | None]]]:
    """Each sample with its labels, and the messages that are to be its inputs."""
    own = {p.id: (p.slot, BeamSettings().horizon_ns(bag.site.at_pole(p.id))) for p in bag.site.poles}
    aligned: list[tuple[Sample, dict[str, Pick | None]]] = []
    blockages = Blockages()
    for target in progress(targets(bag), f"labelling {bag.path.name}"):
        blockages.add(target)
        slot, horizon_ns = (_LINK_SLOT, 0) if target.powers_db is None else own[target.tx]
        horizon_ns = horizon_ns if timing.horizon is None else round(timing.horizon * NANOSECONDS)
        lead_ns = round(_LEAD_SHARE * min(slot * NANOSECONDS, horizon_ns or NANOSECONDS))
        stamp_ns = target.target_ns - horizon_ns
        picks = streams.inputs(target.tx, target.rx, stamp_ns, round(timing.max_age * NANOSECONDS), lead_ns)
        if not any(picks.values()):
            continue
        sample = {"tx_id": target.tx, "rx_id": target.rx, "stamp_ns": stamp_ns, "target_ns": target.target_ns}
        sample |= target.labels
        if target.powers_db is not None:
            sample["beam_powers"] = files.arrays("beam_powers", len(aligned), powers_db=target.powers_db)
        if target.paths:
            sample["paths"] = files.paths(target.paths, len(aligned))
        aligned.append((sample, picks))
    for each, _ in aligned:
        each["blockage_ahead"] = blockages.ahead(each["tx_id"], each["rx_id"], each["stamp_ns"])
    return aligned


def _description(bag: Bag, streams: Streams) -> dict[str, Any]:
    poles = {}
    for pole in bag.site.poles:
        codebook = Codebook.of(pole.beam_array)
        cameras = {
            name: {
                "width": info.width,
                "height": info.height,
                "fx_fy_cx_cy": info.intrinsics.tolist(),
                "distortion_model": info.model,
                "distortion": info.distortion.tolist(),
            }
            for name, info in streams.calibrations[pole.id].items()
        }
        poles[pole.id] = {
            "cameras": cameras,
            "beam_ids": codebook.ids.tolist(),
            "beam_angles": codebook.angles.tolist(),
        }
    source = bag.site.source.model_dump(mode="json")
    return {"site": bag.site.name, "source": source, "digest": bag.digest, "poles": poles}

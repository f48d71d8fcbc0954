"""The site file of an AirSim recording."""

from __future__ import annotations

from typing import Any

import numpy as np

from som_ros.core.geometry import NANOSECONDS, Pose, unit
from som_ros.core.settings import validate
from som_ros.core.site import BUNDLED, Site
from som_ros.importers.airsim.frames import MAP, mount_of, rounded
from som_ros.importers.airsim.options import Options
from som_ros.importers.airsim.recording import Kind, Recording
from som_ros.importers.airsim.roadside import Roadside
from som_ros.importers.airsim.tracks import Fixed
from som_ros.importers.insite.radio import Radio
from som_ros.importers.summary import Summary
from som_ros.importers.text import ros_name

_SUB_6, _MILLIMETRE_WAVE = 3.5e9, 28e9
_UNKNOWN_ORIGIN = {"position_accuracy": 5.0}  # m, the most that a site file can state
_ROOF = 1.5  # m above a vehicle's origin


def make_site(
    name: str,
    recording: Recording,
    roadside: Roadside | None,
    radio: Radio | None,
    options: Options,
    summary: Summary,
) -> Site:
    if options.carrier is None:
        summary.assumed("a carrier of 28 GHz; see --carrier")
    terminals = {ros_name(v): _terminal(v, recording, radio, summary) for v in recording.vehicles}
    silent = {key for key, terminal in terminals.items() if "pose" in terminal and "lidar" not in terminal}
    links: dict[frozenset[str], tuple[str, str]] = {}
    for link in radio.links if radio else ():
        pair = ros_name(link.tx), ros_name(link.rx)
        if radio and radio.is_truth(link, roadside.name if roadside else "") and not set(pair) <= silent:
            links.setdefault(frozenset(pair), pair)
    v2x = {
        "carrier": _MILLIMETRE_WAVE if options.carrier is None else options.carrier,
        "terminals": terminals,
        "links": list(links.values()),
        # Scans without any poses cannot be laid over one another.
        "independent_scans": all("pose" in terminal for terminal in terminals.values()) and not roadside,
    }
    values = {
        "format_version": 1,
        "name": name,
        "frame": MAP,
        "source": {"kind": "simulated", "description": "AirSim and Wireless InSite" if radio else "AirSim"},
        "rsu": _rsu(roadside, recording, radio, options, summary) if roadside else None,
        "v2x": v2x,
    }
    return validate(Site, values, "the recording's site")


def _terminal(vehicle: str, recording: Recording, radio: Radio | None, summary: Summary) -> dict[str, Any]:
    terminal: dict[str, Any] = {}
    if isinstance(place := recording.places.get(vehicle), Fixed):
        is_guessed = vehicle in recording.external and recording.is_origin_unknown
        terminal["pose"] = {**mount_of(place.pose), **(_UNKNOWN_ORIGIN if is_guessed else {})}
    if scans := recording.streams(vehicle, Kind.SCAN):
        terminal["lidar"] = mount_of(recording.lidars[scans[0]].mount)
        if not recording.lidars[scans[0]].enabled:
            summary.assumed(f"AirSim's default mount for {scans[0]}, as no settings list it")
    if radio and vehicle in radio.antennas:
        return terminal | {"antenna": rounded(radio.antennas[vehicle])}
    summary.assumed(f"antennas at the LiDAR, or else {_ROOF:g} m above a vehicle's origin; see site.yaml")
    on_body = [0, 0, 0 if "pose" in terminal else _ROOF]
    return terminal | {"antenna": terminal["lidar"]["position"] if scans else on_body}


def _rsu(
    roadside: Roadside, recording: Recording, radio: Radio | None, options: Options, summary: Summary
) -> dict[str, Any]:
    rsu: dict[str, Any] = {"road_height": round(roadside.road_height, 3) + 0.0}
    for stream, pose in roadside.mounts.items():
        rsu |= {"depth": mount_of(pose)} if stream.kind else {"camera": mount_of(pose), "detector": BUNDLED}
    eye = next(iter(roadside.mounts.values()), roadside.place.pose)
    position, yaw, facing = eye.position, eye.yaw, "as the camera does" if roadside.mounts else "ahead"
    links = [link for link in (radio.links if radio else ()) if roadside.name in (link.tx, link.rx)]
    if radio and roadside.name in radio.antennas:
        position = roadside.place.pose.apply(radio.antennas[roadside.name])
    others = [link.rx_end if link.tx == roadside.name else link.tx_end for link in links]
    if not roadside.mounts and (ends := [end for end in others if end is not None]):
        x, y, _ = unit(np.array(ends) - position).sum(axis=0)
        yaw, facing = np.arctan2(y, x), "the vehicles"
    array, carrier = mount_of(Pose.from_rpy(position, (0, 0, yaw))), options.carrier or 0.0
    beams = carrier if carrier > 10e9 else _MILLIMETRE_WAVE
    csi = (options.csi_carrier or carrier) if links else _SUB_6
    rsu["beam_array"] = array | {"antennas": 32, "carrier": beams}
    rsu["csi_array"] = array | {"antennas": options.antennas, "carrier": csi}
    summary.assumed(
        f"level arrays that face {facing}: 32 antennas at {beams / 1e9:g} GHz for beams, "
        f"and {options.antennas} at {csi / 1e9:g} GHz for CSI"
    )
    if not links:
        summary.found(f"no CSI, as no paths from --insite reach {roadside.name}")
    stamps_ns = [link.stamp_ns for link in links] or [
        stamp_ns for stream in list(roadside.mounts)[:1] for stamp_ns in recording.stamps_ns[stream]
    ]
    if len(gaps := np.diff(np.unique(stamps_ns))):
        rsu["slot"] = round(float(np.clip(np.median(gaps) / NANOSECONDS, 0.001, 1.0)), 3)
    return rsu

"""What each pipeline sees and answers, in one picture each."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from som_ros.core import topics
from som_ros.core.geometry import cuboid_footprints
from som_ros.core.messages import (
    BeamPrediction,
    CameraFeatures,
    ChannelPaths,
    Event,
    LidarFeatures,
    PathKind,
    Scatterers,
    Status,
)
from som_ros.core.sensors import CameraInfo, ColourImage
from som_ros.evaluate.beam_scores import SECTOR
from som_ros.graph.clocks import clock_offsets, corrected
from som_ros.radio.metrics import decibels
from som_ros.recording.bag import Bag
from som_ros.recording.placement import placed_site
from som_ros.views.shapes import BEAM_COLOURS, KIND_COLOURS, beam_edges, path_segments, uncertainty_label

_DRAWN = 25  # of the strongest paths


def beam_picture(bag: Bag, events: Sequence[Event]) -> Figure | None:
    """The slot with the most beams well apart, drawn on the later frame that they were predicted for."""
    rsu, stream = placed_site(bag).need_rsu(), bag.stream_of(topics.IMAGE)
    detections = {
        e.message.stamp_ns: e.message
        for e in events
        if isinstance(e.message, CameraFeatures) and e.message.width
    }
    slots: dict[int, list[BeamPrediction]] = {}
    for beam in (event.message for event in events if isinstance(event.message, BeamPrediction)):
        frame_ns = min(detections, key=lambda stamp: abs(stamp - beam.target_ns), default=0)
        if (
            abs(beam.angle) < 0.85 * SECTOR
            and np.isfinite(beam.position).all()
            and abs(frame_ns - beam.target_ns) < 2e7
        ):
            slots.setdefault(frame_ns, []).append(beam)
    if not slots or not stream or not rsu.camera:
        return None
    frame_ns = max(slots, key=lambda stamp: _legibility(slots[stamp]))
    offsets, images = clock_offsets(bag.site), bag.read(stream, ColourImage)
    image = next(each for each in images if corrected(topics.IMAGE, each, offsets).stamp_ns == frame_ns)
    seen, camera = detections[frame_ns], rsu.camera.pose
    info = CameraInfo.of(seen)

    figure = Figure((9.6, 9.6 * seen.height / seen.width + 0.4), layout="constrained")
    axes = figure.subplots()
    axes.imshow(image.pixels)
    for left, top, right, bottom in seen.boxes - 0.5:
        axes.add_patch(Rectangle((left, top), right - left, bottom - top, fill=False, color="white", lw=0.8))
    for index, beam in enumerate(slots[frame_ns]):
        colour = BEAM_COLOURS[index % len(BEAM_COLOURS)]
        right, left = beam_edges(rsu, beam)
        outline = info.project(camera.to_local(np.vstack([right, left[::-1]])))
        axes.fill(*outline[np.isfinite(outline).all(axis=1)].T, color=colour, alpha=0.35, lw=0)
        spot = info.project(camera.to_local(beam.position))
        axes.plot(*spot, "+", color=colour, ms=12, mew=2)
        angle, deviation = np.degrees([beam.angle, beam.angle_std])
        label = f"{beam.vehicle_id}: beam {beam.beams[0]}\n{angle:+.1f}° ± {deviation:.2f}°"
        box = {"fc": "black", "alpha": 0.6, "lw": 0}
        axes.annotate(
            label,
            (spot[0], spot[1]),
            (0, 24),
            textcoords="offset points",
            ha="center",
            color=colour,
            size=9,
            bbox=box,
            parse_math=False,
        )
    ahead = (slots[frame_ns][0].target_ns - slots[frame_ns][0].stamp_ns) / 1e6
    axes.set(xlim=(0, seen.width - 1), ylim=(seen.height - 1, 0), xticks=[], yticks=[])
    axes.set_title(f"Beams predicted {ahead:.0f} ms before this frame, at their half-power width")
    return figure


def _legibility(beams: Sequence[BeamPrediction]) -> tuple[int, float]:
    gaps = np.diff(np.sort([beam.angle for beam in beams]))
    return int((gaps > 0.25).sum() - (gaps <= 0.25).sum()), -max(abs(beam.angle) for beam in beams)


def channel_picture(bag: Bag, events: Sequence[Event]) -> Figure | None:
    """The last snapshot of the link with the most scatterers, from above, beside its paths."""
    messages = [event.message for event in events]
    answers = zip(
        (m for m in messages if isinstance(m, Scatterers)),
        (m for m in messages if isinstance(m, ChannelPaths)),
        strict=True,
    )
    latest = {
        (s.tx_id, s.rx_id): (s, paths)
        for s, paths in answers
        if s.status != Status.INVALID and len(paths.gains)
    }
    if not latest:
        return None
    found, paths = max(latest.values(), key=lambda answer: len(np.unique(answer[0].owners)))
    scans = [
        m for m in messages if isinstance(m, LidarFeatures) and m.vehicle_id in (found.tx_id, found.rx_id)
    ]
    nearest = {
        scan.vehicle_id: scan for scan in sorted(scans, key=lambda s: -abs(s.stamp_ns - found.stamp_ns))
    }
    return link_figure(found, paths, list(nearest.values()))


def link_figure(found: Scatterers, paths: ChannelPaths, scans: Sequence[LidarFeatures]) -> Figure:
    figure = Figure((11.5, 6.2))
    margins = {"left": 0.08, "bottom": 0.09, "right": 0.98, "top": 0.94}  # Fixed, or a film would shake.
    above, profile = figure.subplots(1, 2, width_ratios=[1.6, 1], gridspec_kw=margins)
    for scan in scans:
        above.plot(*scan.points[:, :2].T, ".", color="0.6", ms=1.2, zorder=0)
    colours = np.where(found.dynamic > 0, KIND_COLOURS[PathKind.DYNAMIC], KIND_COLOURS[PathKind.STATIC])
    above.add_collection(
        PolyCollection(list(cuboid_footprints(found.cuboids)), fc="none", ec=colours.tolist(), lw=0.6)
    )
    moving = np.isin(found.owners, found.cluster_ids[found.dynamic > 0])
    for kind, chosen in (PathKind.STATIC, ~moving), (PathKind.DYNAMIC, moving):
        above.plot(
            *found.positions[chosen, :2].T,
            "o",
            c=KIND_COLOURS[kind],
            mec="k",
            mew=0.5,
            label=f"{kind.name.lower()} scatterers",
        )
    rays = path_segments(paths)[paths.kinds >= PathKind.STATIC][:_DRAWN, :, :, :2].reshape(-1, 2, 2)
    above.add_collection(LineCollection(list(rays), color="0.2", lw=0.4, alpha=0.5, zorder=1))
    ends = np.stack([found.tx_position, found.rx_position])[:, :2]
    in_sight = PathKind.LINE_OF_SIGHT in paths.kinds
    above.plot(
        *ends.T,
        "-" if in_sight else ":",
        color=KIND_COLOURS[0],
        label="line of sight" if in_sight else "blocked",
    )
    for end, marker, role in zip(ends, "^v", ("transmitter", "receiver"), strict=True):
        above.plot(*end, marker, color="crimson", mec="k", ms=10, label=role)
    shown = np.vstack([ends, found.positions[:, :2]])
    centre, span = (shown.min(axis=0) + shown.max(axis=0)) / 2, max(np.ptp(shown, axis=0).max() / 2 + 12, 35)
    above.set(
        xlim=centre[0] + [-span, span],
        ylim=centre[1] + [-0.85 * span, 0.85 * span],
        aspect="equal",
        xlabel="x (m)",
        ylabel="y (m)",
    )
    above.set_title(
        f"{found.tx_id} to {found.rx_id}: {len(found.cuboids)} clusters, {len(found.positions)} scatterers",
        parse_math=False,
    )
    above.legend(loc="upper left", fontsize=8)

    gains = decibels(np.abs(paths.gains) ** 2)
    for kind in PathKind:
        if (chosen := paths.kinds == kind).any():
            label = kind.name.lower().replace("_", " ")
            profile.vlines(
                1e9 * paths.delays[chosen],
                gains.max() - 100,
                gains[chosen],
                KIND_COLOURS[kind],
                lw=1.2,
                label=label,
                zorder=5 - kind,
            )
    profile.set(xlabel="delay (ns)", ylabel="path gain (dB)", ylim=(gains.max() - 50, gains.max() + 3))
    profile.set_title(f"Paths: {stated}" if (stated := uncertainty_label(paths)) else "Paths")
    profile.legend(loc="upper right", fontsize=8)
    return figure

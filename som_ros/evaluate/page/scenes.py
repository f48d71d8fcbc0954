"""A worst case in pictures: the camera's frame, the street from above, and the sweep or the paths."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS, Array, cuboid_footprints
from som_ros.core.messages import PathTruth, Stamped, VehicleTruth
from som_ros.core.sensors import CameraInfo, ColourImage
from som_ros.evaluate.channel_scores import Snapshot
from som_ros.evaluate.worst_cases import Case
from som_ros.frontends.lens import pinhole_image
from som_ros.graph.clocks import clock_offsets, corrected
from som_ros.radio.codebook import Codebook
from som_ros.radio.metrics import decibels
from som_ros.recording.bag import Bag
from som_ros.recording.codec import decode_or_flag, read_time
from som_ros.recording.record import Record
from som_ros.recording.sweeps import Sweep
from som_ros.recording.true_site import true_pole
from som_ros.views.shapes import beam_edges, path_segments

_SIZE = 5.2, 3.5  # inches
_TRUE, _OURS = "#009e73", "#e69f00"  # Okabe and Ito's, which the colour-blind tell apart.
_OLDEST_NS = NANOSECONDS // 2  # A frame that is further from a case does not show it.
_RAYS = 4  # of the strongest paths
_MARGIN = 8.0  # m round the link, seen from above
_DEPTH_DB = 40  # under the strongest path


class Picture(NamedTuple):
    figure: Figure
    caption: str
    is_photo: bool = False


def pictures_of(cases: Sequence[Case]) -> dict[Case, list[Picture]]:
    """Each bag is read once for each pole, and only the frames that are shown are decoded."""
    groups: dict[tuple[object, str], list[Case]] = {}
    for case in cases:
        groups.setdefault((case.bag.path, "" if case.snapshot else case.ends[0]), []).append(case)
    return {
        case: list(_pictures(case, found))
        for group in groups.values()
        for case, found in zip(group, _recorded(group[0].bag, group), strict=True)
    }


def _recorded(bag: Bag, cases: Sequence[Case]) -> list[dict[type, Stamped]]:
    """For each case, the readable message of each kind that is nearest to it."""
    stream, offsets = bag.stream_of(topics.IMAGE) or "", clock_offsets(bag.site)
    kinds: dict[str, type[Stamped]] = {topics.TRUTH_VEHICLES: VehicleTruth, topics.TRUTH_PATHS: PathTruth}
    if stream and not cases[0].snapshot:
        kinds |= {stream: ColourImage, topics.CAMERA_INFO: CameraInfo}
    nearest: list[dict[str, tuple[int, Record]]] = [{} for _ in cases]
    for record in bag.records(kinds):
        try:
            message = record.message()
        except SomError:  # The scores have counted what it cost.
            continue
        stamp_ns = read_time(message.header.stamp)
        if record.topic == stream:
            stamp_ns = corrected(topics.IMAGE, Stamped(stamp_ns=stamp_ns), offsets).stamp_ns
        for case, found in zip(cases, nearest, strict=True):
            if record.topic == topics.TRUTH_PATHS and (message.tx_id, message.rx_id) != case.ends:
                continue
            apart_ns = 0 if record.topic == topics.CAMERA_INFO else abs(stamp_ns - case.stamp_ns)
            if apart_ns < found.get(record.topic, (_OLDEST_NS,))[0]:
                found[record.topic] = apart_ns, record
    decoded = (
        (decode_or_flag(kinds[topic], record.message()) for topic, (_, record) in found.items())
        for found in nearest
    )
    return [{type(message): message for message in messages} for messages in decoded]


def _pictures(case: Case, found: dict[type, Stamped]) -> Iterator[Picture]:
    image, info, traffic, paths = map(found.get, (ColourImage, CameraInfo, VehicleTruth, PathTruth))
    antenna = None
    if isinstance(traffic, VehicleTruth) and case.ends[1] in traffic.vehicle_ids:
        antenna = traffic.antennas[traffic.vehicle_ids.index(case.ends[1])]
    if isinstance(image, ColourImage):
        yield _frame(case, image, info if isinstance(info, CameraInfo) else None, antenna)
    cuboids = traffic.cuboids if isinstance(traffic, VehicleTruth) else np.zeros((0, 7))
    if isinstance(paths, PathTruth):
        yield _above(case, np.stack([paths.tx_position, paths.rx_position]), cuboids, _ways(paths))
    elif case.rsu and antenna is not None:
        yield _above(case, np.stack([case.rsu.beam_array.pose.position, antenna]), cuboids, [])
    if case.sweep:
        yield _sweep(case, case.sweep)
    if case.snapshot:
        yield _delays(case.snapshot)


def _axes() -> tuple[Figure, Axes]:
    figure = Figure(_SIZE, layout="constrained")
    return figure, figure.subplots()


def _outline(case: Case, antenna: Array) -> Array:
    """(n, 3) round the first listed beam, at half power, out to the true antenna's range and height."""
    if not (case.rsu and case.beam):
        return np.zeros((0, 3))
    right, left = beam_edges(case.rsu, replace(case.beam, position=antenna))
    return np.vstack([right, left[::-1]])


def _frame(case: Case, image: ColourImage, info: CameraInfo | None, antenna: Array | None) -> Picture:
    pixels, caption = image.pixels, "The camera's frame, as recorded."
    if info and info.is_distorted:
        try:
            (pixels, info), caption = pinhole_image(pixels, info), "The camera's frame, undistorted."
        except SomError:  # Then nothing can be placed in it.
            info = None
    height, width = pixels.shape[:2]
    figure = Figure((_SIZE[0], _SIZE[0] * height / width))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.imshow(pixels)
    camera = true_pole(case.bag).camera if case.rsu else None
    if camera and info and (info.width, info.height) == (width, height) and antenna is not None:
        outline, spot = (
            info.project(camera.pose.to_local(each)) for each in (_outline(case, antenna), antenna)
        )
        if ((outline >= 0) & (outline < [width, height])).all(axis=1).any():
            axes.fill(*outline[np.isfinite(outline).all(axis=1)].T, color=_OURS, alpha=0.45, lw=0)
            caption += " The first listed beam is orange."
        if 0 <= spot[0] < width and 0 <= spot[1] < height:
            for colour, weight in ("white", 4), (_TRUE, 2):
                axes.plot(*spot, "o", ms=18, mfc="none", mec=colour, mew=weight)
            caption += " The true antenna is ringed."
        else:
            caption += " The vehicle's antenna is outside it."
    axes.set(xlim=(0, width - 1), ylim=(height - 1, 0))
    axes.set_axis_off()
    return Picture(figure, caption, is_photo=True)


def _ways(truth: PathTruth) -> list[Array]:
    """The corners of the strongest paths whose places are known, the strongest first."""
    ways = (
        np.vstack([truth.tx_position, truth.points[truth.point_paths == path], truth.rx_position])[:, :2]
        for path in np.argsort(-np.abs(truth.gains))[:_RAYS]
    )
    return [way for way in ways if np.isfinite(way).all()]


def _above(case: Case, ends: Array, cuboids: Array, ways: Sequence[Array]) -> Picture:
    figure, axes = _axes()
    axes.add_collection(PolyCollection(list(cuboid_footprints(cuboids)), fc="0.85", ec="0.5", lw=0.6))
    for index, way in enumerate(ways):
        axes.plot(
            *way.T, color=_TRUE, lw=0.7 if index else 2, label=None if index else "strongest true paths"
        )
    if len(outline := _outline(case, ends[1])):
        axes.fill(*outline[:, :2].T, color=_OURS, alpha=0.5, lw=0, label="first listed beam")
    if case.beam and np.isfinite(case.beam.position).all():
        axes.plot(*case.beam.position[:2], "+", color="k", ms=11, zorder=4, label="predicted place")
    if case.paths and len(case.paths.gains):
        segments = path_segments(case.paths)[np.argsort(-np.abs(case.paths.gains))[:_RAYS], ..., :2]
        lines = list(segments.reshape(-1, 2, 2))
        axes.add_collection(
            LineCollection(lines, color=_OURS, lw=1.3, ls="--", zorder=3, label="the scheme's")
        )
    for end, name, marker in zip(ends, case.ends, "^o", strict=True):
        axes.plot(*end[:2], marker, color=_TRUE, mec="k", ms=7, zorder=3)
        axes.annotate(
            name[:24], (end[0], end[1]), (7, 5), textcoords="offset points", parse_math=False, in_layout=False
        )
    corners = np.vstack([ends[:, :2], *ways[:1]])
    centre, shape = (corners.min(axis=0) + corners.max(axis=0)) / 2, np.array([1.7, 1])
    reach = shape * ((np.ptp(corners, axis=0) / 2 + _MARGIN) / shape).max()
    xlim, ylim = np.column_stack([centre - reach, centre + reach])
    axes.set(xlim=xlim, ylim=ylim, aspect="equal", xlabel="x (m)", ylabel="y (m)")
    if axes.get_legend_handles_labels()[0]:
        figure.legend(loc="outside upper center", ncols=3, fontsize=9, frameon=False, columnspacing=1)
    stubs = " A path of the scheme's that turns twice is drawn only at its ends." if case.paths else ""
    return Picture(figure, f"From above. The true road users are grey; buildings are not drawn.{stubs}")


def _sweep(case: Case, sweep: Sweep) -> Picture:
    figure, axes = _axes()
    powers_db = sweep.powers_db - sweep.powers_db.max()
    axes.plot(powers_db, ".-", color=_TRUE, label="sweep")
    if case.chosen is not None:
        codebook = Codebook.of(case.bag.site.need_rsu().beam_array)
        place = codebook.ranks[codebook.columns(np.array([case.chosen]))]
        axes.plot(place, powers_db[place], "o", color=_OURS, ms=9, label="chosen beam")
    axes.set(xlabel="beam, counted from the right", ylabel="power against the best (dB)")
    axes.legend()
    return Picture(figure, "The power of every beam in this sweep.")


def _delays(snapshot: Snapshot) -> Picture:
    figure, axes = _axes()
    channels = {"ray tracing": (snapshot.truth, _TRUE, "o"), "the scheme": (snapshot.ours, _OURS, "x")}
    lit = {name: (c, colour, mark) for name, (c, colour, mark) in channels.items() if c and c.powers.any()}
    peaks = [float(decibels(channel.powers.max())) for channel, _, _ in lit.values()]
    floor = min(peaks) - _DEPTH_DB
    for name, (channel, colour, marker) in lit.items():
        gains = decibels(channel.powers)
        delays, gains = 1e9 * channel.delays[gains > floor], gains[gains > floor]
        axes.vlines(delays, floor, gains, colour, lw=0.6, alpha=0.6)
        axes.plot(delays, gains, marker, color=colour, ms=4, label=name)
    axes.set(xlabel="delay (ns)", ylabel="path gain (dB)", ylim=(floor, max(peaks) + 4))
    axes.legend()
    return Picture(figure, "The link's paths.")

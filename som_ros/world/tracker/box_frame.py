"""A camera's boxes. Each edge touches the body's projection, unless a border or a nearer box cuts it.

Edges are tangents of angles: right of the optical axis, and below it.
"""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.messages import CameraFeatures
from som_ros.world.assignment import assign
from som_ros.world.tracker.box_model import (
    BOTTOM,
    FARTHEST,
    LEFT,
    NEAREST,
    RIGHT,
    TOP,
    WAIST,
    edge_gradient,
    edge_variance,
    is_cut,
    project,
)
from som_ros.world.tracker.kalman import restart
from som_ros.world.tracker.loops import copy_into
from som_ros.world.tracker.measurement import Detections, is_covered
from som_ros.world.tracker.motion import clear
from som_ros.world.tracker.road import Road, lay_on
from som_ros.world.tracker.shapes import CAR, HEAVY, TYPICAL, vehicle_kind
from som_ros.world.tracker.state import FREE, HEIGHT, LENGTH, NONE, TRACK, WIDTH, YAW, Bank, X, Y, Z
from som_ros.world.tracker.update import (
    Innovation,
    Observer,
    correct,
    note_detection,
    state_at,
    variance_of,
)

_BORDER = 0.006  # of the image's width, within which an edge is the image's
_HEADING_UNKNOWN = 0.25**2  # rad^2 of a yaw that is of no use for projecting a body
_GATE = 16.0  # squared deviations over four edges
_CLUTTER = 0.05  # outliers for each box's size
_RANGED = 0.3  # s for which a range sensor's measurement makes a box's of little account
_BESIDE_RANGES = 10.0  # The factor on its variance then.
_SURE = 0.5  # The least score that starts a track.
# An edge that lies inside the expected box may be hidden. Up to this many gates, its cost is capped:
_MOST_HIDDEN = 100
_CUT_COST, _HIDDEN_COST = 1.5, 0.4 * _GATE  # squared deviations, with and without a box that cuts it
_USUAL_EDGE_DEVIATION = 0.1  # of a box's size. A track that is less certain pays for its wider gate.
_FIRST_RANGE_DEVIATION = 0.2  # of the range of a track that one box starts


class BoxFrame(Detections):
    def __init__(self, sensor: str, time: float, seen: CameraFeatures) -> None:
        self.sensor, self.time, self._scores = sensor, time, np.array(seen.scores, float)
        focal, centre = np.tile(seen.intrinsics[:2], 2), np.tile(seen.intrinsics[2:], 2) + 0.5
        self.boxes = np.ascontiguousarray((seen.boxes - centre) / focal)
        margin = _BORDER * seen.width
        self._borders = (
            np.array([margin, margin, seen.width - margin, seen.height - margin]) - centre
        ) / focal
        self._pixel = float(1 / focal[0])

    def __len__(self) -> int:
        return len(self.boxes)

    def associate(self, bank: Bank, tracks: Array, observer: Observer) -> Array:
        costs = _costs(bank, tracks, self.time, observer, self.boxes, self._borders, self._pixel)
        return np.append(tracks, NONE)[assign(costs)]

    def initiate(self, bank: Bank, owners: Array, free: Array, observer: Observer, road: Road) -> None:
        wanted = ((owners == NONE) & (self._scores > _SURE)).nonzero()[0]
        _initiate(bank, owners, wanted, free, self.time, observer, road, self.boxes, self._borders)

    def correct(self, bank: Bank, owners: Array, rows: Array, tracks: Array, observer: Observer) -> None:
        _correct(bank, owners, rows, tracks, self.time, observer, self.boxes, self._borders, self._pixel)

    def in_view(self, bank: Bank, tracks: Array, observer: Observer) -> Array:
        """A box that reaches lower in the image is nearer, and hides what does not show over it."""
        edges = self.expected(bank, tracks, observer)
        is_over = self.boxes[:, TOP] < (edges[:, TOP, None] + edges[:, BOTTOM, None]) / 2
        ranges = np.where(is_over, -self.boxes[:, BOTTOM], np.inf)
        return ~is_covered(edges[:, [LEFT, RIGHT]], -edges[:, BOTTOM], self.boxes[:, [LEFT, RIGHT]], ranges)

    def expected(self, bank: Bank, tracks: Array, observer: Observer) -> Array:
        """(tracks, 4) edges, NaN for a body that is not in front of the lens."""
        return _expected(bank, tracks, self.time, observer)


@kernel
def _expected(bank: Bank, tracks: Array, time: float, observer: Observer) -> Array:
    edges = np.empty((len(tracks), 4))
    for index in range(len(tracks)):
        copy_into(edges[index], project(state_at(bank, tracks[index], time), observer)[0])
    return edges


@kernel
def _costs(
    bank: Bank, tracks: Array, time: float, observer: Observer, boxes: Array, borders: Array, pixel: float
) -> Array:
    """(boxes, tracks), as shares of the gate."""
    costs, variances = np.ones((len(boxes), len(tracks))), np.empty(4)
    for column in range(len(tracks)):
        row = tracks[column]
        state = state_at(bank, row, time)
        edges, touching = project(state, observer)
        is_inside = (
            edges[RIGHT] > borders[LEFT] and edges[LEFT] < borders[RIGHT] and edges[TOP] < borders[BOTTOM]
        )
        if not is_inside or bank.facts[row]["kind"] < CAR:
            continue
        for edge in range(4):
            gradient = edge_gradient(state, observer, touching[edge], edge)
            variances[edge] = variance_of(bank, row, time, observer, state, gradient)
        is_turned = bank.covariances[row, YAW, YAW] > _HEADING_UNKNOWN
        for index in range(len(boxes)):
            cost = 0.0
            for edge in range(4):
                residual, size = (
                    boxes[index, edge] - edges[edge],
                    boxes[index, edge % 2 + 2] - boxes[index, edge % 2],
                )
                variance = variances[edge] + 2 * edge_variance(boxes[index], edge, pixel, is_turned)
                squared = residual * residual / variance
                # Things that are no box may hide a part too.
                if 1 < squared < _MOST_HIDDEN * _GATE and (residual > 0) == (edge < 2) and cost < _GATE:
                    squared = min(squared, _CUT_COST if is_cut(boxes, borders, index, edge) else _HIDDEN_COST)
                cost += squared + 0.5 * math.log1p(variances[edge] / (_USUAL_EDGE_DEVIATION * size) ** 2)
            shared = min(boxes[index, RIGHT], edges[RIGHT]) - max(boxes[index, LEFT], edges[LEFT])
            costs[index, column] = min(cost / _GATE, 1.0) if shared > -2 * math.sqrt(variances[LEFT]) else 1.0
    return costs


@kernel
def _initiate(
    bank: Bank,
    owners: Array,
    wanted: Array,
    free: Array,
    time: float,
    observer: Observer,
    road: Road,
    boxes: Array,
    borders: Array,
) -> None:
    """A box's lower edge stands on the road, which gives its range, and then its height gives its kind."""
    for index, row in zip(wanted, free):  # noqa: B905
        box, axes, origin = boxes[index], observer.axes, observer.origin
        ray = np.empty(3)
        for axis in range(3):
            ray[axis] = (
                axes[axis, 0] - (box[LEFT] + box[RIGHT]) / 2 * axes[axis, 1] - box[BOTTOM] * axes[axis, 2]
            )
        clear(bank, row, TRACK, time)
        mean, depth, deviation = bank.means[row], 0.0, 0.0
        for _ in range(4):
            mean[X], mean[Y] = origin[0] + depth * ray[0], origin[1] + depth * ray[1]
            deviation = lay_on(bank.facts, row, road, mean[X], mean[Y])
            fall = bank.facts[row]["slope_x"] * ray[0] + bank.facts[row]["slope_y"] * ray[1] - ray[2]
            depth += (origin[2] + depth * ray[2] - state_at(bank, row, time)[Z]) / max(fall, 1e-3)
        if not NEAREST < depth < FARTHEST or (
            box[BOTTOM] < borders[BOTTOM] and is_cut(boxes, borders, index, BOTTOM)
        ):
            bank.facts[row]["role"] = FREE
            continue
        level, bearing = math.hypot(ray[0], ray[1]), math.atan2(ray[1], ray[0])
        seen_width = (box[RIGHT] - box[LEFT]) * depth / math.hypot(1, (box[LEFT] + box[RIGHT]) / 2)
        height = (box[BOTTOM] - box[TOP]) * depth * level + 2.0 * ray[
            2
        ] / level  # Less the roof, seen from above.
        kind = min(vehicle_kind(height, seen_width), HEAVY)
        length, width, length_deviation, width_deviation, lowest, highest = TYPICAL[kind]
        turn = math.asin(min(max((seen_width - width) / (length - width), 0.0), 1.0))
        reach = depth * level + (length * math.cos(turn) + width * math.sin(turn)) / 2
        restart(bank, row, X, origin[0] + reach * math.cos(bearing), _FIRST_RANGE_DEVIATION * reach)
        restart(bank, row, Y, origin[1] + reach * math.sin(bearing), _FIRST_RANGE_DEVIATION * reach)
        restart(bank, row, YAW, bearing + np.pi / 2 * (turn > 0.5), 1.0)
        restart(bank, row, Z, 0.0, deviation)
        restart(bank, row, LENGTH, length, length_deviation)
        restart(bank, row, WIDTH, width, width_deviation)
        restart(bank, row, HEIGHT, (lowest + highest) / 2, (highest - lowest) / 2)
        bank.facts[row]["kind"], owners[index] = kind, row


@kernel
def _correct(
    bank: Bank,
    owners: Array,
    rows: Array,
    tracks: Array,
    time: float,
    observer: Observer,
    boxes: Array,
    borders: Array,
    pixel: float,
) -> None:
    for which in range(len(rows)):
        row, index = rows[which], 0
        while owners[index] != tracks[which]:
            index += 1
        fact, box = bank.facts[row], boxes[index]
        is_turned = bank.covariances[row, YAW, YAW] > _HEADING_UNKNOWN
        adds_evidence = note_detection(bank, row, time, observer) and not is_turned
        scale = _BESIDE_RANGES if abs(time - fact["ranged"]) < _RANGED else 1.0
        has_sides = not is_cut(boxes, borders, index, LEFT) and not is_cut(boxes, borders, index, RIGHT)
        for edge in BOTTOM, LEFT, RIGHT, TOP:
            state = state_at(bank, row, time)
            edges, touching = project(state, observer)
            if is_cut(boxes, borders, index, edge) or np.isnan(edges[edge]):
                continue
            residual, gradient = box[edge] - edges[edge], edge_gradient(state, observer, touching[edge], edge)
            variance = edge_variance(box, edge, pixel, is_turned)
            if is_turned and has_sides and edge % 2 == 0:  # Its middle is right for any heading.
                residual = (box[LEFT] + box[RIGHT] - edges[LEFT] - edges[RIGHT]) / 2
                gradient, variance = (
                    edge_gradient(state, observer, np.array([0, 0, WAIST]), edge),
                    2 * edge_variance(box, edge, pixel, False),
                )
            if is_turned:
                gradient[YAW] = gradient[LENGTH] = gradient[WIDTH] = 0.0
            clutter = _CLUTTER / (box[edge % 2 + 2] - box[edge % 2] + pixel)
            correct(
                bank,
                row,
                time,
                observer,
                state,
                gradient,
                Innovation(residual, scale * variance, clutter),
                adds_evidence,
            )
        mean = bank.means[row]
        mean[LENGTH], mean[WIDTH], mean[HEIGHT] = (
            max(mean[LENGTH], 1.0),
            max(mean[WIDTH], 0.5),
            max(mean[HEIGHT], 1.0),
        )

"""The car's place in a sample of the frames. It is the only thing that moves, so no detector is needed."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.progress import progress
from som_ros.importers.viwi.files import Place
from som_ros.recording.images import decompress

_MOST_OBLONG = 4  # ViWi's frames are 16 by 9.
_FRAMES, _WIDTH = 60, 480
_LEAST_PIXELS, _POINTS = 12, 12
_SHORT = 10.0  # m of road on which the car covers some pixels in most frames
_COLOUR_STEP = 20.0


class Silhouettes(NamedTuple):
    """Pixels are as shares of the image's width and height, and depths in the files' unit."""

    places: Array  # (n, 2)
    boxes: Array  # (n, 4)
    hidden: Array | bool = False  # (n, 4): the car may go on behind something at this edge.
    car: Array = np.zeros((0, 5))  # Rows of pixel, depth, and the car's x and y.
    road: Array = np.zeros((0, 3))  # Rows of pixel and depth.


def read_colour(file: Path) -> Array:
    return decompress(file.read_bytes(), cv2.IMREAD_COLOR)


def sample(files: Mapping[Place, Path], read: Callable[[Path], Array]) -> dict[Place, Array]:
    """Small copies of frames from all along the road, the same whatever the seed."""
    places = sorted(files)
    frames: dict[Place, Array] = {}
    size, faults = None, []
    # One from each stretch, at random, as an even stride could keep to one lane.
    rng = np.random.default_rng(0)
    for stretch in progress(
        np.array_split(np.arange(len(places)), min(len(places), _FRAMES)), "finding the car"
    ):
        place = places[rng.choice(stretch)]
        try:
            frame = read(files[place])
            if max(frame.shape[:2]) > _MOST_OBLONG * min(frame.shape[:2]):
                raise SomError(f"{frame.shape[1]} x {frame.shape[0]} is not the shape of a camera's frame")
        except SomError as error:
            faults.append(f"{files[place].name}: {error}")
            continue
        shrink = min(_WIDTH / frame.shape[1], 1)
        size = size or (round(frame.shape[1] * shrink), round(frame.shape[0] * shrink))
        frames[place] = cv2.resize(frame, size, interpolation=cv2.INTER_NEAREST_EXACT)
    if len(faults) > len(frames):
        raise SomError(f"most frames cannot be read, such as {faults[0]}")
    return frames


def in_colour(frames: Mapping[Place, Array]) -> Silhouettes:
    stack = np.array(list(frames.values()))
    background = np.median(stack, axis=0).astype(np.float32)

    def distance(frame: Array, other: Array) -> Array:
        return np.asarray(np.abs(frame - other).max(axis=-1))

    step = _COLOUR_STEP + 2 * float(np.median(distance(stack[0], background)))
    if _is_short(list(frames)):
        guess = _bridged(background, [distance(frame, background) > step for frame in stack])
        gaps = np.array([distance(frame, guess) for frame in stack])
        likest = np.take_along_axis(stack, gaps.argmin(axis=0)[None, ..., None], 0)[0]
        background = np.where(gaps.min(axis=0)[..., None] > 2 * step, guess, likest)
    return _outlines({place: _car(distance(frame, background) > step) for place, frame in frames.items()})


def in_depth(frames: Mapping[Place, Array]) -> Silhouettes:
    """Depth shows no shadows, and also gives points on the car and on the road that it drives over."""
    stack = np.nan_to_num(1 / np.array(list(frames.values())))  # Nearness, in which a plane is linear.
    seen = np.quantile(stack, 0.15, axis=0)
    noise = float(np.median((np.abs(stack[0] - stack[-1]) / (seen + 1e-30))[seen > 0])) if seen.any() else 0.0
    step, background = 1.01 + 5 * noise, seen
    if _is_short(list(frames)):
        guess = _bridged(seen, list(stack > step * seen))
        background = np.where(seen > 1.08 * step * guess, guess, seen)
    masks = {place: _car(near > step * background) for place, near in zip(frames, stack, strict=True)}
    found, rng = _outlines(masks), np.random.default_rng(0)

    def points(mask: Array, nearness: Array) -> Array:
        rows, columns = rng.permutation(np.argwhere(mask & (nearness > 0)))[:_POINTS].T
        return np.column_stack(
            [(np.column_stack([columns, rows]) + 0.5) / mask.shape[::-1], 1 / nearness[rows, columns]]
        )

    car, road = [found.car], [found.road]
    heights = ((np.arange(len(seen)) + 0.5) / len(seen))[:, None]
    for place, (_, top, _, bottom) in zip(map(tuple, found.places), found.boxes, strict=True):
        on_car = points(masks[place], np.nan_to_num(1 / frames[place]))
        car.append(np.column_stack([on_car, np.tile(place, (len(on_car), 1))]))
        feet = masks[place].any(axis=0) & (np.abs(heights - bottom) < 0.4 * (bottom - top))
        road.append(points(feet & (seen == background), seen))
    return found._replace(car=np.vstack(car), road=np.vstack(road))


def _is_short(places: Sequence[Place]) -> bool:
    return places[-1][0] - places[0][0] < _SHORT


def _bridged(background: Array, changes: Sequence[Array]) -> Array:
    """The background, with each row drawn straight through the area that the car sweeps."""
    swept = np.any([_car(change) for change in changes], axis=0)
    left, top, width, height = cv2.boundingRect(swept.astype(np.uint8))
    outside = [column for column in (left - 2, left + width + 1) if 0 <= column < swept.shape[1]]
    bridged = background.copy()
    if outside:
        ends = background[top : top + height, [outside[0], outside[-1]]]
        bridged[top : top + height, left : left + width] = np.moveaxis(
            np.linspace(ends[:, 0], ends[:, 1], width + 4)[2:-2], 0, 1
        )
    return bridged


def _car(changed: Array) -> Array:
    """The large patches of change. A pole may cut the car in two."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(cv2.medianBlur(changed.astype(np.uint8), 3))
    areas = np.append(0, stats[1:, cv2.CC_STAT_AREA])
    return np.asarray((areas >= max(_LEAST_PIXELS, 0.1 * areas.max())).take(labels.astype(int)))


def _outlines(masks: Mapping[Place, Array]) -> Silhouettes:
    swept, rows = np.pad(np.any(list(masks.values()), axis=0), ((0, 0), (2, 2))), []
    for place, mask in masks.items():
        if mask.any():
            left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
            box = np.divide([left, top, left + width, top + height], mask.shape[::-1] * 2)
            # Where the car never shows, though it drives on, something stands in front of it.
            drives_on = min(masks)[0] + 1 < place[0] < max(masks)[0] - 1
            before, after = drives_on & (
                swept[top : top + height, [left, left + width + 3]].mean(axis=0) < 0.3
            )
            rows.append([*place, *box, before, 0, after, 0])
    table = np.reshape(rows, (-1, 10))
    return Silhouettes(table[:, :2], table[:, 2:6], table[:, 6:] > 0)

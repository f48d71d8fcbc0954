"""Boxes carried from one image to the next by optical flow, so that the detector need not see every image.

It is a median flow: Lucas-Kanade on a grid of points in each box, and a robust fit of its shift and scale.
"""

from __future__ import annotations

import cv2
import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array

_WIDTH = 320  # pixels of the grey image, at least: as many as the bundled detector has
_ACROSS, _DOWN = 4, 3  # points in a box
_POINTS = _ACROSS * _DOWN
_GRID = np.stack(
    np.meshgrid((np.arange(_ACROSS) + 1) / (_ACROSS + 1), (np.arange(_DOWN) + 1) / (_DOWN + 1)), -1
).reshape(-1, 2)
_WINDOW, _LEVELS = (8, 8), 2  # of Lucas-Kanade: pixels, and halvings of the image
_CRITERIA = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03  # iterations, and pixels
_LEAST_TEXTURE = 1e-6  # in OpenCV's unit. Its own 1e-4 loses a quarter of the boxes, on plain paint.
_CUT = 16.0  # grey levels by which two images may differ on average. Dense traffic at 10 Hz gives 7.
_MISMATCH = 12.0  # grey levels by which a point's window may differ on average
_LEAST_POINTS = 5  # that must be found again
_MOST_SCALE = 1.3  # from one image to the next
_AT_EDGE = 1.0  # pixels from the image's edge, within which a box is cut by it


class BoxFlow:
    """It holds the last image's boxes in shares of its size, and how each moved."""

    def __init__(self) -> None:
        self._grey = np.zeros((_WIDTH, _WIDTH), np.uint8)
        self._boxes, self._shifts, self._scores = np.array([[0, 0, 1.0, 1.0]]), np.zeros((1, 2)), np.ones(1)
        self._next = self._grey
        self.follow((_WIDTH, _WIDTH))  # So that no image waits for the kernel.

    def take(self, pixels: Array) -> bool:
        """Take the next RGB image. False if it is unlike the last, as after a damaged one or a flash."""
        self._grey, self._next = self._next, _grey(pixels)
        if self._grey.shape != self._next.shape:
            return False
        return bool(cv2.norm(self._grey, self._next, cv2.NORM_L1) < _CUT * self._next.size)

    def start(self, size: tuple[int, int], boxes: Array, scores: Array, *, follows_last: bool) -> None:
        """Take the detector's boxes in that image. The flow back to the last gives their speeds."""
        self._boxes, self._shifts, self._scores = boxes / (size * 2), np.zeros((len(boxes), 2)), scores
        if follows_last:
            self._shifts = -_followed(self._next, self._grey, self._boxes, self._shifts)[1]

    def follow(self, size: tuple[int, int]) -> tuple[Array, Array]:
        """The (n, 4) boxes that are found again, in an image of that width and height, and their scores."""
        boxes, shifts = _followed(self._grey, self._next, self._boxes, self._shifts)
        kept = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        self._boxes, self._shifts, self._scores = boxes[kept], shifts[kept], self._scores[kept]
        return self._boxes * (size * 2), self._scores


def _grey_size(pixels: Array) -> tuple[int, int]:
    factor = max(pixels.shape[1] // _WIDTH, 1)
    return pixels.shape[1] // factor, max(pixels.shape[0] // factor, 1)


def _grey(pixels: Array) -> Array:
    return np.asarray(cv2.cvtColor(cv2.resize(pixels, _grey_size(pixels)), cv2.COLOR_RGB2GRAY))


def _followed(before: Array, after: Array, boxes: Array, shifts: Array) -> tuple[Array, Array]:
    """(n, 4) boxes in one grey image as they are in the next, NaN where one is lost, and their (n, 2) shifts.

    The search starts from `shifts`. All are in shares of the image.
    """
    if not len(boxes):
        return boxes, shifts
    size = np.array(before.shape[::-1], float)
    starts = (boxes[:, None, :2] + _GRID * (boxes[:, None, 2:] - boxes[:, None, :2])) * size - 0.5
    guesses = (starts + (shifts * size)[:, None]).astype(np.float32).reshape(-1, 1, 2)
    ends, is_found, mismatches = cv2.calcOpticalFlowPyrLK(
        before,
        after,
        starts.astype(np.float32).reshape(-1, 1, 2),
        guesses,
        winSize=_WINDOW,
        maxLevel=_LEVELS,
        criteria=_CRITERIA,
        minEigThreshold=_LEAST_TEXTURE,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    is_kept = ((is_found > 0) & (mismatches < _MISMATCH)).reshape(len(boxes), _POINTS)
    return _moved(boxes, size, starts + 0.5, ends.reshape(starts.shape).astype(float) + 0.5, is_kept)


@kernel
def _moved(boxes: Array, size: Array, starts: Array, ends: Array, is_kept: Array) -> tuple[Array, Array]:
    moved, shifts = np.full(boxes.shape, np.nan), np.zeros((len(boxes), 2))
    for box in range(len(boxes)):
        kept = is_kept[box].nonzero()[0]
        if len(kept) < _LEAST_POINTS:
            continue
        for axis in range(2):
            old, new = starts[box, :, axis][kept], ends[box, :, axis][kept]
            slopes, count = np.ones(len(kept) ** 2), 0
            for i in range(len(kept)):
                for j in range(i):
                    if old[i] != old[j]:
                        slopes[count], count = (new[i] - new[j]) / (old[i] - old[j]), count + 1
            scale = min(max(np.median(slopes[: max(count, 1)]), 1 / _MOST_SCALE), _MOST_SCALE)
            offset = np.median(new - scale * old)
            shifts[box, axis] = np.median(new - old) / size[axis]
            for side in axis, axis + 2:
                edge = boxes[box, side] * size[axis]
                is_cut = not _AT_EDGE < edge < size[axis] - _AT_EDGE
                moved[box, side] = min(
                    max((edge if is_cut else offset + scale * edge) / size[axis], 0.0), 1.0
                )
    return moved, shifts

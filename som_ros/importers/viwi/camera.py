"""The camera's pose and field of view, from where the car is in the frames and in their names."""

from __future__ import annotations

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array, Pose
from som_ros.importers.pictures import pinhole
from som_ros.importers.summary import Summary
from som_ros.importers.viwi.options import ViwiOptions
from som_ros.importers.viwi.silhouettes import Silhouettes
from som_ros.importers.viwi.station import wrapped, written
from som_ros.importers.viwi.view import View

FRAME = "camera_optical"
# The unknowns: position, roll, pitch, yaw, field of view, and the car's length, width, height and roof.
# A strip of road 2 m wide leaves some of them open, so each has a usual value and a deviation.
_USUAL = np.array([0, 0, 5, 0, 0, 0, np.radians(100), 4.6, 1.8, 1.5, 0.6])
_DEVIATIONS = np.array([np.inf, np.inf, 5, 0.03, np.inf, np.inf, 0.3, 0.7, 0.1, 0.2, 0.3])
_LOWEST = np.array([-np.inf, -np.inf, 0.5, -np.inf, -np.inf, -np.inf, 0.19, 1.0, 0.5, 0.5, 0.2])
_HIGHEST = np.array([np.inf, np.inf, 50, np.inf, np.inf, np.inf, 2.81, 15, 3.0, 4.0, 1.0])
LEAST_FRAMES = 4
# The most that is accepted: as a share of a box's diagonal, and in m.
_EDGE_ERROR, _ROAD_ERROR, _CAR_ERROR = 0.06, 0.2, 0.8


class Calibration(NamedTuple):
    view: View
    rpy: Array
    depth_scale: float = 1.0
    is_radial: bool = False


class _Problem:
    def __init__(self, seen: Silhouettes, width: int, height: int, options: ViwiOptions) -> None:
        self.seen, self._size = seen, np.array([width, height])
        self.boxes = seen.boxes * np.tile(self._size, 2)
        self._cut = (seen.boxes < 0.003) | (seen.boxes > 0.997) | seen.hidden
        # A cut also takes corners from the box's other sides.
        self._deviations = max(0.002 * width, 0.5) * np.where(self._cut.any(axis=1, keepdims=True), 4, 1)
        self.given = np.full(len(_USUAL), np.nan)
        if options.camera_pose:
            self.given[:6] = *options.camera_pose.position, *options.camera_pose.rpy
        self.given[6] = options.fov or np.nan

    def view(self, values: Array) -> View:
        info = pinhole(0, FRAME, int(self._size[0]), int(self._size[1]), values[6])
        return View(Pose.from_rpy(values[:3], values[3:6]), info, values[7:10], values[10])

    def starts(self) -> list[Array]:
        """From either side of the road and either end of the frames, aimed to match the middle one."""
        middle = len(self.boxes) // 2
        (x, y), box = self.seen.places[middle], self.boxes[middle]
        ahead, left, up = self.view(_USUAL).info.rays((box[:2] + box[2:]) / 2)
        starts = []
        for along, across in product((0, -25, 25), (10, -10)):
            pitch = np.arctan2(4.3, np.hypot(along, across)) + np.arctan2(up, np.hypot(ahead, left))
            yaw = np.arctan2(across, along) - np.arctan2(left, ahead)
            starts.append(np.array([x - along, y - across, 5, 0, pitch, yaw, *_USUAL[6:]]))
        return starts

    def edge_errors(self, view: View) -> Array:
        errors = view.boxes(self.seen.places) - self.boxes
        return np.where(self._cut & (errors * [-1, -1, 1, 1] > 0), 0, errors)

    def depth_errors(self, view: View, scale: float, is_radial: bool) -> tuple[Array, Array]:
        """How far the road's points are from z = 0, and the car's from its cuboid's surface."""

        def located(rows: Array) -> Array:
            rays = view.info.rays(rows[:, :2] * self._size - 0.5)
            lengths = np.linalg.norm(rays, axis=1, keepdims=True) if is_radial else 1
            return view.pose.apply(rays / lengths * scale * rows[:, 2:3])

        car = self.seen.car
        offsets = located(car) - np.column_stack([car[:, 3:], np.full(len(car), view.size[2] / 2)])
        return located(self.seen.road)[:, 2], (np.abs(offsets) - view.size / 2).max(axis=1)

    def solve(self, start: Array, depth: tuple[float, bool] | None = None) -> tuple[float, Array]:
        free = np.isnan(self.given)

        def whole(unknowns: Array) -> Array:
            values = self.given.copy()
            values[free] = unknowns
            return values

        def errors(unknowns: Array) -> Array:
            view = self.view(values := whole(unknowns))
            parts = [(self.edge_errors(view) / self._deviations).ravel()]
            if depth:
                road, car = self.depth_errors(view, *depth)
                # No car is a cuboid. In metres, that misfit would favour a world that is too small.
                parts += [road / (0.02 * values[2]), car / (0.2 * view.size[0])]
            # Arcsinh makes the loss robust. The usual values must pull harder the further they are.
            return np.append(np.arcsinh(np.concatenate(parts)), ((values - _USUAL) / _DEVIATIONS)[free])

        bounds = _LOWEST[free], _HIGHEST[free]
        fit = least_squares(errors, start[free], bounds=bounds, x_scale="jac", ftol=1e-4, max_nfev=50)
        return fit.cost, whole(fit.x)


def fit_camera(
    seen: Silhouettes, width: int, height: int, options: ViwiOptions, summary: Summary
) -> Calibration:
    """Fit what the options leave open. A fitted pose that does not explain the frames is refused."""
    problem, is_fitted = _Problem(seen, width, height, options), options.camera_pose is None
    advice = "or give --camera-pose and --fov"
    scale, is_radial = options.depth_scale or 1.0, options.depth == "radial"
    if len(seen.boxes) < LEAST_FRAMES:
        if is_fitted:
            raise SomError(
                f"the camera does not fit: a moving car shows in only {len(seen.boxes)} frames; "
                f"add frames, {advice}"
            )
        values = np.where(np.isnan(problem.given), _USUAL, problem.given)
        summary.assumed(f"a field of view of {values[6]:.3f} rad and a usual car, as too few frames show one")
        return Calibration(problem.view(values), values[3:6], scale, is_radial)

    _, values = min(map(problem.solve, problem.starts()[: None if is_fitted else 1]), key=lambda fit: fit[0])
    by_boxes = problem.view(values)
    if has_depth := len(seen.car) and len(seen.road):
        distances = np.hypot(np.linalg.norm(seen.car[:, 3:] - values[:2], axis=1), values[2])
        scale = options.depth_scale or 10.0 ** np.round(np.log10(np.median(distances / seen.car[:, 2])))
        kinds = (False, True) if options.depth == "auto" else (is_radial,)
        fits = {kind: problem.solve(values, (scale, kind)) for kind in kinds}
        is_radial = min(fits, key=lambda kind: fits[kind][0])
        values = fits[is_radial][1]
    values[3:6] = wrapped(values[3:6], 2 * np.pi)
    view = problem.view(values := values.round(4))

    def misfit(view: View) -> float:
        return float(np.median(np.abs(problem.edge_errors(view)).mean(axis=1)))

    # A car that hardly moves in the frames would fit any camera that is far enough away.
    diagonal = np.median(np.linalg.norm(problem.boxes[:, 2:] - problem.boxes[:, :2], axis=1))
    allowed = max(min(_EDGE_ERROR * diagonal, 0.3 * problem.boxes.std(axis=0).max()), 1.0)
    residuals = f"{misfit(view):.1f} px in {len(seen.boxes)} frames"
    if is_fitted and min(misfit(view), misfit(by_boxes)) > allowed:
        raise SomError(
            f"the camera does not fit: the car is {residuals} from where their names put it, "
            f"and {allowed:.1f} px is allowed; check the names, {advice}"
        )
    if has_depth:
        road, car = (
            float(np.median(np.abs(errors))) for errors in problem.depth_errors(view, scale, is_radial)
        )
        residuals += f", {road:.2f} m on the road and {car:.2f} m on the car"
        if is_fitted and (
            misfit(view) - misfit(by_boxes) > allowed / 2 or road > _ROAD_ERROR or car > _CAR_ERROR
        ):
            raise SomError(
                f"the depth maps do not fit the camera: the residuals are {residuals}; "
                f"try --depth-scale, --depth-channel or --depth none, {advice}"
            )
    summary.found(
        f"the camera at {written(values[:6])} with a field of view of {values[6]:.3f} rad "
        f"({np.degrees(values[6]):.0f} degrees): residuals {residuals}"
    )
    summary.found("a car of {:.1f} x {:.1f} x {:.1f} m".format(*view.size))
    return Calibration(view, values[3:6], float(scale), is_radial)

"""Scheme `sweeps`: broadcast positions, boxes and beam reports, at a site learned from its sweeps.

- Each frame's boxes are assigned to all vehicles at once, and a box has no owner if another assignment is
  nearly as good. A box may yet be an unconnected vehicle's, so the position keeps a share of the belief, and
  a box that is far from it degrades the beam.
- Reports update the present pass's offset, a Gauss-Markov process with a correlation time of 1.2 s.
- The first beam has the least expected loss, with a bonus for being the very best. The next two cut the
  expected loss of the best of three.

The map takes the last fix as it is, and the median velocity of the last second. The tracker's motion model
does worse on DeepSense's GPS: scenarios 1 and 3 lose 0.29 and 0.87 dB with it, against 0.19 and 0.65 dB.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from som_ros.beam.box_owners import AGREEING, BoxOwners, Claim
from som_ros.beam.fixes import USUAL_HEIGHT, Fix, Fixes, Whereabouts
from som_ros.beam.offset import CELL, ERRORS, PRIOR, Offsets, blurred, likelihood, quantiles, strongest
from som_ros.beam.scheme import BeamScheme, Estimate, Features
from som_ros.beam.site_model import SiteModel, box_features
from som_ros.core.errors import NoEstimate, SomError
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import BeamReport, CameraFeatures
from som_ros.core.models import load_model
from som_ros.core.reasons import NO_REASON, Reason, ReasonCode
from som_ros.core.site import Site
from som_ros.radio.codebook import Codebook, Ranking, ranking

_JITTER = 0.5  # beams by which the peak moves from one sweep to the next, for no cause that we see
_WIN = 5.0  # dB of mean loss that always picking the best beam is worth
_BROAD_WIN = 1.0  # dB; the same under the neighbours' broad belief. Chosen on DeepSense's scenarios 1 and 3.
_COVERING = 3  # beams that are chosen together, as a radio probes so many
_OFF_ROAD = 15.0  # m
_AMBIGUOUS_BOX = 0.15  # The chance of a wrong box from which the beam is degraded.
_INTERVAL, _INTERVAL_WIDTH = (0.025, 0.975), 2 * 1.96  # the 95% interval's quantiles, and its deviations
_TIE = 1e-3  # dB for a beam's own chance, for when it saves no loss
# These were chosen on DeepSense's scenarios.
_REPORT_NOISE, _PATTERN_SHARE = 0.3, 0.25  # dB in a reported power, and the share of its pattern's deviation
_BOX_ODDS = 0.05, 50  # The least and the most by which reports change the odds of a wrong box.
_NEAR_BOX, _NEAR_BOX_GROWTH = 0.02, 0.2  # The chance of one at the position, and what AGREEING apart adds.
_MOTION_ERROR = 0.2  # of the beams that a vehicle has crossed since its box
_JITTER_SHARE = 0.75  # of _JITTER that blurs a belief
_DISAGREEING = Reason(ReasonCode.AMBIGUOUS, "its box and its position disagree")
_FAR_BOX = (
    0.4  # The chance that a box far from the position is another's. It followed DeepSense's scenario 5.
)
_OLDEST_BOX_NS = NANOSECONDS // 4


class _Hypothesis(NamedTuple):
    place: float
    scale: float
    where: Whereabouts
    boxed: bool
    wrong_box: float = 0.0  # The chance that the box is another vehicle's.


class _Frame(NamedTuple):
    stamp_ns: int
    boxes: Array  # as `box_features`
    places: Array
    scales: Array
    owners: BoxOwners


class _Belief(NamedTuple):
    places: Array  # in order
    chances: Array
    wrong_box: float  # The chance that the box is another vehicle's.
    broad: float  # The neighbours' share.


class Sweeps(BeamScheme):
    def __init__(self, site: Site, model: Path | None) -> None:
        super().__init__(site, model)
        self._codebook = Codebook.of(self.rsu.beam_array)
        self._codebook.need_line("scheme sweeps")
        stored = load_model(model, "sweeps", site, "sweeps")
        self._order = np.argsort(self._codebook.ranks)
        self._ids, self._angles = self._codebook.ids[self._order], self._codebook.angles[self._order]
        if stored.card.constants["beams"] != self._ids.tolist():
            raise SomError(f"{model} was trained with another codebook")
        self._model = SiteModel.of(stored.tables())
        self._knows_boxes = "box" in self._model.regressors
        self._fixes: dict[str, Fixes] = {}
        self._odds: dict[str, float] = {}  # By how much the last report favoured the position over the box.
        self._frames: deque[_Frame] = deque(maxlen=16)
        # A box and a fix err for different reasons, so each kind of guess has its own offset.
        self._offsets = Offsets(), Offsets()
        _compile_kernels()

    def observe(self, features: Features) -> None:
        if isinstance(features, CameraFeatures) and len(features.boxes) and self._knows_boxes:
            boxes = box_features(features)
            places, scales = self._model.regressors["box"].predict(boxes)
            self._frames.append(_Frame(features.stamp_ns, boxes, places, scales, BoxOwners()))
            self._associate(self._frames[-1], self._fixes, features.stamp_ns)

    def locate(self, vehicle_id: str, fix: Fix) -> None:
        self._fixes.setdefault(vehicle_id, Fixes()).add(fix)
        # A position may come after its frame. If the vehicle got no box, it may have one that is still free.
        frame = self._frame_at(fix.stamp_ns)
        for each in self._frames:
            if (each is frame or each.stamp_ns > fix.stamp_ns) and vehicle_id not in each.owners.boxes:
                self._associate(each, [vehicle_id], max(fix.stamp_ns, each.stamp_ns))

    def report(self, report: BeamReport) -> None:
        beams, powers_db = strongest(report)
        patterns, columns = self._model.patterns, self._codebook.ranks[self._codebook.columns(beams)]
        evidence = []
        for hypothesis in self._hypotheses(report.vehicle_id, report.stamp_ns, report.stamp_ns):
            rows = np.ix_(patterns.cells(hypothesis.place + hypothesis.scale * ERRORS), columns)
            fit = likelihood(
                powers_db,
                patterns.losses[rows],
                np.hypot(_REPORT_NOISE, _PATTERN_SHARE * patterns.deviations[rows]),
            )
            offsets = self._offsets[hypothesis.boxed]
            evidence.append(offsets.update(report.vehicle_id, report.stamp_ns, _jittered(fit, hypothesis)))
        self._odds[report.vehicle_id] = float(np.clip(evidence[0] / max(evidence[-1], 1e-300), *_BOX_ODDS))

    def _belief(self, vehicle_id: str, hypotheses: list[_Hypothesis], target_ns: int) -> _Belief:
        offsets, wrong_box = self._offsets, hypotheses[-1].wrong_box
        odds = wrong_box * self._odds.get(vehicle_id, 1.0) ** offsets[-1].trust(vehicle_id, target_ns)
        wrong_box, places, chances = odds / (odds + 1 - wrong_box), [], []
        # The neighbours speak where there is no box, and reports hold less than half of the belief.
        broad, untold = 0.0, 1 - 2 * offsets[0].trust(vehicle_id, target_ns)
        if untold > 0 and not hypotheses[-1].boxed:
            places.append(self._model.patterns.grid)
            chances.append(untold * self._model.from_neighbours(hypotheses[0].where))
            broad = chances[0].sum()
        for hypothesis, share in zip(hypotheses[::-1], (1 - wrong_box, wrong_box), strict=False):
            belief = np.maximum(offsets[hypothesis.boxed].at(vehicle_id, target_ns) - broad * PRIOR, 0)
            if offsets[hypothesis.boxed].trust(
                vehicle_id, target_ns
            ):  # The prior's scale has the jitter in it.
                belief = _jittered(belief, hypothesis)
            places.append(hypothesis.place + hypothesis.scale * ERRORS)
            chances.append(share * (1 - broad) * belief / belief.sum())
        order = np.argsort(np.concatenate(places))
        return _Belief(np.concatenate(places)[order], np.concatenate(chances)[order], wrong_box, broad)

    def predict(self, vehicle_id: str, stamp_ns: int, target_ns: int) -> Estimate:
        hypotheses = self._hypotheses(vehicle_id, stamp_ns, target_ns)
        hypothesis, belief = hypotheses[-1], self._belief(vehicle_id, hypotheses, target_ns)
        low, middle, high = quantiles(belief.chances, belief.places, [_INTERVAL[0], 0.5, _INTERVAL[1]])
        beams = np.arange(len(self._ids))
        pitch = np.interp(middle, beams, np.gradient(self._angles))
        usual = hypothesis.scale * np.ptp(quantiles(PRIOR, ERRORS, [*_INTERVAL]))
        told = self._offsets[hypothesis.boxed].trust(vehicle_id, target_ns) * (
            1 - min((high - low) / usual, 1) ** 2
        )
        weights = np.array([0, hypothesis.boxed * (1 - told), 0, (not hypothesis.boxed) * (1 - told), told])
        velocity = hypothesis.where.velocity
        return Estimate(
            angle=float(np.interp(middle, beams, self._angles)),
            angle_std=float((high - low) / _INTERVAL_WIDTH * pitch),
            position=np.append(hypothesis.where.place, self.rsu.road_height + USUAL_HEIGHT),
            velocity=np.full(3, np.nan) if velocity is None else np.append(velocity, 0),
            weights=weights,
            missing=("camera",) if self._knows_boxes and not hypothesis.boxed else (),
            reason=_DISAGREEING if belief.wrong_box > _AMBIGUOUS_BOX else NO_REASON,
            ranking=self._rank(belief),
        )

    def forget(self, vehicle_id: str) -> None:
        for kept in self._fixes, self._odds:
            kept.pop(vehicle_id, None)
        for offsets in self._offsets:
            offsets.forget(vehicle_id)
        for frame in self._frames:
            frame.owners.forget(vehicle_id)

    def _where(self, vehicle_id: str, stamp_ns: int, target_ns: int) -> Whereabouts:
        where = self._fixes.get(vehicle_id, Fixes()).at(stamp_ns, target_ns)
        if np.linalg.norm(self._model.road.covered - where.place, axis=1).min() > _OFF_ROAD:
            raise NoEstimate("the vehicle is far from where the model has seen any")
        return where

    def _frame_at(self, stamp_ns: int) -> _Frame | None:
        frames = [frame for frame in self._frames if 0 <= stamp_ns - frame.stamp_ns < _OLDEST_BOX_NS]
        return max(frames, key=lambda frame: frame.stamp_ns, default=None)

    def _associate(self, frame: _Frame, vehicle_ids: Iterable[str], stamp_ns: int) -> None:
        """By those vehicles' fixes up to the stamp."""
        claims = {}
        for name in vehicle_ids:
            with suppress(NoEstimate):  # Without a usable position it claims nothing.
                claims[name] = self._claim(frame.places, self._where(name, stamp_ns, frame.stamp_ns))
        frame.owners.share_out(claims)

    def _claim(self, places: Array, where: Whereabouts) -> Claim:
        expected, scale = self._model.from_position(where)
        apart = np.abs(places - expected) / scale
        if apart.min() < AGREEING:
            return Claim(apart, np.zeros(len(places), bool))
        # A GPS that is usually good is now and then metres off for a whole pass.
        step = 3 * where.deviation * self._model.road.axes[:, 1]
        low, high = sorted(
            self._model.from_position(where._replace(place=where.place + s))[0] for s in (-step, step)
        )
        return Claim(apart, (low < places) & (places < high))

    def _hypotheses(self, vehicle_id: str, stamp_ns: int, target_ns: int) -> list[_Hypothesis]:
        """From the position alone, then with the vehicle's box if it has one."""
        where, frame = self._where(vehicle_id, stamp_ns, target_ns), self._frame_at(stamp_ns)
        alone = _Hypothesis(*self._model.from_position(where), where, boxed=False)
        if frame is None or (box := frame.owners.boxes.get(vehicle_id)) is None:
            return [alone]
        then = self._fixes[vehicle_id].at(stamp_ns, frame.stamp_ns)
        expected, spread = alone[:2] if frame.stamp_ns == target_ns else self._model.from_position(then)
        place, scale, wrong_box = frame.places[box], frame.scales[box], _FAR_BOX
        if (apart := abs(place - expected) / spread) < AGREEING:  # Or else the position must not pull.
            place, scale = self._model.refined("all", then, frame.boxes[box], place, scale)
            wrong_box = _NEAR_BOX + _NEAR_BOX_GROWTH * (apart / AGREEING) ** 2
        moved = alone.place - expected
        return [
            alone,
            _Hypothesis(place + moved, np.hypot(scale, _MOTION_ERROR * moved), where, True, wrong_box),
        ]

    def _rank(self, belief: _Belief) -> Ranking:
        """The best single beam, then those that most cut the loss of the best so far, then the likeliest."""
        cells = self._model.patterns.cells(belief.places)
        losses = self._model.patterns.losses[cells]
        chances = belief.chances @ self._model.patterns.wins[cells]
        win = _WIN + belief.broad * (_BROAD_WIN - _WIN)
        order = [int(np.argmax(win * chances - belief.chances @ losses))]
        while len(order) < min(_COVERING, len(chances)):
            least = np.minimum(losses[:, order].min(axis=1, keepdims=True), losses)
            left = belief.chances @ least - _TIE * chances
            left[order] = np.inf
            order.append(int(np.argmin(left)))
        order += [beam for beam in np.argsort(-chances).tolist() if beam not in order]
        return ranking(self._ids[order], chances[order])


def _jittered(values: Array, hypothesis: _Hypothesis) -> Array:
    return blurred(values, _JITTER_SHARE * _JITTER / hypothesis.scale / CELL)


@cache
def _compile_kernels() -> None:
    """So that no real message waits for one."""
    BoxOwners().share_out({"car": Claim(np.zeros(1), np.zeros(1, bool))})
    for fit in PRIOR, 1 / PRIOR:  # One narrows the belief, and one widens it.
        Offsets().update("car", 0, fit)

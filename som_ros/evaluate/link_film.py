"""A followed link as a film: the pole's camera, the street from above, and the rates and the warning."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.image import imsave
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import Array, cuboid_footprints
from som_ros.core.messages import BeamPrediction, CameraFeatures, Event, LidarFeatures, PathTruth, Tracks
from som_ros.evaluate.followed_link import FollowedLink
from som_ros.evaluate.pole_truth import PoleTruth
from som_ros.evaluate.video import beam_frames, write_film
from som_ros.propagation.blockage import LIKELY
from som_ros.radio.traced import TracedRadio
from som_ros.views.blockage import WARNING_COLOUR, blocker_of
from som_ros.views.shapes import aim_of, beam_edges, colour_of

_WIDTH, _HEIGHT, _DPI = 1200, 760, 100  # pixels
_CAMERA_WIDTH, _CAMERA_HEIGHT = 760, 428  # The most that its frame takes, in the top left corner.
_SLOWER = 2  # times than life
_LONGER = 1.4  # times that a beam is drawn from above, so that it reaches what reflects it
_MARGIN = 7.0  # m round the link, seen from above
_OURS, _STRAIGHT, _BEST, _CUT, _TRACK = "#0072b2", "#a23cc4", "0.15", "0.88", "0.45"


class LinkFilm:
    """Its beam is the first listed, as in RViz. The rates are those of the best probe."""

    def __init__(self, link: FollowedLink) -> None:
        self._link, self._rsu, self._colour = link, link.bag.site.need_rsu(), colour_of(link.vehicle_id)
        self._stamps_ns, messages = link.ours.slots["target_ns"], [e.message for e in link.ours.events]
        self._tracks = [message for message in messages if isinstance(message, Tracks)]
        self._images = dict(beam_frames(link.bag, _uncluttered(link), _CAMERA_WIDTH))
        if not self._images:
            raise SomError(f"{link.bag.path} has no camera frame to film")
        self._ways = self._true_ways()
        self._canvas = FigureCanvasAgg(figure := Figure((_WIDTH / _DPI, _HEIGHT / _DPI), _DPI))
        left, bottom = _CAMERA_WIDTH / _WIDTH, 1 - _CAMERA_HEIGHT / _HEIGHT
        self._above = figure.add_axes((left + 0.005, bottom, 0.994 - left, 0.999 - bottom))
        margins = {"left": 0.07, "right": 0.99, "bottom": 0.065, "top": bottom - 0.02, "hspace": 0.1}
        self._rates, self._chances = figure.subplots(
            2, sharex=True, height_ratios=[2.6, 1], gridspec_kw=margins
        )
        self._draw_street([message for message in messages if isinstance(message, LidarFeatures)])
        self._draw_curves()
        self._canvas.draw()  # type: ignore[no-untyped-call]
        self._background = self._canvas.copy_from_bbox(figure.bbox)  # type: ignore[no-untyped-call]

    def save(self, film: Path, picture: Path) -> None:
        write_film(self.frames(), film, 1 / (_SLOWER * self._rsu.slot))
        imsave(picture, self.still())

    def frames(self) -> Iterator[Array]:
        return map(self._frame, range(len(self._stamps_ns)))

    def still(self) -> Array:
        """The frame in which our beam gains most on the straight one, weighted by how far it turns aside."""
        ours, straight = self._link.ours, self._link.straight
        turns = [abs(aim_of(self._rsu, beam)[0] - np.sin(beam.angle)) if beam else 0 for beam in ours.beams]
        return self._frame(int(np.argmax((ours.slots["rate"] - straight.slots["rate"]) * turns)))

    def _true_ways(self) -> list[Array]:
        """For each slot, the corners of the ray-traced path that gives our beam most."""
        link, radio = self._link, TracedRadio(PoleTruth(self._link.bag).rsu.beam_array)
        truths = {
            truth.stamp_ns: truth
            for truth in link.bag.read(topics.TRUTH_PATHS, PathTruth)
            if (truth.tx_id, truth.rx_id) == (self._rsu.id, link.vehicle_id)
        }
        return [
            main_way(radio, truths[stamp_ns], beam) if beam else np.zeros((0, 3))
            for stamp_ns, beam in zip(self._stamps_ns.tolist(), link.ours.beams, strict=True)
        ]

    def _draw_street(self, surveys: list[LidarFeatures]) -> None:
        above, pole = self._above, self._rsu.beam_array.pose.position
        for survey in surveys[-1:]:
            above.plot(*survey.points[:, :2].T, ".", color="0.7", ms=2)
        above.plot(*pole[:2], "^", color="k", ms=10)
        above.annotate("pole", (pole[0], pole[1]), (9, -4), textcoords="offset points")
        corners = np.vstack([pole, *self._ways])[:, :2]
        low, high = np.percentile(corners, [2, 98], axis=0)  # One far echo is not to shrink the rest.
        centre, reach = (low + high) / 2, (high - low).max() / 2 + _MARGIN
        shape = above.bbox.width / above.bbox.height
        above.set(xlim=centre[0] + [-shape * reach, shape * reach], ylim=centre[1] + [-reach, reach])
        above.set(xticks=[], yticks=[])
        keys = [
            Patch(fc=self._colour, ec=_OURS, label="our beam"),
            Line2D([], [], color=_BEST, lw=1.2, label="its true path"),
            Line2D([], [], color=_STRAIGHT, ls="--", label="straight"),
            Patch(fc=WARNING_COLOUR, alpha=0.6, label="blocking track"),
        ]
        above.legend(handles=keys, loc="lower left", fontsize=9, framealpha=0.95)

    def _draw_curves(self) -> None:
        link, slots, rates, chances = self._link, self._link.ours.slots, self._rates, self._chances
        times, half = link.seconds(self._stamps_ns), self._rsu.slot / 2
        for axes in rates, chances:
            spans = [(time - half, 2 * half) for time in times[slots["blocked"]]]
            span = {"transform": axes.get_xaxis_transform(), "color": _CUT, "antialiased": False, "lw": 0}
            axes.broken_barh(spans, (0, 1), **span)
        rates.plot(times, slots["best_rate"], ":", color=_BEST, lw=1.5, zorder=4, label="best of all beams")
        rates.plot(times, slots["rate"], color=_OURS, lw=2.5, zorder=3, label="our beam")
        rates.plot(times, link.straight.slots["rate"], color=_STRAIGHT, lw=2, label="steering straight")
        keys = [*rates.get_lines(), Patch(color=_CUT, label="line of sight blocked (truth)")]
        title = f"{link.bag.site.source.kind.capitalize()}; {link.probes} probes a slot for both"
        rates.legend(handles=keys, loc="lower left", ncols=2, title=title, alignment="left", frameon=False)
        rates.set(ylabel="rate (bit/s/Hz)", ylim=(0, None), xlim=(times[0] - half, times[-1] + half))
        stated = np.array([beam.blockage_probability if beam else np.nan for beam in link.ours.beams])
        colours = [WARNING_COLOUR if announces else "0.65" for announces in slots["announces"]]
        chances.bar(times, stated, 1.6 * half, color=colours)
        chances.axhline(LIKELY, color=_TRACK, lw=0.6)
        keys = [Patch(color=WARNING_COLOUR, label="warning")]
        chances.legend(handles=keys, loc="upper left", frameon=False, borderaxespad=0)
        chances.set(xlabel="time (s)", ylabel="P(blockage\nwithin 1 s)", ylim=(0, 1), yticks=[0, LIKELY, 1])

    def _frame(self, index: int) -> Array:
        """(height, width, 3) RGB. Only what moves is drawn anew."""
        stamp_ns, canvas = int(self._stamps_ns[index]), self._canvas
        canvas.restore_region(self._background)  # type: ignore[no-untyped-call]
        time = float(self._link.seconds(stamp_ns))
        cursors = [axes.axvline(time, color="k", lw=1) for axes in (self._rates, self._chances)]
        for artist in *self._traffic(index, self._above), *cursors:
            canvas.figure.draw_artist(artist)
            artist.remove()
        if legend := self._above.get_legend():
            canvas.figure.draw_artist(legend)
        frame = np.array(canvas.buffer_rgba())[..., :3]  # type: ignore[no-untyped-call]
        image = self._images[min(self._images, key=lambda each: abs(each - stamp_ns))][:_CAMERA_HEIGHT]
        frame[: len(image), :_CAMERA_WIDTH] = image
        return np.ascontiguousarray(frame)

    def _traffic(self, index: int, above: Axes) -> list[Artist]:
        stamp_ns, beam = self._stamps_ns[index], self._link.ours.beams[index]
        tracks = min(self._tracks, key=lambda each: abs(each.stamp_ns - stamp_ns), default=None)
        cuboids, pole = tracks.cuboids if tracks else np.zeros((0, 7)), self._rsu.beam_array.pose.position
        outlines = PolyCollection(list(cuboid_footprints(cuboids)), fc="none", ec=_TRACK)
        drawn: list[Artist] = [above.add_collection(outlines)]
        if beam:
            blocker = list(cuboid_footprints(blocker_of(beam, tracks)))
            fan = pole + _LONGER * (np.vstack([pole, *beam_edges(self._rsu, beam)[:, -1:]]) - pole)
            drawn += [
                above.add_collection(PolyCollection(blocker, color=WARNING_COLOUR, alpha=0.6)),
                *above.fill(*fan[:, :2].T, fc=self._colour, ec=_OURS, alpha=0.7),
                *above.plot(*np.stack([pole, beam.position])[:, :2].T, "--o", c=_STRAIGHT, markevery=[1]),
                *above.plot(*self._ways[index][:, :2].T, color=_BEST, lw=1.2),
            ]
        return drawn


def main_way(radio: TracedRadio, truth: PathTruth, beam: BeamPrediction) -> Array:
    """(n, 3): the ends and the interactions of the path that gives the first listed beam most power."""
    directions = truth.departure_directions @ radio.pose.matrix
    shares = radio.codebook.gains_towards(directions, radio.codebook.columns(beam.beams[:1]))[:, 0]
    path = np.argmax(shares * (directions[:, 0] > 0) * np.abs(truth.gains) ** 2)
    return np.vstack([truth.tx_position, truth.points[truth.point_paths == path], truth.rx_position])


def _uncluttered(link: FollowedLink) -> Iterator[Event]:
    """Its events, less the other vehicles' beams and the detector's boxes."""
    for event in link.ours.events:
        if isinstance(event.message, CameraFeatures):
            yield event._replace(message=replace(event.message, boxes=np.zeros((0, 4))))
        elif not isinstance(event.message, BeamPrediction) or event.message.vehicle_id == link.vehicle_id:
            yield event

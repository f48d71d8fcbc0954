"""The maps as pictures."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke

from som_ros.core.geometry import Array
from som_ros.evaluate.coverage.maps import Coverage, Surface

_UNSEEN, _OBSTACLE, _NO_VALUE, _MOUNT, _DRIVEN = "#ffffff", "#505050", "#c4c4c4", "#e8112d", "#ffffff"
_ON_THE_MAP = withStroke(linewidth=7, foreground="#21918c")  # behind a white line in the legend
_POWER_SPAN = 60.0  # dB of the colour scale, from 10 dB under the noise
_UNDER_NOISE = 10.0  # dB
_MARGIN, _ARROW = 0.04, 0.07  # of the picture's longer side
_WIDTH = 9.0  # inches


class _Layer(NamedTuple):
    title: str
    values: Array
    unit: str
    colours: str
    limits: tuple[float, float]
    gap: str  # Why seen ground may have no value.


def pictures_of(coverage: Coverage) -> dict[str, Figure]:
    """By the name of each one's file."""
    noises = coverage.power_dbm[np.isfinite(coverage.snr_db)] - coverage.snr_db[np.isfinite(coverage.snr_db)]
    floor = float(noises[0]) - _UNDER_NOISE if len(noises) else -_POWER_SPAN
    noise = f"; the noise is at {noises[0]:.0f} dBm" if len(noises) else ""
    layers = {
        "power": _Layer(
            "Power on the best beam, without traffic",
            np.maximum(coverage.power_dbm, floor),
            f"dBm{noise}",
            "viridis",
            (floor, floor + _POWER_SPAN),
            "unknown: way not seen",
        ),
        "best_beam": _Layer(
            "Best beam, without traffic",
            np.degrees(coverage.best_beam_angle),
            "the beam's angle from broadside in degrees, positive to the left",
            "turbo",
            (-90, 90),
            "unknown way, or no path",
        ),
        "blocked": _Layer(
            f"Time without a line of sight, over {coverage.duration:.1f} s",
            100 * coverage.blocked_share,
            "% of the time watched",
            "viridis_r",
            (0, 100),
            "unknown: way not watched",
        ),
    }
    return {name: _picture(coverage, layer) for name, layer in layers.items()}


def _picture(coverage: Coverage, layer: _Layer) -> Figure:
    x, y, half = coverage.x, coverage.y, coverage.cell / 2
    rows, columns = np.nonzero(coverage.surface)
    shown = np.vstack([np.column_stack([x[columns], y[rows]]), coverage.mount_position[:2]])
    side = float(np.ptp(shown, axis=0).max()) + coverage.cell
    low, high = shown.min(axis=0) - half - _MARGIN * side, shown.max(axis=0) + half + _MARGIN * side
    aspect = float(np.clip((high - low)[1] / (high - low)[0], 0.55, 1.1))
    figure = Figure(figsize=(_WIDTH, 0.8 * _WIDTH * aspect + 1.7), layout="constrained")
    axes, extent = figure.add_subplot(), (x[0] - half, x[-1] + half, y[0] - half, y[-1] + half)

    base = ListedColormap([_UNSEEN, _OBSTACLE, _NO_VALUE, _NO_VALUE])
    for values, colours, (least, most) in (
        (coverage.surface, base, (0, max(Surface))),
        (layer.values, layer.colours, layer.limits),
    ):
        image = axes.imshow(
            values, colours, vmin=least, vmax=most, origin="lower", extent=extent, interpolation="nearest"
        )
    figure.colorbar(image, label=layer.unit, shrink=0.9)
    axes.add_collection(
        LineCollection(list(_driven_edges(coverage)), colors=_DRIVEN, linewidths=0.6, alpha=0.7)
    )
    axes.add_collection(LineCollection(list(coverage.outlines), colors="black", linewidths=1.0))
    handles = [
        *_draw_mount(axes, coverage, _ARROW * side),
        Patch(facecolor=_UNSEEN, edgecolor=_NO_VALUE, label="unknown: ground not seen"),
        Patch(color=_NO_VALUE, label=layer.gap),
        Patch(color=_OBSTACLE, label="obstacle"),
        Line2D([], [], color="black", label="wall, post or parked car"),
        Line2D([], [], color=_DRIVEN, path_effects=[_ON_THE_MAP], label="edge of where traffic drove"),
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=4, frameon=False, fontsize="small")
    _, tilt, heading = np.degrees(coverage.mount_rpy)
    axes.set_title(
        f"{layer.title}\n{coverage.site}, {coverage.carrier / 1e9:g} GHz: "
        f"array {coverage.mount_height:.1f} m up, "
        f"heading {heading:.0f}°, {tilt:.0f}° down; receivers {coverage.receiver_height:g} m up",
        fontsize="medium",
        parse_math=False,
    )
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), xlabel="x (m)", ylabel="y (m)")
    return figure


def _draw_mount(axes: Axes, coverage: Coverage, arrow: float) -> list[Artist]:
    (x, y, _), yaw = coverage.mount_position, coverage.mount_rpy[2]
    axes.arrow(
        x, y, arrow * np.cos(yaw), arrow * np.sin(yaw), width=arrow / 14, fc=_MOUNT, ec="white", zorder=4
    )
    marks = axes.plot(
        x, y, "o", color=_MOUNT, mec="white", ms=9, zorder=5, label="the array, and its heading"
    )
    if not np.allclose(coverage.pole_position[:2], (x, y), rtol=0, atol=coverage.cell / 2):
        place = coverage.pole_position[:2]
        marks += axes.plot(*place, "s", color="white", mec=_MOUNT, zorder=5, label="the present pole")
    return list(marks)


def _driven_edges(coverage: Coverage) -> Array:
    """(n, 2, 2) the sides of cells between which the ground that traffic drove on ends."""
    driven, edges = np.pad(coverage.surface == Surface.DRIVEN, 1), []
    for changes, step in (np.diff(driven[1:-1], axis=1), (0, 1)), (np.diff(driven[:, 1:-1], axis=0), (1, 0)):
        starts = np.argwhere(changes)[:, ::-1]
        edges.append(np.stack([starts, starts + step], axis=1))
    return np.asarray((np.concatenate(edges) - 0.5) * coverage.cell + (coverage.x[0], coverage.y[0]))

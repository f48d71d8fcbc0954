"""What a project's .setup and .txrx state, where they still lie beside its output."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from som_ros.core.errors import SomError
from som_ros.importers.insite.keywords import read_blocks
from som_ros.importers.insite.p2m import PATHS_NAME


def check_carrier(files: Iterable[Path], carrier: float) -> None:
    """`files` are paths files, which are taken to be at `carrier`, in Hz."""
    for setup, stated in _stated(files, "setup", "waveform", "carrierfrequency"):
        if stated and all(abs(value - carrier) > 1e-3 * carrier for value in stated):
            raise SomError(
                f"{setup} has a carrier of {' or '.join(f'{value / 1e9:g}' for value in stated)} GHz, "
                f"not {carrier / 1e9:g} GHz; see --carrier and --csi-carrier"
            )


def check_unit_power(files: Iterable[Path]) -> None:
    """`files` are paths files, whose transmitters are taken to send 0 dBm."""
    for txrx, stated in _stated(files, "txrx", "transmitter", "power"):
        if any(stated):
            raise SomError(
                f"{txrx} has a power of {max(stated, key=abs):g} dBm, and no line of sight shows the "
                "antennas' gains; give their sum with --tx-power"
            )


def _stated(files: Iterable[Path], suffix: str, kind: str, key: str) -> Iterator[tuple[Path, list[float]]]:
    """InSite writes <project>.paths.* into a study area's folder, beside <project>.<suffix>."""
    places = {
        folder / PATHS_NAME.sub(rf"\g<project>.{suffix}", file.name)
        for file in set(files)
        for folder in (file.parent, file.resolve().parent.parent)
    }
    for path in sorted(filter(Path.is_file, places)):
        blocks = read_blocks(path).within(kind)
        yield path, sorted({block.number(key) for block in blocks if key in block.values})

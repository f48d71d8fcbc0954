"""What a project's .setup and .txrx state, where they still lie beside its output."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from som_ros.core.errors import SomError
from som_ros.core.limits import check_count

_LARGEST = 2**24  # bytes; a project with arrays of antennas takes 40 kB


def check_carrier(files: Iterable[Path], carrier: float) -> None:
    """`files` are paths files, which are taken to be at `carrier`, in Hz."""
    for setup, stated in _stated(files, "setup", "CarrierFrequency"):
        if stated and all(abs(value - carrier) > 1e-3 * carrier for value in stated):
            raise SomError(
                f"{setup} has a carrier of {' or '.join(f'{value / 1e9:g}' for value in stated)} GHz, "
                f"not {carrier / 1e9:g} GHz; see --carrier and --csi-carrier"
            )


def check_unit_power(files: Iterable[Path]) -> None:
    """`files` are paths files, whose transmitters are taken to send 0 dBm."""
    for txrx, stated in _stated(files, "txrx", "power"):
        if any(stated):
            raise SomError(
                f"{txrx} has a power of {max(stated, key=abs):g} dBm, and no line of sight shows the "
                "antennas' gains; give their sum with --tx-power"
            )


def _stated(files: Iterable[Path], suffix: str, key: str) -> Iterator[tuple[Path, list[float]]]:
    """InSite writes <project>.paths.* into a study area's folder, beside <project>.<suffix>."""
    line = re.compile(rf"^{key} +(-?\d+\.?\d*(?:[eE][-+]?\d+)?)".encode(), re.MULTILINE)
    places = {
        folder / f"{re.split(r'(?i)[.]paths[.]', file.name)[0]}.{suffix}"
        for file in set(files)
        for folder in (file.parent, file.resolve().parent.parent)
    }
    for path in sorted(filter(Path.is_file, places)):
        check_count(path.stat().st_size, _LARGEST, f"bytes in {path}")
        yield path, sorted(set(map(float, line.findall(path.read_bytes()))))

"""NumPy's .npy files."""

from __future__ import annotations

from pathlib import Path
from tokenize import TokenError

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.limits import check_count


def map_array(path: Path, max_bytes: int) -> Array:
    """Real numbers, left in their file. `np.load` would allocate whatever shape the header states."""
    check_count(path.stat().st_size, max_bytes, f"bytes in {path}")
    try:
        with np.errstate(over="ignore"):
            values: Array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, TypeError, OverflowError, SyntaxError, TokenError, RecursionError) as error:
        raise SomError(f"{path}: it is not the whole .npy array that its header states ({error})") from None
    if values.dtype.kind not in "fiu":
        raise SomError(f"{path}: it holds {values.dtype}, not real numbers")
    assert isinstance(values, np.memmap)
    if values.offset + values.nbytes != path.stat().st_size:
        raise SomError(f"{path}: it holds more than the shape {values.shape} that its header states")
    return np.asarray(values)

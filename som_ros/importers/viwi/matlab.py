"""Arrays of numbers from MATLAB's v5 to v7 files, whose declared sizes are checked first.

SciPy allocates whatever a file declares, and crashes on a type that it does not know.
"""

from __future__ import annotations

import io
import math
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.io import loadmat

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.limits import MAX_MATLAB_VALUES, check_count

_LARGEST = 8 * MAX_MATLAB_VALUES  # bytes, packed or unpacked
_MOST_VARIABLES = 1000
# From MathWorks' "MAT-File Format": the header, the types of elements, and the classes of arrays.
_HEADER = 128
_ORDERS = {b"\x00\x01IM": "<", b"\x01\x00MI": ">"}
_MATRIX, _COMPRESSED = 14, 15
_BYTES = {1: 1, 2: 1, 3: 2, 4: 2, 5: 4, 6: 4, 7: 4, 9: 8, 12: 8, 13: 8}
_NUMERIC, _COMPLEX = range(6, 16), 0x800


def variables(file: Path) -> dict[str, Array]:
    """A file's real arrays by name. Text, cells, structures and complex numbers are left out."""
    check_count(file.stat().st_size, _LARGEST, f"bytes in {file}")
    data = memoryview(file.read_bytes())
    if not (order := _ORDERS.get(bytes(data[_HEADER - 4 : _HEADER]))):
        raise SomError(f"{file} is not a MATLAB v5 to v7 file; save it with -v7")
    checked, values = io.BytesIO(), 0
    checked.write(data[:_HEADER])
    try:
        for matrix in _matrices(data[_HEADER:], order):
            if count := _real_values(matrix, order):
                values += count
                checked.writelines([struct.pack(f"{order}II", _MATRIX, len(matrix)), matrix])
        if values > MAX_MATLAB_VALUES:
            raise ValueError(f"it has {values} values, and the limit is {MAX_MATLAB_VALUES}")
        return {name: value for name, value in loadmat(checked).items() if not name.startswith("__")}
    except Exception as error:  # SciPy has no one kind of error.
        raise SomError(f"{file} is not a whole MATLAB v5 to v7 file: {error}") from None


def only_array(file: Path, name: str = "") -> Array:
    """A MATLAB file's variable `name`, or else its only one."""
    found = variables(file)
    if name not in found and len(found) != 1:
        raise SomError(f"{file} should hold one array of real numbers, but has {', '.join(found) or 'none'}")
    return found[name] if name in found else found.popitem()[1]


def _elements(data: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    """The type and the bytes of each."""
    while data:
        kind, size = struct.unpack_from(f"{order}II", data)
        start = 8
        if kind >> 16:  # Up to four bytes lie within the tag.
            kind, size, start = kind & 0xFFFF, kind >> 16, 4
        if start + size > (len(data) if start == 8 else 8):
            raise ValueError(f"a part of {size} bytes runs past its end; was it cut short?")
        yield kind, data[start : start + size]
        end = start + size
        data = data[end if kind == _COMPRESSED else end + -end % 8 :]


def _matrices(data: memoryview, order: str) -> Iterator[memoryview]:
    room = _LARGEST
    for number, (kind, body) in enumerate(_elements(data, order)):
        if number == _MOST_VARIABLES:
            raise ValueError(f"it has more than {_MOST_VARIABLES} variables")
        if kind == _COMPRESSED:
            unpacked = zlib.decompressobj().decompress(body, room + 1)
            if (room := room - len(unpacked)) < 0:
                raise ValueError(f"it unpacks to more than the limit of {_LARGEST >> 20} MiB")
            kind, body = next(_elements(memoryview(unpacked), order), (0, body))
        if kind != _MATRIX:
            raise ValueError(f"it has a part of type {kind} in place of a variable")
        yield body


def _real_values(matrix: memoryview, order: str) -> int:
    """How many real numbers a variable holds, which must be as many as its shape declares."""
    parts = _elements(matrix, order)
    flags, _ = struct.unpack(f"{order}II", next(parts, (0, b""))[1])
    if flags & 0xFF not in _NUMERIC or flags & _COMPLEX:
        return 0
    (_, sides), _, (kind, stored) = parts
    shape = np.frombuffer(sides[:128], f"{order}i4").tolist()
    if kind not in _BYTES or math.prod(shape) * _BYTES[kind] != len(stored):
        raise ValueError(f"it declares an array of shape {tuple(shape)} in {len(stored)} bytes")
    return len(stored) // _BYTES[kind]

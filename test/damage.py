"""Files and messages as a bad disk or a faulty writer leaves them, for property-based tests."""

import copy
from dataclasses import fields, is_dataclass

import numpy as np
from hypothesis import Phase, settings
from hypothesis import strategies as st

QUICK = settings(max_examples=25, derandomize=True, deadline=None, database=None, phases=[Phase.generate])
FLOATS = st.sampled_from([0.0, -1.0, 1e-300, 1e30, -1e300, np.nan, np.inf]) | st.floats(-1e4, 1e4)
_VALUES = FLOATS | st.sampled_from([None, True, "", "text", -1, 2**70, [], [[]], {}, {"a": 1}])
_CELLS = FLOATS.map(str) | st.sampled_from(["", "text", "-1", "9" * 30, '"', "1,2", "\0"])
_OF_FIXED_SIZE = (
    "k",
    "p",
    "intrinsics",
    "covariance",
    "ray_steps",
    "body",
    "ground",
    "orientation",
    "mount_accuracy",
)
_LIES = st.sampled_from([b"\xff" * 8, b"\xff\xff\xff\x7f", b"\x00\x00\x00\x0f", bytes(8)])


@st.composite
def damaged(draw, data):
    changed = bytearray(data)
    for _ in range(draw(st.integers(1, 3))):
        start, patch = draw(st.integers(0, len(data) - 1)), draw(_LIES | st.binary(min_size=1, max_size=2))
        changed[start : start + len(patch)] = patch
    return bytes(changed[: draw(st.just(len(data)) | st.integers(0, len(data)))])


@st.composite
def damaged_json(draw, value):
    """One value, at any depth, is replaced or left out."""
    if not isinstance(value, dict | list) or not value or not draw(st.integers(0, 7)):
        return draw(_VALUES)
    changed = copy.copy(value)
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    if draw(st.integers(0, 7)):
        changed[key] = draw(damaged_json(value[key]))
    else:
        del changed[key]
    return changed


@st.composite
def damaged_table(draw, text):
    """The bytes of a CSV file with up to three cells changed, or damaged as any file may be."""
    if not draw(st.integers(0, 3)):
        return draw(damaged(text.encode()))
    rows = [line.split(",") for line in text.splitlines()]
    for row in draw(st.lists(st.sampled_from(range(len(rows))), min_size=1, max_size=3)):
        rows[row][draw(st.integers(0, len(rows[row]) - 1))] = draw(_CELLS)
    return "\n".join(map(",".join, rows)).encode()


def _leaves(message):
    for field in fields(message):
        value = getattr(message, field.name)
        if field.name.isupper() or field.name.startswith("_"):
            continue
        if is_dataclass(value):
            yield from _leaves(value)
        else:
            yield message, field.name
            for item in value if isinstance(value, list) else ():
                yield from _leaves(item) if is_dataclass(item) else ()


def damaged_message(data, message):
    """A ROS message with up to three fields changed to anything that their types allow."""
    message = copy.deepcopy(message)
    for owner, name in data.draw(st.lists(st.sampled_from(list(_leaves(message))), min_size=1, max_size=3)):
        value = getattr(owner, name)
        if isinstance(value, np.ndarray):
            value = value.copy()
            if name not in _OF_FIXED_SIZE and data.draw(st.booleans()):
                value = np.resize(
                    value, data.draw(st.sampled_from([0, 1, 7, len(value) // 2, 2 * len(value)]))
                )
            else:
                fill = (
                    data.draw(FLOATS) if value.dtype.kind == "f" else data.draw(st.sampled_from([0, 1, 127]))
                )
                value[data.draw(st.integers(0, 3)) :: data.draw(st.sampled_from([1, 3, 1000]))] = fill
        elif isinstance(value, bool):
            value = not value
        elif isinstance(value, int):
            value = data.draw(st.sampled_from([0, 1, 2, 7, value + 2, 2 * value, 2**31 - 1]))
        elif isinstance(value, float):
            value = data.draw(FLOATS)
        elif isinstance(value, str):
            value = data.draw(
                st.sampled_from(["", "é" * 300, "map", "base_link", "32FC1", "mono16", "nv12", "equidistant"])
            )
        else:
            value = value[1:]
        setattr(owner, name, value)
    return message

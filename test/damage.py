"""A file's bytes as a bad disk or a faulty writer leaves them, for property-based tests."""

from hypothesis import strategies as st

_LIES = st.sampled_from([b"\xff" * 8, b"\xff\xff\xff\x7f", b"\x00\x00\x00\x0f", bytes(8)])


@st.composite
def damaged(draw, data):
    changed = bytearray(data)
    for _ in range(draw(st.integers(1, 3))):
        start, patch = draw(st.integers(0, len(data) - 1)), draw(_LIES | st.binary(min_size=1, max_size=2))
        changed[start : start + len(patch)] = patch
    return bytes(changed[: draw(st.just(len(data)) | st.integers(0, len(data)))])

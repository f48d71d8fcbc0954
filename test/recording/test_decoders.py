import io
import struct
from contextlib import suppress
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from damage import damaged
from helpers import cloud_points, image_message
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from som_ros.core.errors import SomError
from som_ros.recording import images
from som_ros.recording.images import decode_colour, decode_depth, encode_colour, encode_depth

RGB = np.random.default_rng(0).integers(0, 256, (6, 10, 3), np.uint8)
POINTS = np.array([[1.5, -2, 3], [np.nan, 0, 0], [4, 5, 6.25], [7, np.inf, 9]])


@pytest.mark.parametrize("padding", [0, 5])
@pytest.mark.parametrize(
    ("encoding", "order"), [("rgb8", [0, 1, 2]), ("bgr8", [2, 1, 0]), ("bgra8", [2, 1, 0, 0])]
)
def test_every_colour_layout_gives_the_same_image(encoding, order, padding):
    assert (decode_colour(image_message(RGB[..., order], encoding, padding)) == RGB).all()


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_bayer_patterns(pattern):
    tile = np.array([{"r": 200, "g": 100, "b": 20}[colour] for colour in pattern], np.uint8).reshape(2, 2)
    assert decode_colour(image_message(np.tile(tile, (4, 4)), f"bayer_{pattern}8"))[4, 4].tolist() == [
        200,
        100,
        20,
    ]


@pytest.mark.parametrize("big_endian", [False, True])
@pytest.mark.parametrize(
    ("values", "encoding"),
    [
        (np.array([[1500, 0, 65535]], np.uint16), "16UC1"),
        (np.array([[1.5, np.inf, 65.535]], np.float32), "32FC1"),
    ],
)
def test_depth_comes_out_in_metres(values, encoding, big_endian):
    metres = decode_depth(image_message(values, encoding, 3, big_endian))
    assert metres[0] == pytest.approx([1.5, np.nan, 65.535], nan_ok=True)


def test_compressed_images_keep_their_colours_and_depths():
    red = np.full((16, 16, 3), (220, 30, 10), np.uint8)
    assert decode_colour(SimpleNamespace(**encode_colour(red))) == pytest.approx(red.astype(int), abs=3)
    metres = np.array([[1.234, np.nan, 70.0]], np.float32)
    assert decode_depth(SimpleNamespace(**encode_depth(metres)))[0] == pytest.approx(
        [1.234, np.nan, np.nan], nan_ok=True
    )


def test_compressed_float_depth_is_inverse():
    data = (
        struct.pack("<iff", 0, 10100, -1009)
        + cv2.imencode(".png", np.array([[1011, 0]], np.uint16))[1].tobytes()
    )
    metres = decode_depth(SimpleNamespace(format="32FC1; compressedDepth png", data=data))
    assert metres[0] == pytest.approx([5, np.nan], nan_ok=True)


@pytest.mark.parametrize(
    ("decode", "message", "cause"),
    [
        (decode_colour, image_message(RGB, "yuv999"), "yuv999"),
        (decode_colour, image_message(RGB, "rgba8"), "cannot have"),
        (decode_colour, SimpleNamespace(format="jpeg", data=b"nonsense"), "not a whole"),
        (decode_depth, image_message(RGB, "rgb8"), "16UC1"),
        (decode_depth, SimpleNamespace(**encode_colour(RGB)), "16-bit"),
    ],
)
def test_a_malformed_image_is_named(decode, message, cause):
    with pytest.raises(SomError, match=cause):
        decode(message)


def cloud_message(order="<", padding=0, **changes):
    layout = {
        "names": ["x", "y", "z"],
        "formats": [order + f for f in ("f4", "f8", "f4")],
        "offsets": [20, 8, 0],
    }
    rows = np.zeros((2, 2), np.dtype({**layout, "itemsize": 48}))
    rows["x"], rows["y"], rows["z"] = POINTS.T.reshape(3, 2, 2)
    data = np.pad(rows.view(np.uint8), ((0, 0), (0, padding)))
    fields = [
        SimpleNamespace(name=n, offset=o, datatype=d) for n, o, d in (("z", 0, 7), ("y", 8, 8), ("x", 20, 7))
    ]
    usual = {"height": 2, "width": 2, "point_step": 48, "row_step": data.shape[1], "fields": fields}
    return SimpleNamespace(
        **usual | {"is_bigendian": order == ">", "is_dense": True, "data": data.tobytes()} | changes
    )


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("padding", [0, 7])
def test_any_cloud_layout_gives_its_finite_points(order, padding):
    assert cloud_points(cloud_message(order, padding)).tolist() == POINTS[[0, 2]].tolist()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"height": 3}, "cannot have"), ({"fields": []}, "field 'x'"), ({"point_step": 16}, "outside")],
)
def test_a_malformed_cloud_is_named(changes, cause):
    with pytest.raises(SomError, match=cause):
        cloud_points(cloud_message(**changes))


def picture(kind, **options):
    Image.fromarray(RGB).save(data := io.BytesIO(), kind, **options)
    return data.getvalue()


PICTURES = {
    "jpeg": picture("JPEG"),
    "progressive": picture("JPEG", progressive=True),
    "webp": picture("WEBP", lossless=True),
    **{kind: picture(kind) for kind in ("png", "tiff", "ppm", "bmp")},
}


def decode_picture(data):
    return decode_colour(SimpleNamespace(format="rgb8; compressed", data=data))


@pytest.mark.parametrize("kind", PICTURES)
def test_every_format_has_its_size_checked_before_it_is_decoded(monkeypatch, kind):
    assert decode_picture(PICTURES[kind]).shape == RGB.shape
    monkeypatch.setattr(images, "MAX_PIXELS", 59)
    monkeypatch.delattr(cv2, "imdecode")
    with pytest.raises(SomError, match="60 pixels"):
        decode_picture(PICTURES[kind])


@pytest.mark.parametrize("suffix", [".ras", ".hdr", ".pam"])
def test_a_format_whose_size_is_not_checked_is_refused(suffix):
    data = cv2.imencode(suffix, RGB)[1]
    assert cv2.imdecode(data, cv2.IMREAD_COLOR) is not None
    with pytest.raises(SomError, match="not a whole JPEG, PNG"):
        decode_picture(data)


def test_a_progressive_jpeg_with_endless_scans_is_refused():
    data = PICTURES["progressive"]
    last = data.rindex(b"\xff\xda")
    with pytest.raises(SomError, match="scans"):
        decode_picture(data[:last] + data[last:-2] * 500 + data[-2:])


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.sampled_from(sorted(PICTURES)), st.data())
def test_a_damaged_picture_gives_pixels_or_a_refusal(kind, data):
    with suppress(SomError):
        pixels = decode_picture(data.draw(damaged(PICTURES[kind])))
        assert (pixels.dtype, pixels.shape[2]) == (np.uint8, 3)
        assert pixels.size <= 3 * images.MAX_PIXELS


@settings(derandomize=True, database=None, deadline=None, max_examples=500)
@given(
    st.sampled_from(["rgb8", "mono16", "bayer_rggb8", "yuyv", "nv12", "16UC1", "32FC1"]),
    *[st.integers(0, 8) | st.integers(0, 2**32 - 1)] * 2,
    st.integers(0, 32),
    st.integers(0, 12),
)
def test_any_stated_raster_gives_that_shape_or_a_refusal(encoding, width, height, step, rows):
    stated = {"encoding": encoding, "width": width, "height": height, "step": step, "is_bigendian": False}
    decode = decode_depth if encoding.endswith("C1") else decode_colour
    for count in {rows, min(height, 12)}:
        with suppress(SomError):
            assert decode(SimpleNamespace(**stated, data=bytes(count * step))).shape[:2] == (height, width)

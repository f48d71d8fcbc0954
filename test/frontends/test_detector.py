"""Each layout of output that Ultralytics gives, from small graphs whose right boxes are known."""

import numpy as np
import pytest

from som_ros.core.errors import SomError
from som_ros.core.sensors import CameraInfo, ColourImage
from som_ros.frontends.camera import CameraFrontend, CameraSettings
from som_ros.frontends.detector import Detector

onnx = pytest.importorskip("onnx")

IMAGE = np.full((200, 400, 3), 255, np.uint8)  # In a frame of 100 x 100, with 25 rows of padding above.
CAR = [80, 40, 240, 120]
RT_DETR, END_TO_END = {"head": "RTDETRDecoder"}, {"end2end": "True"}
COLUMNS = np.array([[40, 45, 40, 20, 0.1, 0.9], [10, 50, 8, 8, 0.9, 0.1], [0, 0, 0, 0, 0, 0]]).T
CORNER_ROWS = np.array([[20, 35, 60, 55, 0.9, 1], [6, 46, 14, 54, 0.9, 0]])
NORMALISED_ROWS = np.array([[0.4, 0.4, 0.4, 0.4, 0.9, 1], [0.1, 0.5, 0.1, 0.1, 0.9, 0]])


def detector(folder, output, masks=0, channels=3, **metadata):
    """Its scores are `output`'s times the frame's darkest value, which shows whether it was padded."""
    make, tensor = onnx.helper, onnx.TensorProto.FLOAT
    is_score = np.isclose(output, 0.9)
    constants = {"scores": (output * is_score)[None], "rest": (output * ~is_score)[None]}
    nodes = [
        make.make_node("ReduceMin", ["images"], ["darkest"], keepdims=0),
        make.make_node("Mul", ["darkest", "scores"], ["scaled"]),
        make.make_node("Add", ["scaled", "rest"], ["output0"]),
    ]
    if masks:
        constants["prototypes"] = np.zeros((1, masks, 4, 4))
        nodes.append(make.make_node("Identity", ["prototypes"], ["output1"]))
    graph = make.make_graph(
        nodes,
        "detector",
        [make.make_tensor_value_info("images", tensor, [1, channels, 100, 100])],
        [make.make_tensor_value_info(f"output{index}", tensor, None) for index in range(1 + bool(masks))],
        [onnx.numpy_helper.from_array(value.astype(np.float32), name) for name, value in constants.items()],
    )
    model = make.make_model(graph, opset_imports=[make.make_opsetid("", 17)], ir_version=8)
    usual = {"task": "detect", "names": "{0: 'person', 1: 'Car'}", "imgsz": "[100, 100]"}
    make.set_model_props(model, usual | metadata)
    onnx.save(model, folder / "model.onnx")
    return Detector(folder / "model.onnx")


@pytest.mark.parametrize(
    ("output", "options", "darkest"),
    [
        (COLUMNS, {}, 114),
        (np.pad(COLUMNS, ((0, 3), (0, 0)), constant_values=7), {"masks": 3, "task": "segment"}, 114),
        (CORNER_ROWS, END_TO_END, 114),
        (CORNER_ROWS, {"args": "{'batch': 1, 'nms': True}"}, 114),
        (np.pad(CORNER_ROWS, ((0, 0), (0, 3))), END_TO_END | {"masks": 3, "task": "segment"}, 114),
        (NORMALISED_ROWS, RT_DETR, 255),
        (NORMALISED_ROWS, {"description": "Ultralytics rt-detr-l model"}, 255),
    ],
)
def test_each_layout_gives_the_car_and_not_the_person(tmp_path, output, options, darkest):
    boxes, scores = detector(tmp_path, output, **options).detect(IMAGE, 0.3)
    assert boxes == pytest.approx(np.array([CAR]), abs=1e-3)
    assert scores == pytest.approx([0.9 * darkest / 255])


@pytest.mark.parametrize(
    ("output", "options", "cause"),
    [
        (np.tile(NORMALISED_ROWS, (150, 1)), {}, r"shape \(1, 300, 6\)"),
        (COLUMNS.T, {}, "neither"),
        (np.pad(COLUMNS, ((0, 1), (0, 0))), {}, "neither"),  # With objectness, as the first YOLOv5 had.
        (COLUMNS / 100, {}, "neither"),
        (COLUMNS * 10, {}, "neither"),
        (COLUMNS, END_TO_END, "neither"),
        (CORNER_ROWS, RT_DETR, "neither"),
        (np.array([[0.4, 0.4, 0.4, 0.4, 0.1, 0.8]]), RT_DETR, "neither"),  # A score for each class.
        (COLUMNS[0], {}, "neither"),
        (COLUMNS, {"task": "obb"}, "its task is obb"),
        (COLUMNS, {"channels": 1}, "one RGB image"),
        (COLUMNS, {"imgsz": "[64, 64]"}, "one RGB image"),
        (COLUMNS, {"imgsz": "[100000, 100000]"}, "limit"),
        (COLUMNS, {"names": "person, car"}, "not a detector"),
    ],
)
def test_any_other_model_is_refused_when_it_is_opened(tmp_path, output, options, cause):
    with pytest.raises(SomError, match=cause):
        detector(tmp_path, output, **options)


def test_the_front_end_takes_a_models_own_threshold_unless_it_is_given_one(street, tmp_path):
    detector(tmp_path, NORMALISED_ROWS, library="transformers", confidence="0.95")
    rsu = street.site.rsu.model_copy(update={"detector": str(tmp_path / "model.onnx")})
    info = CameraInfo(stamp_ns=0, width=400, height=200, intrinsics=np.array([300, 300, 199.5, 99.5]))
    for settings, count in (CameraSettings(), 0), (CameraSettings(confidence=0.5), 1):
        found = CameraFrontend(rsu, settings).step(ColourImage(stamp_ns=0, pixels=IMAGE), info)
        assert len(found.boxes) == count


def saved(architecture, folder):
    torch, ultralytics = pytest.importorskip("torch"), pytest.importorskip("ultralytics")
    torch.manual_seed(0)
    model = (ultralytics.RTDETR if "rtdetr" in architecture else ultralytics.YOLO)(architecture)
    model.model.names = dict.fromkeys(range(len(model.model.names)), "car")
    model.save(folder / "mine.pt")
    return folder / "mine.pt"


def test_an_exported_rt_detr_gives_the_boxes_that_ultralytics_does(som, tmp_path):
    import ultralytics

    weights, output = saved("yolov8n-rtdetr.yaml", tmp_path), tmp_path / "out.onnx"
    assert som("export", weights, "-o", output, "--size", 160, 128)[0] == 0
    image = np.full((300, 640, 3), 200, np.uint8)
    boxes, scores = Detector(output).detect(image, 1e-6)
    theirs = ultralytics.RTDETR(str(weights)).predict(image, imgsz=[128, 160], conf=1e-6, verbose=False)[0]
    expected = theirs.boxes.xyxy.numpy().clip(0, [640, 300] * 2)
    assert len(boxes)
    assert scores.max() == pytest.approx(theirs.boxes.conf.max().item(), rel=0.01)
    assert np.median(np.abs(boxes[:, None] - expected).max(axis=2).min(axis=1)) < 0.5


def test_a_model_of_another_task_is_refused_at_export(som, tmp_path):
    weights = saved("yolov8n-obb.yaml", tmp_path)
    status, _, errors = som("export", weights, "-o", tmp_path / "out.onnx", "--size", 64, 64)
    assert status != 0
    assert "mine.pt is not an Ultralytics detector: its task is obb" in errors
    assert not (tmp_path / "out.onnx").exists()

"""`som export` of detection models. Each is tiny and random, and none comes from the network."""

import json
import shutil

import numpy as np
import pytest
from helpers import assert_refused, changed

from som_ros.core.sensors import CameraInfo, ColourImage
from som_ros.frontends import detector
from som_ros.frontends.camera import CameraFrontend, CameraSettings
from som_ros.frontends.detector import Candidates, Detector
from som_ros.learn.detectors.check import FLOAT, INT8, difference

torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
SIZE = "--size", 96, 64
LABELS = {0: "Car", 1: "truck"}


def saved(folder, family="Detr", labels=LABELS):
    torch.manual_seed(0)
    backbone = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], out_features=["stage2"]
    )
    sizes = dict.fromkeys(("d_model", "encoder_ffn_dim", "decoder_ffn_dim"), 32)
    layers = {"encoder_layers": 1, "decoder_layers": 2, "num_queries": 12}
    config = getattr(transformers, f"{family}Config")(
        backbone_config=backbone, id2label=labels, **sizes, **layers
    )
    network = transformers.AutoModelForObjectDetection.from_config(config)
    for weights in network.parameters():  # As they start, every query gives one box whatever the image.
        if weights.ndim > 1:
            torch.nn.init.normal_(weights, std=1.5 / weights[0].numel() ** 0.5)
    torch.nn.init.normal_(network.model.query_position_embeddings.weight, std=2)
    network.save_pretrained(folder)
    getattr(transformers, f"{family}ImageProcessor")().save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def detr(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("detr"))


@pytest.fixture(autouse=True)
def fetched(monkeypatch, detr):
    """What the hub was asked for. It has one model."""
    asked = []

    def download(name, allow_patterns):
        asked.append((name, allow_patterns))
        if name != "someone/tiny":
            raise OSError("404 Client Error\nand much advice")
        return str(detr)

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    return asked


@pytest.mark.parametrize("family", ["Detr", "ConditionalDetr"])  # By softmax, and by sigmoids.
def test_the_front_end_finds_what_transformers_does(som, street, tmp_path, fetched, family):
    folder, output = saved(tmp_path / "model", family), tmp_path / "out.onnx"
    assert som("export", folder, "-o", output, *SIZE)[0] == 0
    assert not fetched
    small = np.random.default_rng(0).integers(0, 255, (64, 96, 3), np.uint8)
    image = ColourImage(stamp_ns=5, pixels=small.repeat(2, 0).repeat(4, 1))
    info = CameraInfo(stamp_ns=0, width=384, height=128, intrinsics=np.array([300, 300, 191.5, 63.5]))
    rsu = changed(street.site, "rsu", detector=str(output)).rsu
    ours = CameraFrontend(rsu, CameraSettings(confidence=1e-4)).step(image, info)
    assert Detector(output).confidence == (0.9 if family == "Detr" else 0.3)

    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    network = transformers.AutoModelForObjectDetection.from_pretrained(folder)
    with torch.no_grad():
        outputs = network(**processor(images=small, do_resize=False, return_tensors="pt"))
    (theirs,) = processor.post_process_object_detection(outputs, 0.0, [(128, 384)])
    best = theirs["scores"].argmax()
    assert ours.scores[0] == pytest.approx(theirs["scores"][best].item(), rel=1e-3)
    assert ours.boxes[0] == pytest.approx(theirs["boxes"][best].numpy().clip(0, [384, 128] * 2), abs=0.1)


def test_a_name_fetches_neither_code_nor_pickles_and_int8_has_integer_weights(som, tmp_path, fetched):
    import onnx

    status, _, errors = som("export", "someone/tiny", "-o", tmp_path / "out.onnx", *SIZE, "--int8")
    assert status == 0 and "fetching someone/tiny from Hugging Face" in errors
    ((_, patterns),) = fetched
    assert all(pattern.endswith(("config.json", ".safetensors*")) for pattern in patterns)
    operators = {node.op_type for node in onnx.load(tmp_path / "out.onnx").graph.node}
    assert operators > {"MatMulInteger", "DequantizeLinear"}
    assert len(Detector(tmp_path / "out.onnx").detect(np.zeros((90, 160, 3), np.uint8), 1e-4)[0])
    assert [path.name for path in tmp_path.iterdir()] == ["out.onnx"]


def test_an_export_that_skips_the_normalising_is_refused(som, detr, tmp_path, monkeypatch):
    from som_ros.learn.detectors.transformers_model import _Rows

    forward = _Rows.forward
    monkeypatch.setattr(_Rows, "forward", lambda self, rgb: forward(self, rgb * self.deviation + self.mean))
    assert_refused(som("export", detr, "-o", tmp_path / "out.onnx", *SIZE), "differs from", "not kept")
    assert not list(tmp_path.iterdir())


def test_an_ultralytics_export_that_is_read_with_red_for_blue_is_refused(som, tmp_path, monkeypatch):
    import ultralytics

    torch.manual_seed(0)
    model = ultralytics.YOLO("yolov8n.yaml")
    model.model.names = dict.fromkeys(range(80), "car")
    for module in model.model.modules():  # Untrained, its batch norms let nothing of the image through.
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    model.model.train()(torch.rand(2, 3, 64, 96))
    model.save(tmp_path / "mine.pt")
    assert som("export", tmp_path / "mine.pt", "-o", tmp_path / "right.onnx", *SIZE)[0] == 0
    monkeypatch.setattr(detector, "_resized", lambda pixels, size: pixels[..., ::-1])
    status, _, errors = som("export", tmp_path / "mine.pt", "-o", tmp_path / "wrong.onnx", *SIZE)
    assert status == 1 and "differs from" in errors
    assert not (tmp_path / "wrong.onnx").exists()


def configure(folder, **values):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | values))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda f: (f / "model.safetensors").rename(f / "pytorch_model.bin"), "pickles"),
        (lambda f: (f / "model.safetensors").write_bytes(b"cut short"), "cannot open"),
        (lambda f: (f / "config.json").unlink(), "no config.json"),
        (lambda f: (f / "preprocessor_config.json").unlink(), "cannot open"),
        (lambda f: configure(f, model_type="bert"), "as a detection model"),
        (lambda f: configure(f, model_type="own", auto_map={"AutoConfig": "own.Config"}), "custom code"),
        (lambda f: configure(f, encoder_layers=2), "of its model's weights"),
        (lambda f: configure(f, id2label={0: "cat", 1: "dog"}), "none of the classes"),
    ],
)
def test_a_folder_that_is_no_vehicle_detector_is_refused(som, detr, tmp_path, spoil, words):
    spoil(folder := shutil.copytree(detr, tmp_path / "model"))
    assert_refused(som("export", folder, "-o", tmp_path / "out.onnx", *SIZE), words)
    assert not (tmp_path / "out.onnx").exists()


def test_only_a_name_goes_to_the_hub(som, detr, tmp_path, monkeypatch, fetched):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    (tmp_path / "mine.pt").touch()
    for arguments, words in [
        (["models/detr"], "a model's folder"),
        (["detr"], "a model's folder"),
        (["weights/yolo.pt"], "nothing is downloaded"),
        (["mine.pt", "--int8"], "Hugging Face models only"),
        ([detr, "--size", 32000, 32000], "limit"),
    ]:
        assert_refused(som("export", *arguments, "-o", "out.onnx"), words)
    assert not fetched
    status, _, errors = som("export", "someone/else", "-o", "out.onnx")
    assert status == 1 and errors.endswith("404 Client Error\n")


def found(*rows):
    rows = np.array([*rows, (0, 0, 9, 9, 0.01, 0)], float)
    return Candidates(rows[:, :4], rows[:, 4], rows[:, 4] * rows[:, 5])


CAR, VAN = (10, 10, 50, 30, 0.99, 1), (60, 10, 90, 40, 0.6, 1)


@pytest.mark.parametrize(
    ("rows", "in_floats", "in_int8"),
    [
        ([VAN, CAR], "", ""),
        ([CAR], "lacks a box at [60, 10, 90, 40]", ""),
        ([CAR, VAN, (0, 40, 20, 60, 0.95, 1)], "adds", "adds"),
        ([(12, *CAR[1:]), VAN], "lacks", ""),
        ([(30, *CAR[1:]), VAN], "lacks", "lacks"),
        ([(*CAR[:5], 0), VAN], "lacks", "lacks"),
        ([(*CAR[:4], 0.9, 1), VAN], "best score", ""),
        ([], "best score", "best score"),
        ([(np.nan, *CAR[1:]), VAN], "not finite", "not finite"),
    ],
)
def test_what_counts_as_a_difference(rows, in_floats, in_int8):
    for tolerance, words in (FLOAT, in_floats), (INT8, in_int8):
        said = difference(found(CAR, VAN), found(*rows), (100, 100), tolerance)
        assert words in said and bool(said) == bool(words)

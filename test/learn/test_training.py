import json

import numpy as np
import pytest
from helpers import assert_refused, changed, copy_bag, first_frames
from release.reading import BAGS

from som_ros.core import topics
from som_ros.core.features import FEATURES
from som_ros.core.messages import SiteTruth
from som_ros.core.models import Model
from som_ros.core.site import save_site
from som_ros.frontends.detector import Detector
from som_ros.recording.bag import Bag, write_bag
from som_ros.recording.typestore import typestore

torch = pytest.importorskip("torch")

from som_ros.learn.export import TOLERANCE  # noqa: E402
from som_ros.learn.loop import DEVICE, fit, tensor  # noqa: E402
from som_ros.learn.mmff import TABLE_III  # noqa: E402
from som_ros.learn.mmff_net import MmffNet  # noqa: E402
from som_ros.learn.recipe import Recipe  # noqa: E402
from som_ros.learn.scatterer_mlp import TABLE_I  # noqa: E402


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="module")
def short_crossroad(tmp_path_factory, crossroad):
    return copy_bag([crossroad], tmp_path_factory.mktemp("bags") / "short", first_frames(3))


def test_training_that_is_interrupted_ends_with_the_same_weights(tmp_path):
    inputs = tensor(np.random.default_rng(0).normal(size=(40, 3)))

    def train(checkpoint, stop_after=10**6):
        torch.manual_seed(0)
        network, steps = (
            torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.Dropout(), torch.nn.Linear(8, 1)),
            [],
        )

        def loss_of(indices, rng):
            steps.append(1)
            if len(steps) > stop_after:
                raise KeyboardInterrupt
            return (network(inputs[indices]) - rng.random()).square().mean()

        fit(network, loss_of, 40, Recipe(6, 10, 0.01), checkpoint)
        return network[0].weight, len(steps)

    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "cut.npz", stop_after=14)
    (resumed, steps), (whole, _) = train(tmp_path / "cut.npz"), train(tmp_path / "whole.npz")
    assert steps == 12
    assert torch.equal(resumed, whole)


def test_the_papers_schedules():
    assert [TABLE_III.rate_at(epoch) for epoch in (14.9, 15, 30)] == pytest.approx([3e-4, 9e-5, 2.7e-5])
    assert [TABLE_I.rate_at(epoch) for epoch in (3.9, 4, 8)] == pytest.approx([1e-3, 9e-4, 8.1e-4])


def test_mmff_net_is_sized_as_in_table_2():
    network = MmffNet("mmff", 64, 64, None, 0, 224)

    def widths(layers):
        return [layer.out_features for layer in layers if isinstance(layer, torch.nn.Linear)]

    assert widths(network.branches["csi"]) == [64, 32, 16, 16]
    assert widths(network.weighting) == [528, 264, 528]
    assert widths(network.along) == [528, 256, 128, 64, 1]
    assert widths(network.across) == [32, 16, 1]
    assert (network.recurrence.input_size, network.recurrence.hidden_size, network.recurrence.num_layers) == (
        528,
        16,
        2,
    )
    assert sum(p.numel() for p in network.branches["depth"].parameters()) == 11_176_512 + 513 * 256


def test_the_nodes_two_single_frame_calls_equal_the_two_frame_network(tmp_path):
    from som_ros.core.models import ModelCard
    from som_ros.learn.export import export

    torch.manual_seed(0)
    network = MmffNet("mmff", 64, 64, None, 0, 224).eval()
    frames = {
        "csi": torch.rand(2, 64),
        "camera": torch.randn(2, 3, 224, 224),
        "depth": torch.rand(2, 1, 224, 224),
    }
    frames["csi"][1] *= 200
    state = {"previous": torch.zeros(1, 528), "first": torch.ones(1, 1)}
    example = {name: values[:1] for name, values in frames.items()} | state
    export(network, example, ["output", "feature", "weights"], ModelCard(scheme="mmff"), tmp_path / "m.onnx")
    model = Model(tmp_path / "m.onnx")
    _, previous, _ = model.run(**{name: values.numpy() for name, values in example.items()})
    second = {name: values[1:].numpy() for name, values in frames.items()}
    output, feature, weights = model.run(**second, previous=previous, first=np.zeros((1, 1), np.float32))
    with torch.no_grad():
        features, _ = network.encode([network.prepare(*pair) for pair in frames.items()])
        assert output == pytest.approx(network.predict(features[:1], features[1:]).numpy(), abs=1e-5)
    assert feature == pytest.approx(features[1:].numpy(), abs=TOLERANCE)
    assert ((weights > 0) & (weights < 1)).all()
    assert DEVICE.type == ("cuda" if torch.cuda.is_available() else "cpu")


@pytest.mark.parametrize("scheme", ["mmff", "mmff-no-awln", "i-pb", "d-pb", "c-pb", "v-a-bp"])
def test_the_papers_schemes_train_run_and_refuse_another_site(som, street, tmp_path, cache, scheme):
    model, options = tmp_path / "model.onnx", ["--scheme", scheme, "--cache", cache]
    assert som("train", "beam", street.path, "-o", model, "--epochs", 1, "--input-size", 64, *options)[0] == 0
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]
    status, out, _ = som("eval", street.path, "--model", model, "--json", *options)
    assert status == 0
    assert json.loads(out)["beam"][scheme]["coverage"] > 0.8
    other_array = changed(
        street.site, "rsu", csi_array=street.site.rsu.csi_array.model_dump() | {"antennas": 4}
    )
    for site, word in (
        (street.site.model_copy(update={"name": "elsewhere"}), "name"),
        (other_array, "csi_array"),
    ):
        save_site(site, tmp_path / "site.yaml")
        assert_refused(
            som("replay", street.path, "--model", model, "--site", tmp_path / "site.yaml"),
            street.site.name,
            word,
        )


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    from safetensors.torch import save_file
    from torchvision.models import resnet18

    torch.manual_seed(0)
    save_file(resnet18().state_dict(), path := tmp_path_factory.mktemp("weights") / "resnet.safetensors")
    return path


@pytest.mark.parametrize("scheme", ["mmff", "i-pb", "d-pb"])
def test_a_frozen_network_overfits_a_few_frames_of_a_still_scene(resnet, tmp_path, scheme):
    torch.manual_seed(0)
    network, places = MmffNet(scheme, 64, 64, resnet, 8, 64).to(DEVICE), torch.linspace(-1.5, 1.5, 10)
    scene = torch.rand(1, 3, 64, 64).repeat(10, 1, 1, 1)
    for index in range(10):
        scene[index, :, 30:36, 5 * index : 5 * index + 8] = 0
    inputs = {"csi": torch.zeros(10, 64), "camera": scene, "depth": scene[:, :1]}
    prepared = [network.prepare(sensor, inputs[sensor].to(DEVICE)) for sensor in network.sensors]
    network.centre_on([prepared])

    def loss_of(*_):
        feature, _ = network.encode(prepared)
        return (network.predict(feature, feature)[:, 0] - places.to(feature.device)).square().mean()

    fit(network, loss_of, 40, Recipe(15, 10, 3e-4, (15,)), tmp_path / "checkpoint.npz")
    network.to(DEVICE)
    assert loss_of().item() < 0.01


def test_the_sampled_squared_error_is_that_of_all_clusters_on_average():
    from som_ros.learn.scatterer_mlp import _Mlp, _SquaredError

    rng = np.random.default_rng(0)
    features = [tensor(rng.normal(0, 30, (200, 14))) for _ in range(3)]
    counts = [tensor(rng.random(200) < 0.05) for _ in range(3)]
    network = _Mlp(features).to(DEVICE)
    torch.nn.init.constant_(network.layers[-1].bias, 0.5)
    loss_of, links = _SquaredError(network, features, counts), np.array([2, 0])
    whole = torch.cat([network(features[link])[0] - counts[link] for link in links]).square().mean()
    assert np.mean([loss_of(links, rng).item() for _ in range(300)]) == pytest.approx(whole.item(), rel=0.03)


def test_a_seed_decides_the_model_and_only_the_papers_may_learn_a_reserved_site(som, street, tmp_path, cache):
    from som_ros.learn.job import Job
    from som_ros.learn.train import train

    source = street.site.source.model_copy(update={"site_id": 900})
    site = street.site.model_copy(update={"source": source})
    reserved, models = copy_bag([street], tmp_path / "reserved", first_frames(4), site), []
    for index, seed in enumerate([0, 0, 1]):
        model = tmp_path / f"{index}.onnx"
        train(Job("c-pb", [reserved], [], model, 1, cache, seed=seed, at_any_site=True))
        models.append(model.read_bytes())
    assert models[0] == models[1] != models[2]
    assert_refused(som("train", "beam", reserved.path, "--scheme", "c-pb", "-o", tmp_path / "m.onnx"), "900")


def test_the_default_beam_model_trains_and_is_used(som, street, tmp_path, cache):
    assert (
        som("train", "beam", street.path, "-o", tmp_path / "m.onnx", "--epochs", 2, "--cache", cache)[0] == 0
    )
    ours, plain = (
        json.loads(som("eval", street.path, "--json", "--cache", cache, *model)[1])["beam"]["default"]
        for model in (["--model", tmp_path / "m.onnx"], [])
    )
    assert plain["angle_error_mean_rad"] != ours["angle_error_mean_rad"] < 0.01
    assert Model(tmp_path / "m.onnx").card.features == FEATURES["mmff-geo"]


@pytest.mark.parametrize(
    ("scheme", "epochs", "least"), [("mirrors-net", 150, 0.3), ("paper", 200, 0.6), ("nearest", 1, 0.95)]
)
def test_scatterer_models_learn_their_training_data(
    som, short_crossroad, tmp_path, cache, scheme, epochs, least
):
    model, options = tmp_path / "model.onnx", ["--scheme", scheme, "--cache", cache]
    assert som("train", "scatterers", short_crossroad.path, "-o", model, "--epochs", epochs, *options)[0] == 0
    found = json.loads(som("eval", short_crossroad.path, "--model", model, "--json", *options)[1])["channel"][
        scheme
    ]
    assert found["scatterer_accuracy"] > least
    assert found["gain_error_los_db"] < 2
    assert Model(model).card.features == FEATURES[scheme]
    save_site(short_crossroad.site.model_copy(update={"name": "elsewhere"}), tmp_path / "site.yaml")
    status, _, _ = som("replay", short_crossroad.path, "--model", model, "--site", tmp_path / "site.yaml")
    assert bool(status) == (scheme == "paper")


@pytest.mark.parametrize(("scheme", "bag"), [("sweeps", "sweeps"), ("dl-pb", "street")])
def test_the_other_models_record_their_features_too(som, tmp_path, scheme, bag):
    assert som("train", "beam", BAGS / bag, "-o", tmp_path / "m.onnx", "--scheme", scheme)[0] == 0
    assert Model(tmp_path / "m.onnx").card.features == FEATURES[scheme]


def test_a_detector_trains_and_exports(som, street, tmp_path):
    short = copy_bag([street], tmp_path / "short", first_frames(4))
    assert som("train", "detector", short.path, "-o", tmp_path / "yolo.onnx", "--epochs", 1)[0] == 0
    assert Model(tmp_path / "yolo.onnx").inputs == {"images": [1, 3, 192, 320]}
    assert Detector(tmp_path / "yolo.onnx").detect(np.zeros((360, 640, 3), np.uint8), 0.9)[0].shape == (0, 4)


def reinstalled(street, path, site, true=None, late=0.0):
    """A few frames of the street, the same at every pole, from a camera whose stamps run `late` s ahead."""
    with write_bag(path, site) as writer:
        writer.write(topics.TRUTH_SITE, 0, SiteTruth(stamp_ns=0, site=(true or site).model_dump_json()))
        for record in filter(first_frames(6), street.records(street.types)):
            if late and record.topic.startswith(topics.IMAGE):
                message = record.message()
                stamp = message.header.stamp
                stamp.sec, stamp.nanosec = divmod(record.stamp_ns + round(late * 1e9), 10**9)
                record = record._replace(data=bytes(typestore().serialize_cdr(message, record.type_name)))
            writer.copy(record)
            for pole in () if record.topic.startswith("truth") else site.poles[1:]:
                writer.copy(record._replace(topic=f"{pole.id}/{record.topic}"))
    return Bag(path)


def test_a_detector_finds_its_labels_on_the_true_clock(street, tmp_path):
    from som_ros.learn.detector import _frames

    true = changed(street.site, "rsu", clock_offsets={"camera": 0.012})
    exact = _frames([reinstalled(street, tmp_path / "exact", street.site)])
    assert exact
    np.testing.assert_equal(
        _frames([reinstalled(street, tmp_path / "late", street.site, true, 0.012)]), exact
    )


def test_the_default_beam_model_learns_every_pole_from_its_true_mount(street, tmp_path):
    from som_ros.learn.job import Job
    from som_ros.learn.mmff_geo import _dataset

    def errors(name, site, true=None):
        bags = [reinstalled(street, tmp_path / name, site, true)]
        return _dataset(Job("mmff-geo", bags, [], tmp_path / "m.onnx"), bags)[2].cpu().numpy()

    site, array = street.site, street.site.rsu.beam_array.model_dump()
    one = errors("one", site)
    two = errors(
        "two", site.model_copy(update={"other_poles": (site.rsu.model_copy(update={"name": "east"}),)})
    )
    assert len(two) > len(one) > 0
    np.testing.assert_equal(two[: len(one)], one)
    turned = changed(site, "rsu", beam_array=array | {"rpy": np.add(array["rpy"], (0, 0, 0.1)).tolist()})
    assert np.median(errors("turned", site, turned)) < np.median(one) - 1


@pytest.mark.parametrize("architecture", ["yolov8n.yaml", "yolov10n.yaml"])
def test_any_ultralytics_model_is_exported_with_one_command(som, tmp_path, architecture):
    import ultralytics

    torch.manual_seed(0)
    model = ultralytics.YOLO(architecture)
    model.model.names = dict(enumerate(["person", "bicycle", *["car"] * 78]))
    model.save(tmp_path / "mine.pt")
    (tmp_path / "mine.onnx").write_text("precious")
    assert som("export", tmp_path / "mine.pt", "-o", tmp_path / "out.onnx", "--size", 320, 192)[0] == 0
    boxes, _ = Detector(tmp_path / "out.onnx").detect(np.zeros((360, 640, 3), np.uint8), 1e-7)
    assert len(boxes)
    assert (boxes >= 0).all()
    assert (boxes[:, 2:] <= [640, 360]).all()
    assert (tmp_path / "mine.onnx").read_text() == "precious"


def test_training_refuses_what_would_be_dishonest_or_empty(som, street, crossroad, tmp_path):
    source = street.site.source.model_copy(update={"site_id": 900})
    reserved = copy_bag(
        [street], tmp_path / "reserved", first_frames(1), street.site.model_copy(update={"source": source})
    )
    other = copy_bag(
        [street], tmp_path / "other", first_frames(1), street.site.model_copy(update={"name": "other"})
    )
    for arguments, word in [
        (["beam", reserved.path], "900"),
        (["beam", street.path, "--validate", street.path], "both"),
        (["beam", street.path, other.path, "--scheme", "mmff"], "one site"),
        (["beam", street.path, "--scheme", "mmff", "--frozen-blocks", 4], "--imagenet"),
        (["beam", crossroad.path], "no rsu"),
        (["scatterers", street.path], "truth/paths"),
    ]:
        assert_refused(som("train", *arguments, "-o", tmp_path / "m.onnx"), word)
    assert {path.name for path in tmp_path.iterdir()} == {"reserved", "other"}


def test_an_echo_in_the_first_slot_does_not_misplace_c_pb_for_good(som, street, tmp_path, cache):
    from som_ros.beam.paper.mmff import CsiOnly
    from som_ros.core.messages import CsiFeatures

    options = "--scheme", "c-pb", "--epochs", 1, "--cache", cache
    assert som("train", "beam", street.path, "-o", tmp_path / "m.onnx", *options)[0] == 0

    def last_angle(majors):
        scheme = CsiOnly(street.site, tmp_path / "m.onnx")
        for slot, major in enumerate(majors):
            stamp_ns, energy = slot * 10**8, np.eye(64)[major]
            scheme.observe(CsiFeatures(stamp_ns=stamp_ns, vehicle_id="car", beam_energy=energy))
            estimate = scheme.predict("car", stamp_ns, stamp_ns + 10**8)
        return estimate.angle

    assert last_angle([12, *[40] * 6]) == pytest.approx(last_angle([40] * 7), abs=0.05)
    assert abs(last_angle([12] * 7) - last_angle([40] * 7)) > 0.5

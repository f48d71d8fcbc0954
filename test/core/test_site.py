import pytest
from helpers import RSU_SITE

from som_ros.core.errors import SomError
from som_ros.core.files import CONFIG, staged
from som_ros.core.site import load_site, save_site

TEXT = (CONFIG / "rsu.site.yaml").read_text()


@pytest.mark.parametrize(
    "data",
    [
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("28e9", "28000000000").encode(),
        TEXT.replace("28e9", '"2.8E+10"').encode(),
        f"\n\n---\n{TEXT}\n\n".encode(),
    ],
)
def test_a_file_as_people_save_it_reads_the_same(tmp_path, data):
    (tmp_path / "site.yaml").write_bytes(data)
    assert load_site(tmp_path / "site.yaml") == RSU_SITE


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("road_height", "raod_height", "raod_height: unknown name"),
        ("0.45, 1.5708", "26, 90", "radians"),
        ("28e9", "28", "28 GHz as 28e9"),
        ("slot: 0.1", "slot: 0,1", "rsu.slot"),
        ("slot: 0.1", "slot: .nan", "rsu.slot"),
        ("slot: 0.1", "slot: 0.1\n  slot: 0.2", "duplicate key"),
        ("[0.0, 0.0, 6.0]", "[0,0, 0,0, 6,0]", "camera.position"),
        ("[0.0, 0.0, 6.0]", "[0.0, 0.0, -6.0]", "above road_height"),
        ("  slot", "\tslot", "line 7"),
        ("format_version: 1", "format_version: 2", "upgrade"),
    ],
)
def test_a_mistake_is_named(tmp_path, old, new, cause):
    (tmp_path / "site.yaml").write_text(TEXT.replace(old, new))
    with pytest.raises(SomError, match=cause):
        load_site(tmp_path / "site.yaml")


def test_files_are_relative_to_the_site_file(tmp_path):
    (tmp_path / "site.yaml").write_text(TEXT.replace("# detector: yolo.onnx", r"detector: models\yolo.onnx"))
    assert load_site(tmp_path / "site.yaml").rsu.detector == str(tmp_path / "models" / "yolo.onnx")


def test_a_saved_site_reads_back(tmp_path, crossroad):
    save_site(crossroad.site, tmp_path / "site.yaml")
    assert load_site(tmp_path / "site.yaml") == crossroad.site


def test_an_interrupted_output_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), staged(tmp_path / "out") as partial:
        partial.write_text("half")
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_an_output_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(SomError, match="exists"), staged(tmp_path / "out") as partial:
        partial.write_text("ours")
        (tmp_path / "out").write_text("theirs")
    assert (tmp_path / "out").read_text() == "theirs"

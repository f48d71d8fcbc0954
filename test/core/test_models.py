import shutil

from som_ros.core.files import MODELS
from som_ros.core.models import Model


def test_a_model_is_opened_once_and_again_when_its_file_is_replaced(tmp_path):
    path = shutil.copy(MODELS / "dl-pb.onnx", tmp_path / "model.onnx")
    assert Model(path)._session is Model(path)._session
    shutil.copy(MODELS / "mmff-geo.onnx", path)
    assert Model(path).card.scheme == "mmff-geo"

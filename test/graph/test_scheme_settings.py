import pytest
from helpers import V2X_SITE

from som_ros.channel.scheme import ChannelScheme
from som_ros.core.errors import SomError
from som_ros.core.settings import Settings
from som_ros.graph.channel_stage import ChannelSettings, ChannelStage


class Own(Settings):
    loss_db: float = 3.0


class Told(ChannelScheme):
    settings_type = Own

    def __init__(self, site, model, settings):
        raise SomError(f"given {settings.loss_db}")

    def propagate(self, link):
        raise NotImplementedError


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("loss_db: 7", "given 7.0"),
        ("", "given 3.0"),
        ("loss_db: much", "valid number"),
        (None, "No such file"),
    ],
)
def test_a_channel_scheme_gets_its_checked_settings(tmp_path, text, said):
    if text is not None:
        (tmp_path / "own.yaml").write_text(text)
    with pytest.raises(SomError, match=said):
        ChannelStage(V2X_SITE, ChannelSettings(scheme_settings=str(tmp_path / "own.yaml")), Told)

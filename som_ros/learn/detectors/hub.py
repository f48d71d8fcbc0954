"""A Hugging Face model's folder, from its name. Neither code nor pickles are fetched."""

from __future__ import annotations

import re
import sys
from pathlib import Path

from som_ros.core.errors import SomError

_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")  # owner/model
_FETCHED = ["config.json", "preprocessor_config.json", "processor_config.json", "model*.safetensors*"]


def folder_of(model: Path) -> Path:
    folder = model if model.is_dir() else _downloaded(model)
    if not (folder / "config.json").is_file():
        raise SomError(f"{model} is not a Hugging Face model: it has no config.json")
    if not any(folder.glob("model*.safetensors")):
        raise SomError(f"{model} has no model.safetensors; other formats are pickles, which can run code")
    return folder


def _downloaded(model: Path) -> Path:
    name = model.as_posix()
    # A slip in the name of a local folder is not sent to the hub.
    if not _NAME.fullmatch(name) or model.parent.exists():
        raise SomError(
            f"{model} is not an Ultralytics .pt file, a model's folder, "
            "or a name on Hugging Face such as facebook/detr-resnet-50"
        )
    from huggingface_hub import snapshot_download

    print(f"fetching {name} from Hugging Face, unless it is in the cache", file=sys.stderr)
    try:
        return Path(snapshot_download(name, allow_patterns=_FETCHED))
    except Exception as error:  # The hub's and its HTTP client's share no base class.
        cause = str(error).strip().partition("\n")[0]
        raise SomError(f"cannot fetch {name}; check the name, or give a model's folder: {cause}") from None

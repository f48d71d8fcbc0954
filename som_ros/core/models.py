"""Model files: ONNX graphs whose metadata says what they are for and where they were trained."""

from __future__ import annotations

import json
import shlex
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from som_ros.core.errors import SomError
from som_ros.core.features import feature_mismatch
from som_ros.core.files import staged
from som_ros.core.geometry import Array
from som_ros.core.offline import keep_offline
from som_ros.core.settings import Settings, validate
from som_ros.core.site import Site

keep_offline()
import onnxruntime  # noqa: E402

FORMAT_VERSION = 2  # Format 1 has no `features`.
METADATA_KEY = "som_ros"
MIGRATED = "mirrors-net", "mmff-geo"  # The schemes whose features have changed, which `som migrate` takes.

_PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
_METADATA_PROPS = 14  # The field of ModelProto, in onnx.proto.
_MAX_FOLDED = 64 << 20  # bytes; more than any layer of a ResNet-18
_UNLEARNED = "name", "detector", "lidar", "beam_array", "horizon", "clock_offsets"  # of a roadside unit
_LINK_BUDGET = "transmit_power", "bandwidth", "noise_figure"


class NetworkSettings(Settings):
    """Of a stage that runs a network."""

    device: Literal["cpu", "cuda"] = Field(default="cpu", description="where its network runs: cpu or cuda")


def check_device(device: str) -> None:
    if _PROVIDERS[device] not in onnxruntime.get_available_providers():
        raise SomError(f"device is {device}, but ONNX Runtime has no such provider; install onnxruntime-gpu")


class ModelCard(Settings):
    format_version: int = FORMAT_VERSION
    scheme: str
    trained_on: tuple[str, ...] = ()
    recipe: dict[str, Any] = {}
    bound_to: dict[str, Any] | None = None  # See `site_identity`; None works at any site.
    constants: dict[str, Any] = {}
    features: dict[str, tuple[str, ...]] | None = None  # The scheme's entry in FEATURES, when it was trained.


@lru_cache(maxsize=4)
def _open(path: Path, _changed_ns: int, provider: str) -> onnxruntime.InferenceSession:
    """Kept, since a stage that restarts opens its models again, and the old ones' memory is not reused."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    # A few bytes of graph can describe gigabytes of constants, which would be built on opening.
    options.add_session_config_entry(
        "optimization.constant_folding_max_output_size_in_bytes", str(_MAX_FOLDED)
    )
    session = onnxruntime.InferenceSession(str(path), options, [provider])
    session.disable_fallback()
    return session


class Model:
    """An ONNX graph on one CPU thread, so that nodes do not fight over cores."""

    def __init__(self, path: Path, device: str = "cpu") -> None:
        if not path.is_file():
            raise SomError(f"{path}: no such model file")
        provider = _PROVIDERS[device]
        try:
            self._session = _open(path.resolve(), path.stat().st_ctime_ns, provider)
        except Exception as error:  # Its exceptions share no base class.
            raise SomError(f"{path} is not a usable ONNX model: {str(error).splitlines()[0]}") from None
        if provider not in self._session.get_providers():  # It would carry on with the CPU.
            raise SomError(
                "device is cuda, but ONNX Runtime cannot start it; check the driver, CUDA and cuDNN"
            )
        self.path = path
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        self.inputs: dict[str, list[Any]] = {i.name: i.shape for i in self._session.get_inputs()}

    @property
    def card(self) -> ModelCard:
        if METADATA_KEY not in self.metadata:
            raise SomError(f"{self.path} was not made by `som train`")
        try:
            values = json.loads(self.metadata[METADATA_KEY])
            is_newer = values.get("format_version", 0) > FORMAT_VERSION
        except (ValueError, TypeError, AttributeError, RecursionError):
            raise SomError(f"{self.path} is damaged: its model card cannot be read") from None
        if is_newer:
            raise SomError(f"{self.path} has a newer format: upgrade som_ros to read it")
        return validate(ModelCard, values, str(self.path))

    def tables(self) -> dict[str, Array]:
        """The outputs, by name, of a graph that is only a store of arrays."""
        return dict(zip((output.name for output in self._session.get_outputs()), self.run(), strict=True))

    def run(self, **inputs: Array) -> list[Array]:
        """The graph's outputs. Inputs that it does not take are left out."""
        return list(self._session.run(None, {name: inputs[name] for name in self.inputs}))


def copy_with_card(model: Model, card: ModelCard, path: Path) -> None:
    """Write a model's graph with another card. It needs no `onnx`, which only the `train` extra brings."""

    def field(number: int, payload: bytes) -> bytes:
        """Protobuf's tag, then the payload's length at seven bits a byte, then the payload."""
        *low, high = (len(payload) >> shift & 0x7F for shift in range(0, len(payload).bit_length(), 7))
        return bytes([number << 3 | 2, *(0x80 | bits for bits in low), high]) + payload

    def entry(text: str) -> bytes:
        return field(_METADATA_PROPS, field(1, METADATA_KEY.encode()) + field(2, text.encode()))

    before, _, after = model.path.read_bytes().rpartition(entry(model.metadata[METADATA_KEY]))
    with staged(path) as partial:
        partial.write_bytes(before + entry(card.model_dump_json()) + after)


def site_identity(site: Site, section: str) -> dict[str, Any]:
    """All that a model which learns one site depends on."""
    identity: dict[str, Any] = {"name": site.name, "frame": site.frame}
    if section == "v2x":
        return identity | {"carrier": site.need_v2x().carrier}
    rsu = site.need_rsu()
    if section == "sweeps":
        array = _stated(rsu.beam_array.model_dump(mode="json", exclude={"codebook", *_LINK_BUDGET}))
        return identity | site.model_dump(mode="json", include={"origin"}) | {"beam_array": array}
    unlearned: dict[str, Any] = dict.fromkeys(_UNLEARNED, True)
    unlearned |= {camera: {"child_frame"} for camera in ("camera", "depth")}
    learned: dict[str, Any] = _stated(rsu.model_dump(mode="json", exclude=unlearned))
    return identity | learned


def _stated(values: Any) -> Any:
    """Without accuracies, nor what is None, so that a new optional field changes no identity."""
    if not isinstance(values, dict):
        return values
    return {
        key: _stated(value)
        for key, value in values.items()
        if value is not None and not key.endswith("_accuracy")
    }


def load_model(path: Path | None, scheme: str, site: Site, section: str) -> Model:
    """Open a scheme's model, refusing one for another scheme, other features, or another site or array."""
    if path is None:
        raise SomError(f"scheme {scheme} needs a model: train one with `som train --scheme {scheme}`")
    model = Model(path)
    card = model.card
    if card.scheme != scheme:
        raise SomError(f"{path} is a model for {card.scheme}, not for {scheme}")
    if mismatch := feature_mismatch(scheme, card.features):
        remedy = (
            f"run `som migrate {shlex.quote(str(path))} -o NEW [BAG...]`"
            if scheme in MIGRATED
            else f"train it again with `som train --scheme {scheme}`"
        )
        raise SomError(f"{path} was trained on other features than {scheme} has now ({mismatch}); {remedy}")
    if card.bound_to is not None:
        here = site_identity(site, section)
        if differing := [
            key for key, value in card.bound_to.items() if _stated(here.get(key)) != _stated(value)
        ]:
            raise SomError(
                f"{path} was trained for site {card.bound_to['name']} and cannot serve "
                f"{site.name}, which differs in: {', '.join(differing)}"
            )
    return model

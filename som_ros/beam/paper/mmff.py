"""Scheme `mmff`, the paper's model, and the benchmarks of its section V-D that share its inputs.

The paper paints the image and then resizes it. Here it is resized first, so that the message is small and
serves every vehicle. The depth map is 224 x 224, with missing pixels as the farthest. The paper takes the
association of vehicles as given; here the box nearest to the vehicle's major beam is painted. The predicted x
and y become an angle through the mean antenna height in training.
"""

from __future__ import annotations

from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from som_ros.beam.scheme import SENSORS, BeamScheme, Estimate, Features
from som_ros.core.errors import NoEstimate, SomError
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import THUMBNAIL, CameraFeatures, CsiFeatures, DepthFeatures
from som_ros.core.models import Model, load_model
from som_ros.core.reasons import ReasonCode
from som_ros.core.sensors import CameraInfo
from som_ros.core.site import Rsu, Site
from som_ros.frontends.camera import field_of_view
from som_ros.radio.arrays import angle_to, dft_sines
from som_ros.radio.direct_path import has_aliases
from som_ros.radio.jumps import JUMPING

_RIVAL_SCORE = 0.7  # The share of the best score from which a box may be the vehicle's.
VARIANTS = {
    "mmff": SENSORS,
    "mmff-no-awln": SENSORS,
    "i-pb": ("camera",),
    "d-pb": ("depth",),
    "c-pb": ("csi",),
    "v-a-bp": ("camera",),
}
_STALE_SLOTS = 2.5


class FrameInputs:
    """The latest front-end messages, as the arrays that the paper's network takes."""

    def __init__(self, rsu: Rsu, scheme: str) -> None:
        self._rsu, self._scheme = rsu, scheme
        self._camera: CameraFeatures | None = None
        self._depth: DepthFeatures | None = None
        self.csi: dict[str, CsiFeatures] = {}

    def observe(self, features: Features) -> None:
        if isinstance(features, CameraFeatures):
            self._camera = features
        elif isinstance(features, DepthFeatures):
            self._depth = features
        else:
            self.csi[features.vehicle_id] = features

    def arrays(self, vehicle_id: str, stamp_ns: int) -> dict[str, Array]:
        """`csi` (beams,), `camera` (3, 224, 224) and `depth` (1, 224, 224), as far as they are used."""
        latest = {"csi": self.csi.get(vehicle_id), "camera": self._camera, "depth": self._depth}
        arrays = {}
        for sensor in VARIANTS[self._scheme]:
            features = latest[sensor]
            if features is None or stamp_ns - features.stamp_ns > _STALE_SLOTS * self._rsu.slot * NANOSECONDS:
                raise NoEstimate(f"{self._scheme} cannot do without {sensor}")
            if isinstance(features, CsiFeatures):
                if has_aliases(features):
                    raise NoEstimate.of(JUMPING.about(f"{self._scheme} cannot do without the CSI's angle"))
                arrays[sensor] = features.beam_energy
            elif not features.image.size:
                raise SomError(f"{self._scheme} needs send_image set on the {sensor} front-end")
            elif isinstance(features, DepthFeatures):
                arrays[sensor] = features.image.reshape(1, THUMBNAIL, THUMBNAIL)
            else:
                arrays[sensor] = self._picture(features, vehicle_id)
        return {sensor: array.astype(np.float32) for sensor, array in arrays.items()}

    def _picture(self, features: CameraFeatures, vehicle_id: str) -> Array:
        """The box painted with its three angles, then each channel's Z-score (eq. 8)."""
        image = features.image.reshape(THUMBNAIL, THUMBNAIL, 3).astype(np.float32)
        if self._scheme != "v-a-bp":
            if not len(features.boxes):
                raise NoEstimate("the detector finds no vehicle", ReasonCode.NOT_SEEN)
            info = CameraInfo.of(features)
            box = self._box_of(features, info, self.csi.get(vehicle_id))
            corners = features.boxes[box] * THUMBNAIL / np.tile([info.width, info.height], 2)
            left, top, right, bottom = np.round(corners).astype(int)
            image[top:bottom, left:right] = 255 * features.angles[box] / field_of_view(info)
        channels = image.transpose(2, 0, 1).reshape(3, -1)
        scores = (channels - channels.mean(1, keepdims=True)) / (channels.std(1, keepdims=True) + 1e-6)
        return np.asarray(scores.reshape(3, THUMBNAIL, THUMBNAIL))

    def _box_of(self, features: CameraFeatures, info: CameraInfo, csi: CsiFeatures | None) -> int:
        """Remark 1: among several confident boxes, the one nearest to the vehicle's major beam."""
        if csi is None or self._rsu.camera is None:
            return int(np.argmax(features.scores))
        rays = info.rays((features.boxes[:, :2] + features.boxes[:, 2:]) / 2) @ self._rsu.camera.pose.matrix.T
        sines = rays @ self._rsu.need_csi_array().pose.matrix[:, 1] / np.linalg.norm(rays, axis=1)
        major = dft_sines(len(csi.beam_energy))[np.argmax(csi.beam_energy)]
        return int(
            np.argmin(np.abs(sines - major) + (features.scores < _RIVAL_SCORE * features.scores.max()) * 2)
        )


def angle_from_above(rsu: Rsu, place: Array, height: float) -> float:
    """The paper predicts x and y. The antennas' heights make that an angle from broadside."""
    return float(angle_to(rsu.beam_array.pose, np.append(place, height)))


class _Past(NamedTuple):
    stamp_ns: int
    feature: Array


class Mmff(BeamScheme):
    name: ClassVar[str] = "mmff"
    needs_images = True

    def __init__(self, site: Site, model: Path | None) -> None:
        super().__init__(site, model)
        self._model = load_model(model, self.name, site, "rsu")
        self._constants = self._model.card.constants
        self._inputs = FrameInputs(self.rsu, self.name)
        self._past: dict[str, _Past] = {}

    def move_to(self, device: str) -> None:
        self._model = Model(self._model.path, device)

    def observe(self, features: Features) -> None:
        self._inputs.observe(features)

    def predict(self, vehicle_id: str, stamp_ns: int, target_ns: int) -> Estimate:
        slot_ns = round(self.rsu.slot * NANOSECONDS)
        if target_ns - stamp_ns != slot_ns:
            raise SomError(f"{self.name} predicts one slot ({self.rsu.slot:g} s) ahead and no other horizon")
        arrays = {name: array[None] for name, array in self._inputs.arrays(vehicle_id, stamp_ns).items()}
        if "csi" in arrays and arrays["csi"].shape[1] != self._model.inputs["csi"][1]:
            raise SomError(f"the model takes {self._model.inputs['csi'][1]} beam energies; see codebook_size")
        past = self._past.get(vehicle_id)
        if past and not 0 < stamp_ns - past.stamp_ns <= _STALE_SLOTS * slot_ns:
            past = None
        # Each frame is encoded once: its feature comes back in as the next slot's `previous`.
        previous = past.feature if past else np.zeros((1, self._constants["features"]), np.float32)
        first = np.array([[past is None]], np.float32)
        output, feature, weights = self._model.run(**arrays, previous=previous, first=first)
        place = self._place(output[0].astype(float), past is None, vehicle_id)
        self._past[vehicle_id] = _Past(stamp_ns, feature)
        height = self._constants["antenna_height"]
        return Estimate(
            angle=angle_from_above(self.rsu, place, height),
            angle_std=self._constants["angle_std"],
            position=np.append(place, height),
            weights=weights[0].astype(float) / weights[0].sum(),
        )

    def forget(self, vehicle_id: str) -> None:
        self._past.pop(vehicle_id, None)
        self._inputs.csi.pop(vehicle_id, None)

    def _place(self, output: Array, is_first: bool, vehicle_id: str) -> Array:
        return np.asarray(output * self._constants["deviation"] + self._constants["mean"])


class MmffNoAwln(Mmff):
    name = "mmff-no-awln"


class ImageOnly(Mmff):
    name = "i-pb"


class DepthOnly(Mmff):
    name = "d-pb"


class CsiOnly(Mmff):
    """Predicts each slot's displacement, and adds those up from where the first major beams point."""

    name = "c-pb"
    needs_images = False

    def __init__(self, site: Site, model: Path | None) -> None:
        super().__init__(site, model)
        self._driven: dict[str, Array] = {}
        self._starts: dict[str, list[Array]] = {}

    def _place(self, output: Array, is_first: bool, vehicle_id: str) -> Array:
        if is_first:
            self._driven[vehicle_id], self._starts[vehicle_id] = np.zeros(2), []
        driven, starts = self._driven[vehicle_id], self._starts[vehicle_id]
        if len(starts) < self._constants.get("starting_slots", 1):  # A file of 0.1.0 took one.
            energy, road = self._inputs.csi[vehicle_id].beam_energy, np.array(self._constants["road"])
            sines = np.sin(angle_to(self.rsu.need_csi_array().pose, road))
            major = dft_sines(len(energy))[np.argmax(energy)]
            starts.append(road[np.argmin(np.abs(sines - major)), :2] - driven)
        driven += super()._place(output, is_first, vehicle_id)
        return np.asarray(np.median(starts, axis=0) + driven)

    def forget(self, vehicle_id: str) -> None:
        super().forget(vehicle_id)
        self._driven.pop(vehicle_id, None)
        self._starts.pop(vehicle_id, None)


class BeamClassifier(Mmff):
    """Picks a beam for the plain image. Each class stands for the mean place of its frames."""

    name = "v-a-bp"

    def _place(self, output: Array, is_first: bool, vehicle_id: str) -> Array:
        return np.array(self._constants["places"][int(np.argmax(output))])

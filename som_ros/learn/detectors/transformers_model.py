"""A detection model of Hugging Face's Transformers, such as DETR, RT-DETR or YOLOS."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.frontends.detector import TRANSFORMERS, Candidates, vehicle_classes
from som_ros.learn.export import write_graph

# The threshold in the example of its model card. Under it, DETR's spare queries litter the road with boxes.
DETR_CONFIDENCE = 0.9
_LOCAL = {"local_files_only": True, "trust_remote_code": False}


class _Rows(torch.nn.Module):
    """From RGB in 0 to 1, to a row for each query: centre and size in shares of the frame, score, class."""

    def __init__(self, network: Any, processor: Any) -> None:
        super().__init__()
        self.network = network
        self.gain = 255 * (processor.rescale_factor if processor.do_rescale else 1.0)
        mean, deviation = (processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1)
        self.mean, self.deviation = (torch.tensor(v).float().reshape(-1, 1, 1) for v in (mean, deviation))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        found = self.network(pixel_values=(images * self.gain - self.mean) / self.deviation)
        # DETR and YOLOS have a last class for "no object". Later models score each class by itself.
        has_background = found.logits.shape[-1] > self.network.config.num_labels
        chances = found.logits.softmax(-1)[..., :-1] if has_background else found.logits.sigmoid()
        scores, classes = chances.max(-1, keepdim=True)
        return torch.cat([found.pred_boxes, scores, classes.float()], -1).float()


class TransformersModel:
    def __init__(self, folder: Path, name: Path) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._network, loading = transformers.AutoModelForObjectDetection.from_pretrained(
            folder,
            use_safetensors=True,
            dtype=torch.float32,
            attn_implementation="eager",
            output_loading_info=True,
            **_LOCAL,
        )
        if missing := sorted(loading["missing_keys"]):  # Transformers would make them up.
            raise SomError(f"{name} lacks {len(missing)} of its model's weights, such as {missing[0]}")
        self._name, self._labels = name, dict(self._network.config.id2label)
        self._vehicles = vehicle_classes(self._labels, name)
        self._processor = transformers.AutoImageProcessor.from_pretrained(folder, **_LOCAL)

    def write(self, path: Path, width: int, height: int) -> None:
        metadata = {
            "library": TRANSFORMERS,
            "description": self._name.name,
            "task": "detect",
            "names": repr(self._labels),
            "imgsz": repr([height, width]),
        }
        if self._network.config.model_type == "detr":
            metadata["confidence"] = repr(DETR_CONFIDENCE)
        example = {"images": torch.zeros(1, 3, height, width)}
        write_graph(_Rows(self._network, self._processor), example, ["output0"], metadata, path)

    def candidates(self, image: Array) -> Candidates:
        inputs = self._processor(images=image, do_resize=False, do_pad=False, return_tensors="pt")
        with torch.no_grad():
            outputs = self._network(**inputs)
        (found,) = self._processor.post_process_object_detection(
            outputs, threshold=0.0, target_sizes=[image.shape[:2]]
        )
        order = found["scores"].argsort(descending=True)
        boxes, scores, classes = (found[key][order].numpy() for key in ("boxes", "scores", "labels"))
        _, best = np.unique(boxes, axis=0, return_index=True)  # Some list a box under several classes.
        return Candidates(boxes[best], scores[best], (scores * np.isin(classes, self._vehicles))[best])

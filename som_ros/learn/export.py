"""Networks to ONNX files, each checked against PyTorch before it is kept."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import torch

from som_ros.core.errors import SomError
from som_ros.core.files import staged
from som_ros.core.models import METADATA_KEY, Model, ModelCard
from som_ros.learn.tables import OPSET

TOLERANCE = 1e-3


def export(
    network: torch.nn.Module,
    example: Mapping[str, torch.Tensor],
    outputs: Sequence[str],
    card: ModelCard,
    path: Path,
    *,
    axes: Mapping[str, Mapping[int, str]] | None = None,
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Write a network whose `forward` takes the example's values, in order, and returns a tuple.

    `axes` names the axes of the inputs whose size may vary.
    """
    inputs = {name: value.cpu() for name, value in example.items()}
    with staged(path) as partial, torch.no_grad():
        properties = {METADATA_KEY: card.model_dump_json(), **(metadata or {})}
        write_graph(network, inputs, outputs, properties, partial, axes)
        exported = Model(partial).run(**{name: value.numpy() for name, value in inputs.items()})
        for name, ours, theirs in zip(outputs, network(*inputs.values()), exported, strict=True):
            if not np.allclose(ours.numpy(), theirs, rtol=TOLERANCE, atol=TOLERANCE):
                raise SomError(f"the exported model's {name} differs from PyTorch's")


def write_graph(
    network: torch.nn.Module,
    inputs: Mapping[str, torch.Tensor],
    outputs: Sequence[str],
    metadata: Mapping[str, str],
    path: Path,
    axes: Mapping[str, Mapping[int, str]] | None = None,
) -> None:
    """As `export`, for a caller that has a check of its own."""
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # The tracer warns about every shape that it fixes.
        torch.onnx.export(
            network.cpu().eval(),
            tuple(inputs.values()),
            str(path),
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes=axes,
            opset_version=OPSET,
            dynamo=False,
        )
    graph = onnx.load(path)
    onnx.helper.set_model_props(graph, dict(metadata))
    onnx.save(graph, path)

"""A model that is a set of arrays, as an ONNX file like any other model."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from som_ros.core.files import staged
from som_ros.core.geometry import Array
from som_ros.core.models import METADATA_KEY, ModelCard

OPSET = 17
_IR_VERSION = 8  # That of the opset, so that older runtimes open it.


def save_tables(tables: Mapping[str, Array], card: ModelCard, path: Path) -> None:
    """`Model.tables` gives them back."""
    tensors = {name: numpy_helper.from_array(np.asarray(table, float)) for name, table in tables.items()}
    nodes = [helper.make_node("Constant", [], [name], value=tensor) for name, tensor in tensors.items()]
    outputs = [helper.make_tensor_value_info(name, t.data_type, list(t.dims)) for name, t in tensors.items()]
    graph = helper.make_graph(nodes, card.scheme, [], outputs)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=_IR_VERSION)
    helper.set_model_props(model, {METADATA_KEY: card.model_dump_json()})
    with staged(path) as partial:
        onnx.save(model, partial, format="protobuf")

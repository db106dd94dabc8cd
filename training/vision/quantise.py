"""An int8 copy of the landmark network, which a CPU runs in half the time."""

import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnxruntime import quantization

from ros2_posenet.model.gpu import after_convolutions
from ros2_posenet.model.runtime import widen
from ros2_posenet.util.arrays import Array


class _Views(quantization.CalibrationDataReader):
    def __init__(self, views: Iterable[Array]) -> None:
        self._feeds = ({'bgr': widen(view[None])} for view in views)

    def get_next(self) -> dict[str, Array] | None:
        return next(self._feeds, None)


def _take_four_channels(graph: onnx.GraphProto) -> None:
    """Add one that counts for nothing. On three, the first layer misses the quick int8 kernel."""
    graph.input[0].type.tensor_type.shape.dim[3].dim_value = 4
    name = next(node for node in graph.node if node.op_type == 'Conv').input[1]
    filters = next(tensor for tensor in graph.initializer if tensor.name == name)
    wide = np.pad(numpy_helper.to_array(filters), ((0, 0), (0, 1), (0, 0), (0, 0)))
    filters.CopyFrom(numpy_helper.from_array(wide, name))
    del graph.value_info[:]


def to_int8(graph: bytes, views: Iterable[Array]) -> bytes:
    """Quantise the convolutions, and what feeds them, to the ranges that these views reach."""
    model = onnx.load_from_string(graph)
    _take_four_channels(model.graph)
    # It advises a step that the export has already taken.
    logging.getLogger().addFilter(lambda record: 'pre-process' not in record.getMessage())
    with tempfile.TemporaryDirectory() as folder:
        quantization.quantize_static(
            model,
            path := Path(folder, 'int8.onnx'),
            _Views(views),
            op_types_to_quantize=['Conv', 'Relu', 'Add', 'Resize'],
            nodes_to_exclude=after_convolutions(model),
            per_channel=True,
            reduce_range=True,  # Without VNNI, x86 would overflow on 8-bit weights.
            activation_type=quantization.QuantType.QUInt8,
        )
        return path.read_bytes()

"""An int8 copy of the landmark network, which a CPU runs in half the time."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path

import onnx
from onnxruntime import quantization

from ros2_posenet.core.arrays import Array
from ros2_posenet.estimation.gpu import after_convolutions


class _Views(quantization.CalibrationDataReader):
    def __init__(self, views: Iterable[Array]) -> None:
        self._feeds = ({'bgr': view[None]} for view in views)

    def get_next(self) -> dict[str, Array] | None:
        return next(self._feeds, None)


def to_int8(graph: bytes, views: Iterable[Array]) -> bytes:
    """Quantise the convolutions, and what feeds them, to the ranges that these views reach."""
    model = onnx.load_from_string(graph)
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

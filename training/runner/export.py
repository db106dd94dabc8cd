"""From torch to ONNX."""

import logging
import warnings
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ros2_posenet.model.runtime import Network
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.errors import ModelError

_OPSET = 18
_RELATIVE_TOLERANCE = 1e-3
_ABSOLUTE_TOLERANCE = 1e-7


def to_onnx(
    network: nn.Module, example: Sequence[Tensor], inputs: list[str], outputs: list[str]
) -> bytes:
    """Return one self-contained graph with fixed shapes."""
    for name in ('torch.onnx', 'onnxscript', 'onnx_ir'):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter('ignore')
        program = torch.onnx.export(
            network.eval(),
            tuple(example),
            input_names=inputs,
            output_names=outputs,
            opset_version=_OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    graph = proto.graph
    for part in (
        graph,
        *graph.node,
        *graph.input,
        *graph.output,
        *graph.value_info,
        *graph.initializer,
    ):
        del part.metadata_props[:]  # Stack traces, with the paths of this machine.
    return proto.SerializeToString()


def as_function(network: nn.Module) -> Callable[..., list[Array]]:
    """Return a torch network with the calling convention of its export."""

    def run(*inputs: Array) -> list[Array]:
        with torch.inference_mode():
            outputs = network(*map(torch.from_numpy, inputs))
        return [out.numpy() for out in ((outputs,) if isinstance(outputs, Tensor) else outputs)]

    return run


def verify(graph: bytes, network: nn.Module, *inputs: Array) -> None:
    """Hold an export to the torch network that it came from."""
    exported = Network(graph).run(*inputs)
    original = as_function(network)(*inputs)
    for ours, theirs in zip(exported, original, strict=True):
        tolerance = _RELATIVE_TOLERANCE * np.abs(theirs).max() + _ABSOLUTE_TOLERANCE
        if not np.abs(ours - theirs).max() <= tolerance:
            raise ModelError('The ONNX export differs from torch. Upgrade torch and onnxscript.')

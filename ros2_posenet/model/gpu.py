"""What makes a graph quick on an NVIDIA GPU: half precision, fixed buffers and cached engines."""

import copy
import hashlib
import os
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ros2_posenet.util.arrays import Array


def after_convolutions(model: Any) -> list[str]:
    """Name the nodes that feed no convolution. They hold pixel positions, and must stay exact."""
    feeding = set[str]()
    exact = []
    for node in reversed(model.graph.node):
        if node.op_type == 'Conv' or feeding.intersection(node.output):
            feeding.update(node.input)
        else:
            exact.append(node.name)
    return exact


def cast_first(graph: bytes) -> bytes:
    """Swap a first Transpose with the Cast after it. TensorRT takes bytes only into a Cast.

    Models of format version 1 may have them in either order.
    """
    from onnx import load_from_string  # Part of the gpu extra.

    model = load_from_string(graph)
    body = model.graph
    if [node.op_type for node in body.node[:2]] != ['Transpose', 'Cast']:
        return graph
    transpose, cast = map(copy.copy, body.node[:2])
    image = transpose.input[0]
    between = transpose.output[0]
    floats = cast.output[0]
    cast.input[0] = image
    cast.output[0] = between
    transpose.input[0] = between
    transpose.output[0] = floats
    body.node[0].CopyFrom(cast)
    body.node[1].CopyFrom(transpose)
    del body.value_info[:]  # It gives the old type and shape of what lies between them.
    return model.SerializeToString()


def to_half(graph: bytes) -> bytes:
    """Put the convolutions, and what feeds them, in fp16.

    ONNX Runtime's own converter would also round to fp16 between each two of the other nodes.
    """
    from onnx import TensorProto, helper, load_from_string, numpy_helper  # Part of the gpu extra.

    model = load_from_string(graph)
    body = model.graph
    exact = set(after_convolutions(model))
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in body.initializer}
    taken = {name for node in body.node if node.name in exact for name in node.input}
    renamed = dict[str, str]()
    nodes = []
    for node in map(copy.copy, body.node):
        nodes.append(node)
        if node.name in exact:
            continue
        for place, name in enumerate(node.input[: 1 if node.op_type == 'Resize' else None]):
            if name in constants and constants[name].dtype == np.float32:
                constants[f'{name}_half'] = constants[name].astype(np.float16)
                renamed[name] = f'{name}_half'
            node.input[place] = renamed.get(name, name)
        if node.op_type == 'Cast':  # From the image's bytes.
            next(a for a in node.attribute if a.name == 'to').i = TensorProto.FLOAT16
        if (name := node.output[0]) in taken:
            node.output[0] = renamed[name] = f'{name}_half'
            nodes.append(
                helper.make_node(
                    'Cast', [renamed[name]], [name], f'{name}_cast', to=TensorProto.FLOAT
                )
            )
    used = {name for node in nodes for name in node.input}
    kept = [numpy_helper.from_array(array, n) for n, array in constants.items() if n in used]
    body.CopyFrom(helper.make_graph(nodes, body.name, body.input, body.output, kept))
    return model.SerializeToString()


def engine_cache(graph: bytes, runtime_version: str) -> Path:
    """Return a folder for this graph on this GPU alone. TensorRT might reuse old weights."""
    gpu = b''
    with suppress(OSError):  # A Jetson may have no nvidia-smi; nor can its GPU be changed.
        query = ['nvidia-smi', '--query-gpu=name,driver_version', '--format=csv']
        gpu = subprocess.run(query, capture_output=True, check=False).stdout
    key = hashlib.sha256(graph + gpu + runtime_version.encode()).hexdigest()[:24]
    home = Path(os.environ.get('XDG_CACHE_HOME') or Path.home() / '.cache')
    (folder := home / 'ros2_posenet' / key).mkdir(parents=True, exist_ok=True)
    return folder


class BoundRun:
    """Runs a session on buffers that stay where they are, as a CUDA graph needs. For one thread."""

    def __init__(self, onnxruntime: Any, session: Any, examples: list[Array], place: str) -> None:
        self._session = session
        self._binding = session.io_binding()
        values = onnxruntime.OrtValue
        self._inputs = [values.ortvalue_from_numpy(example, place) for example in examples]
        for entry, value in zip(session.get_inputs(), self._inputs, strict=True):
            self._binding.bind_ortvalue_input(entry.name, value)
        self._outputs = []
        for entry in session.get_outputs():
            self._outputs.append(
                values.ortvalue_from_shape_and_type(entry.shape, np.float32, place)
            )
            self._binding.bind_ortvalue_output(entry.name, self._outputs[-1])

    def __call__(self, *inputs: Array) -> list[Array]:
        for value, array in zip(self._inputs, inputs, strict=True):
            value.update_inplace(np.ascontiguousarray(array))  # A new buffer would go unread.
        self._session.run_with_iobinding(self._binding)
        return [value.numpy().copy() for value in self._outputs]

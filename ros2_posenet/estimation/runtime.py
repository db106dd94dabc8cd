"""ONNX Runtime sessions, on the device that was asked for or with the reason why not."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from ros2_posenet.core.arrays import Array
from ros2_posenet.core.errors import ConfigError, ModelError

Device = Literal['auto', 'cpu', 'cuda', 'tensorrt']
_CPU, _CUDA, _TENSORRT = (f'{name}ExecutionProvider' for name in ('CPU', 'CUDA', 'Tensorrt'))
_INSTALL = {
    'cuda': 'an NVIDIA driver, CUDA and cuDNN 9',
    'tensorrt': 'an NVIDIA driver, CUDA, cuDNN 9 and TensorRT',
}


class Network:
    """One ONNX graph with fixed shapes, warmed up."""

    def __init__(self, graph: bytes, device: Device = 'cpu', threads: int = 1) -> None:
        import onnxruntime  # An extra, so that its absence gets a plain error.

        wanted = {'cpu': _CPU, 'tensorrt': _TENSORRT}.get(device, _CUDA)
        failure = 'this onnxruntime is built without it'
        if wanted != _CPU and wanted in onnxruntime.get_available_providers():
            try:
                if hasattr(onnxruntime, 'preload_dlls'):  # Finds CUDA libraries from pip.
                    onnxruntime.preload_dlls()
                self._start(onnxruntime, graph, wanted, threads)
                if self.provider == wanted:  # It can be listed, and still fall back.
                    return
                failure = 'its libraries did not load'
            except ModelError as error:
                failure = str(error)
        if device in _INSTALL:
            raise ConfigError(
                f'The device {device} is not available: {failure}. Run `pip uninstall onnxruntime` '
                f'and `pip install onnxruntime-gpu`, with {_INSTALL[device]}; or use cpu.'
            )
        self._start(onnxruntime, graph, _CPU, threads)

    def _start(self, onnxruntime: Any, graph: bytes, provider: str, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        # Idle threads would spin on cores that the controller needs.
        options.add_session_config_entry('session.intra_op.allow_spinning', '0')
        cuda = (_CUDA, {'use_tf32': '0'})  # TF32 would round more than training did.
        providers: dict[str, list[Any]] = {_CPU: [], _CUDA: [cuda], _TENSORRT: [_TENSORRT, cuda]}
        try:
            self._session = onnxruntime.InferenceSession(
                graph, options, [*providers[provider], _CPU]
            )
            self._session.disable_fallback()
            self._inputs = self._session.get_inputs()
            self.run(*self.zeros())
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise ModelError(
                f'ONNX Runtime cannot run the model: {error!s:.200}. Upgrade it, or train again'
            ) from None
        self.provider: str = self._session.get_providers()[0]

    def zeros(self) -> list[Array]:
        """Return an all-zero value for each input."""
        return [
            np.zeros(entry.shape, np.uint8 if 'uint8' in entry.type else np.float32)
            for entry in self._inputs
        ]

    def run(self, *inputs: Array) -> list[Array]:
        feed = {entry.name: value for entry, value in zip(self._inputs, inputs, strict=True)}
        return self._session.run(None, feed)

"""ONNX Runtime sessions, on the device that was asked for or with the reason why not."""

from collections.abc import Callable
from typing import Any, Literal

import cv2
import numpy as np

from ros2_posenet.model import gpu
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.errors import ConfigError, ModelError

Device = Literal['auto', 'cpu', 'cuda', 'tensorrt']
_CPU = 'CPUExecutionProvider'
_CUDA = 'CUDAExecutionProvider'
_TENSORRT = 'TensorrtExecutionProvider'
_CAUSE_CHARACTERS = 170  # ONNX Runtime gives a C++ signature first, and the cause last.
_BUILD = (
    'Run `pip uninstall onnxruntime onnxruntime-gpu`, and install ros2_posenet with its gpu extra'
)
_CUDA_13 = (
    'an NVIDIA driver for CUDA 13 (see `nvidia-smi`), a GPU of compute capability 7.5 or more'
)
_LIBRARIES = {
    'cuda': f'It needs {_CUDA_13}, and the CUDA and cuDNN 9 libraries of the gpu extra',
    'tensorrt': f'It needs {_CUDA_13}, the gpu extra, and TensorRT 10 on the library path',
}


class Network:
    """One ONNX graph with fixed shapes, warmed up. On the CPU, threads may share it."""

    def __init__(
        self, graph: bytes, device: Device = 'cpu', threads: int = 1, for_cpu: bytes | None = None
    ) -> None:
        """`for_cpu` is the same network in a form that suits a CPU better."""
        import onnxruntime  # An extra, so that its absence gets a plain error.

        self.run: Callable[..., list[Array]]
        self._runtime = onnxruntime
        self._threads = threads
        wanted = {'cpu': _CPU, 'tensorrt': _TENSORRT}.get(device, _CUDA)
        failure = f'this onnxruntime is built without it. {_BUILD}'
        if wanted != _CPU and wanted in onnxruntime.get_available_providers():
            onnxruntime.preload_dlls()  # Finds CUDA libraries from pip.
            for fast in (True, False):  # A CUDA graph needs every node to run on the GPU.
                try:
                    self._start_gpu(graph, wanted, fast)
                    return
                except Exception as error:  # ONNX Runtime's errors share no base class.
                    cause = str(error)[-_CAUSE_CHARACTERS:].strip('. \n')
                    failure = f'{cause}. {_LIBRARIES.get(device)}'
        # The CPU is tried in any case, so that a fault of the model is not blamed on the GPU.
        try:
            self._open(for_cpu or graph, [])
            self.run(*self.zeros())
        except Exception as error:
            raise ModelError(
                f'ONNX Runtime cannot run the model: {error!s:.200}. Upgrade it, or train again.'
            ) from None
        if device in _LIBRARIES:
            raise ConfigError(f'The device {device} is not available: {failure}. Or use cpu.')

    def _start_gpu(self, graph: bytes, wanted: str, fast: bool) -> None:
        # TF32 would round the pixel positions, which are kept out of fp16 for that reason.
        cuda = {'use_tf32': '0', 'enable_cuda_graph': str(int(fast and wanted == _CUDA))}
        providers: list[Any] = [(_CUDA, cuda)]
        graph = gpu.cast_first(graph)
        graph = gpu.to_half(graph) if fast else graph
        if wanted == _TENSORRT:
            options = {
                'trt_engine_cache_enable': True,
                'trt_engine_cache_path': str(gpu.engine_cache(graph, self._runtime.__version__)),
                'trt_fp16_enable': fast,
            }
            providers.insert(0, (_TENSORRT, options))
        self._open(graph, providers)
        if self.provider != wanted:  # It can be listed, and still fall back.
            raise RuntimeError('its libraries did not load')
        self.run = gpu.BoundRun(self._runtime, self._session, self.zeros(), 'cuda')
        for _ in range(3):  # The third run captures the CUDA graph.
            self.run(*self.zeros())
        self.fast = fast

    def _open(self, graph: bytes, providers: list[Any]) -> None:
        options = self._runtime.SessionOptions()
        options.intra_op_num_threads = self._threads
        options.log_severity_level = 3
        # Idle threads would spin on cores that the controller needs.
        options.add_session_config_entry('session.intra_op.allow_spinning', '0')
        session = self._session = self._runtime.InferenceSession(
            graph, options, [*providers, _CPU], enable_fallback=False
        )
        self.provider: str = session.get_providers()[0]
        self.fast = False  # Whether it runs in fp16, and under CUDA as a graph.
        names = [entry.name for entry in session.get_inputs()]
        self._wide = session.get_inputs()[0].shape[3:] == [4]
        self.run = lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True)))

    def look(self, bgr: Array) -> list[Array]:
        """Run a vision graph on a (1, height, width, 3) view."""
        return self.run(widen(bgr) if self._wide else bgr)

    def zeros(self) -> list[Array]:
        """Return an all-zero value for each input."""
        return [
            np.zeros(entry.shape, np.uint8 if 'uint8' in entry.type else np.float32)
            for entry in self._session.get_inputs()
        ]


def widen(bgr: Array) -> Array:
    """Add the unused fourth channel that an int8 graph takes."""
    return cv2.cvtColor(bgr[0], cv2.COLOR_BGR2BGRA)[None]

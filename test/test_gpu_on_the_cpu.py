"""As much of the GPU path as a CPU can run."""

import time

import numpy as np
import onnxruntime
import pytest

from ros2_posenet.localization.answers import Answers
from ros2_posenet.localization.localizer import Localizer
from ros2_posenet.model import gpu
from ros2_posenet.model.runtime import Network
from ros2_posenet.model.valve_model import DEMO_MODEL, VISION, VISION_INT8, Model
from ros2_posenet.util.output import Output
from test.test_released_formats import VERSION_1


def test_half_precision_on_bound_buffers_gives_the_same_poses(dive_set):
    pytest.importorskip('onnx')
    model = Model.load(DEMO_MODEL)
    plain, half = Network(model.files[VISION]), gpu.to_half(model.files[VISION])
    assert len(half) < 0.6 * len(model.files[VISION])
    bound = gpu.BoundRun(onnxruntime, onnxruntime.InferenceSession(half), plain.zeros(), 'cpu')
    images = [(dive_set.frame(n).decode(), model.card.camera) for n in range(0, 450, 30)]
    first, second = (
        Answers.of([vision.locate(*image) for image in images]).poses
        for vision in (Localizer(model, plain.run), Localizer(model, bound))
    )
    assert np.less(np.max(first.distance(second), 1), (1e-4, 0.02)).all()


def test_the_graph_suits_a_cuda_graph_and_rounds_no_pixel_position():
    onnx = pytest.importorskip('onnx')
    half = onnx.load_from_string(gpu.to_half(Model.load(DEMO_MODEL).files[VISION]))
    onnx.checker.check_model(half, full_check=True)
    assert not {'GatherND', 'If', 'Loop', 'Shape'} & {node.op_type for node in half.graph.node}
    kinds = {
        v.name: v.type.tensor_type.elem_type
        for v in onnx.shape_inference.infer_shapes(half).graph.value_info
    }
    exact = gpu.after_convolutions(half)
    for node in half.graph.node[1:-1]:
        assert (kinds[node.output[0]] == onnx.TensorProto.FLOAT16) == (node.name not in exact)


def test_bytes_go_straight_into_a_cast_as_tensorrt_needs(dive_set):
    onnx = pytest.importorskip('onnx')
    released = Model.load(VERSION_1 / 'model').files[VISION]
    shipped = Model.load(DEMO_MODEL).files[VISION]
    for graph in (gpu.cast_first(released), gpu.to_half(gpu.cast_first(released)), shipped):
        onnx.checker.check_model(model := onnx.load_from_string(graph), full_check=True)
        assert [node.op_type for node in model.graph.node if 'bgr' in node.input] == ['Cast']
    assert gpu.cast_first(shipped) == shipped
    before, after = Network(released), Network(gpu.cast_first(released))
    view = np.resize(dive_set.frame(0).decode(), before.zeros()[0].shape)
    assert (before.run(view)[0] == after.run(view)[0]).all()


def test_int8_gives_the_same_poses(dive_set):
    model = Model.load(DEMO_MODEL)
    images = [(dive_set.frame(n).decode(), model.card.camera) for n in range(0, 450, 15)]
    first, second = (
        Answers.of([vision.locate(*image) for image in images]).poses
        for vision in (
            Localizer(model, Network(model.files[name]).look) for name in (VISION, VISION_INT8)
        )
    )
    assert np.less(np.max(first.distance(second), 1), (1e-4, 0.02)).all()


def test_engines_are_cached_by_model_and_version(tmp_path, monkeypatch):
    monkeypatch.setenv('XDG_CACHE_HOME', str(tmp_path))
    keys = (b'a', '1'), (b'a', '1'), (b'b', '1'), (b'a', '2')
    folders = [gpu.engine_cache(*key) for key in keys]
    assert folders[0] == folders[1]
    assert set(folders) == set((tmp_path / 'ros2_posenet').iterdir())
    assert len(set(folders)) == 3


def test_starting_the_loaders_takes_none_of_the_training_time(tmp_path, monkeypatch):
    torch = pytest.importorskip('torch')
    from ros2_posenet_training.runner import loop
    from ros2_posenet_training.runner.run import start_run
    from ros2_posenet_training.settings import RunSettings
    from test.toy_training import Line

    def slow_to_start(*_):
        time.sleep(1)
        while True:
            yield [torch.ones(4, 3), torch.ones(4, 1)]

    monkeypatch.setattr(loop, '_batches', slow_to_start)
    settings, recipe = RunSettings(steps=2, device='cpu'), loop.Recipe(4, 4, 0.1, 0, True)
    with start_run(Output(writer='toy', folder=tmp_path / 'toy'), [], settings) as run:
        progress = loop.fit(run, 'toy', Line(torch.nn.Linear(3, 1)), None, settings, recipe)
    assert (progress.steps, progress.samples) == (2, 8)
    assert progress.waited_s < 0.5

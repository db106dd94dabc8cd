"""The shipped model, on a simulated dive that it has not seen."""

import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import onnxruntime
import pytest

from ros2_posenet.data.tum import read_tum
from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.localization.refiner import make_refiner
from ros2_posenet.localization.results import Fix, Rejected
from ros2_posenet.model.valve_model import DEMO_MODEL, Model
from ros2_posenet.sensors.images import Frame, Layout
from ros2_posenet.sim.render import Renderer
from ros2_posenet.sim.settings import DiveSettings, SceneSettings, WaterSettings
from ros2_posenet.util.errors import ConfigError, ModelError
from test.helpers import WITHOUT_ROS_OR_TORCH, fail, label, succeed
from test.short_dive import write_start

SHORT = 100  # Frames.


@pytest.fixture(scope='module')
def estimator():
    return Estimator(Model.load(DEMO_MODEL), device='cpu')


@pytest.fixture(scope='module')
def short_dive(tmp_path_factory, jpegs):
    folder = tmp_path_factory.mktemp('short')
    label([folder / 'bag'], folder, write_start(folder, jpegs, SHORT), calibrate=False)
    return folder


def assert_near(result, truth, millimetres=2):
    assert isinstance(result, Fix), result
    assert np.less(result.camera_from_valve.distance(truth), (millimetres / 1e3, 0.3)).all()


def test_the_shipped_model_is_small():
    assert sum(path.stat().st_size for path in DEMO_MODEL.iterdir()) <= 8e6


def test_evaluate_pose_writes_poses_scores_and_a_report(short_dive, truth, tmp_path):
    truth = truth[:SHORT]
    inputs = short_dive / 'set.h5', '--model', DEMO_MODEL, '--truth', short_dive / 'truth.tum'
    succeed('evaluate_pose', *inputs, '-o', tmp_path)
    metrics = json.loads((tmp_path / 'metrics.json').read_text())
    for name in ('vision', 'fused'):
        metres, degrees = (
            read_tum(tmp_path / f'{name}.tum').nearest(truth.stamp_ns, 0).distance(truth.poses)
        )
        assert np.isfinite(metres).mean() > 0.99
        assert np.less([np.median(metres), np.median(degrees)], [5e-4, 0.1]).all()
        assert metrics[name]['position_mm']['median'] == pytest.approx(
            1e3 * np.median(metres), abs=1e-4
        )
    page = (tmp_path / 'report.html').read_text()
    assert page.count('<img src="data:') == page.count('<img') >= 10
    assert 'another dive' not in page


def test_models_stand_side_by_side_and_their_names_stay_text(short_dive, tmp_path):
    other = shutil.copytree(DEMO_MODEL, tmp_path / '_<i>$\\x$')
    models = '--model', DEMO_MODEL, '--model', other
    succeed('evaluate_pose', *models, short_dive / 'set.h5', '-o', tmp_path)
    metrics = json.loads((tmp_path / 'metrics.json').read_text())
    assert metrics['fused_2'] == metrics['fused'] != metrics['vision_2']
    assert metrics['titles']['fused_2'] == f'2. {other.name}, fused'
    page = (tmp_path / 'report.html').read_text()
    assert '&lt;i&gt;' in page
    assert '<i>' not in page


def test_the_demo_needs_neither_torch_nor_ros(tmp_path):
    assert '30/30' in succeed(
        'posenet_demo', '-o', tmp_path, '--seconds', 2, prelude=WITHOUT_ROS_OR_TORCH
    )
    assert (tmp_path / 'report.html').exists()
    assert '>bag, frames 0 to 29' in (tmp_path / 'demo_dive' / 'set.report.html').read_text()


@pytest.mark.parametrize(
    'changes',
    [
        {'width': 1280},
        {'width': 1920},
        {'water': WaterSettings(murk=3, daylight=0.2)},
        {'scene': SceneSettings(wheel_deg=50)},
    ],
    ids=str,
)
def test_other_resolutions_water_and_wheel_angles(estimator, truth, changes):
    renderer = Renderer(DiveSettings(seconds=30, seed=101, **changes))
    for n in (30, 300):
        frame = Frame(renderer.jpeg(n / 15), Layout('jpeg'))
        assert_near(estimator.see(frame, renderer.camera), truth.poses[n])
        assert_near(estimator.see(frame), truth.poses[n])  # With the calibration at 640 wide.


def test_a_model_serves_a_camera_with_another_lens(estimator, dive_set, truth):
    fisheye = Camera(800, 600, 480, 480, 410, 290, 'equidistant', (0.02, 0, 0, 0))
    source = estimator.card.camera.project(fisheye.unproject(fisheye.pixel_grid()))
    maps = np.nan_to_num(source, nan=-1).reshape(600, 800, 2).astype(np.float32)
    image = cv2.remap(dive_set.frame(90).decode(), maps, None, cv2.INTER_CUBIC)
    assert_near(estimator.see(Frame.from_bgr(image), fisheye), truth.poses[90])


def test_a_few_far_patches_are_not_trusted_but_many_are(dive_set, truth):
    model, pose = Model.load(DEMO_MODEL), truth.poses[0]
    valve_map, camera = model.read_map(), model.card.camera
    patches = valve_map.features[make_refiner(valve_map).select(camera, pose)]
    eye = pose.inverse().xyz

    def matches(count, zoom):
        """Scaled about the camera, patches look the same from there."""
        scale = np.where(np.arange(len(patches)) < count, zoom, 1)[:, None]
        moved = {
            name: eye + scale * (getattr(patches, name) - eye) for name in ('points', 'seen_from')
        }
        refiner = make_refiner(replace(valve_map, features=replace(patches, **moved)))
        return refiner.refine(
            dive_set.frame(0).decode(), camera, pose, np.arange(len(patches))
        ).matches

    assert matches(6, 4) <= matches(0, 4) - 5
    assert matches(40, 4) > matches(0, 4) - 5


def test_no_pose_without_this_valve(estimator, dive_set):
    noise = np.random.default_rng(0).integers(0, 256, (360, 640, 3), np.uint8)
    images = [noise, 0 * noise, 0 * noise + 255, dive_set.frame(0).decode()[:, ::-1].copy()]
    frames = [*map(Frame.from_bgr, images), Frame(noise.ravel()[:99], Layout('jpeg'))]
    for scene in (SceneSettings(seed=1), SceneSettings(mount='stick')):
        renderer = Renderer(DiveSettings(scene=scene))
        frames += [Frame(renderer.jpeg(seconds), Layout('jpeg')) for seconds in range(0, 60, 5)]
    assert all(isinstance(estimator.see(frame), Rejected) for frame in frames)


def test_no_pose_in_real_underwater_photographs(estimator, real):
    paths = [path for path in (real / 'underwater').rglob('*.*') if path.suffix != '.md']
    frames = (Frame.from_bgr(cv2.resize(cv2.imread(str(path)), (640, 360))) for path in paths)
    assert len(paths) > 300
    assert all(isinstance(estimator.see(frame), Rejected) for frame in frames)


@pytest.mark.parametrize(
    ('file', 'damage', 'message'),
    [
        ('vision.onnx', lambda b: b[:-9] + b'x' + b[-8:], 'vision.onnx is damaged'),
        ('map.npz', lambda b: b[:999], 'map.npz is damaged'),
        ('fusion.onnx', lambda b: b'', 'fusion.onnx is damaged'),
        ('model.json', lambda b: b[:99], 'model.json is damaged'),
        ('model.json', lambda b: b.replace(b'version": 1', b'version": 99'), 'newer'),
    ],
)
def test_a_broken_model_is_refused(tmp_path, file, damage, message):
    path = shutil.copytree(DEMO_MODEL, tmp_path / 'model') / file
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ModelError, match=message):
        Model.load(tmp_path / 'model')


def test_evaluate_pose_refuses_bad_input_with_one_line(dive, tmp_path):
    output = '-o', tmp_path / 'scores'
    assert 'not a model' in fail('evaluate_pose', dive / 'set.h5', '--model', dive, *output)
    assert 'label_bags' in fail('evaluate_pose', dive / 'rig.yaml', '--model', DEMO_MODEL, *output)
    assert not list(tmp_path.iterdir())


def test_cuda_runs_or_says_what_to_install():
    model = Model.load(DEMO_MODEL)
    if Estimator(model).provider == 'CPUExecutionProvider':
        with pytest.raises(ConfigError, match='gpu extra'):
            Estimator(model, device='cuda')
    else:
        assert 'CUDAExecutionProvider' in onnxruntime.get_available_providers()
        assert Estimator(model, device='cuda').provider == 'CUDAExecutionProvider'

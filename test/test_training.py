"""The networks, their losses and their maps. They download nothing."""

import itertools
import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest

from ros2_posenet.config.localization import DEFAULT_LOCALIZATION
from ros2_posenet.data.tum import read_tum
from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.answers import Answers
from ros2_posenet.localization.proposers import LandmarkProposer
from ros2_posenet.localization.results import Rejected
from ros2_posenet.model.valve_model import DEMO_MODEL, Model
from ros2_posenet.sensors.images import Frame
from ros2_posenet.sim.render import make_camera
from ros2_posenet.util.output import Output
from test.helpers import fail, label, succeed
from test.short_dive import write_start
from test.small_map import TINY, as_prelude

torch = pytest.importorskip('torch')
TINY_MAP = as_prelude(TINY)
SHORT_FRAMES = 45


class Beads(torch.utils.data.Dataset):
    """Twelve coloured beads in a small view, and a thirteenth landmark that never shows."""

    VIEW = Camera(96, 64, 90, 90, 47.5, 31.5)
    COLOURS = tuple(itertools.product((0, 255), (0, 127, 255), (90, 255)))
    GRID = np.mgrid[-0.3:0.3:4j, -0.18:0.18:3j].reshape(2, -1).T
    POINTS = np.r_[np.c_[GRID, np.resize([0.1, -0.1, 0, -0.1, 0.1], 12)], [[0, 0, 0]]]

    def pose(self, n):
        change = np.random.default_rng(n).uniform(-1, 1, 6) * (0.06, 0.04, 0.1, 0.2, 0.2, 0.15)
        return Pose(np.eye(3), np.array([0, 0, 1.0])).plus(change)

    def __getitem__(self, n):
        pixels = self.VIEW.project(self.pose(n).apply(self.POINTS)).round()
        image = np.zeros((64, 96, 3), np.uint8)
        for pixel, colour in zip(pixels[:-1].astype(int).tolist(), self.COLOURS, strict=True):
            cv2.circle(image, pixel, 3, colour, cv2.FILLED)
        pixels[-1] = np.nan
        return image, pixels.astype(np.float32)


def test_a_freshly_trained_landmark_network_yields_poses(tmp_path):
    from ros2_posenet_training.runner.export import as_function
    from ros2_posenet_training.runner.loop import fit
    from ros2_posenet_training.runner.run import start_run
    from ros2_posenet_training.settings import TrainSettings
    from ros2_posenet_training.vision.landmark_net import LandmarkNet
    from ros2_posenet_training.vision.train import RECIPES

    beads = Beads()
    torch.manual_seed(0)
    settings = TrainSettings(steps=120, from_scratch=True, device='cpu')
    network = LandmarkNet(len(beads.POINTS), settings)
    with start_run(Output(writer='test', folder=tmp_path / 'model'), [], settings) as run:
        fit(run, 'beads', network, beads, settings, RECIPES['landmarks'])

    unseen = range(10**6, 10**6 + 20)
    images, targets = map(np.array, zip(*(beads[n] for n in unseen), strict=True))
    (found,) = as_function(network)(images)
    assert np.median(np.abs(found[:, :-1, :2] - targets[:, :-1])) < 0.7
    assert found[:, -1, 3].max() < 0.05 < np.median(found[:, :-1, 3])
    proposer = LandmarkProposer(beads.POINTS, beads.VIEW, DEFAULT_LOCALIZATION)
    poses = Answers.of([proposer.propose(landmarks) for landmarks in found]).poses
    assert poses.valid.mean() >= 0.9
    # Always answering with the mean pose would be 70 mm and 10 degrees off.
    errors = poses.distance(Pose.stack([beads.pose(n) for n in unseen]))
    assert np.less(np.nanmedian(errors, 1), (0.02, 3)).all()


@pytest.fixture(scope='module')
def short(tmp_path_factory, jpegs):
    """A folder with the first three seconds of the dive."""
    folder = tmp_path_factory.mktemp('short')
    label([folder / 'bag'], folder, write_start(folder, jpegs, SHORT_FRAMES), calibrate=False)
    return folder


def as_released(model, folder):
    """Write a PoseNet as version 1 did: without a map, and without today's keys."""
    folder.mkdir()
    model.raw().save(folder)
    card = json.loads((folder / 'model.json').read_text())
    for camera in ('camera', 'view'):
        del card[camera]['readout_s']
    (folder / 'model.json').write_text(json.dumps(card | {'format_version': 1}))
    return folder


@pytest.mark.parametrize('arch', ['googlenet', 'resnet'])
def test_posenet_trains_from_given_weights_and_gets_a_map(short, dive_set, truth, tmp_path, arch):
    from torchvision import models

    start = (
        models.resnet18()
        if arch == 'resnet'
        else models.GoogLeNet(num_classes=365, init_weights=True)
    )
    torch.save(start.state_dict(), tmp_path / 'start.pth')
    options = '--steps', 1, '--holdout', 0, '--weights', tmp_path / 'start.pth'
    job = short / 'set.h5', '-o', tmp_path / 'model', *options
    assert 'another network' in fail('train_posenet', *job)
    assert not (tmp_path / 'model').exists()
    betas = ('--beta', 1, 300) if arch == 'resnet' else ()
    printed = succeed('train_posenet', *job, '--arch', arch, *betas, prelude=TINY_MAP)
    assert printed.count('ONNX matches torch') == 1 + bool(betas) == 1 + ('Keeping beta' in printed)
    model = Model.load(tmp_path / 'model')
    assert (model.card.view.width, model.card.view.height) == (224, 224)

    # The network has learned nothing, but the map sharpens a fair answer and refuses a bad one.
    estimator = Estimator(model)
    start = truth.poses[30].plus(np.full(6, 0.01))
    fix = estimator.localizer.refine(dive_set.frame(30).decode(), model.card.camera, start)
    assert np.less(fix.camera_from_valve.distance(truth.poses[30]), (0.002, 0.2)).all()
    assert np.sqrt(fix.covariance.diagonal()[:3]).max() < 0.003
    black = Frame.from_bgr(np.zeros((360, 640, 3), np.uint8))
    assert isinstance(estimator.see(black), Rejected)
    assert estimator.add_image(0, black).state == 'lost'

    released = Estimator(Model.load(as_released(model, tmp_path / 'released')))
    first, later = (released.see(dive_set.frame(n)) for n in (0, 300))
    assert np.linalg.eigvalsh(first.covariance).min() > 0
    assert not np.array_equal(first.covariance, later.covariance)  # Dropout speaks for each frame.
    estimate = released.add_image(0, dive_set.frame(0))
    assert (estimate.state, estimate.reason) == ('lost', 'the pose is too uncertain')
    if arch == 'googlenet':
        # Its slow start leaves it at the mean pose; wrong axes would put it 120 degrees off.
        assert first.camera_from_valve.distance(truth.poses[0])[1] < 70
        return
    succeed('evaluate_pose', short / 'set.h5', '--model', tmp_path / 'model', '-o', tmp_path)
    raw = read_tum(tmp_path / 'raw.tum').poses
    assert len(raw) == SHORT_FRAMES
    assert np.max(raw[0].distance(first.camera_from_valve)) < 1e-3


@pytest.mark.parametrize(
    ('zoom', 'delay_s', 'cause'),
    [
        (1, 0.4, 'The labels and the images disagree'),
        (0.95, 0, 'contradict its camera calibration'),
    ],
)
def test_labels_that_the_images_contradict_are_refused(jpegs, tmp_path, zoom, delay_s, cause):
    rig = write_start(tmp_path, jpegs, 75)
    lens = make_camera(640)
    lens = replace(lens, fx=zoom * lens.fx, fy=zoom * lens.fy)
    camera = rig.camera.model_copy(update={'delay_s': delay_s, 'intrinsics': lens})
    data = label(
        [tmp_path / 'bag'], tmp_path, rig.model_copy(update={'camera': camera}), calibrate=False
    )
    job = data.path, '-o', tmp_path / 'model', '--steps', 1, '--from-scratch'
    line = fail('train_posenet', *job, prelude=TINY_MAP)
    assert cause in line
    assert '--no-calibrate' in line
    assert not list(tmp_path.glob('model*'))


def test_the_loss_is_that_of_the_thesis():
    from ros2_posenet_training.settings import TrainSettings
    from ros2_posenet_training.vision.posenet import PoseNet

    network = PoseNet(
        torch.tensor([1.0, 0, 0, 0, 0, 0, 1]), TrainSettings(arch='googlenet'), beta=75
    ).train()
    for last in (network.regressor, network.body.aux1.fc2, network.body.aux2.fc2):
        torch.nn.init.zeros_(last.weight)
    targets = torch.tensor([[1.3, 0.4, 0, 0, 0, 0.6, 0.8], [1.3, 0.4, 0, 0, 0, -0.6, -0.8]])
    loss = network.loss(torch.zeros(2, 224, 224, 3, dtype=torch.uint8), targets)
    assert loss.item() == pytest.approx((1 + 0.3 + 0.3) * (0.5 + 75 * 0.4**0.5), rel=1e-5)


def test_train_fusion_leaves_the_model_alone_without_an_imu(short, tmp_path):
    rig = [
        line for line in (short / 'rig.yaml').read_text().splitlines() if not line.startswith('imu')
    ]
    (tmp_path / 'rig.yaml').write_text('\n'.join(rig))
    options = '--rig', tmp_path / 'rig.yaml', '-o', tmp_path / 'a.h5', '--no-calibrate'
    succeed('label_bags', short / 'bag', *options)
    model = shutil.copytree(DEMO_MODEL, tmp_path / 'model')
    assert 'no IMU samples' in fail('train_fusion', tmp_path / 'a.h5', '--model', model)
    assert Model.load(model).files == Model.load(DEMO_MODEL).files
    succeed('evaluate_pose', tmp_path / 'a.h5', '--model', model, '-o', tmp_path)
    metrics = json.loads((tmp_path / 'metrics.json').read_text())
    assert metrics['fused']['found'] > 0.98 * metrics['fused']['frames']
    assert metrics['fused']['position_mm']['median'] < 1.5

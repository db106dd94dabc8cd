"""The learned ego-motion, and the errors of trajectories."""

import json

import numpy as np
import pytest
from evo import main_ape
from evo.core.metrics import PoseRelation
from evo.core.sync import associate_trajectories
from evo.tools.file_interface import read_tum_trajectory_file
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from ros2_posenet.data.labelled_set import LabelledSet, Reason
from ros2_posenet.data.tum import read_tum, write_tum
from ros2_posenet.egomotion.model import chain, run_ensemble, steps_of
from ros2_posenet.evaluation.trajectories import align
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.trajectory import Trajectory
from ros2_posenet.model.valve_model import DEMO_MODEL
from ros2_posenet.sim.dive import Dive
from ros2_posenet.sim.settings import DiveSettings
from ros2_posenet.sim.vehicle import VEHICLE_FROM_CAMERA, VEHICLE_FROM_IMU
from test.helpers import fail, succeed
from test.short_dive import write_start

torch = pytest.importorskip('torch')


def test_our_figures_are_evos(truth, tmp_path):
    rng, path = np.random.default_rng(0), truth.poses.inverse()
    moved = Pose.identity().plus(rng.normal(size=6)) @ path.plus(
        rng.normal(0, 0.02, (len(path), 6))
    )
    write_tum(files := tmp_path / 'truth.tum', Trajectory(truth.stamp_ns, path))
    estimate = Trajectory(truth.stamp_ns + 3_000_000, Pose(moved.rotation, 0.4 * moved.xyz))
    write_tum(tmp_path / '<b>.tum', estimate[rng.random(len(path)) < 0.8])
    succeed('compare_trajectories', files, tmp_path / '<b>.tum', '-o', tmp_path)
    (ours,) = json.loads((tmp_path / 'metrics.json').read_text()).values()

    def evo(**options):
        pair = associate_trajectories(*map(read_tum_trajectory_file, (files, tmp_path / '<b>.tum')))
        return main_ape.ape(*pair, PoseRelation.translation_part, **options).stats

    assert ours['ate'] == pytest.approx(evo(align=True)['rmse'], rel=1e-6)
    scaled = {'correct_scale': True}
    for kind, options in {'raw': {}, 'scaled': scaled, 'sim3': scaled | {'align': True}}.items():
        theirs = evo(**options)
        assert ours['ape'][kind] == pytest.approx({k: theirs[k] for k in ('mean', 'std', 'rmse')})
    assert '<b>' not in (tmp_path / 'report.html').read_text()
    write_tum(tmp_path / 'late.tum', Trajectory(truth.stamp_ns + 10**12, path))
    assert 'same clock' in fail(
        'compare_trajectories', files, tmp_path / 'late.tum', '-o', tmp_path
    )


def test_steps_chain_alike_in_numpy_and_torch_and_the_loss_is_equation_1(truth):
    from ros2_posenet_training.egomotion.ensemble import integrate, trajectory_loss

    path = truth.poses[0] @ truth.poses[:100].inverse()
    steps = steps_of(path)
    assert_allclose(chain(steps).row(), path.row(), atol=1e-9)
    assert_allclose(integrate(torch.tensor(steps[None]))[0], path.row()[1:], atol=1e-7)
    target = torch.tensor([[[0.0, 0, 0, 0, 0, 0, 1]] * 2])
    estimate = torch.tensor([[[3.0, 0, 0, 0, 0, 0, -1], [0, 4, 0, 0, 0, -0.6, -0.8]]])
    assert trajectory_loss(estimate, target).item() == pytest.approx((25 + 0.4**0.5) ** 0.5)


@pytest.mark.parametrize('count', [5, 64, 65, 150])
def test_the_ensembles_windows_cover_every_step_once(count):
    steps = np.random.default_rng(0).normal(size=(2, count, 6))
    assert_allclose(
        run_ensemble(lambda window: [window[..., 6:]], list(steps)), steps[1], atol=1e-6
    )


def test_rigid_flow_is_that_of_our_camera_model():
    from ros2_posenet_training.egomotion import synthesis

    view = Camera(416, 128, 260, 140, 200, 70)
    motion = np.array([0.02, -0.01, 0.03, 0.02, -0.04, 0.05])
    given = torch.tensor(motion[None]).float()
    inverse_depth = torch.full((1, 1, 64, 208), 2.0)
    flow = synthesis.rigid_flow(view, inverse_depth, synthesis.rotation(given[:, 3:]), given[:, :3])
    half = view.reduced(2)
    pixels = half.pixel_grid()
    pose = Pose(Rotation.from_euler('xyz', motion[3:]).as_matrix(), motion[:3])
    expected = half.project(pose.apply(half.unproject(pixels) / 2)) - pixels
    assert_allclose(flow[0].flatten(1).T.numpy() * (104, 32), expected, atol=1e-3)


def test_the_imu_alone_gives_the_shape_of_the_path():
    from ros2_posenet_training.egomotion.inertial import dead_reckon

    dive = Dive(DiveSettings(seconds=200, seed=3, imu_hz=200))
    mount = VEHICLE_FROM_IMU.inverse() @ VEHICLE_FROM_CAMERA
    ours = dead_reckon(dive.imu()).interpolate(dive.truth.stamp_ns, 0.1) @ mount
    felt, true = (steps_of(poses[::15])[20:-20] for poses in (ours, dive.truth.poses.inverse()))
    assert np.linalg.norm(felt - true) < 0.5 * np.linalg.norm(true)


def test_a_tiny_run_from_a_bag_without_motion_capture(jpegs, truth, tmp_path):
    (dive := tmp_path / 'dive').mkdir()
    truth = truth[:72]  # A few more than the ensemble takes at once.
    write_start(dive, jpegs, len(truth))
    lines = (dive / 'rig.yaml').read_text().splitlines()
    kept = (
        lines[: lines.index('mocap:')]
        + lines[lines.index('vehicle_from_camera:') : lines.index('template_from_valve:')]
    )
    (tmp_path / 'rig.yaml').write_text('\n'.join(kept))
    data = tmp_path / 'set.h5'
    assert 'no mocap' in succeed(
        'label_bags', dive / 'bag', '--rig', tmp_path / 'rig.yaml', '-o', data
    )
    assert set(LabelledSet(data).reason) == {Reason.NO_MOCAP}
    assert 'motion capture' in fail('train_posenet', data, '-o', tmp_path / 'other')

    succeed('evaluate_pose', data, '--model', DEMO_MODEL, '-o', tmp_path / 'poses')
    assert len(read_tum(tmp_path / 'poses' / 'fused.tum')) == len(truth)

    model, output = tmp_path / 'model', tmp_path / 'paths'
    succeed('train_odometry', data, '-o', model, '--steps', 2, '--width', 0.05)
    assert len(list(model.glob('*.onnx'))) == 5
    assert 'geonet' in succeed(
        'evaluate_odometry', data, '--model', model, '-o', output, '--truth', dive / 'truth.tum'
    )
    assert len(read_tum(output / 'fused.tum')) == len(truth)
    reference, path = read_tum(output / 'reference.tum').poses.xyz, truth.poses.inverse().xyz
    assert_allclose(align(reference, path)['rigid'], path, atol=1e-6)

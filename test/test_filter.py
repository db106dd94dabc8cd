import numpy as np
import pytest
from numpy.testing import assert_allclose

from ros2_posenet.config.fusion import FilterNoise
from ros2_posenet.fusion import eskf
from ros2_posenet.fusion.fusion import Fusion
from ros2_posenet.fusion.imu_propagator import ImuPropagator
from ros2_posenet.geometry.pose import Pose, exp_rotation
from ros2_posenet.localization.answers import Answers
from ros2_posenet.localization.results import Fix, Rejected
from ros2_posenet.sim.sensors import measure_imu
from ros2_posenet.sim.settings import DiveSettings
from ros2_posenet.sim.vehicle import VEHICLE_FROM_CAMERA, VEHICLE_FROM_IMU, Path3D

MOUNT = VEHICLE_FROM_CAMERA.inverse() @ VEHICLE_FROM_IMU
WORLD_FROM_VALVE = Pose(exp_rotation(np.array([2.8, 0.3, 0.2])), np.zeros(3))
SIGMA = np.repeat([1e-3, 4e-3], 3)
NOISE = FilterNoise(gyro=3e-4, accel=4e-3)
SMALL_MISALIGNMENT = np.repeat([1, 0.001], [12, 3])
FRAME_S = np.arange(0, 20, 1 / 15)


def test_a_level_imu_at_rest_reads_plus_g_and_stays_put():
    still = measure_imu(
        lambda t: Pose.stack([Pose.identity()] * len(t)), FRAME_S, np.random.default_rng(0)
    )
    assert_allclose(still.mean(0), [0, 0, 0, 0, 0, 9.81], atol=0.15)
    state = eskf.FilterState(
        0, Pose.identity(), np.r_[np.zeros(11), -9.81, 0, 0, 0], np.eye(eskf.SIZE)
    )
    moved = eskf.propagate(state, 1, np.array([[0.1, 0, 0, 0, 2, 0, 9.81]]), np.zeros(eskf.SIZE))[0]
    assert_allclose(
        np.r_[moved.valve_from_imu.xyz, moved.velocity], [0.01, 0, 0, 0.2, 0, 0], atol=1e-12
    )


@pytest.mark.parametrize('seed', range(4))
def test_jacobians_match_finite_differences(seed):
    rng = np.random.default_rng(seed)
    pose = Pose.identity().plus(rng.normal(size=6))
    state = eskf.FilterState(
        0, pose, rng.normal(0, 0.3, 15) * SMALL_MISALIGNMENT, np.zeros((eskf.SIZE, eskf.SIZE))
    )
    steps = np.tile(np.r_[0.01, rng.normal(0, 0.3, 3), rng.normal(0, 6, 3)], (5, 1))
    for axis in np.eye(eskf.SIZE):
        nudged = state.plus(1e-6 * axis, np.outer(axis, axis))
        (seen, jacobian), (speed, speed_jacobian) = (
            eskf.observe(state, MOUNT),
            eskf.observe_velocity(state),
        )
        assert_allclose(
            eskf.observe(nudged, MOUNT)[0].minus(seen) / 1e-6, jacobian @ axis, atol=1e-5
        )
        assert_allclose(
            (eskf.observe_velocity(nudged)[0] - speed) / 1e-6, speed_jacobian @ axis, atol=1e-5
        )
        before, after = (
            eskf.propagate(s, 1, steps, np.zeros(eskf.SIZE))[0] for s in (state, nudged)
        )
        column = after.minus(before) / 1e-6
        assert_allclose(after.covariance, np.outer(column, column), atol=1e-3)


def fly(seed=0, hertz=50, late_s=0.15, tamper=lambda n, fix: fix, silent=(0, 0)):
    """Return the fusion, its answers, vision's, and the truth."""
    rng, path = np.random.default_rng(seed), Path3D(DiveSettings(seconds=20, seed=seed))
    imu_s = np.arange(-1, 21, 1 / hertz)
    imu = measure_imu(lambda t: WORLD_FROM_VALVE @ path.valve_from_camera(t) @ MOUNT, imu_s, rng)
    truth = path.valve_from_camera(FRAME_S).inverse()
    noisy = truth.plus(rng.normal(0, SIGMA, (len(truth), 6)))
    fusion, results, sent = Fusion(MOUNT, NOISE), [], 0
    for n, seconds in enumerate(FRAME_S):
        while imu_s[sent] <= seconds + late_s:
            if not silent[0] < imu_s[sent] < silent[1]:
                fusion.imu.add(round(imu_s[sent] * 1e9), imu[sent])
            sent += 1
        results.append(
            fusion.add_frame(
                round(seconds * 1e9), tamper(n, Fix(noisy[n], np.diag(SIGMA**2)))
            ).result
        )
    return fusion, Answers.of(results), noisy, truth


def rms(poses, truth):
    return np.sqrt(np.nanmean(np.square(poses.distance(truth)), 1))


@pytest.mark.parametrize(('hertz', 'late_s'), [(10, 0.15), (50, 0), (50, 0.3), (400, 0.15)])
def test_fusion_beats_vision_and_is_not_overconfident(hertz, late_s):
    _, fused, vision, truth = fly(hertz, hertz, late_s)
    assert fused.poses.valid.all()
    assert (rms(fused.poses, truth) < (0.8, 0.5) * rms(vision, truth)).all()
    error = fused.poses.minus(truth)
    own = fused.covariance - 0.25 * np.diag(SIGMA**2)  # These fixes have no lasting error.
    assert 2.5 < (error * np.linalg.solve(own, error[..., None])[..., 0]).sum(1)[30:].mean() < 10


def test_it_coasts_through_a_blackout_and_stops_before_it_is_wrong():
    _, fused, _, truth = fly(tamper=lambda n, fix: Rejected('silt') if 100 <= n < 250 else fix)
    assert fused.poses.valid[:115].all()
    assert fused.poses.valid[250:].all()
    assert set(fused.reasons[200:250]) == {'silt'}
    assert np.nanmax(fused.poses.distance(truth)[0]) < 0.05


def test_an_outlier_is_never_published_and_a_wrong_lock_is_left():
    def tamper(n, fix):
        shift = np.r_[0.08, np.zeros(5)] * (n < 40 or n == 150)
        return Fix(fix.camera_from_valve.plus(shift), fix.covariance)

    _, fused, _, truth = fly(tamper=tamper)
    assert np.nanmax(fused.poses.distance(truth)[0][40:]) < 0.01
    assert fused.poses.valid[43:150].all()


def test_a_silent_imu_leaves_vision_and_fusion_resumes():
    assert fly(silent=(15, 99))[0].imu_silent
    fusion, fused, vision, _ = fly(silent=(5, 9))
    assert np.array_equal(fused.poses.xyz[80:130], vision.xyz[80:130])
    assert not fusion.imu_silent
    assert ImuPropagator(fusion).odometry() is not None


def test_frames_out_of_order_gaps_and_a_loop():
    rng, path = np.random.default_rng(0), Path3D(DiveSettings(seconds=20))
    imu_s = np.arange(-1, 21, 0.02)
    imu = measure_imu(lambda t: WORLD_FROM_VALVE @ path.valve_from_camera(t) @ MOUNT, imu_s, rng)
    imu += (0.04, -0.05, 0.03, 0.3, -0.2, 0.3)  # A poor IMU.
    order = np.r_[:100, 140:300]
    order[20::25], order[21::25] = order[21::25], order[20::25].copy()
    truth = path.valve_from_camera(FRAME_S[order]).inverse()
    fusion = Fusion(MOUNT, NOISE)
    for _ in range(2):
        noisy, results, sent = truth.plus(rng.normal(0, SIGMA, (len(truth), 6))), [], 0
        for n, seconds in enumerate(FRAME_S[order]):
            while imu_s[sent] <= seconds + 0.2:
                fusion.imu.add(round(imu_s[sent] * 1e9), imu[sent])
                sent += 1
            results.append(
                fusion.add_frame(round(seconds * 1e9), Fix(noisy[n], np.diag(SIGMA**2))).result
            )
        fused = Answers.of(results).poses
        assert fused.valid.all()
        assert (rms(fused, truth) < (0.9, 0.6) * rms(noisy, truth)).all()


def test_gliding_agrees_with_propagating():
    rng = np.random.default_rng(0)
    state = eskf.FilterState(
        0,
        Pose.identity().plus(rng.normal(size=6)),
        rng.normal(0, 0.3, 15) * SMALL_MISALIGNMENT,
        np.eye(eskf.SIZE),
    )
    sample = np.r_[rng.normal(0, 0.3, 3), rng.normal(0, 6, 3)]
    exact = eskf.propagate(state, 10**7, np.r_[0.01, sample][None], np.zeros(eskf.SIZE))[0]
    assert (
        np.abs(eskf.glide(state, 10**7, sample).minus(exact)).max()
        < 0.01 * np.abs(exact.minus(state)).max()
    )

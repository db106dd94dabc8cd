"""The bundle adjuster, against finite differences and a dense solver."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ros2_posenet.config.mapping import AdjustmentConfig
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.observations import Observations
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.mapping.bundle_adjustment import Bundle, adjust, linearise

FRAMES = 6
POINTS = 20
POSE_COLUMNS = slice(6 * FRAMES)
SHARED_COLUMNS = slice(6 * FRAMES, 6 * FRAMES + 2)
POINT_COLUMNS = slice(6 * FRAMES + 2, None)
LENS = Camera(640, 360, 400, 410, 320, 180, distortion=(-0.1, 0.02, 0, 0, 0))
PRIOR_SIGMA = np.repeat([1e-3, 2e-3], 3)


class Problem:
    """The shared parameters are a zoom and a turn of the camera's mount. Their truth is zero."""

    def __init__(self, lens=LENS, twists=None):
        rng = np.random.default_rng(0)
        self.lens = lens
        # Far from the identity, where a transposed rotation would pass.
        valve_from_middle = Pose.identity().plus(np.array([0.4, -0.2, 0.3, 0.9, -0.5, 1.2]))
        poses = valve_from_middle @ Pose.identity().plus(rng.normal(0, 0.1, (FRAMES, 6)))
        points = valve_from_middle.apply(rng.normal((0, 0, 1.2), 0.12, (POINTS, 3)))
        self.truth = Bundle(poses, points, np.zeros(2), PRIOR_SIGMA, twists=twists)
        frame, point = np.divmod(rng.permutation(FRAMES * POINTS)[:100], POINTS)
        pixels = lens.project(poses.inverse()[frame].apply(points[point]))
        self.observations = Observations(frame, point, pixels + rng.normal(0, 0.2, pixels.shape))
        self.start = moved(self.truth, rng.normal(0, 1e-3, 6 * FRAMES + 2 + 3 * POINTS))

    def rig(self, shared):
        zoom = 1 + 0.02 * shared[0]
        mount = Pose.identity().plus(np.array([0, 0, 0, 0.01 * shared[1], 0, 0]))
        camera = replace(self.lens, fx=zoom * self.lens.fx, fy=zoom * self.lens.fy)
        return camera, self.truth.valve_from_camera @ mount

    def pixels(self, bundle):
        camera, _ = self.rig(bundle.shared)
        return camera.project(bundle.in_camera(camera, self.observations))

    def prior_residuals(self, bundle):
        return self.rig(bundle.shared)[1].minus(bundle.valve_from_camera)

    def differentiate(self, function):
        steps = 1e-6 * np.eye(6 * FRAMES + 2 + 3 * POINTS)
        changes = [function(moved(self.start, s)) - function(moved(self.start, -s)) for s in steps]
        return np.stack(changes, -1) / 2e-6


def moved(bundle, step):
    return replace(
        bundle,
        valve_from_camera=bundle.valve_from_camera.plus(step[POSE_COLUMNS].reshape(-1, 6)),
        shared=bundle.shared + step[SHARED_COLUMNS],
        points=bundle.points + step[POINT_COLUMNS].reshape(-1, 3),
    )


@pytest.mark.parametrize(('readout_s', 'tolerance'), [(0, 1e-5), (0.03, 1e-2)])
def test_the_jacobians_match_finite_differences(readout_s, tolerance):
    problem = Problem(replace(LENS, readout_s=readout_s), twists=np.full((FRAMES, 6), 0.1))
    observations = problem.observations
    terms = linearise(problem.start, observations, problem.rig)
    numeric = problem.differentiate(problem.pixels)
    rows = np.arange(len(observations))
    by_pose = numeric[..., POSE_COLUMNS].reshape(-1, 2, FRAMES, 6)[rows, :, observations.frame]
    by_point = numeric[..., POINT_COLUMNS].reshape(-1, 2, POINTS, 3)[rows, :, observations.point]
    assert_allclose(terms.by_pose, by_pose, atol=tolerance * LENS.fx)
    assert_allclose(terms.by_point, by_point, atol=tolerance * LENS.fx)
    assert_allclose(terms.by_shared, numeric[..., SHARED_COLUMNS], atol=1e-5)
    numeric = problem.differentiate(problem.prior_residuals)
    assert_allclose(terms.prior_by_shared, numeric[..., SHARED_COLUMNS], atol=1e-4)
    assert_allclose(numeric[..., POSE_COLUMNS].reshape(6 * FRAMES, -1), -np.eye(36), atol=3e-3)


def test_a_step_through_the_schur_complement_is_that_of_the_whole_system():
    problem = Problem()
    start = problem.start
    # So wide that every Cauchy weight is all but one.
    config = AdjustmentConfig(min_median_px=50, prior_cauchy_chi2=1e9, point_damping=1e-9)
    start = problem.start = replace(start, prior_sigma=200 * PRIOR_SIGMA)

    def whitened(bundle):
        pixels = (problem.observations.pixel - problem.pixels(bundle)) / 100
        priors = problem.prior_residuals(bundle) / start.prior_sigma
        return np.r_[pixels.ravel(), priors.ravel(), bundle.shared]

    jacobian = problem.differentiate(whitened)
    expected = moved(start, np.linalg.lstsq(jacobian, -whitened(start))[0])
    covariance = np.linalg.inv(jacobian.T @ jacobian)[SHARED_COLUMNS, SHARED_COLUMNS]
    ours = adjust(start, problem.observations, problem.rig, 1, config)
    assert_allclose(ours.valve_from_camera.minus(expected.valve_from_camera), 0, atol=1e-5)
    assert_allclose(ours.points, expected.points, atol=1e-5)
    assert_allclose(ours.shared, expected.shared, atol=1e-5)
    assert_allclose(ours.shared_covariance, covariance, atol=1e-5)


def test_a_wrong_zoom_is_found_in_spite_of_outliers():
    problem = Problem()
    problem.observations.pixel[:5] += 30
    start = replace(problem.start, shared=np.array([1.0, 0]))
    bundle = adjust(start, problem.observations, problem.rig, 8)
    errors_px = bundle.errors_px(problem.rig(bundle.shared)[0], problem.observations)
    assert np.median(errors_px) < 0.3 < 30 < errors_px[:5].min()
    assert abs(bundle.shared[0]) < 3 * bundle.shared_covariance[0, 0] ** 0.5 < 0.7

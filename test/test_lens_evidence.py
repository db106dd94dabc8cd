"""The mathematics under the on-line lens."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from ros2_posenet.config.self_calibration import LensConfig
from ros2_posenet.geometry import lens
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pnp import refine_pnp
from ros2_posenet.geometry.pose import Pose, exp_rotation
from ros2_posenet.geometry.shutter import as_exposed
from ros2_posenet.localization.motion import Twist
from ros2_posenet.localization.results import Correspondences
from ros2_posenet.self_calibration.lens_evidence import weigh
from ros2_posenet.self_calibration.lens_hypotheses import Hypotheses

PLAIN = Camera(640, 400, 410, 400, 325, 195, distortion=(-0.2, 0.05, 1e-3, -2e-3, 0.01))
CAMERAS = [
    PLAIN,
    replace(PLAIN, distortion=(2.0, 0.4, 1e-3, 0, 0.01, 2.3, 0.9, 0.1)),
    replace(PLAIN, model='equidistant', distortion=(0.03, -0.01, 0.002, 0)),
]


@pytest.mark.parametrize('camera', CAMERAS)
def test_the_lens_jacobians_match_finite_differences(camera):
    rays = np.c_[np.random.default_rng(0).uniform(-0.5, 0.5, (20, 2)), np.ones(20)]
    pixels, by_ray, by_lens = lens.linearise(camera, *rays[:, :2].T)
    assert_allclose(pixels.T, camera.project(rays))
    for axis, slope in zip(np.eye(3), by_ray, strict=False):
        assert_allclose((camera.project(rays + 1e-7 * axis) - pixels.T) / 1e-7, slope.T, atol=0.01)
    for axis, slope in zip(np.eye(9), by_lens, strict=False):
        nudged = lens.from_vector(lens.to_vector(camera) + 1e-7 * axis, camera)
        assert_allclose((nudged.project(rays) - pixels.T) / 1e-7, slope.T, atol=0.01)


def test_the_numbers_do_not_depend_on_the_resolution():
    assert_allclose(lens.to_vector(PLAIN.resized(1600, 1000)), lens.to_vector(PLAIN))


@pytest.mark.parametrize('camera', CAMERAS)
@pytest.mark.parametrize('seed', range(3))
def test_one_step_finds_a_slightly_wrong_lens_and_the_true_pose(camera, seed):
    rng = np.random.default_rng(seed)
    truth = Pose(exp_rotation(rng.normal(0, 0.3, 3)), np.array([0.05, 0, 1]))
    points, twist = rng.uniform(-0.35, 0.35, (150, 3)), rng.normal(0, 0.3, 6)
    off = np.array([0.004, 0.001, 0.002, -0.002, 0, 0, 0, 0, 0.004])
    true = lens.from_vector(lens.to_vector(camera) + off, camera)
    pixels = true.project(truth.apply(as_exposed(points, true, truth, twist)))
    fitted = refine_pnp(
        truth, points, camera.unproject(pixels), np.full(150, 1e-3)
    ).camera_from_valve
    seen = Correspondences(camera, points, pixels, np.full(150, 0.1))
    evidence = weigh(seen, fitted, Twist(twist, 1e-12 * np.eye(6), np.eye(6)), 0.004, 100)
    change = np.linalg.solve(evidence.information + np.eye(9), evidence.gradient)
    assert_allclose(change[:4], off[:4], atol=1e-4)
    assert change[lens.READOUT] == pytest.approx(0.004, abs=1e-4)
    mended = fitted.plus(evidence.pose_step + evidence.pose_jacobian @ change)
    assert mended.distance(truth)[0] < 0.03 * fitted.distance(truth)[0]


def test_the_odds_are_those_of_bayes_rule():
    rng = np.random.default_rng(0)
    prior = Hypotheses.around([np.zeros(9)], 0.3, LensConfig())
    root = rng.normal(0, 0.004, (9, 9))
    noise, measured = root @ root.T, rng.normal(0, 0.01, 9)
    posterior = prior.given(np.linalg.inv(noise), np.linalg.solve(noise, measured))
    odds = prior.weights * [
        multivariate_normal.pdf(measured, mean, covariance + noise)
        for mean, covariance in zip(prior.means, prior.covariances, strict=True)
    ]
    assert_allclose(posterior.weights, odds / odds.sum(), atol=1e-6)

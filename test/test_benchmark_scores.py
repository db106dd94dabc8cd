"""The Sim(3) fits by which the video benchmark scores both us and COLMAP."""

import numpy as np
import pytest

from benchmarks.video.scores import after_fit, path_after_fit
from ros2_posenet.geometry.pose import Pose, exp_rotation
from ros2_posenet.sim.render import make_path
from ros2_posenet.sim.settings import DiveSettings

TRUTH = make_path(DiveSettings()).valve_from_camera(np.arange(60.0)).inverse()


def in_another_frame(camera_from_valve):
    moved = camera_from_valve @ Pose(exp_rotation(np.array([0.4, -2, 1])), np.array([3.0, -1, 2]))
    return Pose(moved.rotation, 7 * moved.xyz)


@pytest.mark.parametrize('score', [after_fit, path_after_fit])
def test_a_fit_removes_a_similarity_and_ignores_a_stray_pose(score):
    stray = np.zeros((60, 6))
    stray[5] = 0.3
    result = score(in_another_frame(TRUTH.plus(stray)), TRUTH)
    assert max(result.mm, result.deg) < 1e-3
    assert result.wrong == 1


def test_noise_survives_the_fit():
    noise = np.random.default_rng(0).normal(0, np.repeat([1e-3, np.radians(0.1)], 3), (60, 6))
    result = after_fit(in_another_frame(TRUTH.plus(noise)), TRUTH)
    assert (result.mm, result.deg) == pytest.approx((1.54, 0.154), rel=0.2)  # Maxwell's median.


@pytest.mark.parametrize('score', [after_fit, path_after_fit])
@pytest.mark.parametrize('placed', [0, 27])
def test_frames_without_a_pose_are_misses(score, placed):
    result = score(TRUTH.only(np.arange(60) < placed), TRUTH)
    assert (result.found_percent, result.mm, result.wrong) == (100 * placed / 60, np.inf, 0)

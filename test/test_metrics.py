import numpy as np
import pytest
from numpy.testing import assert_allclose

from ros2_posenet.evaluation.metrics import Errors, summarise
from ros2_posenet.geometry.pose import FORWARD_FROM_OPTICAL, Pose
from ros2_posenet.sensors.transform import Transform


def seen(xyz, rpy_deg):
    """Return a batch of one camera_from_valve, given as the thesis's x-forward camera sees it."""
    return Pose.stack([FORWARD_FROM_OPTICAL.inverse() @ Transform(xyz=xyz, rpy_deg=rpy_deg).pose])


def test_the_four_measures_worked_on_paper():
    errors = Errors.between(seen((0.997, 0.004, 0), (0, 0, 23)), seen((1, 0, 0), (0, 0, 20)))
    assert_allclose([errors.position_mm, errors.rotation_deg], [[5], [3]])
    assert_allclose(errors.axes, [[3, -4, 0, 0, 0, -3]], atol=1e-9)
    # In optical axes the angle would be near 120 degrees, and this would pass the 10% test.
    assert_allclose([errors.position_share, errors.rotation_share], [[0.005], [0.15]])


def test_angles_wrap_and_equal_poses_have_no_error():
    errors = Errors.between(seen((1, 0, 0), (179, 10, 0)), seen((1, 0, 0), (-179, 10, 0)))
    assert_allclose(errors.axes[0, 3:], (2, 0, 0), atol=1e-9)
    turned = seen((1, 0, 0), (10, 20, 30))
    assert Errors.between(turned, turned).rotation_deg == pytest.approx(0, abs=1e-9)


def test_frames_without_a_pose_count_as_misses():
    truth = Pose.stack([seen((1, 0, 0), (0, 0, 20))] * 5)
    estimate = truth.plus(np.outer([0.001, 0.002, 0.06, 0, 0], np.eye(6)[0]))
    summary = summarise(estimate.only(np.arange(5) < 3), truth)
    assert (summary['found'], summary['wrong'], summary['position_within_10_percent']) == (
        3,
        1,
        0.6,
    )
    assert summary['position_mm']['median'] == pytest.approx(60)
    assert summary['position_mm']['p95'] is None

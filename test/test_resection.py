"""Poses from points, on a flat target."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ros2_posenet.geometry.pnp import ransac_pnp, refine_pnp, resolve_planar_ambiguity
from ros2_posenet.geometry.pose import Pose, exp_rotation

FOCAL = 400


def flat_target(seed, lean, range_m):
    """Return a 10 cm plate's points, their noisy rays and sigmas, its pose and the mirror pose."""
    rng = np.random.default_rng(seed)
    points = np.c_[rng.uniform(-0.05, 0.05, (40, 2)), np.zeros(40)]
    truth, mirror = (
        Pose(exp_rotation(np.array([0, way * lean, 0])), np.array([0, 0, range_m]))
        for way in (1, -1)
    )
    seen = truth.apply(points)
    rays = seen / seen[:, 2:] + rng.normal(0, 0.1 / FOCAL, (40, 3)) * (1, 1, 0)
    return (points, rays, np.full(40, 0.1 / FOCAL)), truth, mirror


@given(st.integers(0, 999), st.floats(0.3, 1.0), st.floats(0.5, 4))
def test_a_mirror_pose_is_never_clearly_the_better(seed, lean, range_m):
    seen, truth, mirror = flat_target(seed, lean, range_m)
    for start in (truth, mirror):
        best, clear = resolve_planar_ambiguity(refine_pnp(start, *seen), *seen)
        assert not clear or best.camera_from_valve.distance(truth)[1] < 5
        assert clear or range_m > 0.9


def test_far_away_the_two_cannot_be_told_apart():
    seen, truth, _ = flat_target(0, 0.8, 4)
    assert not resolve_planar_ambiguity(refine_pnp(truth, *seen), *seen)[1]


@given(st.integers(0, 999))
def test_consensus_survives_outliers_and_refuses_one_point(seed):
    (points, rays, sigma), truth, _ = flat_target(seed, 0.5, 0.3)
    rays[:12, :2] = np.random.default_rng(seed).uniform(-0.3, 0.3, (12, 2))
    fit = ransac_pnp(points, rays, sigma, 2 / FOCAL)
    assert np.less(fit.camera_from_valve.distance(truth), (0.001, 1)).all()
    assert ransac_pnp(0 * points, rays, sigma, 2 / FOCAL) is None

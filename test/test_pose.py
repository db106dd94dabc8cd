import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from ros2_posenet.data.tum import read_tum, write_tum
from ros2_posenet.geometry.pose import Pose, exp_rotation, log_rotation, skew
from ros2_posenet.geometry.trajectory import Trajectory
from ros2_posenet.util.errors import DataError
from test.helpers import S

vectors = st.tuples(*[st.floats(-1.8, 1.8)] * 3).map(np.array)
poses = st.builds(lambda turn, xyz: Pose(exp_rotation(turn), xyz), vectors, vectors)


def test_body_is_behind_its_forward_camera():
    world_from_camera = Pose.from_row([1, 2.5, -3, -S, 0, 0, S])
    body_from_camera = Pose.from_row([0.5, 0, 0, -0.5, 0.5, -0.5, 0.5])
    world_from_body = world_from_camera @ body_from_camera.inverse()
    assert_allclose(world_from_body.xyz, (1, 2, -3), atol=1e-12)
    assert_allclose(world_from_body.apply((1, 0, 0)), (1, 3, -3), atol=1e-12)


@given(poses, poses, vectors)
def test_composition_applies_the_right_pose_first(a, b, point):
    assert_allclose((a @ b).apply(point), a.apply(b.apply(point)), atol=1e-9)
    assert_allclose(a.inverse().apply(a.apply(point)), point, atol=1e-9)
    assert_allclose((Pose.stack([a, b]) @ b)[0].row(), (a @ b).row(), atol=1e-7)


@given(poses, vectors, vectors, st.sampled_from([1, 1e-4, 1e-9]))
def test_minus_undoes_plus(pose, shift, turn, size):
    delta = size * np.r_[shift, turn]
    assert_allclose(pose.plus(delta).minus(pose), delta, atol=1e-9)


@given(vectors, vectors)
def test_rotations_match_scipy(turn, other):
    reference = Rotation.from_rotvec(turn)
    assert_allclose(log_rotation(reference.as_matrix()), turn, atol=1e-9)
    assert abs(Pose(exp_rotation(turn), other).row()[3:] @ reference.as_quat()) == pytest.approx(1)
    assert_allclose(skew(turn) @ other, np.cross(turn, other), atol=1e-12)


def test_nan_and_zero_quaternions_are_missing_poses():
    rows = [[0, 0, 0, 0, 0, 0, 0], [np.nan, 0, 0, 0, 0, 0, 1], [1, 2, 3, 0, 0, 0, -2]]
    assert Pose.from_row(rows).valid.tolist() == [False, False, True]


def test_interpolation_takes_the_short_way_and_never_bridges_a_gap():
    rows = [[0, 0, 0, 0, 0, 0, 1], [1, 0, 0, 0, 0, -S, -S], [9, 0, 0, 0, 0, 0, 1]]
    track = Trajectory(np.array([0, 100, 1000]), Pose.from_row(rows))
    found = track.interpolate(np.array([-1, 50, 100, 500, 1000, 1001]), max_gap_s=2e-7)
    assert found.valid.tolist() == [False, True, True, False, True, False]
    assert_allclose(found[1].apply((1, 0, 0)), (0.5 + S, S, 0), atol=1e-12)


@given(st.integers(0, 2**62), poses)
def test_tum_keeps_nanoseconds(tmp_path_factory, stamp_ns, pose):
    path = tmp_path_factory.mktemp('tum') / 'poses.tum'
    write_tum(path, Trajectory(np.array([stamp_ns, 5]), Pose.stack([pose, Pose.missing()])))
    again = read_tum(path)
    assert again.stamp_ns.tolist() == [stamp_ns]
    assert_allclose(again.poses[0].minus(pose), 0, atol=1e-8)


def test_tum_from_windows_reads_the_same_and_a_bad_line_is_named(tmp_path):
    (path := tmp_path / 'a.tum').write_bytes(b'\xef\xbb\xbf# t x\r\n\r\n1.5e0\t1 2 3 0 0 0 1 \r\n')
    assert read_tum(path).stamp_ns.tolist() == [1_500_000_000]
    path.write_text('1 1 2 3 0 0 0 1\n2 1 2 3 0 0 1\n')
    with pytest.raises(DataError, match='line 2'):
        read_tum(path)

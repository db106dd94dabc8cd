"""A model whose valve frame was moved gives the old poses times the move."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ros2_posenet.api import DEMO_MODEL, PoseNetError
from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.geometry.pose import FORWARD_FROM_OPTICAL, Pose, skew
from ros2_posenet.localization.localizer import Localizer
from ros2_posenet.model.edge_map import EdgeMap
from ros2_posenet.model.moving import moved_map, moved_model, moved_rig
from ros2_posenet.model.uncertainty import Uncertainty
from ros2_posenet.model.valve_map import Region, ValveMap
from ros2_posenet.model.valve_model import Model
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.sensors.transform import Transform

SLIP = Transform(xyz=(0.012, -0.02, 0.007), rpy_deg=(20, -3, 5)).pose
# The new origin is at y = 0.3, and the new y is the old z.
QUARTER = Transform(xyz=(0, 0.3, 0), rpy_deg=(90, 0, 0)).pose


@pytest.fixture(scope='module')
def model():
    return Model.load(DEMO_MODEL)


def stored(model, folder):
    model.save(folder)
    return Model.load(folder)


def carried(covariance, camera_from_old, old_from_new):
    jacobian = np.eye(6)
    jacobian[:3, 3:] = -skew(camera_from_old.rotate(old_from_new.xyz))
    return jacobian @ covariance @ jacobian.T


@pytest.mark.parametrize('move', [SLIP, QUARTER])
def test_fused_poses_are_the_old_ones_times_the_move(model, move, dive_set, tmp_path):
    before, after = Estimator(model), Estimator(stored(moved_model(model, move), tmp_path))
    stamps = dive_set.stamp_ns[:12]
    for n, samples in enumerate(dive_set.imu(dive_set.segments[0]).arrivals(stamps)):
        for sample in samples:
            before.add_imu(*sample)
            after.add_imu(*sample)
        old, new = (each.add_image(int(stamps[n]), dive_set.frame(n)) for each in (before, after))
        metres, degrees = new.fused.camera_from_valve.distance(old.fused.camera_from_valve @ move)
        assert metres < 2e-5
        assert degrees < 2e-3
        expected = carried(old.vision.covariance, old.vision.camera_from_valve, move)
        assert_allclose(new.vision.covariance.diagonal(), expected.diagonal(), rtol=0.05)


def test_a_posenets_own_answer_follows_two_moves(model, tmp_path):
    camera_from_valve = Transform(xyz=(0.1, 0.2, 0.9), rpy_deg=(10, -80, 30)).pose
    noise = np.random.default_rng(0).normal(0, 1e-4, (41, 6)) * (np.arange(41) > 0)[:, None]
    output = (FORWARD_FROM_OPTICAL @ camera_from_valve.plus(noise)).row()
    doubt = Uncertainty(valve=(0.001, 0.01), camera=(0.001, 0.002)).with_survey(1e-6 * np.eye(7))
    card = model.card.model_copy(update={'architecture': 'resnet', 'raw_uncertainty': doubt})
    posenet = replace(model, card=card)
    moved = stored(moved_model(moved_model(posenet, SLIP), QUARTER), tmp_path)

    image = np.zeros((360, 640, 3), np.uint8), card.camera
    old, new = (Localizer(m.raw(), lambda _: [[output]]).locate(*image) for m in (posenet, moved))
    expected = camera_from_valve @ SLIP @ QUARTER
    assert_allclose(new.camera_from_valve.minus(expected), 0, atol=1e-6)
    covariance = carried(old.covariance, camera_from_valve, SLIP @ QUARTER)
    assert_allclose(new.covariance, covariance, atol=1e-9)


def test_edges_landmarks_and_region_follow():
    edges = EdgeMap(
        np.array([[-1.0, 0, 0]]), np.array([[[0, 0.3, 0.1]]]), np.array([[[0.0, 0, 1]]])
    )
    old = ValveMap(np.array([[0, 0.4, 0]]), edges, Region(np.zeros(3), 0.5))
    new = moved_map(old, QUARTER.inverse())
    assert_allclose(new.features.viewpoints, [[-1, 0, 0.3]], atol=1e-12)
    assert_allclose(new.features.edge_points, [[[0, 0.1, 0]]], atol=1e-12)
    assert_allclose(new.features.tangents, [[[0, 1, 0]]], atol=1e-12)
    assert_allclose(new.landmarks, [[0, 0, -0.1]], atol=1e-12)
    assert_allclose(new.region.row(), [0, 0, 0.3, 0.5], atol=1e-12)


def test_the_rig_labels_in_the_new_frame(model):
    assert moved_rig(model.card.rig, QUARTER).template_from_valve.xyz == (-0.05, 0.1, 0.2)

    def survey(**given):
        return moved_rig(Rig.model_validate({'survey': given}), QUARTER).survey

    assert survey(points=[{'xyz': [0, 0.3, 0.1], 'pixels': {}}]).points[0].xyz == (0, 0.1, 0)
    tag = survey(tag={'family': '36h11', 'size_m': 0.1, 'rpy_deg': [90, 0, 0]}).tag
    assert_allclose(tag.pose.row(), [0, 0, 0.3, 0, 0, 0, 1], atol=1e-7)
    by_distances = survey(points=[{'pixels': {}}] * 3, axes={'origin': '2'})
    assert [point.xyz for point in by_distances.points] == [None, (0, 0, 0.3), None]


def test_the_lstm_rests_after_a_far_move_and_returns_with_the_origin(model):
    far = moved_model(model, QUARTER)
    assert moved_model(model, SLIP).card.noise_model_holds
    assert not far.card.noise_model_holds
    assert moved_model(far, QUARTER.inverse()).card.noise_model_holds


def test_labels_from_before_the_move_are_refused(model):
    moved = moved_model(model, SLIP)
    with pytest.raises(PoseNetError, match='labelled before mark_panel moved'):
        moved.card.require_current_labels([model.card.rig])
    moved.card.require_current_labels([moved.card.rig])
    moved_model(moved, SLIP.inverse()).card.require_current_labels([model.card.rig])


def test_the_doubt_in_a_clicked_origin_reaches_the_covariance(model):
    uncertainty = moved_model(model, Pose.identity(), 0.002).card.uncertainty
    variances = uncertainty.systematic_covariance(Pose.identity()).diagonal()
    assert_allclose(np.sqrt(variances[:3]), 0.002, rtol=0.01)

"""evaluate_pose scores the code that dives, and judges its covariance fairly."""

import json
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ros2_posenet.data.tum import read_tum
from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.evaluation.label_noise import label_covariances
from ros2_posenet.evaluation.verdict import judge_covariance
from ros2_posenet.geometry.covariance import widening
from ros2_posenet.localization.answers import Answers
from ros2_posenet.model.valve_model import DEMO_MODEL, Model
from ros2_posenet.sensors.rig import load_rig
from test.helpers import label, succeed
from test.short_dive import write_start


def test_the_fused_row_is_what_the_node_would_publish(tmp_path, jpegs):
    rig = write_start(tmp_path, jpegs, 90)
    data = label([tmp_path / 'bag'], tmp_path, rig, calibrate=False)
    printed = succeed('evaluate_pose', data.path, '--model', DEMO_MODEL, '-o', tmp_path / 'scores')

    estimator, fused = Estimator(Model.load(DEMO_MODEL), rig), []
    for n, samples in enumerate(data.imu(data.segments[0]).arrivals(data.stamp_ns)):
        for sample in samples:
            estimator.add_imu(*sample)
        stamp_ns = int(data.stamp_ns[n])
        fused.append(estimator.add_image(stamp_ns, data.frame(n), data.segments[0].camera).fused)
    written = read_tum(tmp_path / 'scores' / 'fused.tum').nearest(data.stamp_ns, 0)
    assert written.valid.mean() > 0.9
    assert_allclose(written.row(), Answers.of(fused).poses.row(), atol=1e-6)

    scores = json.loads((tmp_path / 'scores' / 'metrics.json').read_text())['fused']
    assert scores['inside_95_ellipsoid'] > 0.8
    assert scores['covariance'].startswith('The covariance is right')
    assert scores['covariance'] in printed
    assert 'The covariance is right' in (tmp_path / 'scores' / 'report.html').read_text()


@pytest.mark.parametrize('match', ['interpolate', 'nearest'])
def test_a_set_knows_the_noise_of_its_labels(tmp_path, dive, truth, match):
    rig = load_rig(dive / 'rig.yaml')
    data = label([dive / 'bag'], tmp_path, rig, calibrate=False, match=match)
    valid = data.camera_from_valve.valid
    errors = data.camera_from_valve.minus(truth.poses)[valid]
    assert widening(errors, label_covariances(data)[valid]) == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize(
    ('error', 'noise', 'told', 'words'),
    [
        (1, 0, 0, 'is right: 95%'),
        (3, 0, 0, 'too small: errors are 3.0 times'),
        (0.2, 0, 0, 'cautious: errors are 0.20'),
        (1, 1, 1, "is right: with the labels' noise allowed for, 95%"),
        (1, 5, 5, 'right as far as these labels can tell'),
        (10, 5, 5, r'too small, or the labels are worse.*take (9\.|10\.)'),
        (1, 5, None, 'does not record their noise'),
    ],
)
def test_the_verdict_allows_for_the_noise_of_the_truth(error, noise, told, words):
    errors = np.random.default_rng(0).normal(0, 1e-4 * np.hypot(error, noise), (4000, 6))
    claimed = np.tile(1e-8 * np.eye(6), (len(errors), 1, 1))
    assert re.search(
        words, judge_covariance(errors, claimed, None if told is None else told**2 * claimed)
    )

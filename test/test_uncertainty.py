"""Splits, and the fits of the map's place and of the covariance."""

import shutil

import numpy as np
import pytest

from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.evaluation.metrics import summarise
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.answers import Answers
from ros2_posenet.localization.limits import Limits
from ros2_posenet.mapping import uncertainty_fit
from ros2_posenet.mapping.alignment import fit_similarity
from ros2_posenet.mapping.frames import Frames
from ros2_posenet.mapping.systematic_error import require_within_limits
from ros2_posenet.model.uncertainty import Uncertainty
from ros2_posenet.sim.settings import DiveSettings
from ros2_posenet.sim.vehicle import Path3D
from ros2_posenet.util.errors import DataError
from ros2_posenet_training.settings import TrainSettings
from ros2_posenet_training.vision.splits import split

SECONDS = np.arange(1500) / 5
TRUTH = Path3D(DiveSettings(seconds=300)).valve_from_camera(SECONDS).inverse()


def noisy(seed, sigma):
    return TRUTH.plus(np.random.default_rng(seed).normal(0, sigma, (len(TRUTH), 6)))


def claiming(poses, sigma):
    return Answers(poses, np.tile(sigma**2 * np.eye(6), (len(poses), 1, 1)), [])


@pytest.mark.parametrize(('kind', 'stretches'), [('sequential', 3), ('tail', 1), ('random', 50)])
def test_splits(dive_set, kind, stretches):
    trained, held = split(Frames.of([dive_set]), TrainSettings(split=kind, holdout=0.2))
    assert (trained != held).all()
    assert held.sum() == 90
    found = np.sum(np.diff(np.r_[0, held]) == 1)
    assert found > stretches if kind == 'random' else found == stretches
    assert held[-1] or kind != 'tail'


def test_a_split_by_recording_and_a_distance_filter(dive, dive_set, tmp_path):
    with pytest.raises(DataError, match='two recordings'):
        split(Frames.of([dive_set]), TrainSettings(split='recording'))
    frames = Frames.of([dive_set, LabelledSet(shutil.copy(dive / 'set.h5', tmp_path / 'b.h5'))])
    trained, held = split(frames, TrainSettings(split='recording', max_range_m=0.7))
    near = np.linalg.norm(frames.camera_from_valve.xyz, axis=1) <= 0.7
    assert 0 < near.mean() < 1
    assert np.array_equal([trained, held], [near & (frames.source == n) for n in (0, 1)])
    with pytest.raises(DataError, match='--max-range-m'):
        split(frames, TrainSettings(min_range_m=9))


def test_anchoring_undoes_a_misplaced_map_and_knows_how_well():
    misplaced = Pose.identity().plus(np.array([2e-3, -1e-3, 3e-3, 2e-3, -3e-3, 1e-3]))
    ours = misplaced @ TRUTH.inverse()
    similarity = fit_similarity(Pose(ours.rotation, 1.004 * ours.xyz).inverse(), noisy(0, 1e-3))
    points = np.random.default_rng(1).normal(0, 0.1, (50, 3))
    error = np.abs(similarity.of_points(1.004 * misplaced.apply(points)) - points).max()
    assert error < 3 * similarity.sigmas[0] < 4e-4
    placed = similarity.of_cameras(Pose(ours.rotation, 1.004 * ours.xyz).inverse())
    assert np.max(placed.distance(TRUTH)[0]) < 4e-4


@pytest.mark.parametrize(
    'fit',
    [
        lambda few: fit_similarity(few, TRUTH),
        lambda few: uncertainty_fit.fit_to_labels(claiming(few, 1e-4), TRUTH, 0.5),
        lambda few: uncertainty_fit.scale_from_labels(claiming(few, 1e-4), TRUTH),
    ],
)
def test_too_few_matches_are_an_error_and_never_a_default(fit):
    with pytest.raises(DataError, match='Only 9 of 1500 frames get a pose'):
        fit(TRUTH.only(SECONDS < 1.7))


def test_a_few_anchors_give_a_sigma_that_holds():
    few = TRUTH.only(np.arange(1500) % 75 == 0)
    errors = []
    for seed in range(30):
        similarity = fit_similarity(few, noisy(seed, 1e-3))
        errors.append(similarity.pose.xyz / similarity.sigmas[0])
    assert 0.3 < np.std(errors) < 1


def test_a_map_too_sparse_to_halve_is_judged_by_the_labels():
    half = claiming(TRUTH.only(SECONDS < 1), 1e-4)
    assert uncertainty_fit.scale_from_halves(half, claiming(TRUTH, 1e-4)) is None
    scale = uncertainty_fit.scale_from_labels(claiming(noisy(1, 5e-4), 1e-4), TRUTH)
    assert scale == pytest.approx((5, 5), rel=0.05)


@pytest.mark.parametrize(
    ('fitted', 'mount_sigmas', 'cause'),
    [
        ({'camera': (0.01, 0)}, (0.001, 0), 'The labels and the images disagree'),
        ({'camera': (0.01, 0)}, (0.009, 0), 'Measure vehicle_from_camera'),
        ({'valve': (0, 0.02)}, (0, 0), 'record a longer dive'),
    ],
)
def test_a_model_that_would_never_publish_is_refused(fitted, mount_sigmas, cause):
    job = Uncertainty(**fitted), mount_sigmas, TRUTH
    with pytest.raises(DataError, match=f'would publish no pose.*{cause}.*--max-error-m'):
        require_within_limits(*job, Limits())
    require_within_limits(*job, Limits(max_error_m=0.02, max_error_deg=2.5))


def test_two_halves_reveal_an_overconfident_solver():
    scale = uncertainty_fit.scale_from_halves(*(claiming(noisy(n, 3e-4), 1e-4) for n in (1, 2)))
    assert 3 <= scale[0] == scale[1] < 4


def test_label_noise_is_not_taken_for_our_error_but_a_slow_drift_is():
    labels = noisy(3, 2e-3)
    assert not uncertainty_fit.systematic_sigmas(TRUTH, labels, SECONDS).any()
    at_once = uncertainty_fit.systematic_sigmas(TRUTH, labels, SECONDS / 1000)  # Too brief to tell.
    assert at_once[1] == pytest.approx(2e-3, rel=0.1)
    drift = np.c_[0.004 * 2**0.5 * np.sin(SECONDS[:, None] / (4, 5, 6)), np.zeros((1500, 3))]
    metres, radians = uncertainty_fit.systematic_sigmas(
        TRUTH.inverse().plus(drift).inverse(), labels, SECONDS
    )
    assert (metres, radians) == (pytest.approx(0.004, rel=0.15), 0)


def test_a_fit_to_labels_holds_on_other_frames():
    fitted = uncertainty_fit.fit_to_labels(claiming(noisy(4, 0.02), 0.001), TRUTH, 0.5)
    covariances = fitted.random_covariance(claiming(TRUTH, 0.001).covariance)
    covariances += fitted.systematic_covariance(Pose.identity())
    assert 0.93 < summarise(noisy(5, 0.02), TRUTH, covariances)['inside_95_ellipsoid'] < 0.97


def test_a_turned_camera_moves_a_far_valve_sideways():
    uncertainty = Uncertainty(valve=(0, 0), camera=(0, 0.01))
    covariance = uncertainty.systematic_covariance(Pose(np.eye(3), np.array([0, 0, 2.0])))
    assert np.sqrt(covariance.diagonal()) == pytest.approx([0.02, 0.02, 0, 0.01, 0.01, 0.01])
    # A turn about y (down) takes it to the right.
    assert covariance[0, 4] == pytest.approx(0.02 * 0.01)

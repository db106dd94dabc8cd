"""From a placement, through the set and the map, to every pose's covariance."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ros2_posenet.config.mapping import MappingConfig
from ros2_posenet.data.labelled_set import LabelledSet, Segment
from ros2_posenet.geometry.pose import Pose, exp_rotation
from ros2_posenet.labelling.survey.place import place
from ros2_posenet.localization.limits import Limits
from ros2_posenet.mapping.alignment import Similarity
from ros2_posenet.mapping.frames import Frames
from ros2_posenet.mapping.map_file import CalibratedMap
from ros2_posenet.mapping.stage import map_valve
from ros2_posenet.mapping.systematic_error import require_within_limits
from ros2_posenet.model.uncertainty import Uncertainty
from ros2_posenet.sensors.surveyed import Sheet
from ros2_posenet.util.errors import DataError
from test.small_map import small_config
from test.surveys import SCENE, TRUTH, clicked, survey_of

PLACEMENT = place(survey_of(clicked()), SCENE, grey=None)
QUICK = MappingConfig.model_validate(
    small_config(seeds=3, keyframes=12).model_dump()
    | {'alignment': {'frames': 20}, 'uncertainty': {'frames': 16}}
)
SHEET = Sheet(xyz=(0.035, -0.1, 0.03), size_m=(0.12, 0.1))


def of_survey(covariance):
    return Uncertainty(valve=(0, 0)).with_survey(covariance)


def test_a_poses_covariance_is_that_of_the_surveys_error_in_any_frame():
    step = np.random.default_rng(0).normal(0, 1e-5, 7)
    uncertainty = of_survey(np.outer(step, step))
    moved = Similarity.about(np.zeros(3), step).of_cameras(TRUTH[7])
    new_from_old = Pose(exp_rotation(np.array([0.3, -1, 2])), np.array([1, 2, -0.5]))
    for frame in (Pose.identity(), new_from_old):
        error = (moved @ frame.inverse()).minus(TRUTH[7] @ frame.inverse())
        covariance = uncertainty.in_frame(frame).systematic_covariance(TRUTH[7] @ frame.inverse())
        assert_allclose(covariance, np.outer(error, error), atol=1e-12)


def test_a_ruler_survey_is_within_the_limits_and_a_loose_one_is_blamed():
    require_within_limits(of_survey(PLACEMENT.covariance), (0, 0), TRUTH, Limits())
    with pytest.raises(DataError, match='The survey is too loose'):
        require_within_limits(of_survey(50 * PLACEMENT.covariance), (0, 0), TRUTH, Limits())


def test_a_sheet_shows_in_the_patches_on_it_beside_it_and_behind_it():
    points = np.array([[0.035, -0.1, 0], [0.035, -0.035, 0], [1.07, -0.2, 0], [0.035, -0.02, 0]])
    shown = SHEET.shows_at(points, np.tile([-1.0, 0, 0], (4, 1)), np.full(4, 0.01))
    assert shown.tolist() == [True, True, True, False]


def surveyed(dive, truth, frames, shift_m=0.0, **changes):
    """Return some frames of the shared dive, labelled by a survey that is off by a shift."""
    data = LabelledSet(dive / 'set.h5')
    labels = truth.poses @ Pose(np.eye(3), np.array([0, shift_m, 0]))
    data.camera_from_valve = labels.only(np.isin(np.arange(len(labels)), frames))
    filled = replace(PLACEMENT, **changes).fill(data.segments[0], SCENE)
    data.segments = [Segment.model_validate_json(filled.model_dump_json(exclude_none=True))]
    return data


def mapped(sets, path):
    frames = Frames.of(sets)
    return CalibratedMap.load(map_valve(frames.mapping_input(frames[:0], 0.0), path, QUICK))


def test_the_map_takes_the_surveys_error_and_centre_and_leaves_the_tag_out(dive, truth, tmp_path):
    centre = np.array([0.03, 0.02, 0])
    covariance = 3 * PLACEMENT.covariance
    first = surveyed(dive, truth, range(0, 120, 2), unmapped=(SHEET,), centre=centre)
    second = surveyed(dive, truth, range(1, 120, 2), 0.002, covariance=covariance, centre=centre)
    calibrated = mapped([first, second], tmp_path / 'map.npz')
    assert_allclose(calibrated.uncertainty.survey, 2 * PLACEMENT.covariance)
    valve_map = calibrated.valve_map
    assert_allclose(valve_map.region.centre, centre)
    points = np.r_[valve_map.features.points, valve_map.landmarks]
    beyond_m = np.max(np.abs(points - SHEET.xyz) - (0.005, 0.06, 0.05), 1)
    assert 0.003 < beyond_m.min() < 0.03


def test_surveys_that_mean_different_origins_are_refused(dive, truth, tmp_path):
    first = surveyed(dive, truth, range(0, 120, 2))
    second = surveyed(dive, truth, range(1, 120, 2), 0.02, covariance=2 * PLACEMENT.covariance)
    with pytest.raises(DataError, match='same origin and axes'):
        mapped([first, second], tmp_path / 'map.npz')

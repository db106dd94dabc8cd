"""Clicked points with places or distances, on reconstructions whose true placement is known."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ros2_posenet.geometry.pose import Pose, exp_rotation
from ros2_posenet.labelling.survey.checks import check_survey
from ros2_posenet.labelling.survey.clicks import project_points, triangulate_point
from ros2_posenet.labelling.survey.errors import SurveyError
from ros2_posenet.labelling.survey.place import place
from ros2_posenet.labelling.survey.report import add_survey, survey_lines
from ros2_posenet.mapping.alignment import Similarity
from ros2_posenet.reporting.page import Report
from test.surveys import (
    CAMERA,
    CORNERS,
    FRAMES,
    SCENE,
    TRUTH,
    VALVE_FROM_MAP,
    chi2_of,
    clicked,
    error_of,
    looking_at_origin,
    panel_points,
    scene_of,
    survey_of,
    without_frames,
)

CAREFUL = (0.0005, 0.5)
IN_RELIEF = CORNERS - [[0, 0, 0], [0.07, 0, 0], [0, 0, 0], [0, 0, 0]]
PANEL = scene_of(points=panel_points())


def placed(points, scene=SCENE, **keys):
    return place(survey_of(points, **keys), scene, grey=None)


def retyped(change, xyz=CORNERS):
    """Return a careful survey whose places were changed afterwards."""
    points = clicked(xyz, noise=CAREFUL)
    typed = change(np.array([point['xyz'] for point in points]))
    return [point | {'xyz': row.tolist()} for point, row in zip(points, typed, strict=True)]


def unmeasured(points):
    return [{key: point[key] for key in ('name', 'pixels')} for point in points]


def distances(*pairs, noise=0.0, seed=0):
    rng = np.random.default_rng([1, seed])
    lengths = [np.linalg.norm(np.subtract(*CORNERS[list(map('abcd'.index, p))])) for p in pairs]
    return [
        {'between': tuple(pair), 'metres': rng.normal(length, noise)}
        for pair, length in zip(pairs, lengths, strict=True)
    ]


def test_an_exact_survey_gives_the_true_labels():
    placement = placed(clicked())
    labels = placement.valve_from_map.of_cameras(SCENE.camera_from_map)
    assert_allclose(labels.minus(TRUTH), 0, atol=1e-6)


@pytest.mark.parametrize('origin', [(0, 0, 0), (2, -3, 1)])
def test_the_covariance_holds_wherever_the_origin_is(origin):
    truth = Similarity(1, Pose(np.eye(3), np.array(origin, float))) @ VALVE_FROM_MAP
    chi2 = []
    for seed in range(30):
        points = clicked(noise=(0.001, 1), seed=seed)
        points = [each | {'xyz': np.add(each['xyz'], origin).tolist()} for each in points]
        chi2.append(chi2_of(placed(points), truth))
    assert 4 < np.mean(chi2) < 8.5  # Of seven degrees of freedom, and widening only lowers it.


def test_a_flat_panel_takes_out_the_tilt():
    errors = []
    for seed in range(15):
        placement = placed(clicked(noise=CAREFUL, seed=seed), PANEL)
        errors.append(placement.valve_from_map.of_cameras(PANEL.camera_from_map).distance(TRUTH))
        assert chi2_of(placement) < 14
    assert np.less(np.median(errors, (0, 2)), (0.0015, 0.1)).all()


def test_a_panel_that_is_tilted_or_not_trusted_leaves_the_survey_alone():
    tilted = placed(clicked(), scene_of(points=panel_points(tilt_deg=3)))
    assert 'is 3.0 degrees from square' in tilted.notes[0]
    distrusted = placed(clicked(), scene_of(points=panel_points(0.5)), square_to_panel=False)
    assert_allclose([error_of(tilted), error_of(distrusted)], 0, atol=1e-6)


def test_sloppy_surveys_pass_with_a_wider_covariance():
    placements = [placed(clicked(noise=(0.002, 2), seed=seed), PANEL) for seed in range(25)]
    assert np.median([chi2_of(placement) for placement in placements]) < 9
    assert np.median([placement.widening for placement in placements]) > 1.5


def test_a_point_in_one_frame_counts():
    points = clicked()
    del points[3]['pixels'][5]
    assert np.trace(placed(points).covariance) < 0.9 * np.trace(placed(points[:3]).covariance)


@pytest.mark.parametrize(
    ('points', 'words'),
    [
        (retyped(lambda xyz: xyz * (1, -1, 1)), 'mirrored.*behind the panel'),
        (retyped(lambda xyz: xyz[:, [0, 2, 1]]), 'mirrored'),
        (retyped(lambda xyz: xyz * (1, 1, -1), CORNERS[:3]), 'mirrored'),
        (retyped(lambda xyz: xyz * (-1, 1, 1), IN_RELIEF), 'mirrored.*one axis reversed'),
        (retyped(lambda xyz: 1000 * xyz), 'millimetres'),
        (retyped(lambda xyz: 100 * xyz, CORNERS / 3), 'camera 8.* m .*centimetres'),
        (retyped(lambda xyz: xyz * [[1], [1000], [1], [1]]), 'point b would.*millimetres'),
        (retyped(lambda xyz: xyz[[1, 0, 2, 3]]), 'Points a and b are swapped'),
        (retyped(lambda xyz: xyz + np.outer([0, 0, 1, 0], [0, 0.03, 0])), 'point c at.* mm from'),
        (retyped(lambda xyz: xyz[[1, 2, 3, 0]]), 'no single one explains'),
        (retyped(lambda xyz: xyz[[0, 1, 2, 2]]), 'c and d have the same xyz'),
        (clicked(np.outer([-1, 0.2, 1], (0, 0.2, 0.1)), noise=CAREFUL), 'a, b and c lie in a line'),
        (clicked(CORNERS[:2]), '2 points with xyz'),
        (clicked(frames=(5,)), 'two frames or more'),
        (clicked(frames=(52, 52 + 1)), 'Too little parallax'),
        (clicked(CORNERS / 40), 'fixes the valve frame to only'),
    ],
)
def test_a_wrong_survey_is_refused_by_its_cause(points, words):
    with pytest.raises(SurveyError, match=words):
        placed(points)


@pytest.mark.parametrize('slip', [(25, 0), (0, 25), (-18, 18)])
@pytest.mark.parametrize('frames', [(5, 54), (5, 30, 54)])
def test_a_misclick_is_named_along_the_baseline_and_across_it(frames, slip):
    points = clicked(frames=frames, noise=CAREFUL)
    points[1]['pixels'][5] = np.add(points[1]['pixels'][5], slip).tolist()
    with pytest.raises(SurveyError, match=r'Point b is misclicked in frame 5|misclicked.*point b'):
        placed(points, PANEL)


def test_clicks_that_are_swapped_in_one_frame_are_named():
    points = clicked(frames=(5, 30, 54), noise=CAREFUL)
    first, second = points[0]['pixels'], points[2]['pixels']
    first[30], second[30] = second[30], first[30]
    with pytest.raises(SurveyError, match='Points a and c are swapped in frame 30'):
        placed(points)


@pytest.mark.parametrize(
    ('pixels', 'words'),
    [
        ({FRAMES: (1, 1)}, 'frame 60, which does not exist'),
        ({3: (100, 480)}, 'outside the 640x480'),
    ],
)
def test_impossible_clicks_are_refused_before_any_reconstruction(pixels, words):
    points = clicked()
    points[2]['pixels'] |= pixels
    with pytest.raises(SurveyError, match=f'Point c .*{words}'):
        check_survey(survey_of(points), FRAMES, (640, 480))


def test_clicks_in_frames_without_a_pose_are_ignored_while_enough_remain():
    broken = without_frames(SCENE, range(50, 57))
    placement = placed(clicked(frames=(5, 40, 54)), broken)
    assert 'point a in frame 54' in placement.notes[0]
    assert_allclose(error_of(placement), 0, atol=1e-6)
    with pytest.raises(SurveyError, match='frames 51 and 54, which could not'):
        placed(clicked(frames=(51, 54)), broken)
    with pytest.raises(SurveyError, match=r'frame 54, which could not.* 0 to 49 and 57 to 59'):
        placed(clicked(), broken)


@pytest.mark.parametrize('turn', [(0, np.pi / 2, 0), (0, -np.pi / 2, 0), (np.pi / 2, 0, 1.2)])
def test_a_frame_whose_x_is_not_the_normal_is_accepted(turn):
    rotation = exp_rotation(np.array(turn))
    placement = placed(retyped(lambda xyz: xyz @ rotation.T))
    assert chi2_of(placement, Similarity(1, Pose(rotation, np.zeros(3))) @ VALVE_FROM_MAP) < 14


def test_an_object_that_was_seen_from_all_round_has_no_behind():
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    around = looking_at_origin(0.9 * np.c_[np.cos(angles), np.sin(angles), np.full(12, -0.2)])
    placement = placed(clicked(frames=(1, 11), truth=around), scene_of(around))
    assert_allclose(error_of(placement), 0, atol=1e-6)


def test_distances_fix_the_frame_by_their_axes():
    level = CORNERS.copy()
    level[1, 2] = level[0, 2]
    lengths = [{'between': ('a', 'b'), 'metres': 0.54}]
    points = unmeasured(clicked(level))
    for axes in ({'right': ('a', 'b')}, None):
        placement = placed(points, distances=lengths, axes=axes)
        found = [point.found for point in placement.points]
        assert_allclose(found, level - level[0], atol=1e-6 if axes else 0.03)
    points[2]['xyz'] = (0, 0.1, 0.2)
    placement = placed(points, distances=lengths, axes={'origin': 'c', 'down': ('a', 'b')})
    assert_allclose(placement.points[2].found, (0, 0.1, 0.2), atol=1e-6)
    assert_allclose(placement.points[1].found - placement.points[0].found, (0, 0, 0.54), atol=1e-6)


def test_the_covariance_of_distances_holds():
    axes = {'origin': 'b', 'right': ('d', 'c')}
    exact = placed(unmeasured(clicked()), distances=distances('ab'), axes=axes)
    chi2 = []
    for seed in range(30):
        points = unmeasured(clicked(noise=(0, 1), seed=seed))
        lengths = distances('ac', 'bd', noise=0.001, seed=seed)
        chi2.append(chi2_of(placed(points, distances=lengths, axes=axes), exact.valve_from_map))
    assert 4 < np.mean(chi2) < 8.5


@pytest.mark.parametrize(
    ('keys', 'words'),
    [
        ({'distances': [*distances('ab', 'cd'), {'between': ['a', 'd'], 'metres': 0.4}]},
         'between a and d is 0.342 m by the clicks, not 0.4'),
        ({'distances': [{'between': ('a', 'b'), 'metres': 540}]}, 'millimetres'),
        ({'distances': [{'between': ('a', 'e'), 'metres': 0.5}]}, 'no point e'),
        ({'distances': distances('ab'), 'axes': {'panel': ('a', 'b')}}, '2 points in the panel'),
    ],
)  # fmt: skip
def test_wrong_distances_are_refused(keys, words):
    with pytest.raises(SurveyError, match=words):
        placed(unmeasured(clicked(noise=CAREFUL)), **keys)


def test_a_click_under_a_rolling_shutter_is_of_its_own_row():
    camera = replace(CAMERA, readout_s=0.03)
    twists = np.tile([0.3, 0, 0, 0, 0.5, 0], (FRAMES, 1))
    scene = replace(scene_of(camera=camera), twists=twists)
    point = scene.points[:1]
    pixels = {frame: project_points(scene, point, frame)[0] for frame in (5, 54)}
    seconds = 0.03 * ((pixels[5][1] + 0.5) / 480 - 0.5)
    exposed = scene.camera_from_map[5].plus(twists[5] * seconds)
    assert_allclose(pixels[5], camera.project(exposed.apply(point[0])), atol=0.02)
    assert max(triangulate_point(scene, pixels).errors_px.values()) < 0.02
    assert_allclose(triangulate_point(scene, pixels).position, point[0], atol=1e-4)
    assert np.linalg.norm(triangulate_point(SCENE, pixels).position - point[0]) > 1e-3
    assert triangulate_point(without_frames(scene, [5]), pixels) is None


@pytest.mark.parametrize(('origin', 'kept'), [((0, 0, 0), True), ((0.8, 0.3, 0.2), False)])
def test_the_centre_is_the_origin_only_if_that_was_filmed(origin, kept):
    centre = placed(retyped(lambda xyz: xyz + origin), PANEL).centre
    assert centre.any() != kept
    assert_allclose(centre, origin, atol=0.05)


def test_the_report_has_each_residual_and_keeps_names_as_text(tmp_path):
    points = clicked(frames=(5, 20, 40, 54))
    points[0]['name'] = '<b>bolt'
    points[0]['xyz'][1] += 0.003
    placement = placed(points, distances=distances('bc'))
    add_survey(report := Report('Labels'), placement, SCENE)
    report.write(tmp_path / 'report.html')
    page = (tmp_path / 'report.html').read_text()
    assert '&lt;b&gt;bolt' in page
    assert 'b to c' in page
    assert 1e3 * placement.points[0].error_m == pytest.approx(1.7, abs=0.5)
    assert survey_lines(placement, SCENE)[1].endswith('at point <b>bolt.')

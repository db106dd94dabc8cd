"""Placing a reconstruction by a printed tag, and by a mesh."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest
import trimesh

from ros2_posenet.config.survey import SurveyConfig
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.labelling.survey.checks import check_survey
from ros2_posenet.labelling.survey.errors import SurveyError
from ros2_posenet.labelling.survey.place import place
from ros2_posenet.sensors.transform import Transform
from ros2_posenet.sim.render import make_camera
from ros2_posenet.sim.scene import build_rig
from ros2_posenet.sim.settings import SceneSettings
from test.surveys import TRUTH, chi2_of, scene_of, survey_of

PINHOLE = Camera(320, 240, 400, 400, 161, 118)
POSES = TRUTH[::6]
TAG = {'family': 'tag36h11', 'size_m': 0.12, 'xyz': (0.03, 0.05, -0.04)}
QUICK = SurveyConfig(
    mesh_search={
        'guesses': 1,
        'faces': 1,
        'planes': 2,
        'rolls': 3,
        'max_roll_deg': 4,
        'face_ranges': (0.4, 1.6),
        'sizes': 32,
    },
    mesh_fit={'surface_points': 400, 'edge_points': 200},
    mesh_choice={'views': 5, 'starts': 1},
)


def by_tag(given=TAG, printed=TAG, stretch=1.0, moves_m=0.0):
    """Film tag 9, with a white border of two cells, and place the map by it."""
    ink = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_APRILTAG_36h11).generateImageMarker(
        9, 64
    )
    sheet = cv2.GaussianBlur(np.pad(ink, 16, constant_values=255), (0, 0), 0.7)
    pose = Transform(xyz=printed['xyz'], rpy_deg=printed.get('rpy_deg')).pose
    square = np.array([[-1.0, -1], [1, -1], [1, 1], [-1, 1]])
    corners = pose.apply(np.c_[np.zeros(4), square * (stretch, 1) * printed['size_m'] / 2])

    def grey(frame):
        moved = np.add(corners, (0, 0, moves_m * (frame % 2)))
        warp = cv2.findHomography(47.5 + 32 * square, PINHOLE.project(POSES[frame].apply(moved)))[0]
        return cv2.warpPerspective(sheet, warp, (320, 240), borderValue=120)

    return place(survey_of(tag=given), scene_of(POSES, camera=PINHOLE), grey)


@pytest.mark.parametrize('turn', [{}, {'rpy_deg': (90, 10, -15)}])
def test_a_tag_places_the_map_and_its_paper_is_marked(turn):
    placement = by_tag(TAG | turn, TAG | turn)
    labels = placement.valve_from_map.of_cameras(scene_of(POSES).camera_from_map)
    assert np.less(np.max(labels.distance(POSES), 1), (0.0015, 0.15)).all()
    assert placement.source == 'tag 9 in 10 frames'
    (sheet,) = placement.unmapped
    assert sheet.corners.mean(0) == pytest.approx(TAG['xyz'])
    assert sheet.size_m == (0.24, 0.24)


def test_the_remedy_for_a_turned_tag_is_its_true_rotation():
    with pytest.raises(SurveyError, match=r'rpy_deg: \[90, 0, 0\]'):
        by_tag(printed=TAG | {'rpy_deg': (90, 0, 0)})


@pytest.mark.parametrize(
    ('changes', 'words'),
    [
        ({'given': TAG | {'id': 4}}, 'No tag 4 .* shows 9'),
        ({'given': TAG | {'family': 'DICT_5X5_50'}}, 'No tag of the family 5x5_50'),
        ({'given': TAG | {'id': 587}}, 'ids are 0 to 586'),
        ({'given': TAG | {'size_m': 120}}, 'millimetres'),
        ({'stretch': 1.1}, 'not a flat square'),
        ({'moves_m': 0.03}, 'moves against the scene'),
    ],
)
def test_a_wrong_tag_is_refused(changes, words):
    with pytest.raises(SurveyError, match=words):
        by_tag(**changes)


@cache
def box(seed=0):
    parts = build_rig(SceneSettings(seed=seed))[1:]  # The first is the tank.
    return trimesh.util.concatenate([part.mesh for part in parts])


@pytest.fixture(scope='module')
def filmed(jpegs, truth):
    """The shared dive's true poses, and a map of which two thirds are background."""
    rng = np.random.default_rng(0)
    starts = rng.uniform((-1, -0.4, -0.3), (-1, 0.4, 0.3), (400, 3))
    on_box = box().ray.intersects_location(starts, [[1, 0, 0]] * 400, multiple_hits=False)[0]
    wall = rng.uniform((1.8, -2, -1), (1.8, 2, 1), (2 * len(on_box), 3))
    points = rng.normal(np.r_[on_box, wall], 0.0005)
    scene = scene_of(truth.poses, points, make_camera(640))
    return scene, lambda frame: cv2.imdecode(jpegs[frame], cv2.IMREAD_GRAYSCALE)


def test_a_mesh_in_its_own_unit_and_axes_is_found_without_clicks(filmed, truth, tmp_path):
    given = {'xyz': (0.1, 0, -0.2), 'rpy_deg': (90, 0, 90)}
    mesh = box().copy()
    mesh.vertices = 1000 * Transform(**given).pose.inverse().apply(mesh.vertices)
    mesh.export(path := tmp_path / 'box.stl')
    placement = place(survey_of(mesh={'file': path, 'unit': 'mm', **given}), *filmed, QUICK)
    labels = placement.valve_from_map.of_cameras(filmed[0].camera_from_map)
    assert np.less(np.median(labels.distance(truth.poses), 1), (0.001, 0.1)).all()
    assert chi2_of(placement) < 14
    with pytest.raises(SurveyError, match=r'survey\.mesh\.unit'):
        check_survey(survey_of(mesh={'file': path}), 10, (640, 360))


def test_rough_clicks_start_a_mesh_that_has_no_plane_to_search(filmed, truth, tmp_path):
    box().export(path := tmp_path / 'box.stl')
    scene, grey = filmed
    sparse = replace(scene, points=scene.points[:28])
    with pytest.raises(SurveyError, match=r'not found.*clicked points'):
        place(survey_of(mesh={'file': path}), sparse, grey, QUICK)
    xyz = np.array([[0.035, -0.1, -0.08], [0.035, 0.1, -0.08], [0.035, 0, 0.08]])
    pixels = np.array([scene.camera.project(truth.poses.apply(point)) for point in xyz])
    frames = np.flatnonzero(scene.camera.contains(pixels).all(0))[::40].tolist()
    typed = np.random.default_rng(0).normal(xyz, 0.004)
    points = [
        {'xyz': point.tolist(), 'pixels': {frame: clicks[frame].tolist() for frame in frames}}
        for point, clicks in zip(typed, pixels, strict=True)
    ]
    placement = place(survey_of(points, mesh={'file': path}), sparse, grey, QUICK)
    labels = placement.valve_from_map.of_cameras(scene.camera_from_map)
    assert np.less(np.median(labels.distance(truth.poses), 1), (0.001, 0.15)).all()


def test_another_panel_with_the_same_outline_is_refused(filmed, tmp_path):
    box(seed=5).export(path := tmp_path / 'other.stl')
    with pytest.raises(SurveyError, match=r'other\.stl was not found'):
        place(survey_of(mesh={'file': path}), *filmed, QUICK)


def by_plate(tmp_path, painted, size_m, points=()):
    """Film a wall with bright rectangles, given in millimetres, and place the map by a plate."""
    wall = np.full((1000, 1000), 60, np.uint8)
    for left, top, right, bottom in np.add(painted, 500):
        wall[top:bottom, left:right] = 200
    square = np.array([[-0.2, -0.2], [0.2, -0.2], [0.2, 0.2], [-0.2, 0.2]])

    def grey(frame):
        seen = PINHOLE.project(POSES[frame].apply(np.c_[np.zeros(4), square]))
        warp = cv2.findHomography(1000 * square + 499.5, seen)[0]
        return cv2.warpPerspective(wall, warp, (320, 240), borderMode=cv2.BORDER_REPLICATE)

    trimesh.creation.box((1e-4, *size_m)).export(path := tmp_path / 'plate.stl')
    on_wall = np.random.default_rng(0).uniform((0, -0.3, -0.2), (0, 0.3, 0.2), (300, 3))
    choice = QUICK.mesh_search.model_copy(
        update={'guesses': 2, 'face_ranges': (0.2, 0.3), 'sizes': 9}
    )
    config = QUICK.model_copy(update={'mesh_search': choice})
    return place(
        survey_of(points, mesh={'file': path}), scene_of(POSES, on_wall, PINHOLE), grey, config
    )


def test_a_mesh_that_fits_twice_is_refused(tmp_path):
    with pytest.raises(SurveyError, match='about as well in two places, 240 mm apart'):
        by_plate(tmp_path, [(-220, -100, -20, 100), (20, -100, 220, 100)], (0.2, 0.2))


def test_a_mesh_that_can_slide_is_refused(tmp_path):
    xyz = np.array([[0, -0.15, -0.1], [0, 0.15, -0.1], [0, 0, 0.1]])
    points = [
        {
            'xyz': point.tolist(),
            'pixels': {n: PINHOLE.project(POSES[n].apply(point)).tolist() for n in (1, 8)},
        }
        for point in xyz
    ]
    with pytest.raises(SurveyError, match='free to slide'):
        by_plate(tmp_path, [(-500, -100, 500, 100)], (4, 0.2), points)

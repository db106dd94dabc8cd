from dataclasses import replace

import cv2
import numpy as np
import pytest

from ros2_posenet.config.sfm import DEFAULT_SFM
from ros2_posenet.geometry.pose import Pose, exp_rotation
from ros2_posenet.labelling.sfm.foreground import in_foreground
from ros2_posenet.labelling.sfm.reconstruct import reconstruct
from ros2_posenet.labelling.sfm.tracks import frames_to_track
from ros2_posenet.labelling.sfm.wide_baseline import FrameMatcher
from ros2_posenet.labelling.viewpoints import Viewpoints, what_to_film
from ros2_posenet.util.errors import DataError
from test.filmed_planes import CAMERA, HZ, TEXELS, draw, film, orbit, sequence, texture, water


def worst_errors(scene, truth):
    """Return metres and degrees, once the map's frame and scale are fitted to the truth's."""
    found = scene.camera_from_map[scene.located]
    truth = truth[scene.located]
    u, _, vt = np.linalg.svd((found.rotation.mT @ truth.rotation).sum(0))
    terms = np.concatenate([found.xyz[..., None], found.rotation], 2)
    scale_and_origin = np.linalg.lstsq(terms.reshape(-1, 4), truth.xyz.ravel())[0]
    metres, degrees = Pose(found.rotation @ u @ vt, terms @ scale_and_origin).distance(truth)
    return metres.max(), degrees.max()


def test_a_flat_panel_gives_poses_and_lens_through_silt_under_an_overlay():
    truth = orbit(60)
    images = film(truth)
    images[25:31] = water(6)
    for image in images:
        for row in (20, 50, 180):
            cv2.putText(image, 'DEPTH 12.5 m HDG', (5, row), cv2.FONT_HERSHEY_SIMPLEX, 0.5, 255, 2)
    scene = reconstruct(sequence(images))
    assert scene.located.tolist() == [*range(25), *range(31, 60)]
    assert scene.camera.focal == pytest.approx(CAMERA.focal, rel=0.01)
    metres, degrees = worst_errors(scene, truth)
    assert metres < 0.004
    assert degrees < 0.3


def test_a_wrong_calibration_is_replaced_unless_it_is_to_be_trusted():
    images = film(orbit(30))
    wrong = replace(CAMERA, fx=1.06 * CAMERA.fx, fy=1.06 * CAMERA.fy)
    scene = reconstruct(sequence(images, camera=wrong))
    assert scene.camera.focal == pytest.approx(CAMERA.focal, rel=0.01)
    assert 'contradict the camera calibration' in scene.notes[0]
    trusted = reconstruct(sequence(images, camera=wrong, fixed_lens=True))
    assert trusted.camera == wrong
    assert not trusted.lens_checked


def test_the_clicks_choose_a_panel_that_moves_against_a_larger_background():
    truth = orbit(60)
    drift = np.zeros((60, 6))
    drift[:, 0] = 0.15 * np.sin(np.linspace(0, 9, 60))
    drift[:, 4] = 0.15 * np.sin(np.linspace(0, 7, 60))
    images = film(truth.plus(drift) @ Pose(np.eye(3), np.array([0, 0, 0.2])), seed=1, side_m=2.2)
    panel = cv2.resize(texture(2)[:130, :130], (TEXELS, TEXELS))
    images = [draw(image, panel, truth[n], 0.55) for n, image in enumerate(images)]
    corners = 0.22 * np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]])
    clicks = {frame: CAMERA.project(truth[frame].apply(corners)) for frame in (5, 40)}
    scene = reconstruct(sequence(images, camera=CAMERA, clicks=clicks))
    assert len(scene.located) >= 55
    metres, degrees = worst_errors(scene, truth)
    assert metres < 0.005
    assert degrees < 1


def pan():
    turns = exp_rotation(np.linspace(-1, 1, 30)[:, None] * (0.05, 0.25, 0.02))
    return film(Pose(turns, turns @ (0, 0, 1.0)), side_m=2.2)


@pytest.mark.parametrize(
    ('images', 'cause'),
    [
        (pan, 'only pans or stands still'),
        (lambda: film(orbit(30))[:1] * 30, 'only pans or stands still'),
        (lambda: water(30), 'only water|too little texture'),
        (lambda: film(orbit(30)) + film(orbit(30), seed=1), r'unrelated pieces: frames \d+ to'),
        (lambda: film(orbit(5)), 'has 5 usable frames'),
    ],
)
def test_a_video_that_gives_no_map_is_refused_by_its_cause(images, cause):
    with pytest.raises(DataError, match=f'dive.mp4.*({cause})'):
        reconstruct(sequence(images()))


def test_a_long_video_is_tracked_around_its_clicks_and_all_along():
    long = sequence([None] * (1800 * HZ), clicks={1000: np.zeros((1, 2))})
    frames = frames_to_track(long, DEFAULT_SFM.tracking)
    assert len(frames) == pytest.approx(180 * HZ, abs=10)
    assert 1000 in frames
    assert np.diff(np.r_[0, frames, len(long)]).max() < 300 * HZ


def test_far_walls_are_not_foreground():
    rng = np.random.default_rng(0)
    panel = rng.uniform((-0.3, -0.3, 1), (0.3, 0.3, 1), (50, 3))
    points = np.r_[panel, 4 * panel, np.full((1, 3), np.nan)]
    near = in_foreground(points, rng.normal(0, 0.1, (9, 3)), DEFAULT_SFM.incremental.foreground)
    assert near.tolist() == [True] * 50 + [False] * 51


def test_the_report_asks_for_the_side_that_was_not_filmed():
    # y is right and z is down, so these stay left of the panel, and above it.
    centres = np.repeat([[-0.4, 0, 0], [-1, -0.6, -0.4]], 10, 0)
    poses = Pose(np.tile(np.eye(3), (20, 1, 1)), -centres)
    assert what_to_film(Viewpoints.of(poses, np.zeros(3))) == [
        'from 20 degrees or more to the right',
        'from 10 degrees or more below',
    ]


def test_many_matches_on_one_wheel_do_not_link_two_frames():
    matcher = FrameMatcher(None, np.zeros((360, 640), bool), DEFAULT_SFM)
    rng = np.random.default_rng(0)
    wheel = rng.uniform((300, 160), (350, 210), (60, 2))
    bolts = rng.uniform((100, 50), (540, 310), (20, 2))
    assert not matcher.covers(wheel, np.r_[wheel, bolts])
    assert matcher.covers(bolts[:12], np.r_[wheel, bolts])

"""label_bags takes no lens on trust, and finds a rolling shutter."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.twists import twists_of
from ros2_posenet.labelling.camera_model import (
    CENTRE,
    DELAY,
    FOCAL,
    MOUNT_POSITION,
    RADIAL,
    CameraModel,
)
from ros2_posenet.labelling.findings import Fit
from ros2_posenet.labelling.lens_check import LensCheck
from ros2_posenet.labelling.map_fit import label_slack
from ros2_posenet.mapping.build import build_map
from ros2_posenet.mapping.frames import Frames
from ros2_posenet.sensors.rig import Rig, load_rig, save_rig
from ros2_posenet.sim.dive import Dive
from ros2_posenet.sim.render import make_camera
from ros2_posenet.sim.settings import DiveSettings
from ros2_posenet.util.errors import BagError
from test.helpers import RIG, succeed
from test.test_calibration import median_error

LENS = make_camera(320)
IN_AIR = replace(LENS, fx=0.75 * LENS.fx, fy=0.75 * LENS.fy, distortion=())
ROLLING = Dive(DiveSettings(seconds=5, seed=5, width=320, readout_s=0.03))


@pytest.fixture(scope='module')
def labelled(tmp_path_factory):
    """A dive with a rolling shutter and a calibration from in air; and what label_bags printed."""
    folder = tmp_path_factory.mktemp('rolling')
    ROLLING.write(folder, ROLLING.render())
    rig = ROLLING.rig()
    camera = rig.camera.model_copy(update={'intrinsics': IN_AIR})
    save_rig(folder / 'rig.yaml', rig.model_copy(update={'camera': camera}))
    return folder, succeed('label_bags', 'bag', '--rig', 'rig.yaml', '-o', 'set.h5', cwd=folder)


def test_a_lens_from_in_air_is_replaced_and_the_true_mount_is_kept(labelled):
    folder, printed = labelled
    data, rig = LabelledSet(folder / 'set.h5'), load_rig(folder / 'set.rig.yaml')
    found = data.segments[0].camera
    assert found.focal == pytest.approx(LENS.focal, rel=0.005)
    assert found.distortion[0] == pytest.approx(LENS.distortion[0], abs=0.02)
    assert rig.camera.intrinsics == found
    assert rig.vehicle_from_camera == ROLLING.rig().vehicle_from_camera
    assert data.segments[0].lens_checked
    assert np.less(median_error(data, ROLLING.truth.poses), (1.5, 0.08)).all()
    page = (folder / 'set.report.html').read_text()
    for text in (printed, page):
        assert 'the images contradict the camera calibration' in text
    assert f'{IN_AIR.focal:.1f} px' in page
    assert f'{found.focal:.1f} px' in page


def test_a_rolling_shutter_is_found_and_bends_the_map_no_more(labelled):
    data = LabelledSet(labelled[0] / 'set.h5')
    assert data.segments[0].camera.readout_s == pytest.approx(0.03, abs=0.003)
    views = Frames.of([data]).views()
    rolling, as_if_global = (
        np.median(build_map(each, 4, 20).patch_map.noise_px)
        for each in (views, replace(views, twists=None))
    )
    assert rolling < 0.85 * as_if_global


def judge(block, change, sigma=0.0, mapped=True, lens=LENS):
    """Return the check of a fit that changes one block, in its unit, and is sure of all others."""
    model = CameraModel(Rig.model_validate(RIG), Pose.identity(), lens, lens_is_guess=False)
    x, sigmas = model.zero(), model.zero() + 1e-4
    x[block.columns] = np.divide(change, block.prior)
    sigmas[block.columns] += sigma / block.prior
    return LensCheck(model, Fit(x, np.diag(sigmas**2)), mapped, lens.pixel_grid()[::97])


@pytest.mark.parametrize(
    ('block', 'change', 'replaced'),
    [
        (FOCAL, 2, True),
        (FOCAL, 0.4, False),
        (CENTRE, (3, 0), True),
        (CENTRE, (0.4, 0), False),
        (RADIAL, (0.11, -0.03), True),
        (RADIAL, (0.005, 0), False),
    ],
)
def test_a_lens_is_replaced_only_if_that_matters(block, change, replaced):
    check = judge(block, change)
    check.require_settled('a')
    assert (check.model.camera(check.conclude()[0]) != LENS) == replaced == bool(check.notes)


def test_a_fisheye_keeps_its_model_and_its_last_coefficient():
    fisheye = Camera(800, 600, 480, 480, 410, 290, 'equidistant', (0.02, 0.01, 0.003, 0.004))
    check = judge(RADIAL, (0.1, 0), lens=fisheye)
    found = check.model.camera(check.conclude()[0])
    assert (found.model, found.distortion) == (
        'equidistant',
        pytest.approx((0.12, 0.01, 0.003, 0.004)),
    )


@pytest.mark.parametrize('weak', [{'sigma': 2}, {'mapped': False}])
def test_a_wrong_lens_that_cannot_be_estimated_is_an_error(weak):
    with pytest.raises(BagError, match=r'contradict the camera calibration.*camera\.calibration'):
        judge(FOCAL, 30, **weak).require_settled('a')


def test_a_mount_is_not_moved_where_the_lens_may_be_to_blame():
    sound = judge(FOCAL, 0)
    # At one range, 10% of focal length and 100 mm along the axis look the same.
    same = np.zeros(len(sound.fit.x))
    same[FOCAL.columns], same[MOUNT_POSITION.columns.stop - 1] = (
        10 / FOCAL.prior,
        -100 / MOUNT_POSITION.prior,
    )
    x = sound.fit.x.copy()
    x[FOCAL.columns] = 5 / FOCAL.prior
    check = replace(sound, fit=Fit(x, sound.fit.covariance + 0.2**2 * np.outer(same, same)))
    with pytest.raises(BagError, match='vehicle_from_camera is 50 mm off'):
        check.require_settled('a')


def test_a_second_fit_sharpens_the_delay_and_what_hangs_on_it():
    # Worked on paper: equal variances meet half way, and the second column follows by 0.5.
    first, second = (
        Fit(np.zeros(2), np.array([[1, 0.5], [0.5, 1]])),
        Fit(np.array([2.0, 9]), np.eye(2)),
    )
    updated = first.updated_with(second, DELAY)
    assert_allclose(updated.x, (1, 0.5))
    assert_allclose(updated.covariance, [[0.5, 0.25], [0.25, 0.875]])


def test_labels_whose_errors_last_count_for_less():
    white = np.random.default_rng(0).normal(size=(2000, 6))
    assert label_slack(white) == 1
    # Nine frames of this carry as much as one.
    assert label_slack(lfilter([1], [1, -0.8], white, 0)) == pytest.approx(3 / 1.3, rel=0.1)


def test_twists_are_rates_and_reach_across_no_gap_or_leap():
    twist, time_s = np.array([0.1, 0, -0.2, 0, 0.3, 0]), np.array([0, 0.1, 0.25, 2, 2.1, 2.2])
    poses = Pose(np.eye(3), np.array([0, 0, 1.0])).plus(np.outer([*time_s[:5], 4], twist))
    assert_allclose(twists_of(poses, time_s), [*[twist] * 5, 0 * twist], atol=1e-12)

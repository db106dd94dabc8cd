"""label_bags on an MP4 with a survey: no motion capture, and no calibration."""

import pytest

from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.labelling.label import label_recordings
from ros2_posenet.labelling.settings import LabelSettings
from ros2_posenet.sensors.rig import load_rig
from ros2_posenet.sim.pilot import write_video
from ros2_posenet.util.errors import PoseNetError
from test.filmed_planes import CAMERA, HZ, LABELS, PLACES, colour_film, surveyed_rig


@pytest.fixture(scope='module')
def videos(tmp_path_factory):
    """One dive, which the camera has split into two files."""
    folder = tmp_path_factory.mktemp('videos')
    images = colour_film()
    write_video(folder / 'first.mp4', images[:25], HZ, CAMERA, mbps=2)
    write_video(folder / 'second.mp4', images[25:], HZ, CAMERA, mbps=2)
    return [folder / 'first.mp4', folder / 'second.mp4']


def test_every_frame_is_labelled_in_the_valve_frame(videos, tmp_path):
    label_recordings(videos, surveyed_rig(), tmp_path / 'set.h5', LabelSettings())
    data = LabelledSet(tmp_path / 'set.h5')
    metres, degrees = data.camera_from_valve.distance(LABELS)
    assert metres.max() < 0.006
    assert degrees.max() < 0.5
    assert [(each.start, each.stop) for each in data.segments] == [(0, 25), (25, 40)]
    assert data.segments[1].survey.covariance[6][6] > 0
    lens = load_rig(tmp_path / 'set.rig.yaml').camera.intrinsics
    assert lens.focal == pytest.approx(CAMERA.focal, rel=0.01)
    report = (tmp_path / 'set.report.html').read_text()
    for part in ('The path and the map', 'What to film next', 'The survey', '&lt;b&gt;$0'):
        assert part in report


def test_a_survey_in_millimetres_leaves_nothing_behind(videos, tmp_path):
    with pytest.raises(PoseNetError, match='millimetres'):
        label_recordings(videos, surveyed_rig(1e3 * PLACES), tmp_path / 'set.h5', LabelSettings())
    assert not list(tmp_path.iterdir())

import struct
from contextlib import ExitStack

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ros2_posenet.data.bag_writer import BagWriter
from ros2_posenet.data.image_names import in_order
from ros2_posenet.data.labelled_set import Reason
from ros2_posenet.data.sources import input_files, open_recordings
from ros2_posenet.evaluation.scoring import read_truth
from ros2_posenet.labelling.inspection import inspect_bags
from ros2_posenet.model.valve_model import DEMO_MODEL, Model, Span
from ros2_posenet.sensors.rig import Rig, load_rig
from ros2_posenet.util.errors import BagError, ConfigError, DataError
from test.helpers import JPEG, at, label, write_bag
from test.videos import scenes, write_video

PICTURES = scenes(40)
LENS = {'width': 96, 'height': 64, 'fx': 80, 'fy': 80, 'cx': 47.5, 'cy': 31.5}
CALIBRATED = {'camera': {'intrinsics': LENS}}
SECOND = 10**9


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


def write_folder(folder, names):
    folder.mkdir()
    for name, picture in zip(names, PICTURES, strict=False):
        cv2.imwrite(str(folder / name), picture)
    return folder


@pytest.mark.parametrize(
    ('names', 'stamps_ns'),
    [
        (['a9.jpg', 'A10.JPG', 'a100.png'], None),
        (['0.25.png', '0.5.png', '10.0.png'], None),
        (['0000000001.png', '0000000002.png'], None),
        (['1700000000_1.jpg', '1700000000_2.jpg'], None),
        (
            ['1403636579763555584.png', '1403636579813555456.png'],
            [1403636579763555584, 1403636579813555456],
        ),
        (['1305031102.25.png', '1305031102.5.png'], [1305031102_250000000, 1305031102_500000000]),
        (
            ['f9_1700000000123.jpg', 'f1_1700000001000.jpg'],
            [1700000000_123000000, 1700000001 * SECOND],
        ),
        (
            ['IMG_20231114_221320.jpg', '2023-11-14T22-13-21.5.jpg'],
            [1700000000 * SECOND, 1700000001_500000000],
        ),
    ],
)
def test_names_give_the_order_and_perhaps_the_stamps(tmp_path, names, stamps_ns):
    files = [tmp_path / name for name in names]
    assert in_order(files[::-1]) == (files, stamps_ns)


def test_a_folder_of_images_with_stray_and_damaged_files(tmp_path):
    kinds = ['jpg', 'PNG', 'bmp', 'tiff', 'webp', 'ppm', 'JPEG'] * 2
    folder = write_folder(tmp_path / 'dive', [f'{n}.{kind}' for n, kind in enumerate(kinds)])
    for stray in ('._0.jpg', 'Thumbs.db', '0.txt', 'preview.mp4'):
        (folder / stray).write_text('stray')
    (folder / '7.jpg').write_bytes((folder / '7.jpg').read_bytes()[:900])
    (folder / '8.PNG').write_bytes(b'')
    data = label([folder], tmp_path, {'camera': {'intrinsics': LENS, 'frame_rate_hz': 4}})
    assert_array_equal(data.stamp_ns, np.arange(14) * SECOND // 4)
    assert np.flatnonzero(data.reason == Reason.CORRUPT_IMAGE).tolist() == [7, 8]
    for n in np.flatnonzero(data.reason == Reason.NO_MOCAP):
        assert cv2.absdiff(data.picture(n, data.segments[0].camera), PICTURES[n]).mean() < 4
    assert data.frame(0).data.tobytes() == (folder / '0.jpg').read_bytes()
    assert len(list(input_files([folder]))) == 14


def test_stills_keep_the_stamps_in_their_names(tmp_path):
    seconds = 1_700_000_000 + np.random.default_rng(0).integers(1, 9, 40).cumsum()
    folder = write_folder(tmp_path / 'dive', [f'{second}.jpg' for second in seconds])
    data = label([folder], tmp_path, CALIBRATED)
    assert_array_equal(data.capture_ns, seconds * SECOND)
    assert (data.reason == Reason.NO_MOCAP).all()


def test_exif_turns_a_picture_upright(tmp_path, stack):
    jpeg = cv2.imencode('.jpg', np.rot90(PICTURES[0]))[1].tobytes()
    exif = b'Exif\0\0MM\0*' + struct.pack('>IHHHIHHI', 8, 1, 0x112, 3, 1, 6, 0, 0)
    (tmp_path / '0.jpg').write_bytes(
        jpeg[:2] + b'\xff\xe1' + (len(exif) + 2).to_bytes(2) + exif + jpeg[2:]
    )
    (folder,) = open_recordings([tmp_path], Rig(), stack)
    assert cv2.absdiff(folder.picture(0), PICTURES[0]).mean() < 4


def test_a_folder_that_is_not_one_camera_is_refused(tmp_path):
    pairs = write_folder(tmp_path / 'pairs', [f'{side}_{n}.png' for side in 'lr' for n in (1, 2)])
    with pytest.raises(BagError, match=r'two series of images, as in l_1.png and r_1.png'):
        label([pairs], tmp_path, CALIBRATED)
    mixed = write_folder(tmp_path / 'mixed', ['1.png', '2.png'])
    cv2.imwrite(str(mixed / 'logo.png'), PICTURES[0][:9, :9])
    with pytest.raises(BagError, match=r'1.png is 96x64 and logo.png is 9x9'):
        label([mixed], tmp_path, CALIBRATED)
    with pytest.raises(BagError, match='Give the folder'):
        label([mixed / '1.png'], tmp_path, CALIBRATED)
    with pytest.raises(BagError, match='holds no bag, video or image'):
        label([tmp_path], tmp_path, CALIBRATED)
    assert not (tmp_path / 'set.h5').exists()


def test_a_folder_stands_for_its_bags_or_else_its_videos(tmp_path, stack):
    videos = [write_video(tmp_path / name, PICTURES[:2]) for name in ('a9.MP4', 'a10.mkv')]
    cv2.imwrite(str(tmp_path / 'snapshot.png'), PICTURES[0])
    assert list(input_files([tmp_path, videos[0]])) == videos
    bag = write_bag(tmp_path / 'bag')
    recordings = open_recordings([videos[1], tmp_path, videos[0]], Rig(), stack)
    assert [each.name for each in recordings] == [str(each) for each in (videos[1], bag, videos[0])]


def test_a_bag_needs_no_topic_while_it_has_one_camera(tmp_path):
    rig = {'camera': {'info_topic': '/info'}}
    assert (
        label([write_bag(tmp_path / 'one')], tmp_path, rig).segments[0].rig.camera.topic == '/image'
    )
    with BagWriter(tmp_path / 'two', 'mcap') as bag:
        for topic in ('/left', '/right'):
            bag.write(topic, at(0), bag.image(at(0), JPEG))
    with pytest.raises(BagError, match=r'camera.topic .* one of: /left, /right'):
        label([tmp_path / 'two'], tmp_path, rig)


def test_a_video_needs_a_survey_or_a_calibration_and_has_no_topics(tmp_path):
    video = write_video(tmp_path / 'a.mp4', PICTURES[:2])
    with pytest.raises(BagError, match=r'no camera calibration.*survey'):
        label([video], tmp_path, {})
    with pytest.raises(ConfigError, match='no topic /imu'):
        label([video], tmp_path, CALIBRATED | {'imu': {'topic': '/imu'}})


def test_videos_keep_their_own_times_and_are_told_apart(tmp_path):
    times_ms = np.r_[0:800:40, 800:2100:66].tolist()
    videos = [
        write_video(tmp_path / 'a.mp4', PICTURES, times_ms),
        write_video(tmp_path / 'b.mp4', PICTURES[::-1], times_ms),
    ]
    data = label(videos, tmp_path, CALIBRATED)
    assert_allclose(data.capture_ns / 1e6, times_ms * 2)
    assert (data.reason == Reason.NO_MOCAP).all()
    span = Span(first_ns=0, last_ns=360 * 10**6, first_checksum=data.frame(40).checksum())
    card = Model.load(DEMO_MODEL).card.model_copy(update={'trained_on': [span]})
    seen = card.saw(data.stamp_ns, data.frame, data.recording)
    assert np.flatnonzero(seen).tolist() == list(range(40, 50))
    with pytest.raises(DataError, match='share their stamps'):
        read_truth(tmp_path / 'truth.tum', data)


def test_the_draft_for_a_video_is_a_rig_file_with_a_survey_to_fill_in(tmp_path):
    draft = inspect_bags([write_video(tmp_path / 'a.mp4', PICTURES)])
    assert '40 frames of 96x64, 1.6 s' in draft
    (tmp_path / 'rig.yaml').write_text(draft)
    assert load_rig(tmp_path / 'rig.yaml') == Rig()
    filled = draft[draft.index('# survey:') :].replace('# ', '')
    for number, xyz in enumerate(['0, 0, 0', '0, 0.2, 0', '0, 0, 0.2']):
        filled = filled.replace('X, Y, Z', xyz, 1).replace('U, V', f'{9 * number}, 5', 2)
    (tmp_path / 'rig.yaml').write_text(filled.replace('OTHER_FRAME', '9').replace('FRAME', '0'))
    assert load_rig(tmp_path / 'rig.yaml').survey.points[1].pixels == {0: (9, 5), 9: (9, 5)}

from contextlib import closing

import av
import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ros2_posenet.data.video_file import VideoFile
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.sensors.images import shrink
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.util.errors import BagError, ConfigError, ImageError
from test.videos import scenes, shown_by_opencv, write_video

PICTURES = scenes(35)
UNEVEN_MS = np.r_[0:800:40, 800:1790:66].tolist()
JUMPS = [17, 3, 4, 4, 9, 10, -1, 0, 21, 19]


def opened(path):
    return closing(VideoFile(path, Rig()))


def difference(one, other):
    return cv2.absdiff(one, other).mean()


def turned(degrees):
    return lambda stream: stream.set_display_rotation(degrees)


def setting(**values):
    return lambda stream: [setattr(stream.codec_context, *item) for item in values.items()]


KINDS = {
    'plain.mp4': {},
    'with sound 12:30.MOV': {'sound': True},
    'uneven.mkv': {'times_ms': UNEVEN_MS},
    'uneven.mp4': {'times_ms': UNEVEN_MS},
    'late.mkv': {'times_ms': range(5000, 9000, 40)},
    'edit list.mp4': {'times_ms': range(-160, 2000, 40)},
    'fragments.mp4': {'movflags': 'frag_keyframe+empty_moov'},
    'no cues.mkv': {'live': '1'},
    'joined late.mkv': {'keep': lambda number: number > 3},
    'open gop.mp4': {'x264': 'open-gop=1:b-adapt=0'},
    'intra refresh.mkv': {'x264': 'intra-refresh=1:bframes=0'},
    **{f'turned {degrees}.mov': {'prepare': turned(degrees)} for degrees in (90, 180, -90)},
    '10 bits.mkv': {'pixels': 'yuv420p10le'},
    'jpeg.avi': {'codec': 'mjpeg', 'pixels': 'yuvj422p'},
    'png.mov': {'codec': 'png', 'pixels': 'rgb24'},
}


@pytest.mark.parametrize('name', KINDS)
def test_frame_n_is_what_opencv_shows(tmp_path, name):
    path = write_video(tmp_path / name, PICTURES, **KINDS[name])
    shown, times_ms = zip(*shown_by_opencv(path), strict=True)
    assert difference(shown[0], shown[1]) > 5
    with opened(path) as video:
        frames = [frame.decode() for frame in video.frames()]
        assert video.frame_count == len(frames) == len(shown)
        assert video.size == shown[0].shape[1::-1]
        assert max(map(difference, frames, shown, strict=True)) < 4
        assert_allclose(video.images.stamp_ns / 1e6, times_ms, atol=0.001)
        for number in np.mod(JUMPS, len(frames)):
            assert_array_equal(video.picture(number), frames[number])


@pytest.mark.parametrize(('matrix', 'code'), [('ITU601', 5), ('ITU709', 1)])
@pytest.mark.parametrize('full', [False, True])
def test_colours_come_back(tmp_path, matrix, code, full):
    colour = (40, 200, 230)
    path = write_video(
        tmp_path / 'a.mp4',
        [np.full((16, 16, 3), colour, np.uint8)],
        convert={'dst_colorspace': matrix, 'dst_color_range': 1 + full},
        prepare=setting(colorspace=code, color_range=1 + full),
    )
    with opened(path) as video:
        assert_allclose(video.picture(0).mean((0, 1)), colour, atol=2)


@pytest.mark.parametrize('degrees', [0, 90, 180])
def test_a_stored_frame_fits_the_working_camera(tmp_path, degrees):
    """2010 and 130 do not divide by 4."""
    spot = np.array([1500.3, 100.6])
    rows, columns = np.mgrid[:130, :2010]
    blob = 250 * np.exp(-((columns - spot[0]) ** 2 + (rows - spot[1]) ** 2) / 72)
    upright = cv2.cvtColor(blob.round().astype(np.uint8), cv2.COLOR_GRAY2BGR)
    filmed = np.ascontiguousarray(np.rot90(upright, -degrees // 90))
    with opened(write_video(tmp_path / 'a.mp4', [filmed], prepare=turned(degrees))) as video:
        (frame,) = video.frames()
        stored = video.for_set(frame)
    camera = Camera(2010, 130, 1000, 1000, *spot)
    small = camera.resized(*stored.size)
    assert small == camera.working()
    assert difference(stored.decode(), shrink(upright, 4)) < 0.5
    moments = cv2.moments(stored.decode(grey=True).clip(20) - 20)
    centre = np.array([moments['m10'], moments['m01']]) / moments['m00']
    assert_allclose(centre, (small.cx, small.cy), atol=0.06)  # Half a filmed pixel is 0.125.


@pytest.mark.parametrize(('order', 'first_row'), [('tff', 0), ('bff', 1)])
def test_interlaced_video_shows_its_first_field(tmp_path, order, first_row):
    grey = [cv2.cvtColor(each[..., 1].copy(), cv2.COLOR_GRAY2BGR) for each in PICTURES]
    combed = grey[5].copy()
    combed[first_row::2] = grey[0][first_row::2]
    path = write_video(tmp_path / 'a.mkv', [combed] * 3, x264=f'{order}=1')
    with opened(path) as video:
        assert difference(video.picture(1), grey[0]) < 2 < difference(combed, grey[0]) / 4


def test_wide_pixels_are_kept_and_told(tmp_path):
    with opened(write_video(tmp_path / 'a.mp4', PICTURES[:2], x264='sar=4/3')) as video:
        assert (video.size, video.pixel_aspect) == ((96, 64), pytest.approx(4 / 3))


@pytest.mark.parametrize('name', ['a.mkv', 'a.mp4'])
def test_a_video_that_breaks_off_is_read_that_far(tmp_path, name):
    options = {'movflags': 'faststart'} if name == 'a.mp4' else {}
    path = write_video(tmp_path / name, PICTURES, range(0, 7000, 200), x264='bframes=0', **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with opened(path) as video:
        frames = [frame.decode() for frame in video.frames()]
    assert 10 < len(frames) == len(shown_by_opencv(path)) < 30
    assert max(map(difference, frames, PICTURES, strict=False)) < 4


def spoil(path, packet_number, start, count):
    with av.open(str(path)) as file:
        position = [packet.pos for packet in file.demux()][packet_number]
    with path.open('r+b') as file:
        file.seek(position + start)
        file.write(b'\xff' * count)


@pytest.mark.parametrize(('start', 'lost'), [(0, 1), (12, 0)], ids=['header', 'picture'])
def test_damage_lasts_to_the_next_keyframe(tmp_path, start, lost):
    path = write_video(tmp_path / 'a.mp4', PICTURES, x264='bframes=0')
    spoil(path, 10 + 3 * lost, start, 20)
    with opened(path) as video:
        assert video.frame_count == len(PICTURES) - lost
        assert difference(video.picture(25), PICTURES[25 + lost]) < 4
        with pytest.raises(ImageError, match='damaged'):
            video.picture(15)
        empty = [number for number, frame in enumerate(video.frames()) if not frame.data.size]
    assert empty == list(range(10 + 3 * lost, 20 - lost))


def test_what_cannot_be_read_is_named(tmp_path):
    path = write_video(tmp_path / 'a.mp4', PICTURES)
    with opened(path) as video, pytest.raises(ConfigError, match='one of 0 to 34'):
        video.picture(35)
    for content in (path.read_bytes()[:2000], b'', b'ffconcat version 1.0\nfile a.mp4\n'):
        (tmp_path / 'b.mp4').write_bytes(content)
        with pytest.raises(BagError, match=r'Cannot read .*b.mp4 as a video.*cut short'):
            opened(tmp_path / 'b.mp4')
    with pytest.raises(BagError, match='holds no video'):
        opened(write_video(tmp_path / 'c.mp4', PICTURES, keep=lambda _: False, sound=True))
    with pytest.raises(BagError, match='another container'):
        opened(write_video(tmp_path / 'd.avi', PICTURES))


@pytest.mark.parametrize(
    ('name', 'count'), [('reef/reef_clip.mp4', 211), ('breaker/breaker.MOV', 111)]
)
def test_real_videos(real, name, count):
    with opened(real / name) as video, av.open(str(real / name)) as file:
        assert (video.frame_count, video.size) == (count, (1920, 1080))
        first = next(file.decode(video=0)).to_ndarray(format='bgr24')
        assert difference(video.picture(0), first) < 2

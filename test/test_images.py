import json
import subprocess
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from ros2_posenet.sensors.images import RAW_ENCODINGS, Frame, Layout, shrink
from ros2_posenet.sensors.video import Unpacker
from ros2_posenet.util.errors import ImageError

BGR = np.random.default_rng(0).integers(0, 256, (8, 12, 3), np.uint8)
ORANGE = (20, 120, 240)
Y, U, V = 140, 64, 188  # That orange in video-range BT.601.


def raw(encoding, rows, padding=0, height=8, big_endian=False):
    rows = np.ascontiguousarray(rows).reshape(len(rows), -1).view(np.uint8)
    padded = np.pad(rows, ((0, 0), (0, padding)), constant_values=77)
    return Frame(padded.ravel(), Layout(encoding, False, 12, height, padded.shape[1], big_endian))


def compressed(name, image, kind='.png'):
    return Frame(cv2.imencode(kind, image)[1].ravel(), Layout(name))


ROUTES = {
    'bgr8': raw('bgr8', BGR),
    'padded rgb8': raw('rgb8', BGR[..., ::-1], padding=5),
    '8UC3': raw('8UC3', BGR),
    'bgra8': raw('bgra8', np.dstack([BGR, BGR[..., 0]])),
    'rgba8': raw('rgba8', np.dstack([BGR[..., ::-1], BGR[..., 0]]), padding=4),
    'rgb16': raw('rgb16', (BGR[..., ::-1] * np.uint16(257)).astype('<u2'), padding=3),
    'big-endian bgr16': raw('bgr16', (BGR * np.uint16(257) | 1).astype('>u2'), big_endian=True),
    'png': compressed('png', BGR),
    'no format': compressed('', BGR),
    'rgb8 as bgr8': compressed('rgb8; png compressed bgr8', BGR),
    'rgb8 as rgb8': compressed('rgb8; png compressed rgb8', BGR[..., ::-1]),
}


@pytest.mark.parametrize('route', ROUTES)
def test_one_picture_gives_the_same_pixels_by_each_route(route):
    assert_array_equal(ROUTES[route].decode(), BGR)
    assert_array_equal(ROUTES[route].decode(2), ROUTES['bgr8'].decode(2))


def mosaic(pattern):
    return np.tile(np.uint8([ORANGE['bgr'.index(c)] for c in pattern]).reshape(2, 2), (4, 6))


def planar(chroma, rows):
    return np.vstack([np.full((8, 12), Y), np.tile(chroma, (rows, 6))]).astype(np.uint8)


@pytest.mark.parametrize(
    'frame',
    [
        *(raw(f'bayer_{p}8', mosaic(p), padding=2) for p in ('rggb', 'bggr', 'gbrg', 'grbg')),
        compressed('bayer_rggb8; png compressed ', mosaic('rggb')),
        raw('yuv422', np.tile(np.uint8([U, Y, V, Y]), (8, 6)), padding=8),
        raw('yuv422_yuy2', np.tile(np.uint8([Y, U, Y, V]), (8, 6))),
        raw('nv12', planar([U, V], 4)),
        raw('nv21', planar([V, U], 4), padding=4),
        raw('nv24', planar([U, V], 16)),
        compressed('rgb8; jpeg compressed bgr8', np.full((8, 12, 3), ORANGE, np.uint8), '.jpg'),
    ],
    ids=lambda frame: frame.layout.encoding,
)
def test_an_orange_valve_stays_orange(frame):
    assert frame.decode().shape == (8, 12, 3)
    assert np.abs(frame.decode().astype(int) - ORANGE).max() <= 6


_CV_BRIDGE = """
import json, sys
from cv_bridge import CvBridge
from sensor_msgs.msg import Image
images = [Image(width=12, height=8, step=len(d) // 8, encoding=e, data=bytes(d))
          for e, d in json.load(sys.stdin)]
print(json.dumps([CvBridge().imgmsg_to_cv2(image, 'bgr8').tolist() for image in images]))
"""


def test_the_decoder_matches_cv_bridge():
    """cv_bridge needs NumPy 1, so it runs under the system's Python."""
    python = ['/usr/bin/python3', '-c']
    if subprocess.run([*python, 'import cv_bridge, sensor_msgs'], capture_output=True).returncode:
        pytest.skip("cv_bridge is not installed for the system's Python")
    names = ['mono8', 'mono16', 'rgb8', 'bgr8', 'rgba8', 'bgra8', 'rgb16', 'yuv422']
    names += [f'bayer_{pattern}8' for pattern in ('rggb', 'bggr', 'gbrg', 'grbg')]
    rng = np.random.default_rng(1)
    widths = {name: 12 * RAW_ENCODINGS[name][0] * RAW_ENCODINGS[name][1] for name in names}
    frames = [raw(name, rng.integers(0, 256, (8, widths[name]), np.uint8)) for name in names]
    given = json.dumps([(frame.layout.encoding, frame.data.tolist()) for frame in frames])
    output = subprocess.check_output([*python, _CV_BRIDGE], input=given, text=True)
    for frame, reference in zip(frames, json.loads(output), strict=True):
        assert_array_equal(frame.decode(), reference, frame.layout.encoding)


@given(st.sampled_from([*RAW_ENCODINGS, '32FC1', 'jpeg']), st.data())
def test_any_message_gives_a_picture_or_an_image_error(encoding, data):
    width, height, step = (data.draw(st.integers(0, most)) for most in (5, 5, 48))
    content = np.zeros(data.draw(st.integers(0, 400)), np.uint8)
    try:
        image = Frame(content, Layout(encoding, encoding == 'jpeg', width, height, step)).decode()
    except ImageError:
        return
    assert (image.shape, image.dtype) == ((height, width, 3), np.uint8)


def test_a_jpeg_that_is_cut_short_is_corrupt(jpegs):
    with pytest.raises(ImageError, match='not a whole JPEG'):
        Frame(jpegs[0][: len(jpegs[0]) // 2], Layout('jpeg')).check()


def test_a_jpeg_with_a_hole_is_corrupt_and_one_with_padding_is_not(jpegs):
    whole = jpegs[0]
    with pytest.raises(ImageError, match='not a whole JPEG'):
        Frame(np.delete(whole, slice(9000, 10_400)), Layout('jpeg')).decode()
    padded = np.r_[whole[:-2], np.uint8([0] * 9), whole[-2:], np.uint8([0] * 50)]
    assert_array_equal(
        Frame(padded, Layout('jpeg')).decode(), cv2.imdecode(whole, cv2.IMREAD_COLOR)
    )


def with_odd_scan(data):
    at = data.index(b'\xff\xda') + 11
    return data[:at] + bytes(3) + data[at + 3 :]


ODDITIES = {
    'an unknown JFIF version': lambda b: b[:11] + b'\2' + b[12:],
    'bytes between segments': lambda b: b[:20] + b'\0\1\2' + b[20:],
    'a bad colour profile': lambda b: b[:20] + b'\xff\xe2\0\x12ICC_PROFILE\0\5\1ab' + b[20:],
    'an unknown transform': lambda b: b[:2] + b'\xff\xee\0\x0eAdobe\0d\0\0\0\0\7' + b[20:],
    'odd scan parameters': with_odd_scan,
    'no end marker': lambda b: b[:-2],
    'zeros for an end marker': lambda b: b[:-2] + bytes(5000),
    'much padding': lambda b: b[:-2] + b'\x55' * 500 + b[-2:],
}


@pytest.mark.parametrize('oddity', ODDITIES.values(), ids=ODDITIES)
def test_an_oddity_changes_no_pixel_and_hides_no_damage(jpegs, oddity):
    def decode(data):
        return Frame(np.frombuffer(oddity(data), np.uint8), Layout('jpeg')).decode()

    whole = jpegs[0].tobytes()
    assert_array_equal(decode(whole), cv2.imdecode(jpegs[0], cv2.IMREAD_COLOR))
    for damaged in (whole[:9000] + whole[10_400:], whole[:-300] + whole[-2:]):
        with pytest.raises(ImageError, match='not a whole JPEG'):
            decode(damaged)


@pytest.mark.parametrize('suffix', ['.jpg', '.png'])
@pytest.mark.parametrize('encoding', ['yuv422', 'rgb8', 'mjpeg'])
def test_a_file_inside_a_raw_image_is_decoded_as_what_it_is(suffix, encoding):
    def decode(data):
        shape = {'width': 64, 'height': 48, 'step': 192, 'is_bigendian': 0}
        msg = SimpleNamespace(encoding=encoding, data=data.ljust(48 * 192, b'\0'), **shape)
        return Frame.from_message(msg).decode()

    file = cv2.imencode(suffix, np.full((48, 64, 3), (10, 120, 240), np.uint8))[1]
    assert_array_equal(decode(file.tobytes()), cv2.imdecode(file, cv2.IMREAD_COLOR))
    if encoding == 'rgb8':  # Pixels that only begin like a file are still pixels.
        assert decode(file[:4].tobytes())[0, 0].tolist() == file[2::-1].tolist()


@pytest.mark.parametrize('reduce', [2, 4, 8])
def test_a_reduced_jpeg_lines_up_with_the_reduced_camera(jpegs, reduce):
    image = Frame(jpegs[0], Layout('jpeg')).decode()[:355, :637]
    small, reference = compressed('jpeg', image, '.jpg').decode(reduce), shrink(image, reduce)
    assert small.shape == reference.shape
    assert np.abs(small.astype(int) - reference).mean() < 2


def h264_packets(images, parameters='keyint=5', codec='x264'):
    encoder = av.CodecContext.create(f'lib{codec}', 'w')
    encoder.height, encoder.width = images[0].shape[:2]
    encoder.pix_fmt, encoder.framerate = 'yuv420p', 15
    encoder.options = {
        'tune': 'zerolatency',
        f'{codec}-params': f'{parameters}:scenecut=0:repeat-headers=1',
    }
    frames = [av.VideoFrame.from_ndarray(image, 'bgr24') for image in images]
    return [bytes(packet) for frame in frames for packet in encoder.encode(frame)]


def test_video_is_trusted_only_from_a_keyframe_on():
    images = [np.full((48, 64, 3), (20, 15 * n, 240), np.uint8) for n in range(12)]
    packets = list(enumerate(h264_packets(images)))[2:]
    unpacker, frames = Unpacker(), []
    for n, packet in packets:
        frames += unpacker.add(SimpleNamespace(format='h264', data=packet), n)
    frames += unpacker.flush()
    assert [n for n, _ in frames] == list(range(2, 12))
    assert [n for n, frame in frames if not frame.data.size] == [2, 3, 4]
    for n, frame in frames[3:]:
        assert np.abs(frame.decode().astype(int) - images[n]).max() <= 6


def test_a_lost_packet_spoils_video_until_the_next_keyframe(dive_set):
    packets = h264_packets([dive_set.frame(n).decode() for n in range(12)])
    unpacker, frames = Unpacker(), []
    for n in (0, 1, 3, 4, 5, 6, 7, 9, 10, 11):
        frames += unpacker.add(SimpleNamespace(format='h264', data=packets[n]), n)
    assert [n for n, frame in frames + unpacker.flush() if frame.data.size] == [
        0,
        1,
        5,
        6,
        7,
        10,
        11,
    ]


@pytest.mark.parametrize(
    ('codec', 'parameters'),
    [
        ('x264', 'keyint=8:intra-refresh=1'),
        ('x264', 'keyint=8'),
        ('x265', 'keyint=8:log-level=none'),
    ],
)
def test_video_that_is_joined_late_and_damaged_gives_only_true_pictures(jpegs, codec, parameters):
    def decode(packets):
        unpacker, frames = Unpacker(), []
        for n, packet in packets.items():
            frames += unpacker.add(SimpleNamespace(format=f'h{codec[1:]}', data=packet), n)
        frames += unpacker.flush()
        assert [n for n, _ in frames] == list(packets)
        return {n: frame.decode() for n, frame in frames if frame.data.size}

    images = [Frame(jpeg, Layout('jpeg')).decode(4) for jpeg in jpegs[:64]]
    packets = dict(enumerate(h264_packets(images, parameters, codec)))
    true = decode(packets)
    assert len(true) == 64
    for lost in range(4, 40):
        shown = decode({n: packet for n, packet in packets.items() if n > 2 and n != lost})
        assert set(range(lost + 24, 64)) <= set(shown)
        for n, picture in shown.items():
            assert_array_equal(picture, true[n], f'frame {n}, after {lost} was lost')

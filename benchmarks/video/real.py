"""The real recordings as a pilot would have them. docs/benchmarks.md says where they are from."""

import json
import shutil
from collections.abc import Callable
from itertools import product
from pathlib import Path

import av
import cv2
import numpy as np

from benchmarks import real_data
from benchmarks.cache import cached, source
from benchmarks.common import WORK
from benchmarks.video import surveys
from benchmarks.video.footage import IMAGES, Footage
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import FORWARD_FROM_OPTICAL, Pose
from ros2_posenet.sensors.survey import Survey
from ros2_posenet.sim.clicks import survey_point
from ros2_posenet.sim.pilot import VIDEO_FILE
from ros2_posenet.util.arrays import Array

REST = 'rest'  # A folder inside, with the frames that only the trained model sees.
BOARD_CORNERS = np.array([(0, y, z) for y, z in product((-0.16, 0.16), (-0.1, 0.1))])
_BOARD_CENTRE = (0.16, 0.1, 0)
_TEMPLE_CENTRE = (-0.0034, 0.0818, -0.0054)
# Within the temple's bounding box. They need not lie on its surface to be projected.
_TEMPLE_POINTS = np.array([(1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1)]) * (0.025, 0.035, 0.06)
_VIDEO_HZ = 30
_STILLS_HZ = 1
_REEF_MAPPED_SHARE = 2 / 3
_MARGIN_PX = 20
_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 98)


def _valve_frame(origin: tuple[float, float, float]) -> Pose:
    """Return world_from_valve, in a world whose axes are roughly those of a camera in front."""
    return Pose(FORWARD_FROM_OPTICAL.rotation.T, np.array(origin, float))


def _stills(folder: Path, images: Path, survey: Survey | None, hertz: float) -> Footage:
    folder.mkdir(parents=True)
    (folder / IMAGES).symlink_to(images.resolve())
    footage = Footage(folder)
    footage.write_rig(survey, hertz)
    return footage


def _with_poses(
    folder: Path, images: Path, hertz: float, camera: Camera, truth: Pose, points: Array
) -> None:
    """The given poses only make the clicks, with the simulator's noise, and score the result."""
    rng = np.random.default_rng(0)
    clicked = []
    for number, point in enumerate(points, 1):
        pixels = camera.project(truth.apply(point))
        pixels[~camera.contains(pixels, _MARGIN_PX)] = np.nan
        clicked.append(survey_point(f'point {number}', point, pixels, truth.inverse().xyz, rng))
    footage = _stills(folder, images, Survey(points=tuple(clicked)), hertz)
    footage.write_calibration(camera)
    footage.write_truth(truth)


def _board(data: Path, folder: Path) -> None:
    given = real_data.board(data.parent)
    truth = given.camera_from_world @ _valve_frame(_BOARD_CENTRE)
    _with_poses(folder, data / 'images', _VIDEO_HZ, given.camera, truth, BOARD_CORNERS)


def _temple(data: Path, folder: Path) -> None:
    table = np.loadtxt(data / 'temple_par.txt', skiprows=1, usecols=range(1, 22))
    camera = Camera.from_matrix(640, 480, table[0, :9], '', ())
    camera_from_object = Pose(table[:, 9:18].reshape(-1, 3, 3), table[:, 18:])
    truth = camera_from_object @ _valve_frame(_TEMPLE_CENTRE)
    _with_poses(folder, data, _STILLS_HZ, camera, truth, _TEMPLE_POINTS)


def _copy_start(video: Path, path: Path, frames: int) -> None:
    """Copy packets, without encoding, until at least that many frames are whole and in a row."""
    with av.open(video) as file, av.open(path, 'w') as copy:
        stream = copy.add_stream_from_template(file.streams.video[0])
        packets = [packet for packet in file.demux(video=0) if packet.size]
        shown_as = np.argsort(np.argsort([packet.pts or 0 for packet in packets]))
        count = next(n for n in range(frames, len(packets)) if shown_as[:n].max() == n - 1)
        for packet in packets[:count]:
            packet.stream = stream
            copy.mux(packet)


def _reef(data: Path, folder: Path) -> None:
    """Its truth is COLMAP's estimate, for every second frame."""
    whole = Footage(folder / 'whole')
    whole.folder.mkdir(parents=True)
    whole.media.symlink_to((data / 'reef_clip.mp4').resolve())
    truth = whole.read_poses(data / 'colmap.tum').inverse() @ _valve_frame(surveys.REEF_ORIGIN)
    lens = json.loads((data / 'gopro_hero_10.json').read_text())['distorted']['params']
    centre = lens['cx'] - 0.5, lens['cy'] - 0.5  # COLMAP counts from a pixel's corner.
    distortion = lens['k1'], lens['k2'], 0, 0, 0
    camera = Camera(1920, 1080, lens['fx'], lens['fy'], *centre, distortion=distortion)

    mapped = Footage(folder)
    _copy_start(whole.media, mapped.media, round(_REEF_MAPPED_SHARE * len(whole)))
    mapped.write_rig(surveys.REEF)
    mapped.write_calibration(camera)
    mapped.write_truth(truth[: len(mapped)])

    rest = Footage(folder / REST)
    (rest.folder / IMAGES).mkdir(parents=True)
    for number, picture in enumerate(whole.pictures(np.arange(len(mapped), len(whole)))):
        cv2.imwrite(rest.media / f'frame_{number:03d}.jpg', picture, _JPEG)
    rest.write_rig(None, _VIDEO_HZ)
    rest.write_truth(truth[len(mapped) :])
    shutil.rmtree(whole.folder)


def _tripod(data: Path, folder: Path) -> None:
    """The calibration is only the focal length that came with the data."""
    left = _stills(folder, data / 'left', surveys.TRIPOD, _STILLS_HZ)
    left.write_calibration(Camera(1360, 1024, 2220, 2220, 679.5, 511.5))
    _stills(folder / REST, data / 'right', None, _STILLS_HZ)


def _breaker(data: Path, folder: Path) -> None:
    folder.mkdir(parents=True)
    (folder / VIDEO_FILE).symlink_to((data / 'breaker.MOV').resolve())
    Footage(folder).write_rig(surveys.BREAKER)


WRITERS: dict[str, Callable[[Path, Path], None]] = {
    'board': _board,
    'temple': _temple,
    'reef': _reef,
    'tripod': _tripod,
    'breaker': _breaker,
}


def real_footage(name: str, real: Path) -> Footage:
    data = real.resolve() / name
    makers = source(
        *(f'benchmarks/video/{module}.py' for module in ('real', 'surveys', 'footage')),
        'benchmarks/real_data.py',
        'ros2_posenet/sim/clicks.py',
    )
    files = [*makers, *sorted(path for path in data.rglob('*') if path.is_file())]
    path = WORK / 'video' / 'footage' / name
    return Footage(cached(path, data, files, lambda folder: WRITERS[name](data, folder)))

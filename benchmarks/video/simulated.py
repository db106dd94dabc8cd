"""The simulated videos. Whoever tunes on one of them gives it a new seed."""

import multiprocessing
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from benchmarks.cache import cached, source
from benchmarks.common import WORK
from benchmarks.dives import RENDERER, write_dive
from benchmarks.video.footage import Footage
from ros2_posenet.sensors.rig import load_rig
from ros2_posenet.sensors.survey import Survey
from ros2_posenet.sim.pilot import write_video
from ros2_posenet.sim.render import make_camera
from ros2_posenet.sim.settings import DiveSettings
from ros2_posenet.util.arrays import Array

_GLOSSY: dict[str, object] = {
    'scene': {'mount': 'plate', 'paint': 'glossy'},
    'water': {'daylight': 0.05},
    'readout_s': 0.02,
    'overlay': True,
}
_SILTY = {'murk': 2, 'daylight': 0.4, 'silt_per_minute': 4}
DIVES: dict[str, dict[str, object]] = {
    'stained': {'seconds': 120, 'seed': 700},
    'stained-other': {'seconds': 30, 'seed': 701},
    'glossy': {'seconds': 120, 'seed': 702, **_GLOSSY},
    'glossy-other': {'seconds': 30, 'seed': 703, **_GLOSSY},
    'silt': {'seconds': 60, 'seed': 704, 'water': _SILTY, 'look_away_s': 4},
    'clip': {'seconds': 30, 'seed': 705, 'width': 960},
}
_WITH_IMU = ('silt',)  # The targets are for a video alone, and COLMAP can use no IMU.
_FOLDER = WORK / 'video' / 'footage'
_LONG_WIDTH = 1920
_LONG_HZ = 30


def _survey(footage: Footage) -> Survey:
    survey = load_rig(footage.rig()).survey
    assert survey
    return survey


def _makers() -> list[Path]:
    return source(*RENDERER, 'benchmarks/video/simulated.py', 'benchmarks/video/footage.py')


def simulated_footage(name: str) -> Footage:
    settings = DiveSettings.model_validate(DIVES[name] | {'video': True})

    def make(folder: Path) -> None:
        write_dive(folder, settings)
        footage = Footage(folder)
        if name not in _WITH_IMU:
            footage.write_rig(_survey(footage))
        footage.write_calibration(make_camera(settings.image_width))

    return Footage(cached(_FOLDER / name, settings, _makers(), make))


def _repeat(lap: Path, path: Path, frames: int) -> None:
    """Write a video's packets again and again. It must have no B-frames."""
    with av.open(lap) as file, av.open(path, 'w') as copy:
        stream = copy.add_stream_from_template(file.streams.video[0])
        packets = [packet for packet in file.demux(video=0) if packet.size]
        for number in range(frames):
            original = packets[number % len(packets)]
            packet = av.Packet(bytes(original))
            packet.is_keyframe = original.is_keyframe
            packet.time_base = Fraction(1, _LONG_HZ)
            packet.pts = packet.dts = number
            packet.duration = 1
            packet.stream = stream
            copy.mux(packet)


def write_long(clip: Footage, folder: Path, minutes: float) -> None:
    """Enlarge a clip to 1080p, and play it forth and back at 30 Hz for that long."""
    assert clip.camera
    assert clip.truth is not None
    camera = make_camera(_LONG_WIDTH)
    factor = camera.width / clip.camera.width
    pictures = list(clip.pictures(np.arange(len(clip))))
    lap = np.r_[0 : len(clip) - 1, len(clip) - 1 : 0 : -1]
    frames = round(60 * minutes * _LONG_HZ)

    def enlarged(frame: int) -> Array:
        return cv2.resize(pictures[frame], None, fx=factor, fy=factor)

    folder.mkdir()
    footage = Footage(folder)
    write_video(folder / 'lap.mp4', map(enlarged, lap.tolist()), _LONG_HZ, camera)
    _repeat(folder / 'lap.mp4', footage.media, frames)
    (folder / 'lap.mp4').unlink()
    survey = _survey(clip).model_dump()
    for point in survey['points']:
        pixels = point['pixels'].items()
        point['pixels'] = {n: [(each + 0.5) * factor - 0.5 for each in uv] for n, uv in pixels}
    footage.write_rig(Survey.model_validate(survey))
    footage.write_calibration(camera)
    footage.write_truth(clip.truth[np.resize(lap, frames)])


def long_footage(minutes: float) -> Footage:
    clip = simulated_footage('clip')

    def make(folder: Path) -> None:
        # Apart, because a child's peak memory starts at its parent's.
        with multiprocessing.get_context('spawn').Pool(1) as pool:
            pool.apply(write_long, (clip, folder, minutes))

    return Footage(cached(_FOLDER / 'long', (clip.folder, minutes), _makers(), make))

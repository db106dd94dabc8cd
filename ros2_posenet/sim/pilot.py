"""A dive as a pilot brings it home: a video, a telemetry log, and a few measured points."""

from collections.abc import Iterable
from pathlib import Path

import av
import numpy as np

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.sim.clicks import survey_bolts
from ros2_posenet.sim.render import make_camera
from ros2_posenet.sim.settings import DiveSettings
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.yaml_files import write_yaml

VIDEO_FILE = 'dive.mp4'
LOG_FILE = 'dive.tlog'
CALIBRATION_FILE = 'ost.yaml'
FILES = (VIDEO_FILE, LOG_FILE, CALIBRATION_FILE)
_BITS_PER_PIXEL = 0.2
_KEYFRAME_S = 2


def write_video(
    path: Path, images: Iterable[Array], hertz: int, camera: Camera, mbps: float | None = None
) -> None:
    """Encode BGR images as a camera does: H.264 at a steady rate, with no look ahead."""
    bits = round(1e6 * mbps if mbps else _BITS_PER_PIXEL * camera.width * camera.height * hertz)
    options = {
        'preset': 'veryfast',
        'tune': 'zerolatency',
        'g': str(_KEYFRAME_S * hertz),
        **dict.fromkeys(('b', 'maxrate', 'bufsize'), str(bits)),
    }
    with av.open(path, 'w') as file:
        stream = file.add_stream('libx264', hertz, options)
        stream.codec_context.width = camera.width
        stream.codec_context.height = camera.height
        stream.codec_context.pix_fmt = 'yuv420p'
        stream.codec_context.thread_count = 1  # The same file on any machine.
        for image in images:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(image, 'bgr24')))
        file.mux(stream.encode())


def write_calibration(path: Path, camera: Camera) -> None:
    """Write a lens as camera_calibration does, which knows nothing of a rolling shutter."""

    def matrix(values: Array) -> dict[str, object]:
        rows, columns = np.atleast_2d(values).shape
        return {'rows': rows, 'cols': columns, 'data': values.ravel().tolist()}

    content = {
        'image_width': camera.width,
        'image_height': camera.height,
        'camera_name': 'camera',
        'camera_matrix': matrix(camera.matrix),
        'distortion_model': camera.model,
        'distortion_coefficients': matrix(np.array(camera.distortion or (0.0,) * 5)),
    }
    write_yaml(path, content)


def write_notes(folder: Path, settings: DiveSettings, frame_s: Array) -> None:
    """Write the rig file, and the true calibration, which it does not name."""
    survey = survey_bolts(settings, frame_s).model_dump(exclude_defaults=True)
    write_yaml(folder / 'rig.yaml', {'imu': {'file': LOG_FILE}, 'survey': survey})
    write_calibration(folder / CALIBRATION_FILE, make_camera(settings.image_width))

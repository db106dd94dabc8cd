"""The Python interface: load a model, add images and IMU samples, get poses. See docs/python.md."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.estimation.findings import findings, save_calibration
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.limits import Limits
from ros2_posenet.localization.results import Fix, TrackingState
from ros2_posenet.model.runtime import Device
from ros2_posenet.model.valve_model import DEMO_MODEL, Model
from ros2_posenet.sensors.images import Frame, Layout
from ros2_posenet.sensors.rig import load_rig
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.errors import ConfigError, PoseNetError
from ros2_posenet.util.settings import validate

__all__ = ['DEMO_MODEL', 'Camera', 'Pose', 'PoseNetError', 'Result', 'ValveLocator']
_CHANNELS = {'bgr8': 3, 'rgb8': 3, 'bgra8': 4, 'rgba8': 4, 'mono8': 1}


@dataclass(frozen=True, eq=False)
class Result:
    """What one image gave. The pose and its covariance are None while the state is 'lost'."""

    capture_ns: int
    state: TrackingState
    reason: str
    camera_from_valve: Pose | None
    covariance: Array | None


class ValveLocator:
    """The node's estimator, without ROS. Feed it in order of arrival, from one thread."""

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        rig: str | os.PathLike[str] | None = None,
        camera: Camera | None = None,
        device: Device = 'auto',
        **limits: float,
    ) -> None:
        """The mounts and delays come from `rig`, else from the model; so does `camera`.

        The limits are the node's: max_error_m, max_error_deg, max_coast_s and coast_slack.
        """
        if device not in get_args(Device):
            raise ConfigError(f'The device {device!r} is unknown. Use one of {get_args(Device)}.')
        chosen = validate(Limits, limits, 'The arguments of ValveLocator')
        self._rig_file = Path(rig).expanduser() if rig else None
        given = load_rig(self._rig_file) if self._rig_file else None
        loaded = Model.load(Path(model).expanduser())
        self._estimator = Estimator(loaded, given, device, limits=chosen)
        self._camera = camera

    @property
    def vision_only(self) -> str:
        """Why the IMU was not used for the last image; empty if it was."""
        return self._estimator.vision_only

    @property
    def calibration(self) -> dict[str, str]:
        """What the images have shown of the lens, readout, delay, mount and units, in words."""
        return {name: str(each) for name, each in findings(self._estimator).items()}

    def save_rig(self, path: str | os.PathLike[str]) -> None:
        """Write a rig file with what has been corrected so far."""
        save_calibration(self._estimator, Path(path).expanduser(), [self._rig_file])

    def add_imu(self, stamp_ns: int, gyro: ArrayLike, accel: ArrayLike) -> None:
        """Take rad/s and m/s^2 in the IMU's frame. A sample with NaN is passed over."""
        if (np.shape(gyro), np.shape(accel)) != ((3,), (3,)):
            raise ConfigError('gyro and accel are not three numbers each. Give x, y and z.')
        self._estimator.add_imu(_checked(stamp_ns), np.concatenate([gyro, accel], dtype=float))

    def add_image(self, stamp_ns: int, image: Array | bytes, encoding: str = 'bgr8') -> Result:
        """Take the bytes of a JPEG or PNG file, or an array of pixels in `encoding`."""
        frame = _frame(image, encoding)
        estimate = self._estimator.add_image(_checked(stamp_ns), frame, self._camera)
        told = estimate.capture_ns, estimate.state, estimate.reason
        if not isinstance(fix := estimate.fused, Fix):
            return Result(*told, None, None)
        pose = fix.camera_from_valve  # Copied, since the estimator goes on from it.
        return Result(*told, Pose(pose.rotation.copy(), pose.xyz.copy()), fix.covariance.copy())

    def reset(self) -> None:
        """Forget all motion and all that was calibrated, as between two dives."""
        self._estimator.reset()


def _checked(stamp_ns: object) -> int:
    if not isinstance(stamp_ns, int | np.integer):
        raise ConfigError(f'The stamp {stamp_ns!r} is not an integer. Give whole nanoseconds.')
    return int(stamp_ns)


def _frame(image: object, encoding: str) -> Frame:
    """Copy the image: the estimator keeps it, and a capture loop may fill its buffer anew."""
    if isinstance(image, bytes | bytearray):
        return Frame(np.frombuffer(bytes(image), np.uint8), Layout('jpeg'))
    if not (isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.ndim in (2, 3)):
        raise ConfigError(
            'The image is neither bytes nor a uint8 array of rows. Give the content of a JPEG or '
            'PNG file, or what cv2.imread returns for it.'
        )
    height, width, channels = np.atleast_3d(image).shape
    encoding = 'mono8' if channels == 1 else encoding
    if _CHANNELS.get(encoding) != channels:
        raise ConfigError(
            f'An image of shape {image.shape} cannot be {encoding!r}. Give height, width and '
            f'channels, in one of these encodings: {", ".join(_CHANNELS)}.'
        )
    return Frame(image.flatten(), Layout(encoding, False, width, height, channels * width))

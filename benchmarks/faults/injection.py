"""What goes wrong on a vehicle, done to the inputs of a sound dive."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose, exp_rotation
from ros2_posenet.sensors.imu import GRAVITY_M_S2
from ros2_posenet.util.arrays import Array, unit

Rng = np.random.Generator


@dataclass(eq=False)
class Inputs:
    """Times are true seconds from the first frame. Each fault changes these in place."""

    frame_s: Array
    jpegs: list[Array]
    cameras: list[Camera]  # What CameraInfo says.
    delay_s: Array  # Of each frame's stamp.
    imu_s: Array
    samples: Array
    measure: Callable[[Pose], Array]  # The samples of an IMU that is moved in the camera's frame.
    pictures: list[Callable[[int, Array], Array]] = field(default_factory=list)
    edited: set[int] = field(default_factory=set)  # The frames that `pictures` apply to.

    def frames_from(self, start_s: float, end_s: float = np.inf) -> list[int]:
        return np.flatnonzero((self.frame_s >= start_s) & (self.frame_s < end_s)).tolist()

    def edit(self, frames: list[int], change: Callable[[int, Array], Array]) -> None:
        chosen = set(frames)
        self.pictures.append(lambda n, image: change(n, image) if n in chosen else image)
        self.edited |= chosen

    def jpeg(self, n: int) -> Array:
        if n not in self.edited:
            return self.jpegs[n]
        image = np.asarray(cv2.imdecode(self.jpegs[n], cv2.IMREAD_COLOR))
        for change in self.pictures:
            image = change(n, image)
        return cv2.imencode('.jpg', image, (cv2.IMWRITE_JPEG_QUALITY, 84 + n % 9))[1].ravel()


def _size(rng: Rng, least: float, most: float) -> float:
    """Barely visible sizes are as likely as gross ones."""
    return float(np.exp(rng.uniform(np.log(least), np.log(most))))


def _signed(rng: Rng, least: float, most: float) -> float:
    return _size(rng, least, most) * float(rng.choice([-1, 1]))


def _tell(inputs: Inputs, start_s: float, change: Callable[[Camera], Camera]) -> None:
    for n in inputs.frames_from(start_s):
        inputs.cameras[n] = change(inputs.cameras[n])


def focal(inputs: Inputs, start_s: float, rng: Rng) -> str:
    """CameraInfo has the wrong focal length, as from a calibration in air."""
    k = 1 + _signed(rng, 0.003, 0.3)
    _tell(inputs, start_s, lambda camera: replace(camera, fx=k * camera.fx, fy=k * camera.fy))
    return f'x{k:.3f}'


def calibration(inputs: Inputs, start_s: float, rng: Rng) -> str:
    """CameraInfo is that of another camera: every number is off."""
    size = _size(rng, 0.02, 1.0)
    f, aspect, cx, cy, k1, k2 = size * rng.uniform(-1, 1, 6) * (0.25, 0.01, 25, 20, 0.1, 0.03)

    def other(camera: Camera) -> Camera:
        sizes = (1 + f) * camera.fx, (1 + f + aspect) * camera.fy
        distortion = tuple(camera.coefficients[:5] + np.array([k1, k2, 0, 0, 0]))
        centre = camera.cx + cx, camera.cy + cy
        return Camera(camera.width, camera.height, *sizes, *centre, distortion=distortion)

    _tell(inputs, start_s, other)
    return f'{size:.2f}'


def zoom(inputs: Inputs, start_s: float, rng: Rng) -> str:
    """The images are cropped and enlarged, about the middle or not, and CameraInfo is as before."""
    k = 1 + _size(rng, 0.005, 0.3)
    camera = inputs.cameras[0]
    size = camera.width, camera.height
    about = size * (0.5 + rng.uniform(-0.3, 0.3, 2) * rng.integers(2))
    matrix = np.c_[k * np.eye(2), (1 - k) * about]
    inputs.edit(
        inputs.frames_from(start_s),
        lambda _, image: cv2.warpAffine(image, matrix, size, flags=cv2.INTER_CUBIC),
    )
    return f'x{k:.3f}'


def rectified(inputs: Inputs, start_s: float, rng: Rng) -> str:
    """The images are rectified, on a topic whose name does not say so."""
    raw = inputs.cameras[0]
    alpha = rng.choice([0, 0, np.nan, rng.uniform(0, 0.5)])
    size = (raw.width, raw.height)
    p = raw.matrix
    if np.isfinite(alpha):  # ROS's calibrator gives P like this, by default with an alpha of 0.
        p = cv2.getOptimalNewCameraMatrix(raw.matrix, raw.coefficients, size, alpha)[0]
    ideal = Camera.from_matrix(*size, p.ravel(), '', ())
    maps = raw.view_maps(ideal, np.eye(3))
    inputs.edit(
        inputs.frames_from(start_s), lambda _, image: cv2.remap(image, *maps, cv2.INTER_CUBIC)
    )
    return f'alpha {alpha:.1f}'


def frozen(inputs: Inputs, start_s: float, rng: Rng) -> str:
    """One picture is sent for a while, encoded anew and with a clock drawn on it."""
    seconds = _size(rng, 0.3, 8)
    first, *rest = inputs.frames_from(start_s, start_s + seconds)
    for n in rest:
        inputs.jpegs[n] = inputs.jpegs[first]
    inputs.edit(rest, lambda n, image: cv2.putText(image, f'{n:06}', (8, 24), 0, 0.7, (255,) * 3))
    return f'{seconds:.1f} s'


def delay(inputs: Inputs, start_s: float, rng: Rng) -> str:
    """Images are stamped late."""
    inputs.delay_s[inputs.frame_s >= start_s] += (seconds := _size(rng, 0.003, 0.5))
    return f'{1e3 * seconds:.0f} ms'


def mount(inputs: Inputs, start_s: float, rng: Rng) -> str:
    """The camera is tilted, or the IMU is turned. Every third time it is by 10 degrees."""
    degrees = 10 if rng.random() < 1 / 3 else _size(rng, 0.5, 180)
    turn = exp_rotation(np.radians(degrees) * unit(rng.normal(size=3)))
    later = inputs.imu_s >= start_s
    tilted = degrees < 45 and rng.random() < 0.7
    if tilted:
        change = inputs.measure(Pose(turn, np.zeros(3))) - inputs.measure(Pose.identity())
        inputs.samples[later] += change[later]
    else:
        inputs.samples[later] = inputs.samples[later] @ np.kron(np.eye(2), turn)
    return f'{"camera" if tilted else "IMU"} {degrees:.1f} deg'


def units(inputs: Inputs, start_s: float, rng: Rng) -> str:
    """The IMU is in other units, or negated."""
    g = 1 / GRAVITY_M_S2
    degree = 180 / np.pi
    pairs = [(1, g), (1, 1e3 * g), (1, -1), (1, -g), (degree, 1), (degree, g), (-1, -1), (2, 1)]
    gyro, accel = pairs[rng.integers(len(pairs))]
    inputs.samples[inputs.imu_s >= start_s] *= np.repeat([gyro, accel], 3)
    return f'gyro x{gyro:.3g}, accel x{accel:.3g}'


def stuck(inputs: Inputs, start_s: float, rng: Rng) -> str:
    """The IMU's driver repeats one sample."""
    seconds = _size(rng, 0.2, 10)
    start_s = max(start_s, inputs.imu_s[0])
    during = np.flatnonzero((inputs.imu_s >= start_s) & (inputs.imu_s < start_s + seconds))
    inputs.samples[during] = inputs.samples[during[0]]
    return f'{seconds:.1f} s'


Fault = Callable[[Inputs, float, Rng], str]
OF_THE_LENS: tuple[Fault, ...] = (focal, calibration, zoom, rectified)
OF_THE_IMU: tuple[Fault, ...] = (delay, mount, units, stuck)  # In the order in which they act.

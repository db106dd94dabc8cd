"""The estimator that the node and evaluate_pose both drive."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ros2_posenet.core.arrays import Array, norm
from ros2_posenet.core.camera import Camera
from ros2_posenet.core.drawing import overlay
from ros2_posenet.core.errors import ConfigError, ImageError
from ros2_posenet.core.images import Frame
from ros2_posenet.core.imu import plausible
from ros2_posenet.core.pose import Pose
from ros2_posenet.core.repeats import RepeatWatch
from ros2_posenet.core.rig import Rig, fixed_intrinsics
from ros2_posenet.core.stamps import seconds_to_ns
from ros2_posenet.estimation.advisor import Advisor
from ros2_posenet.estimation.filter import observe_velocity
from ros2_posenet.estimation.fusion import Fusion
from ros2_posenet.estimation.model import FUSION, VISION, VISION_INT8, Model
from ros2_posenet.estimation.results import Fix, Rejected, expected_error
from ros2_posenet.estimation.runtime import Device, Network
from ros2_posenet.estimation.tracker import Tracker
from ros2_posenet.estimation.vision import Vision

# The valve frame turned z-up: x into the panel, y left, z up.
UPRIGHT_FROM_VALVE = Pose(np.diag([1.0, -1, -1]), np.zeros(3))
FROZEN = Rejected('the camera sends the same picture again and again')
State = Literal['tracking', 'coasting', 'lost']
_UPRIGHT = np.kron(np.eye(2), UPRIGHT_FROM_VALVE.rotation)


@dataclass(frozen=True, eq=False)
class Estimate:
    capture_ns: int
    vision: Fix | Rejected  # Before fusion.
    fused: Fix | Rejected

    @property
    def state(self) -> State:
        if isinstance(self.fused, Rejected):
            return 'lost'
        return 'coasting' if isinstance(self.vision, Rejected) else 'tracking'

    @property
    def reason(self) -> str:
        """Why it is lost or coasting."""
        return next((r.reason for r in (self.fused, self.vision) if isinstance(r, Rejected)), '')


@dataclass(frozen=True, eq=False)
class Odometry:
    time_ns: int
    upright_from_imu: Pose
    twist: Array  # Linear then angular velocity, in the IMU's frame.
    pose_covariance: Array
    twist_covariance: Array


class Estimator:
    """Takes images and IMU samples with their own stamps, in the order in which they arrive."""

    def __init__(
        self, model: Model, rig: Rig | None = None, device: Device = 'auto', threads: int = 1
    ) -> None:
        self.model, self.card, self.device = model, model.card, device
        network = Network(model.files[VISION], device, threads, model.files.get(VISION_INT8))
        self.provider = network.provider
        self.vision = Vision(model, network.look)
        # One small step is quicker on the CPU than the trip to a GPU.
        self._lstm = Network(model.files[FUSION]).run if FUSION in model.files else None
        self.camera = (rig and fixed_intrinsics(rig.camera)) or model.card.camera
        self.reset(rig or model.card.rig)

    def reset(self, rig: Rig | None = None) -> None:
        """Forget all motion, and take the delays and the mounts from another rig if given."""
        self.rig: Rig = rig or self.rig
        self._tracker, self._repeats = Tracker(self.vision), RepeatWatch()
        self._spread_of: Array | None = None
        self._fusion, mount = None, self.rig.camera_from_imu
        if mount is not None:
            advisor = Advisor(self._lstm) if self._lstm else None
            self._fusion = Fusion(mount, self.card.filter_noise, advisor)

    @property
    def vision_only(self) -> str:
        """Why the IMU is not in use; empty while it is."""
        return self._fusion.vision_only if self._fusion else 'the rig has no IMU'

    def add_imu(self, stamp_ns: int, sample: Array) -> None:
        """Take gyro (rad/s) then accelerometer (m/s^2), in the IMU's frame."""
        if self._fusion and self.rig.imu and plausible(sample):
            self._fusion.imu.add(stamp_ns - seconds_to_ns(self.rig.imu.delay_s), sample)

    def add_image(self, stamp_ns: int, frame: Frame, camera: Camera | None = None) -> Estimate:
        """Take a frame with its own stamp. Without a camera, the stored calibration is used."""
        self.prepare()
        camera, capture_ns = camera or self.camera, self._capture_ns(stamp_ns)
        seen: Fix | Rejected | None = FROZEN if self._repeats.add(frame) else None
        if seen is None:
            expected = self._fusion.expect(capture_ns) if self._fusion else None
            seen = self._tracker.follow(capture_ns, frame, camera, expected)
        if seen is None:
            seen = self.see(frame, camera)
            self._tracker.restart(capture_ns, seen)
        return self.add_seen(stamp_ns, seen, None if seen is FROZEN else lambda: frame, camera)

    def prepare(self) -> None:
        """Do now the work between two frames, which would otherwise delay the next add_image."""
        if not self._tracker.prepare() and self._fusion:
            self._fusion.forget()

    def see(self, frame: Frame, camera: Camera | None = None) -> Fix | Rejected:
        """Return the pose from this frame alone. On the CPU, threads may call this at once."""
        try:
            return self.vision.locate(*self.vision.decode(frame, camera or self.camera))
        except (ImageError, ConfigError) as error:
            return Rejected(str(error))

    def add_seen(
        self,
        stamp_ns: int,
        seen: Fix | Rejected,
        frame: Callable[[], Frame] | None = None,
        camera: Camera | None = None,
    ) -> Estimate:
        """Fuse what `see` found. The frame is fetched only while the valve is out of view."""

        def picture() -> tuple[Array, Camera] | None:
            with suppress(ImageError, ConfigError):
                if frame:
                    return self.vision.decode(frame(), camera or self.camera, grey=True)
            return None

        capture_ns = self._capture_ns(stamp_ns)
        fused = self._fusion.add_frame(capture_ns, seen, picture) if self._fusion else seen
        return Estimate(capture_ns, seen, fused)

    def draw(self, estimate: Estimate, frame: Frame, camera: Camera) -> Array:
        """Return the frame with the valve's axes, the matched points and the state."""
        try:
            image, camera = self.vision.decode(frame, camera)
        except (ImageError, ConfigError):  # The caption has the reason.
            camera = self.card.camera.working()
            image = np.zeros((camera.height, camera.width, 3), np.uint8)
        pose, words = None, [estimate.state, estimate.reason]
        if isinstance(fix := estimate.fused, Fix):
            pose, (metres, degrees) = fix.camera_from_valve, expected_error(fix.covariance)
            words.insert(1, f'{norm(pose.xyz):.3f} m +- {1e3 * metres:.1f} mm, {degrees:.2f} deg')
        dots = estimate.vision.pixels if isinstance(estimate.vision, Fix) else None
        return overlay(image, camera, pose, '; '.join(filter(None, words)), dots)

    def _capture_ns(self, stamp_ns: int) -> int:
        return stamp_ns - seconds_to_ns(self.rig.camera.delay_s)

    def odometry(self) -> Odometry | None:
        """Return the IMU's motion at its newest sample, if that is known well enough."""
        if not self._fusion or (state := self._fusion.newest()) is None:
            return None
        if state.covariance is not self._spread_of:  # A fast IMU's samples share one.
            slope = observe_velocity(state)[1]
            twist = np.diag([0, 0, 0, *[100 * self.card.filter_noise.gyro**2] * 3])
            twist[:3, :3] = slope @ state.covariance @ slope.T
            self._spreads = _UPRIGHT @ self._fusion.pose_covariance(state) @ _UPRIGHT.T, twist
            self._spread_of = state.covariance
        pose, rate = state.valve_from_imu, self._fusion.imu.newest[:3] - state.gyro_bias
        twist = np.concatenate([state.velocity @ pose.rotation, rate])
        return Odometry(state.time_ns, UPRIGHT_FROM_VALVE @ pose, twist, *self._spreads)

"""The estimator that the node and evaluate_pose both drive."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from ros2_posenet.core.arrays import Array
from ros2_posenet.core.camera import Camera
from ros2_posenet.core.errors import ConfigError, ImageError
from ros2_posenet.core.images import Frame
from ros2_posenet.core.imu import plausible
from ros2_posenet.core.repeats import RepeatWatch
from ros2_posenet.core.rig import Rig, fixed_intrinsics
from ros2_posenet.core.stamps import seconds_to_ns
from ros2_posenet.estimation.accel_unit import AccelUnit
from ros2_posenet.estimation.advisor import Advisor
from ros2_posenet.estimation.fusion import Fusion
from ros2_posenet.estimation.lead import Lead, Odometry
from ros2_posenet.estimation.lens_choice import LensChoice
from ros2_posenet.estimation.limits import Limits
from ros2_posenet.estimation.model import FUSION, VISION, VISION_INT8, Model
from ros2_posenet.estimation.results import TOO_UNCERTAIN, Estimate, Fix, Rejected
from ros2_posenet.estimation.runtime import Device, Network
from ros2_posenet.estimation.tracker import Tracker
from ros2_posenet.estimation.vision import Vision

FROZEN = Rejected('the camera sends the same picture again and again')
NO_GRAVITY = 'the accelerometer does not show gravity, in m/s^2, g or mg'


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
        self._given_rig = rig
        self.camera = (rig and fixed_intrinsics(rig.camera)) or model.card.camera
        self.reset(rig or model.card.rig)

    def lenses(self, image_topic: str) -> LensChoice:
        return LensChoice(self.card, self._given_rig, image_topic)

    def reset(self, rig: Rig | None = None) -> None:
        """Forget all motion, and take the delays and the mounts from another rig if given."""
        self.rig: Rig = rig or self.rig
        self._tracker, self._repeats = Tracker(self.vision), RepeatWatch()
        self._accel_unit = AccelUnit()
        self._fusion, mount = None, self.rig.camera_from_imu
        if mount is not None:
            advisor = Advisor(self._lstm) if self._lstm else None
            self._fusion = Fusion(mount, self.card.filter_noise, advisor)
        self._lead = Lead(self._fusion) if self._fusion else None

    @property
    def vision_only(self) -> str:
        """Why the IMU is not in use; empty while it is."""
        if self._accel_unit.scale is None:
            return NO_GRAVITY
        return self._fusion.vision_only if self._fusion else 'the rig has no IMU'

    def add_imu(self, stamp_ns: int, sample: Array) -> None:
        """Take gyro (rad/s) then accelerometer (m/s^2, g or mg), in the IMU's frame."""
        if not (self._fusion and self.rig.imu and plausible(sample)):
            return
        before = self._accel_unit.scale
        self._accel_unit.add(sample[3:])
        if (scale := self._accel_unit.scale) != before:
            self._fusion.forget()  # What it has learned of gravity and the biases is void.
        if scale is None:
            return
        if scale != 1:
            sample = np.concatenate([sample[:3], scale * sample[3:]])
        self._fusion.imu.add(stamp_ns - seconds_to_ns(self.rig.imu.delay_s), sample)

    def add_image(self, stamp_ns: int, frame: Frame, camera: Camera | None = None) -> Estimate:
        """Take a frame with its own stamp. Without a camera, the stored calibration is used."""
        self.prepare()
        camera, capture_ns = camera or self.camera, self.capture_ns(stamp_ns)
        seen: Fix | Rejected | None = FROZEN if self._repeats.add(frame) else None
        if seen is None:
            expected = self._fusion.expect(capture_ns) if self._fusion else None
            seen = self._tracker.follow(capture_ns, frame, camera, expected, None)
        if seen is None:
            seen = self.see(frame, camera)
            self._tracker.restart(capture_ns, seen)
        return self.add_seen(stamp_ns, seen, None if seen is FROZEN else lambda: frame, camera)

    def prepare(self) -> None:
        """Do now the work between two frames, which would otherwise delay the next add_image."""
        confirmed = self._tracker.prepare()
        if self._fusion:
            self._fusion.consult()
            if not confirmed:
                self._fusion.forget()

    def see(self, frame: Frame, camera: Camera | None = None, twist: Array | None = None) -> Fix | Rejected:
        """Return the pose from this frame alone. On the CPU, threads may call this at once."""
        try:
            return self.vision.locate(*self.vision.decode(frame, camera or self.camera), twist)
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

        capture_ns = self.capture_ns(stamp_ns)
        # A PoseNet answers for any picture, and has no map to check that against.
        unchecked = not self.vision.has_map
        fused = seen
        if isinstance(seen, Fix) and unchecked and not Limits().allow(seen.covariance):
            fused = TOO_UNCERTAIN
        if self._fusion:
            fused = self._fusion.add_frame(capture_ns, fused, picture)
        return Estimate(capture_ns, seen, fused)

    def capture_ns(self, stamp_ns: int) -> int:
        return stamp_ns - seconds_to_ns(self.rig.camera.delay_s)

    def odometry(self) -> Odometry | None:
        """Return the IMU's motion at its newest sample, if that is known well enough."""
        return self._lead.odometry() if self._lead else None

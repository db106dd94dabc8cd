"""The estimator that the node, the commands and the Python interface all drive."""

from contextlib import suppress
from dataclasses import replace

from ros2_posenet.config.limits import Limits
from ros2_posenet.estimation.freeze import FreezeWatch
from ros2_posenet.estimation.inertial import Inertial
from ros2_posenet.estimation.lens_choice import LensChoice
from ros2_posenet.fusion.imu_propagator import Odometry
from ros2_posenet.fusion.learned_noise import LearnedNoiseModel
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.localization.localizer import Localizer
from ros2_posenet.localization.motion import Motion
from ros2_posenet.localization.results import TOO_UNCERTAIN, Estimate, Fix, Rejected
from ros2_posenet.localization.tracker import Tracker
from ros2_posenet.model.runtime import Device, Network
from ros2_posenet.model.valve_model import FUSION, VISION, VISION_INT8, Model
from ros2_posenet.self_calibration.lens_filter import LensFilter
from ros2_posenet.self_calibration.lens_search import LensSearch
from ros2_posenet.sensors.images import Frame
from ros2_posenet.sensors.repeats import RepeatWatch
from ros2_posenet.sensors.rig import Rig, fixed_intrinsics
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.errors import ConfigError, ImageError
from ros2_posenet.util.stamps import seconds_to_ns

FROZEN = Rejected('the camera sends the same picture again and again')
DOUBTFUL_LENS = Rejected('the lens is not yet known well enough; move the vehicle, or come nearer')
OVERTAKEN = Rejected("the camera's delay has just grown, so a pose for this moment is already out")


class Estimator:
    """Takes images and IMU samples with their own stamps, in the order in which they arrive."""

    def __init__(
        self,
        model: Model,
        rig: Rig | None = None,
        device: Device = 'auto',
        threads: int = 1,
        limits: Limits | None = None,
    ) -> None:
        self.model = model
        self.card = model.card
        self.device = device
        self.limits = limits or Limits()
        network = Network(model.files[VISION], device, threads, model.files.get(VISION_INT8))
        self.provider = network.provider
        self.localizer = Localizer(model, network.look, self.limits)
        # One small step is quicker on the CPU than the trip to a GPU.
        self._lstm = Network(model.files[FUSION]).run if FUSION in model.files else None
        self._given_rig = rig
        of_rig = fixed_intrinsics(rig.camera) if rig else None
        self.camera = of_rig or model.card.camera
        self.rig_gave_lens = of_rig is not None
        self.reset(rig or model.card.rig)

    def lenses(self, image_topic: str) -> LensChoice:
        return LensChoice(self.card, self._given_rig, image_topic)

    def reset(self, rig: Rig | None = None) -> None:
        """Forget all that was learned. Take the delays and the mounts from a rig, if given."""
        self.rig: Rig = rig or self.rig
        self.inertial = None
        if self.rig.imu:
            learned_noise = LearnedNoiseModel(self._lstm) if self._lstm else None
            self.inertial = Inertial(self.rig, self.card.filter_noise, learned_noise, self.limits)
        self._tracker = Tracker(self.localizer)
        self._motion = Motion()
        self._repeats = RepeatWatch()
        self._freezes = FreezeWatch(self.inertial.fusion.imu if self.inertial else None)
        self._published: tuple[int, int] | None = None  # The stamp and capture of the last pose.
        self._start_lens(self.camera)

    def _start_lens(self, camera: Camera) -> None:
        self._given_camera = camera
        self.lens = LensFilter(camera, self.card.camera, max(self.card.uncertainty.scale))
        self._search = LensSearch(self.localizer, self.lens)

    @property
    def vision_only(self) -> str:
        """Why the IMU is not in use; empty while it is."""
        return self.inertial.vision_only if self.inertial else 'the rig has no IMU'

    def add_imu(self, stamp_ns: int, sample: Array) -> None:
        """Take gyro then accelerometer, in the IMU's frame."""
        if self.inertial:
            self.inertial.add_sample(stamp_ns, sample)

    def add_image(self, stamp_ns: int, frame: Frame, camera: Camera | None = None) -> Estimate:
        """Take a frame with its own stamp. Without a camera, the stored calibration is used."""
        self.prepare()
        if (camera := camera or self.camera) != self._given_camera:
            self._start_lens(camera)
        if self._repeats.add(frame):
            return self.add_seen(stamp_ns, FROZEN)
        camera = self.lens.in_use
        twist = self._motion.expected(stamp_ns)
        expected = None
        if self.inertial:
            expected = self.inertial.fusion.expect(self.inertial.imu_time(stamp_ns))
        seen: Fix | Rejected | None = self._tracker.follow(stamp_ns, frame, camera, expected, twist)
        if seen is None:
            seen = self._locate(frame, camera, twist)
            seen = self._search.improve(stamp_ns, frame, seen, twist)
            self._tracker.restart(stamp_ns, seen)
        elif (better := self._search.improve(stamp_ns, frame, seen, twist)) is not seen:
            self._tracker.restart(stamp_ns, seen := better)
        return self.add_seen(stamp_ns, seen, frame, self.lens.in_use)

    def prepare(self) -> None:
        """Do now the work between two frames, which would otherwise delay the next add_image."""
        confirmed = self._tracker.prepare()
        self.lens.prepare()
        if self.inertial:
            self.inertial.prepare()
            if not confirmed:
                self.inertial.fusion.forget()

    def see(
        self, frame: Frame, camera: Camera | None = None, twist: Array | None = None
    ) -> Fix | Rejected:
        """Return the pose from this frame alone, with the lens taken on trust.

        On the CPU, threads may call this at once.
        """
        seen = self._locate(frame, camera or self.camera, twist)
        if isinstance(seen, Rejected) or not self.localizer.has_map:
            return seen
        return self._gated(replace(seen, correspondences=None))

    def _locate(self, frame: Frame, camera: Camera, twist: Array | None) -> Fix | Rejected:
        try:
            return self.localizer.locate(*self.localizer.decode(frame, camera), twist)
        except (ImageError, ConfigError) as error:
            return Rejected(str(error))

    def add_seen(
        self,
        stamp_ns: int,
        seen: Fix | Rejected,
        frame: Frame | None = None,
        camera: Camera | None = None,
    ) -> Estimate:
        """Check and fuse what vision found. The frame is decoded only while there is no fix."""

        def picture() -> tuple[Array, Camera] | None:
            with suppress(ImageError, ConfigError):
                if frame:
                    return self.localizer.decode(frame, camera or self.camera, grey=True)
            return None

        if isinstance(seen, Fix):
            seen = self._checked(stamp_ns, seen)
        # A PoseNet without a map answers for any picture, so none of its weak answers is fused.
        fused = seen if self.localizer.has_map else self._gated(seen)
        if self.inertial:
            live = picture if seen is not FROZEN and self.lens.trusted else None
            fused = self.inertial.add_frame(stamp_ns, fused, self._motion, live)
        capture_ns = self.capture_ns(stamp_ns)
        return Estimate(capture_ns, seen, self._in_order(stamp_ns, capture_ns, self._gated(fused)))

    def _checked(self, stamp_ns: int, fix: Fix) -> Fix | Rejected:
        """Return the fix as the best lens gives it, unless its picture is stale."""
        imu_ns = self.inertial.imu_time(stamp_ns) if self.inertial else stamp_ns
        if fix.correspondences and self._freezes.add(
            imu_ns, fix.camera_from_valve, fix.correspondences
        ):
            if self.inertial and self._freezes.late:
                self.inertial.doubt()
            return FROZEN
        self._motion.add(stamp_ns, fix)
        corrected = self.lens.add(stamp_ns, fix, self._motion)
        shift = self.lens.take_pose_shift()
        if isinstance(corrected, Rejected):
            return corrected
        if self.lens.may_hide_a_zoom(fix):
            return DOUBTFUL_LENS
        if self.limits.allow(fix.covariance) and not self.limits.allow(corrected.covariance):
            return DOUBTFUL_LENS
        if self.inertial:
            self.inertial.fusion.allow_for_lens(shift, corrected.covariance - fix.covariance)
        return corrected

    def _gated(self, result: Fix | Rejected) -> Fix | Rejected:
        """Fusion has held a coasted pose to its own limits."""
        if isinstance(result, Rejected) or result.coasted or self.limits.allow(result.covariance):
            return result
        return TOO_UNCERTAIN

    def _in_order(self, stamp_ns: int, capture_ns: int, result: Fix | Rejected) -> Fix | Rejected:
        """A new estimate of the delay must not make the poses' stamps run backwards."""
        if isinstance(result, Rejected):
            return result
        if self._published and stamp_ns > self._published[0] and capture_ns <= self._published[1]:
            return OVERTAKEN
        self._published = stamp_ns, capture_ns
        return result

    def capture_ns(self, stamp_ns: int) -> int:
        delay_s = self.inertial.delays_s[0] if self.inertial else self.rig.camera.delay_s
        return stamp_ns - seconds_to_ns(delay_s)

    def odometry(self) -> Odometry | None:
        """Return the IMU's motion at its newest sample, if that is known well enough."""
        return self.inertial.odometry() if self.inertial else None

"""The estimator that the node, the commands and the Python interface all drive."""

from dataclasses import replace
from functools import partial

from ros2_posenet.estimation.inertial import Inertial
from ros2_posenet.estimation.lens_choice import LensChoice
from ros2_posenet.fusion.imu_propagator import Odometry
from ros2_posenet.fusion.learned_noise import LearnedNoiseModel
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.localization.limits import Limits
from ros2_posenet.localization.localizer import Localizer
from ros2_posenet.localization.motion import Motion
from ros2_posenet.localization.results import TOO_UNCERTAIN, Estimate, Fix, Rejected
from ros2_posenet.localization.tracker import Tracker
from ros2_posenet.model.runtime import Device, Network
from ros2_posenet.model.valve_model import LEARNED_NOISE, VISION, VISION_INT8, Model
from ros2_posenet.self_calibration.freeze import FreezeWatch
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
        self._noise_model = None
        if (graph := model.files.get(LEARNED_NOISE)) and self.card.noise_model_holds:
            # One small step is quicker on the CPU than the trip to a GPU.
            step = Network(graph).run
            self._noise_model = LearnedNoiseModel(step, self.card.noise_features_version)
        self._given_rig = rig
        lens_of_rig = fixed_intrinsics(rig.camera) if rig else None
        self.camera = lens_of_rig or self.card.camera
        self.rig_gave_lens = lens_of_rig is not None
        self.reset(rig.completed_by(self.card.rig) if rig else self.card.rig)

    def add_image(self, stamp_ns: int, frame: Frame, camera: Camera | None = None) -> Estimate:
        """Take a frame with its own stamp. Without a camera, the stored calibration is used."""
        self.prepare()
        if (camera := camera or self.camera) != self._given_camera:
            self._start_lens(camera)
        measured = FROZEN if self._repeats.add(frame.data) else self._localise(stamp_ns, frame)
        return self.add_measurement(stamp_ns, measured, frame)

    def add_measurement(
        self, stamp_ns: int, measured: Fix | Rejected, frame: Frame | None = None
    ) -> Estimate:
        """Check and fuse what localisation found. Coasting follows the corners of `frame`."""
        measured = self._reject_if_frozen(stamp_ns, measured)
        measured = self._correct_for_lens(stamp_ns, measured)
        fused = self._fuse(stamp_ns, measured, frame)
        fused = self._reject_if_uncertain(fused)
        capture_ns = self.capture_ns(stamp_ns)
        fused = self._reject_if_overtaken(stamp_ns, capture_ns, fused)
        return Estimate(capture_ns, measured, fused)

    def _localise(self, stamp_ns: int, frame: Frame) -> Fix | Rejected:
        """Track from the last poses, or else ask the network. On a poor fit, try other lenses."""
        camera = self.lens.in_use
        twist = self._motion.expected(stamp_ns)
        predicted = self.inertial.predict_pose(stamp_ns) if self.inertial else None
        tracked = self._tracker.follow(stamp_ns, frame, camera, predicted, twist)
        measured = tracked or self._locate(frame, camera, twist)
        measured = self._lens_search.improve(stamp_ns, frame, measured, twist)
        if measured is not tracked:
            self._tracker.restart(stamp_ns, measured)
        return measured

    def add_imu(self, stamp_ns: int, sample: Array) -> None:
        """Take gyro then accelerometer, in the IMU's frame."""
        if self.inertial:
            self.inertial.add_sample(stamp_ns, sample)

    def prepare(self) -> None:
        """Do now the work between two frames, which would otherwise delay the next add_image."""
        confirmed = self._tracker.prepare()
        self.lens.prepare()
        if self.inertial:
            self.inertial.prepare()
            if not confirmed:
                self.inertial.fusion.forget()

    def odometry(self) -> Odometry | None:
        """Return the IMU's motion at its newest sample, if that is known well enough."""
        return self.inertial.odometry() if self.inertial else None

    def see(
        self, frame: Frame, camera: Camera | None = None, twist: Array | None = None
    ) -> Fix | Rejected:
        """Return the pose from this frame alone, with the lens taken on trust.

        On the CPU, threads may call this at once.
        """
        located = self._locate(frame, camera or self.camera, twist)
        if isinstance(located, Rejected) or not self.localizer.has_map:
            return located
        return self._reject_if_uncertain(replace(located, correspondences=None))

    def reset(self, rig: Rig | None = None) -> None:
        """Forget all that was learned. Take the delays and the mounts from a rig, if given."""
        config = self.card.config
        self.rig: Rig = rig or self.rig
        self.inertial = None
        if self.rig.camera_from_imu is not None:
            noise = self.card.filter_noise
            self.inertial = Inertial(self.rig, noise, self._noise_model, self.limits, config)
        imu = self.inertial.fusion.imu if self.inertial else None
        self._tracker = Tracker(self.localizer)
        self._motion = Motion(config.localization.motion)
        self._repeats = RepeatWatch()
        self._freezes = FreezeWatch(imu, config.self_calibration.freeze)
        self._published: tuple[int, int] | None = None  # The stamp and capture of the last pose.
        self._start_lens(self.camera)

    def lenses(self, image_topic: str | None) -> LensChoice:
        return LensChoice(self.card, self._given_rig, image_topic)

    @property
    def vision_only(self) -> str:
        """Why the IMU is not in use; empty while it is."""
        if self.inertial:
            return self.inertial.vision_only
        return "the IMU's mount is not known" if self.rig.imu else 'the rig has no IMU'

    def capture_ns(self, stamp_ns: int) -> int:
        delay_s = self.inertial.camera_delay_s if self.inertial else self.rig.camera.delay_s
        return stamp_ns - seconds_to_ns(delay_s)

    def _start_lens(self, camera: Camera) -> None:
        config = self.card.config.self_calibration
        self._given_camera = camera
        error_scale = max(self.card.uncertainty.scale)
        self.lens = LensFilter(camera, self.card.camera, error_scale, self._motion, config.lens)
        self._lens_search = LensSearch(self.localizer, self.lens, self._motion, config.search)

    def _locate(self, frame: Frame, camera: Camera, twist: Array | None) -> Fix | Rejected:
        try:
            return self.localizer.locate(*self.localizer.decode(frame, camera), twist)
        except (ImageError, ConfigError) as error:
            return Rejected(str(error))

    def _reject_if_frozen(self, stamp_ns: int, measured: Fix | Rejected) -> Fix | Rejected:
        if isinstance(measured, Rejected) or not measured.correspondences:
            return measured
        time_ns = self.inertial.imu_time(stamp_ns) if self.inertial else stamp_ns
        if not self._freezes.add(time_ns, measured.camera_from_valve, measured.correspondences):
            return measured
        if self.inertial and self._freezes.late:
            self.inertial.doubt()
        return FROZEN

    def _correct_for_lens(self, stamp_ns: int, measured: Fix | Rejected) -> Fix | Rejected:
        """Return the fix as the best lens gives it, with the lens's doubt in its covariance."""
        if isinstance(measured, Rejected):
            return measured
        self._motion.add(stamp_ns, measured)
        corrected = self.lens.add(stamp_ns, measured)
        shift = self.lens.take_pose_shift()
        self._tracker.allow_for_lens(shift)
        if isinstance(corrected, Rejected):
            return corrected
        allow = self.limits.allow
        spoiled = not allow(corrected.covariance) and allow(measured.covariance)
        if spoiled or self.lens.may_hide_a_zoom(measured):
            if self.inertial and not self.lens.trusted:
                self.inertial.fusion.forget()  # The last fixes may have come through a new lens.
            return DOUBTFUL_LENS
        if self.inertial:
            self.inertial.fusion.allow_for_lens(shift, corrected.covariance - measured.covariance)
        return corrected

    def _fuse(self, stamp_ns: int, measured: Fix | Rejected, frame: Frame | None) -> Fix | Rejected:
        if not self.localizer.has_map:  # Such a PoseNet answers for any picture.
            measured = self._reject_if_uncertain(measured)
        if not self.inertial:
            return measured
        picture = None
        if frame and measured is not FROZEN and self.lens.trusted:
            picture = partial(self._decode_grey, frame, self.lens.in_use)
        return self.inertial.add_frame(stamp_ns, measured, self._motion, picture)

    def _decode_grey(self, frame: Frame, camera: Camera) -> tuple[Array, Camera] | None:
        try:
            return self.localizer.decode(frame, camera, grey=True)
        except ImageError, ConfigError:
            return None

    def _reject_if_uncertain(self, result: Fix | Rejected) -> Fix | Rejected:
        """Fusion has held a coasted pose to its own limits."""
        if isinstance(result, Rejected) or result.coasted or self.limits.allow(result.covariance):
            return result
        return TOO_UNCERTAIN

    def _reject_if_overtaken(
        self, stamp_ns: int, capture_ns: int, result: Fix | Rejected
    ) -> Fix | Rejected:
        """A new estimate of the delay must not make the poses' stamps run backwards."""
        if isinstance(result, Rejected):
            return result
        if self._published:
            last_stamp_ns, last_capture_ns = self._published
            if stamp_ns > last_stamp_ns and capture_ns <= last_capture_ns:
                return OVERTAKEN
        self._published = stamp_ns, capture_ns
        return result

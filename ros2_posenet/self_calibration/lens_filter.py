"""Estimates the lens and the readout time from the fixes, and puts their doubt into each pose.

Rival hypotheses compete: that a stored lens is exact, that only its focal length is off, and that
all of it is, each by a little or by much. So a sound lens stays as it was given. Each frame also
weighs that the lens has just changed, as by a zoom.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ros2_posenet.config.self_calibration import WIDEST_FOCAL, LensConfig
from ros2_posenet.geometry import lens
from ros2_posenet.geometry.camera import Camera, same_shape
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.robust import cauchy_weights
from ros2_posenet.localization.motion import Motion, Twist
from ros2_posenet.localization.results import Fix, Rejected
from ros2_posenet.self_calibration.lens_evidence import Evidence, weigh
from ros2_posenet.self_calibration.lens_hypotheses import Hypotheses
from ros2_posenet.util.arrays import Array, norm
from ros2_posenet.util.errors import ConfigError
from ros2_posenet.util.stamps import is_due

NO_LENS_FITS = Rejected('no lens explains the image')
# About how far a unit of each number moves the image's rim, in focal lengths.
_REACH = np.array([1, 0.5, 1.5, 1.5, 0.5, 0.3, 1.5, 1.5, 1])


@dataclass(frozen=True, eq=False)
class _Keyframe:
    viewpoint: Pose  # camera_from_valve
    fitted_with: Array
    information: Array
    information_vector: Array

    def focal_information(self) -> float:
        return float(self.information[lens.FOCAL, lens.FOCAL])


class LensFilter:
    def __init__(
        self, given: Camera, known: Camera, scale: float, motion: Motion, config: LensConfig
    ) -> None:
        """The map was made with the `known` lens. Its fixes err by `scale` times their fit."""
        self._config = config
        self._motion = motion
        self._effective_coordinates = config.effective_coordinates / max(scale, 1) ** 2
        self.given = self.in_use = replace(given, readout_s=given.readout_s or known.readout_s)
        """`in_use` is the lens to look through. It follows the estimate in steps."""
        self._estimate = self._in_use_vector = first = lens.to_vector(self.given)
        self._stored = [first]
        familiar = False
        if _comparable(given, known):
            second = np.r_[lens.to_vector(known)[: lens.READOUT], first[lens.READOUT]]
            familiar = _apart(first, second) < config.same_lens
            self._stored += [] if familiar else [second]
        self.rectified = lens.rectified(self.given)
        """The lenses that the images would have if they were rectified without a word."""
        doubt = config.doubt_in_known if familiar else config.doubt_in_new
        self._prior = self._belief = self._hypotheses_around(self._stored, doubt)
        self._changes = self._after_change()
        self._keyframes: list[_Keyframe] = []
        self._keyframe_ns: int | None = None
        self._error = self._belief.second_moment(first)
        self._calm_frames = 0  # Frames that have been weighed since the lens was last in doubt.
        self._reusable_covariance: Array | None = None  # What the last fix got, while that holds.
        self._deferred: tuple[int, Fix] | None = None
        self._pose_shift = np.zeros(6)
        self._best_resolution = WIDEST_FOCAL  # Since the lens last changed.

    @property
    def estimate(self) -> Camera:
        return self._camera(self._estimate)

    @property
    def error(self) -> Array:
        """The expected error of each of the estimate's numbers."""
        return np.sqrt(self._error.diagonal())

    @property
    def trusted(self) -> bool:
        """Whether the lens is known well enough for points whose places are not."""
        return bool(norm(self.error * _REACH) < self._config.trusted)

    @property
    def stored(self) -> list[Camera]:
        """The given lens, and the model's if that is another."""
        return [self._camera(vector) for vector in self._stored]

    @property
    def focal_resolution(self) -> float:
        """To what share the keyframes fix the focal length, if nothing else is off."""
        information = sum(map(_Keyframe.focal_information, self._keyframes))
        return (information + WIDEST_FOCAL**-2) ** -0.5

    def may_hide_a_zoom(self, fix: Fix) -> bool:
        """A zoom makes the surroundings go missing, and a far panel alone cannot rule one out."""
        missing = fix.correspondences and fix.correspondences.surroundings
        range_error_m = self._best_resolution * norm(fix.camera_from_valve.xyz)
        return bool(missing and range_error_m > self._config.unresolved_range_m)

    def _camera(self, vector: Array) -> Camera:
        same = np.array_equal(vector, self._stored[0])
        return self.given if same else lens.from_vector(vector, self.given)

    def add(self, stamp_ns: int, fix: Fix) -> Fix | Rejected:
        """Return the fix as the best lens gives it. The Motion must have taken the fix."""
        if fix.correspondences is None:
            return fix
        motion = self._motion
        if self._reusable_covariance is None or motion.leap_m or not motion.steps:
            return self._weigh(stamp_ns, fix)
        if self._keyframe_due(stamp_ns):
            self._deferred = stamp_ns, fix
        if self.in_use.readout_s:
            return self._corrected(fix, self._evidence(fix, motion.twist()))
        return fix.with_systematic(self._reusable_covariance)

    def take_pose_shift(self) -> Array:
        """Return how far news of the lens has moved the poses since this was last asked."""
        shift = self._pose_shift
        self._pose_shift = np.zeros(6)
        return shift

    def prepare(self) -> None:
        """Do the work between two frames."""
        deferred = self._deferred
        self._deferred = None
        if deferred:
            self._weigh(*deferred)

    def offer(self, rival: Camera, fix: Fix) -> bool:
        """Take up the lens through which a fix was found, if the fix speaks for that lens."""
        assert fix.correspondences
        pose = fix.camera_from_valve
        vector = lens.to_vector(rival)
        evidence = self._evidence(fix, self._motion.prior(pose))
        information_vector = evidence.gradient + evidence.information @ vector
        belief = self._belief.joined(self._changes, self._config.change_after_gap)
        belief = belief.given(evidence.information, information_vector)
        best = belief.estimate(int(belief.log_weights.argmax()))
        if _apart(best, self._estimate) < _apart(vector, self._estimate) / 2:
            return False
        self._suspect(self._changes, self._config.change_after_leap)
        self.in_use = rival
        self._in_use_vector = vector
        return True

    def _suspect(self, changes: Hypotheses, chance: float) -> None:
        """Keep open from now on that the lens has changed. One frame may be too weak to tell."""
        known = self._belief.likeliest(self._config.kept_hypotheses)
        self._prior = self._belief = known.joined(changes, chance)
        self._keyframes = []
        self._keyframe_ns = None
        self._reusable_covariance = None
        self._calm_frames = 0

    def _evidence(self, fix: Fix, twist: Twist) -> Evidence:
        assert fix.correspondences
        readout_s = math.hypot(self._estimate[lens.READOUT], self.error[lens.READOUT])
        return weigh(
            fix.correspondences,
            fix.camera_from_valve,
            twist,
            readout_s,
            self._effective_coordinates,
        )

    def _keyframe_due(self, stamp_ns: int) -> bool:
        period_s = self._config.keyframe_s[self._calm_frames > 2 * self._config.calm_frames]
        return is_due(stamp_ns, self._keyframe_ns, period_s)

    def _weigh(self, stamp_ns: int, fix: Fix) -> Fix | Rejected:
        """Update the estimate by one frame, and return its fix under that estimate."""
        config = self._config
        before = self._estimate
        evidence = self._evidence(fix, self._allow_for_change(fix))
        information = evidence.information
        vector = evidence.gradient + information @ self._in_use_vector
        frame = _Keyframe(fix.camera_from_valve, self._in_use_vector, information, vector)
        belief = self._belief.joined(self._changes, config.change).given(information, vector)
        best = int(belief.log_weights.argmax())
        estimate = belief.estimate(best)
        try:
            self._camera(estimate)
        except ConfigError:
            return NO_LENS_FITS
        self._estimate = estimate
        self._error = belief.second_moment(estimate)
        if belief.lens_shares[best, : lens.READOUT].any():  # It is not a stored lens.
            floor = np.diag((config.floor * np.array(config.tolerance)) ** 2)
            self._error = config.widening**2 * self._error + floor
        changed = best >= len(self._belief)
        if changed:
            self._forget_old_lens()
        self._pose_shift += evidence.pose_jacobian @ (estimate - before)
        corrected = self._corrected(fix, evidence)

        steady = _apart(estimate, before) < config.trusted
        self._calm_frames = self._calm_frames + 1 if steady else 0
        calm = not belief.lens_shares[best].any() or self._calm_frames > config.calm_frames
        moved = _apart(estimate, self._in_use_vector) > (0 if calm else config.step)
        if moved:
            self._motion.shift(evidence.pose_jacobian @ (estimate - self._in_use_vector))
            self.in_use = self._camera(estimate)
            self._in_use_vector = estimate
        if changed or moved or self._keyframe_due(stamp_ns):
            self._keep(stamp_ns, frame, moved)
        # From here on only keyframes are weighed, and only once their poses are out.
        reusable = calm and self._motion.steps > 1
        self._reusable_covariance = corrected.covariance - fix.covariance if reusable else None
        return corrected

    def _allow_for_change(self, fix: Fix) -> Twist:
        """A leap or a gap may hide a change of the lens. Return the frame's twist in that light."""
        config = self._config
        motion = self._motion
        twist = motion.twist()
        if motion.leap_m:  # That may have been no motion at all.
            leap_share = motion.leap_m / float(norm(fix.camera_from_valve.xyz))
            size = min(config.leap_margin * leap_share / WIDEST_FOCAL, 1)
            as_large = Hypotheses.around([self._estimate], config.doubt_after_change, config, size)
            changes = as_large.joined(self._changes, config.larger_than_leap)
            self._suspect(changes, config.change_after_leap)
            return replace(twist, mean=np.zeros(6), covariance=twist.second_moment)
        if not motion.steps and self._calm_frames > 1:
            self._suspect(self._changes, config.change_after_gap)
        return twist

    def _forget_old_lens(self) -> None:
        self._keyframes = []
        self._prior = self._changes
        self._calm_frames = 0
        self._best_resolution = WIDEST_FOCAL
        self._motion.forget_steps()

    def _corrected(self, fix: Fix, evidence: Evidence) -> Fix:
        change = self._estimate - self._in_use_vector
        jacobian = evidence.pose_jacobian
        shift = jacobian @ change
        bend = _apart(self._estimate, self._in_use_vector) * np.abs(jacobian) @ np.abs(change)
        random_covariance = evidence.shutter_covariance + np.diag(bend**2)
        pose = fix.camera_from_valve.plus(evidence.pose_step + shift)
        fix = replace(fix, camera_from_valve=pose, covariance=fix.covariance + random_covariance)
        return fix.with_systematic(jacobian @ self._error @ jacobian.T)

    def _after_change(self) -> Hypotheses:
        """A lens may change to a stored one, or from what it was. Its readout time mostly stays."""
        latest = self._estimate
        config = self._config
        stored = [np.r_[each[: lens.READOUT], latest[lens.READOUT]] for each in self._stored]
        new = all(_apart(latest, each) > config.same_lens for each in stored)
        return self._hypotheses_around([*stored, *[latest] * new], config.doubt_after_change)

    def _hypotheses_around(self, centres: list[Array], doubt: float) -> Hypotheses:
        config = self._config
        usual = Hypotheses.around(centres, doubt, config)
        if not self.rectified:
            return usual
        readout_s = centres[0][lens.READOUT]
        ideal = [lens.to_vector(replace(each, readout_s=readout_s)) for each in self.rectified]
        rectified = Hypotheses.of(ideal, config.rectified, config)
        return usual.joined(rectified, doubt * config.rectified_share)

    def _keep(self, stamp_ns: int, frame: _Keyframe, moved: bool) -> None:
        """Keep one frame for each viewpoint, since the same view would repeat the same errors."""
        config = self._config
        kept = self._keyframes
        if kept:
            metres, degrees = Pose.stack([k.viewpoint for k in kept]).distance(frame.viewpoint)
            apart = np.maximum(metres / norm(frame.viewpoint.xyz), np.radians(degrees))
            alike = [k for k, far in zip(kept, apart > config.same_view, strict=True) if not far]
            kept = [k for k in kept if k not in alike]
            best = max(alike, key=_Keyframe.focal_information, default=frame)
            frame = (
                frame
                if frame.focal_information() > config.replacing * best.focal_information()
                else best
            )
        self._keyframes = [*kept, frame][-config.keyframes :]
        self._keyframe_ns = stamp_ns
        self._best_resolution = min(self._best_resolution, self.focal_resolution)
        informations = np.array([k.information for k in self._keyframes])
        # A frame's linear model errs by about the square of the distance from its own lens.
        away = self._estimate - np.array([k.fitted_with for k in self._keyframes])
        chi2 = np.einsum('ki,kij,kj->k', away, informations, away)
        trust = cauchy_weights(chi2 * norm(away * _REACH) ** 2, 1)
        information_vector = trust @ np.array([k.information_vector for k in self._keyframes])
        self._belief = self._prior.given(np.tensordot(trust, informations, 1), information_vector)
        # A stored lens that was refuted must stay so, when only weak keyframes are left.
        self._prior = self._prior.without(self._belief.refuted(config.refuted))
        if moved:
            self._changes = self._after_change()


def _apart(first: Array, second: Array) -> float:
    """Return about how far the two lenses put the same ray apart, in focal lengths."""
    return float(norm((first - second) * _REACH))


def _comparable(first: Camera, second: Camera) -> bool:
    """Tell whether the nine numbers are all in which the two differ."""
    sizes = (first.width, first.height), (second.width, second.height)
    further = first.coefficients[4:], second.coefficients[4:]
    return same_shape(*sizes) and first.model == second.model and np.array_equal(*further)

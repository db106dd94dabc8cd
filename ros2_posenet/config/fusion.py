"""The noise, the priors and the thresholds of fusion."""

from typing import Annotated

from pydantic import Field

from ros2_posenet.config.thresholds import Thresholds
from ros2_posenet.util.settings import Settings

Positive = Annotated[float, Field(gt=0)]


class FilterNoise(Settings):
    """Densities, per root second. train_fusion tunes them; the defaults suit a shaken MEMS IMU."""

    gyro: Positive = 1e-3
    accel: Positive = 0.015
    gyro_walk: Positive = 5e-5
    accel_walk: Positive = 1e-3
    fix_scale: Positive = 1.0
    """By how much the filter widens a fix's sigmas."""


class StartConfig(Thresholds):
    """The sigmas with which the filter starts, in SI units."""

    velocity: float = 0.5
    gyro_bias: float = 0.03
    accel_bias: float = 0.2
    gravity: float = 1.0
    misalignment: float = 0.012
    """Of the IMU's axes. The gyro alone cannot show a mount that is a degree or two off."""
    inherited_variance: float = 2.0
    """A restart that keeps those five multiplies their covariance by this..."""
    inherited_velocity: float = 0.1
    """...and adds this sigma to the velocity."""


class GateConfig(Thresholds):
    """Each limit is on a fix's normalised innovation squared (NIS), with six degrees of freedom."""

    max_nis: float = 45.0
    """It is far out, because real errors have heavy tails."""
    doubtful_nis: float = 16.8
    """Above this the learned noise model is asked. It passes 99% of sound fixes."""
    conflict_m: float = 0.02
    conflict_rad: float = 0.035
    """This far from the prediction, either the fix or the filter is wrong."""
    lasting_conflicts: int = 2
    """From so many in a row it may be the filter, so the learned noise model is not asked."""
    neutral_nis: float = 12.0
    """A fix above this raises the process noise, and one below it lowers it again."""
    adaptation_rate: float = 0.15
    """The power of that ratio by which it does."""
    max_adapting_nis: float = 90.0
    max_noise_scale: float = 1e4

    def adapt_noise(self, scale: float, nis: float) -> float:
        """Return the factor on the process noise after a fix."""
        change = (min(nis, self.max_adapting_nis) / self.neutral_nis) ** self.adaptation_rate
        return min(max(scale * change, 1.0), self.max_noise_scale)


class ModeConfig(Thresholds):
    proven_fixes: int = 8
    """The filter may coast after so many have agreed."""
    patience: int = 2
    """How many fixes are refused in a row. It is one fewer after a blind spell."""


class UnmodelledConfig(Thresholds):
    """The errors of a fused pose that the filter knows nothing of."""

    repeated_share: float = 0.25
    """Of a frame's own variance. Similar views err alike, so this much never averages out."""
    lens_drift_s: float = 0.4
    """The lens's error changes with the view. Coasting adds it again in this time..."""
    max_lens_drift: float = 2.5
    """...and so many times at most."""


class CornerConfig(Thresholds):
    """The corners of the scene that are followed while the valve is out of view."""

    count: int = 140
    refill_below_share: float = 0.8
    spacing_px: int = 10
    pyramid_levels: int = 3
    window_px: int = 11
    min_correlation: float = 0.85
    """With the corner's patch in the last keyframe."""
    speck_px: int = 7
    """Bright things that are thinner are erased first, since snow and caustics move."""


class SmootherConfig(Thresholds):
    """Fitting the poses since the last fix to those corners. Inverse depths are in 1/m."""

    keyframe_s: float = 0.25
    min_corners: int = 10
    min_observations: int = 3
    """Of a corner, for it to count."""
    sigma_px: float = 0.7
    """A corner drifts, so it is worth less than its scatter suggests."""
    outlier_px: float = 0.35
    """A corner's residuals are halved at this RMS..."""
    outlier_ratio: float = 2.0
    """...or at this many times the median mean square, if that is more."""
    inverse_depth: float = 0.4
    inverse_depth_sigma: float = 2.0
    inverse_depth_limits: tuple[float, float] = (0.05, 4.0)
    min_cosine: float = 0.1
    """Keeps a corner that comes beside the camera from dividing by zero."""
    max_correction_chi2: float = 40.0
    """A fit that is further from the IMU's prediction is dropped: its corners move."""
    corners: CornerConfig = CornerConfig()


class AccelSignConfig(Thresholds):
    """Telling a negated accelerometer. Odds are logarithms, for the sign in use."""

    confirmed_odds: float = 10.0
    rejected_odds: float = -8.0
    max_odds_a_fix: float = 3.0
    """One outlier must not decide."""
    tempering: float = 0.5
    """Neighbouring fixes err alike, so each counts for this much."""
    doubt_share: float = 0.25
    """Of the two filters' squared distance goes into the covariance, at even odds or worse."""


class JoltConfig(Thresholds):
    """Telling a jump of the IMU's readings from one frame to the next."""

    ratio: float = 10.0
    """To the usual change."""
    least: tuple[float, float] = (0.15, 1.0)
    """In rad/s and m/s^2."""
    blind_share: float = 0.35
    """Of that limit holds while coasting, when no fix would show the harm."""
    memory_frames: int = 30


class PropagatorConfig(Thresholds):
    """The odometry between two frames."""

    glide_s: float = 0.032
    """For this long the covariance is kept, which spares a fast IMU's cost."""
    gyro_bandwidth_hz: float = 100.0
    """Turns the gyro's noise density into the variance of one reading."""


class FusionConfig(Thresholds):
    max_imu_silence_s: float = 0.25
    max_frame_gap_s: float = 1.0
    """After a longer gap, or a longer step back in time, the filter starts again."""
    start_window_s: float = 0.1
    """How much of the accelerometer's past gives the first direction of gravity."""
    held_reading_s: float = 0.03
    """Past the newest sample the readings are held. After this time that doubles the noise."""
    misalignment_walk: float = 0.0006
    """In radians per root second. A camera may slip in its mount."""
    blind_spell_s: float = 0.3
    max_blind_s: float = 10.0
    """The state is kept for this long without a fix, or for as long as it may coast."""
    predicting_fixes: int = 3
    """After so many, the prediction is close enough for the tracker."""
    blurring_rate: float = 0.25
    """In rad/s. In a fast turn fixes err alike, so their variance is doubled at this rate."""
    disowned_chi2: float = 200.0
    """A fix that is this far from the pose that it was fused into has not borne that out."""
    learned_velocity_lasts_s: float = 2.0
    """The learned velocity errs alike for about this long."""
    turn_lasts_s: float = 1.0
    """So does the gyro's rate under a wrong mount."""
    lens_shift_sigmas: float = 2.0
    """When news of the lens moves the pose, the filter is loosened by this many times as much."""
    slight_mount_deg: float = 3.0
    slight_delay_s: float = 0.02
    slight_gyro_scale: float = 0.05
    """The state outlasts a correction that is below these three."""
    start: StartConfig = StartConfig()
    gate: GateConfig = GateConfig()
    modes: ModeConfig = ModeConfig()
    unmodelled: UnmodelledConfig = UnmodelledConfig()
    smoother: SmootherConfig = SmootherConfig()
    accel_sign: AccelSignConfig = AccelSignConfig()
    jolt: JoltConfig = JoltConfig()
    propagator: PropagatorConfig = PropagatorConfig()


DEFAULT_FUSION = FusionConfig()

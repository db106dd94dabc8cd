"""The thresholds of labelling: of clock repair, of cleaning motion capture, and of calibration.

The priors of the calibrated parameters are with those, in labelling/camera_model.py and
labelling/imu_calibration.py. Pixels are those of the working resolution.
"""

from ros2_posenet.config.inertial import InertialConfig, TurnFitConfig
from ros2_posenet.config.thresholds import Thresholds


class PeriodConfig(Thresholds):
    """Estimating a stream's local period from stamps that may be bursty."""

    tick_s: float = 0.25
    """How often the period is sampled."""
    span_ticks: int = 6
    """What one sample spans."""
    median_ticks: int = 61
    """The median filter's window. Stalls and their backlogs must fill under half of it."""
    max_pause_s: float = 2.0
    """A longer pause counts as this long."""
    span_messages: int = 25
    """What one sample spans, where the period is sampled by count."""
    median_spans: int = 8
    """The median filter's window for those samples."""
    min_period_s: float = 0.0015
    """A shorter step may be the spacing within a burst."""
    silent_duty: float = 0.4
    """A stream that runs for a smaller share of the time gets its period by count."""
    min_catch_up: float = 0.1
    """The least share by which a backlog arrives faster than the period."""


class BurstConfig(Thresholds):
    """Evening out stamps that were given on arrival. An anchor is a message that did not wait."""

    period: PeriodConfig = PeriodConfig()
    min_messages: int = 30
    hurried_periods: float = 0.3
    """A lost message or a new frame rate never makes a step this short."""
    bursty_share: float = 0.2
    """A stream with a larger share of hurried steps is bursty."""
    unhurried_periods: float = 0.8
    """The step after a message that was on time is at least this long."""
    pause_periods: float = 1.5
    """A longer step is a pause, or has lost a message."""
    min_stall_periods: float = 4.0
    late_periods: float = 2.0
    """A message that waited longer is no anchor."""
    loss_periods: float = 0.6
    """A permanent rise of the lateness by this much is a lost message."""
    large_loss_periods: float = 2.4
    """Losses of this size are taken out first, as they would spoil the period."""
    loss_step_share: float = 0.25
    """At least this share of a loss must come in one step."""
    rate_change: float = 0.15
    """A change of the period by this share is no error of its estimate."""
    rate_change_s: float = 0.75
    """How well the time of such a change is known."""
    harmless_s: float = 0.015
    """A time that may be off by more is doubtful."""
    backlog_share: float = 0.15
    """Fast steps that make up for a pause, to this share of their number, are its backlog."""
    anchor_window: int = 8
    """One anchor in so many is on time."""
    period_windows: int = 4
    """The period between anchors is averaged over so many of those windows."""
    envelope_slack_periods: float = 0.25
    """Where no anchor comes this near the lower envelope, it is the rate that rose."""
    grid_quantile: float = 0.9
    """Stamps are on a grid if this share of the steps are whole periods..."""
    bursty_grid_periods: float = 0.15
    """...to within this, in a stream that looks bursty..."""
    jittery_grid_periods: float = 0.03
    """...or to within this, in one that looks jittery."""
    min_jitter_s: float = 1e-3
    min_jitter_periods: float = 0.03
    jitter_correlation: float = -0.2
    """The lag-one autocorrelation of the steps is below this where stamps jitter."""


class DriftConfig(Thresholds):
    """Fitting the drift of a clock to the least lag in each block of time."""

    min_blocks: int = 8
    max_blocks: int = 48
    messages_per_block: int = 4
    """At least."""
    negligible_s: float = 0.002
    max_rate: float = 0.002
    """In seconds a second. A lag that grows faster is a queue that fills."""
    max_residual_share: float = 0.05
    """Of the whole drift. A step in the latency fits no curve this well."""
    wander_degree: int = 5
    """Of the polynomial that is tried where a line does not fit."""
    steady_camera_share: float = 0.25
    """A camera whose lag changes by under this share of the stream's keeps the recorder's rate."""


class ClockConfig(Thresholds):
    """Repairing the stamps of a stream. Its lag is the time of receipt less the stamp."""

    bursts: BurstConfig = BurstConfig()
    drift: DriftConfig = DriftConfig()
    other_clock_s: float = 1.0
    """No link is this slow, so a larger lag is another clock."""
    jump_s: float = 0.4
    """A lag that changes by more has jumped, or is not steady."""
    steady_quantiles: tuple[float, float] = (0.1, 0.9)
    """The lags between which that change is measured."""
    min_steps: int = 10
    """Jumps are sought only in a stream with so many steps..."""
    max_rate_ratio: float = 2.0
    """...whose times of receipt advance at its own rate, to within this factor."""


class GlitchConfig(Thresholds):
    """Finding poses that leave the path and return. Windows are in samples."""

    min_jump_m: float = 0.004
    min_jump_deg: float = 1.0
    max_turn_deg: float = 30.0
    """Larger turns do not add up as vectors. They are left to the search for flips."""
    noise_multiple: float = 2.0
    """A jump exceeds the least one by this many times the noise."""
    velocity_window: int = 11
    spike_windows: tuple[int, ...] = (5, 11)
    excursion_windows: tuple[int, ...] = (21, 81, 321, 1281, 5121)
    min_window_share: float = 0.04
    """Errors add up from jump to jump, so a window judges no excursion shorter than this of it."""
    long_samples: int = 100
    """Two small jumps so far apart may cancel by chance..."""
    clear_multiple: float = 2.0
    """...so they must be this many times the jump threshold."""


class FlipConfig(Thresholds):
    """Finding poses in which the tracker gave the vehicle the wrong axes."""

    min_flip_deg: float = 8.0
    sustained_rate_multiple: float = 1.5
    """The vehicle may turn at this many times its usual fast rate..."""
    brief_rate_multiple: float = 3.0
    """...and by this many times more..."""
    brief_s: float = 0.3
    """...for this long."""
    same_axes_deg: float = 45.0
    max_hidden_turn_deg: float = 70.0
    """A gap that could hide a larger turn starts a new chain."""
    unseen_attitude_deg: float = 120.0
    """A group that starts this far from every usual attitude is flipped."""
    usual_attitudes: int = 100
    """How many of those are compared."""
    min_uprightness: float = 0.3
    """The mean cosine of a group's tilt."""
    min_facing_share: float = 0.3
    """A group must face the valve for this share of the time..."""
    usual_facing_share: float = 0.7
    """...if the main group does so for this share."""
    edge_samples: int = 5
    """Those at either end of a run, which may be a glitch that fades in or out."""
    max_candidates: int = 8
    """A run is compared with so many of the largest groups. Nonsense makes a group per sample."""
    min_run_samples: int = 3
    hole_periods: float = 1.5
    """A longer step has lost a sample."""


class SmoothingConfig(Thresholds):
    """Local quadratic regression (LOESS), with its window chosen by cross-validation."""

    min_samples: int = 50
    half_windows: tuple[int, ...] = (3, 5, 7, 10, 14, 20, 28, 40)
    """In samples."""
    validation_samples: int = 2000
    leap_m: float = 0.03
    """Nothing is smoothed across a step that is longer by this..."""
    leap_speed_multiple: float = 4.0
    """...than this many times the usual fast speed would make it."""
    fast_quantile: float = 0.9


class TemplateConfig(Thresholds):
    """Finding the intervals in which the template stood still, from its mean in each block."""

    block_s: float = 1.0
    block_samples: int = 25
    """How many make a block's mean, and how many around an interval are searched for a jump."""
    min_blocks: int = 3
    """Of an interval."""
    min_move_m: float = 0.003
    min_move_deg: float = 0.3
    outlier_medians: float = 4.0
    """A distance of more than so many medians is an outlier, or a move."""
    medoid_samples: int = 200
    abrupt_share: float = 0.7
    """Mistaken markers cover this share of the way in one step."""
    flip_deg: float = 45.0
    flip_in_place_m: float = 0.02
    """An abrupt turn of over `flip_deg` that moves the template by less is mistaken markers."""


class MocapConfig(Thresholds):
    """Cleaning the motion capture."""

    glitches: GlitchConfig = GlitchConfig()
    flips: FlipConfig = FlipConfig()
    smoothing: SmoothingConfig = SmoothingConfig()
    template: TemplateConfig = TemplateConfig()
    max_range_m: float = 30.0
    """A vehicle that is further from the valve is given in millimetres."""
    min_samples: int = 11
    """Fewer are taken as they are."""
    gap_periods: float = 2.5
    """A longer step is a gap..."""
    min_gap_s: float = 0.05
    """...if it is also longer than this."""
    placeholder_m: float = 0.1
    """The exact origin stands for a lost body, if the body never comes this near it."""
    stills_leap_m: float = 0.03
    """Poses are stills if their median second difference exceeds this..."""
    stills_leap_share: float = 0.5
    """...and this share of their median step..."""
    stills_turn_deg: float = 2.0
    """...and most are turned by this much..."""
    stills_lookback: int = 4
    """...from each of so many before them."""


class PairConfig(Thresholds):
    """Tracking corners (KLT) between the two frames of a pair."""

    interval_s: float = 0.27
    max_interval_s: float = 1.5
    max_pairs: int = 2500
    tracking_steps: int = 4
    """Through at most so many frames."""
    detected_corners: int = 80
    spacing_px: int = 14
    kept_corners: int = 40
    min_corners: int = 8
    min_depth_m: float = 0.15


class LagSearchConfig(Thresholds):
    """The grid search for the images' lag. A score is the share of the flow left unexplained."""

    step_s: float = 0.02
    reach_s: float = 1.5
    distance_penalty: float = 0.2
    """The share by which a score is raised at the end of the reach."""
    change_penalty: float = 1e-3
    """Is added to the score of every lag but the given one."""
    scored_pairs: int = 60
    scored_corners: int = 16
    min_pairs: int = 6
    file_step_s: float = 0.1
    """A file with a clock of its own is first searched whole, in these steps."""
    file_min_pairs: int = 12
    file_min_overlap: float = 0.3
    """A lag must give poses to this share of the pairs that the file could cover..."""
    file_min_overlap_pairs: int = 10
    """...and to so many."""
    file_max_score: float = 0.4
    file_rival_ratio: float = 0.6
    """The best score must be under this share of any that is beyond its reach."""


class PairFitConfig(Thresholds):
    """The first fit of the camera, to the frame pairs. Steps are in units of the priors."""

    min_pairs: int = 10
    """So many must show..."""
    min_flow_px: float = 1.0
    """...this much optical flow."""
    max_rounds: int = 10
    """Of reweighting."""
    evaluations_per_round: int = 3
    difference_step: float = 2e-3
    """Of the numerical Jacobian."""
    converged_sigmas: float = 0.2
    """A round that changes every parameter by less is the last."""
    min_sigma_px: float = 0.05
    cauchy_sigmas: float = 2.0
    """A corner counts half at a residual of so many sigmas."""
    independent_corners: float = 2.0
    """A pair's corners share one error of the motion capture, and together count as so many."""
    min_mount_change_deg: float = 1.5


class AgreementConfig(Thresholds):
    """When the images contradict the poses. A score is the share of the flow left unexplained."""

    scored_pairs: int = 200
    min_pairs: int = 6
    min_flow_px: float = 2.0
    suspect_score: float = 0.4 / 3
    """From this on, mounts with swapped axes are tried."""
    swapped_ratio: float = 0.6
    """Such a mount is named if its score is under this share of the fitted one's."""
    max_score: float = 0.4


class CalibrationMapConfig(Thresholds):
    """The map that the camera is bundle-adjusted with. Its size follows the recording's length."""

    min_frames: int = 20
    seeds_per_s: float = 0.25
    seed_limits: tuple[int, int] = (10, 60)
    keyframes_per_s: float = 2.5
    keyframe_limits: tuple[int, int] = (24, 260)
    trial_share: float = 0.3
    """The size of a first map, which is built where the lens is being replaced."""
    min_seeds: int = 6
    min_keyframes: int = 40
    same_lens_px: float = 3.0
    """If the fit changes the lens by more, the map is built again."""
    min_sigma_deg: float = 0.01
    """Of a keyframe's rotation from its label."""
    min_mount_change_deg: float = 0.2
    min_mount_change_sigmas: float = 8.0


class MountChangeConfig(Thresholds):
    """The change-point test on the mount's rotation."""

    block: int = 8
    """Measurements. Either side has so many, and blocks of so many give the variance factor."""
    min_blocks: int = 3
    min_variance_factor: float = 0.3
    min_chi2: float = 60.0
    """What two mounts must gain over one, in units of the variance factor."""
    interval_chi2: float = 14.0
    """The change may have come at any time that gains within this of the best..."""
    margin_s: float = 1.0
    """...or this much before or after."""


class LensCheckConfig(Thresholds):
    """When a fitted lens replaces the given one."""

    max_turn_deg: float = 1.0
    """Two good calibrations of one camera differ by up to this in their rays' direction..."""
    max_warp: float = 0.008
    """...and by up to this share in their spread."""
    without_map_factor: float = 3.0
    """Tracked corners drift, so a fit to frame pairs alone allows this many times more."""
    harmless_shift_mm: float = 15.0
    """A larger correction of the mount is refused, where the focal length may be to blame."""
    compared_pixels: int = 2000


class ImuFitConfig(TurnFitConfig):
    """Comparing the integrated gyro with the motion capture's rotation, over short windows."""

    search_step_s: float = 0.02
    max_residual_share: float = 0.5
    """Of the rotation. With more, the gyro does not turn as the vehicle does..."""
    min_rotation_rad: float = 0.01
    """...which is reported if the vehicle turns by this much in a window."""
    far_off_rad: float = 0.5
    """A given mount is discarded if it is this far from the best one..."""
    far_off_ratio: float = 3.0
    """...and leaves this many times its residual."""


class CalibrationConfig(Thresholds):
    """Fitting the delays, the mounts and the lens to a recording."""

    pairs: PairConfig = PairConfig()
    lag_search: LagSearchConfig = LagSearchConfig()
    pair_fit: PairFitConfig = PairFitConfig()
    agreement: AgreementConfig = AgreementConfig()
    map: CalibrationMapConfig = CalibrationMapConfig()
    mount_change: MountChangeConfig = MountChangeConfig()
    lens: LensCheckConfig = LensCheckConfig()
    imu: ImuFitConfig = ImuFitConfig()
    delay_margin_s: float = 0.04
    """An image is used only if it would also have a pose at this much more or less delay."""


class LabellingConfig(Thresholds):
    clocks: ClockConfig = ClockConfig()
    mocap: MocapConfig = MocapConfig()
    calibration: CalibrationConfig = CalibrationConfig()
    inertial: InertialConfig = InertialConfig()
    imu_margin_s: float = 2.0
    """A segment keeps the IMU's samples for this long before and after its frames."""


DEFAULT_LABELLING = LabellingConfig()

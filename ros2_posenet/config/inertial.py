"""The thresholds of fitting an IMU to a whole recording's poses.

A *turn* is the rotation vector over a short window. A *miss* is the RMS by which the gyro's turns
differ from the camera's, as a share of those.
"""

from ros2_posenet.config.thresholds import Thresholds


class TurnFitConfig(Thresholds):
    """Comparing the integrated gyro with the rotation that was seen."""

    gravity_tolerance: float = 0.3
    """The share by which the accelerometer's median may differ from gravity."""
    window_s: float = 0.4
    min_windows: int = 12
    max_windows: int = 3000
    gap_periods: float = 3.0
    min_gap_s: float = 0.1
    gap_margin_s: float = 0.4
    """A window that comes this near a gap in the samples is left out."""
    search_reach_s: float = 1.5
    """How far a topic's delay may be from the given one."""
    delay_penalty_per_s: float = 0.1
    """The share by which a delay's residual is raised, so that the given one wins a tie."""
    delay_prior_s: float = 0.3
    rotation_prior_deg: float = 10.0
    bias_prior_rad_s: float = 0.1
    min_sigma_rad: float = 1e-5
    soft_l1_sigmas: float = 3.0


class AlignmentConfig(TurnFitConfig):
    """Finding the IMU's clock and mount from the camera's turns, with no first guess."""

    step_s: float = 0.05
    """Of the search over all offsets."""
    piece_s: float = 120.0
    """A longer video is searched a piece at a time, within which clocks hardly drift."""
    min_piece_share: float = 0.25
    """A piece must have this share of the poses of the fullest."""
    max_pose_gap_s: float = 0.6
    spike_steps: int = 5
    """A turn is a wrong pose's if it leaves the median of so many..."""
    spike_quantile: float = 0.9
    """...by more than this quantile of all turns."""
    min_overlap_s: float = 5.0
    min_overlap_share: float = 0.5
    """Of the piece or of the log, whichever is shorter."""
    max_miss: float = 0.5
    rival_ratio: float = 0.5
    """In a log, the best miss must be under this share of any other..."""
    same_match_s: float = 1.0
    """...that lies further from it than this..."""
    least_miss: float = 0.02
    """...and counts as at least this."""
    min_rotation_rad: float = 0.003
    """A camera whose turns vary by less is said to stand still, if nothing matches."""
    drift_prior: float = 3e-4
    """Of a log's clock against the video's, in seconds a second."""
    growth: float = 3.0
    """Each round of the fit reaches so many times further from the piece that matched."""
    block_s: float = 5.0
    block_share: float = 0.3
    """A block of time disagrees if this share of its turns miss by `max_miss`..."""
    block_sigmas: float = 5.0
    """...and by so many times the noise."""
    max_mount_sigma_deg: float = 4.0
    """With more about some axis, the turns do not tell the mount about it."""


class AccelFitConfig(Thresholds):
    """Comparing the accelerometer with the acceleration that was seen, both smoothed."""

    step_s: float = 0.05
    kernel_s: float = 2.0
    """The length of the Hann window that smooths both."""
    rows_per_kernel: int = 4
    max_pose_gap_s: float = 0.25
    min_rows: int = 8
    blocks: int = 10
    """Of the jackknife."""
    scale_prior: float = 1e3
    """So wide that it only serves a camera that never moves."""
    lever_prior_m: float = 0.3
    bias_prior_m_s2: float = 0.3
    gravity_prior_m_s2: float = 0.05
    """Of gravity's size."""
    axes_sigma_deg: float = 0.1
    """How far the accelerometer's axes may be from the gyro's, which turns gravity as far."""
    min_sigma_m_s2: float = 1e-3
    rounds: int = 4
    """Of reweighting."""
    cauchy_sigmas: float = 6.0
    """A row counts half at a residual of so many sigmas."""
    gain_sigma: float = 0.02
    """The share by which an accelerometer's gain, or a slow log's smoothing, biases the scale."""
    leak_m_s2: float = 0.001
    """How much gravity passes for acceleration, through errors of tilt that follow the motion."""
    pose_noise_share: float = 0.25
    """How much of the residual may come from the poses. That part biases the scale low."""
    min_signal_m_s2: float = 0.015
    """The scale is told only where both felt and saw this much acceleration..."""
    min_sigmas: float = 5.0
    """...and it lies so many sigmas from zero."""
    gross_scale: float = 0.1
    """A smaller scale counts as this for that acceleration, as no noise looks so violent."""


class InertialConfig(Thresholds):
    alignment: AlignmentConfig = AlignmentConfig()
    accelerometer: AccelFitConfig = AccelFitConfig()
    far_off_deg: float = 30.0
    """A given mount that is this far from the measured one gets a warning."""
    wrong_scale_ratio: float = 1.15
    """A survey is refused if the IMU finds it off by this factor..."""
    wrong_scale_sigmas: float = 4.0
    """...and by so many sigmas, whichever of the two holds the noise."""
    doubtful_scale_sigmas: float = 3.0
    """From here on it gets a warning."""
    unit_tolerance: float = 0.15
    """A factor that is within this share of a unit's is put down to that unit."""


DEFAULT_INERTIAL = InertialConfig()

"""The priors and thresholds of self-calibration."""

from ros2_posenet.config.thresholds import Thresholds
from ros2_posenet.util.settings import Settings

WIDEST_FOCAL = 0.25
_FOCAL = (WIDEST_FOCAL, 0, 0, 0, 0, 0, 0, 0)  # A port, a zoom or a crop about the middle.
_CROP = (WIDEST_FOCAL, 0, 0.06, 0.04, 0, 0, 0, 0)
_RECTIFIED = (0.06, 0.02, 0.006, 0.006, 0, 0, 0, 0)
_WATER = (WIDEST_FOCAL, 0.003, 0.006, 0.006, 0.2, 0.1, 0.001, 0.001)  # The same sensor and glass.
_ALL = (WIDEST_FOCAL, 0.02, 0.03, 0.02, 0.2, 0.1, 0.003, 0.003)  # Another lens altogether.


class LensFault(Settings):
    """A way in which a lens may be off."""

    pattern: tuple[float, ...] = _ALL
    """Sigmas for the first eight numbers of geometry.lens."""
    size: float = 1.0
    tolerant: bool = False
    """Whether the map errs as well, by the tolerance."""

    @property
    def sigmas(self) -> list[float]:
        return [self.size * sigma for sigma in self.pattern]


class LensConfig(Thresholds):
    sound: tuple[LensFault, ...] = (LensFault(size=0), LensFault(size=0, tolerant=True))
    """Within each of these three lists, the ways are equally likely."""
    faults: tuple[LensFault, ...] = (
        LensFault(pattern=_FOCAL),
        LensFault(pattern=_FOCAL, tolerant=True),
        LensFault(pattern=_FOCAL, size=0.03),
        LensFault(pattern=_CROP, size=0.3),
        LensFault(pattern=_WATER, tolerant=True),
        LensFault(pattern=_ALL),
        LensFault(pattern=_ALL, size=0.1),
    )
    rectified: tuple[LensFault, ...] = (
        LensFault(pattern=_RECTIFIED),
        LensFault(pattern=_RECTIFIED, tolerant=True),
    )
    """About each lens that the images would have if they were rectified."""
    rectified_share: float = 0.2
    """The share of the doubt in a lens that goes to those."""
    tolerance: tuple[float, ...] = (0.002, 0.001, 0.002, 0.002, 0.008, 0.01, 4e-4, 4e-4, 0.001)
    """How far, as sigmas, a real map's errors make a sound lens seem off."""
    floor: float = 0.25
    """An estimated lens keeps this share of the tolerance as its error."""
    widening: float = 1.8
    """Its sigmas are widened by this too, since the matches favour the lens in use."""
    readouts: tuple[tuple[float, float], ...] = ((0.8, 0.0), (0.2, 0.02))
    """The chance, and the sigma in seconds, of each way in which the readout time may be off."""
    doubt_in_known: float = 0.05
    """The chance that the lens is off, if it is the one that the model was trained with."""
    doubt_in_new: float = 0.3
    """The same for any other."""
    doubt_after_change: float = 0.8
    """The chance that a lens that has changed is none of those known."""
    change: float = 1e-6
    """The chance that the lens changes from one frame to the next."""
    change_after_leap: float = 0.5
    """The same where the pose has leapt."""
    change_after_gap: float = 0.005
    """The same after a gap, or where another lens gives a better fix."""
    leap_margin: float = 1.5
    """A leap by a share of the range may be a change of about this many times that share."""
    larger_than_leap: float = 0.01
    """The chance that it is larger, as new distortion may hardly move the pose."""
    kept_hypotheses: int = 14
    """How many of the earlier ones stay once a change is suspected."""
    effective_coordinates: float = 120.0
    """How many independent coordinates a frame counts for at most, if its fit is honest."""
    keyframes: int = 12
    """How many viewpoints count. The map's own errors would outvote a sound lens with more."""
    calm_frames: int = 15
    """Once so many frames agree on a new lens, only keyframes are weighed."""
    keyframe_s: tuple[float, float] = (0.25, 0.7)
    """The time between two, at first and after twice that many."""
    same_view: float = 0.04
    """Viewpoints within this many radians, and this share of the range, are one."""
    replacing: float = 0.5
    """A new frame replaces one of the same viewpoint if it tells this share as much."""
    refuted: float = 1e-9
    """A stored lens whose chance falls below this is given up."""
    same_lens: float = 1e-3
    """Lenses that agree within this share of the focal length are one."""
    trusted: float = 0.015
    """Corners are followed only through a lens that is known to this, likewise."""
    unresolved_range_m: float = 0.04
    """Without its surroundings a panel gives no pose, until the images alone have fixed the focal
    length so well that it leaves this sigma in the range."""
    settled_focal: float = 0.003
    """The lens is reported as settled once the images fix its focal length to this share."""
    settled_readout_s: float = 0.003
    step: float = 5e-4
    """How far, likewise, the estimate may be from the lens in use. The pose is corrected for it."""


class SearchConfig(Thresholds):
    rival_zooms: tuple[float, ...] = (1.33, 0.75, 1.15, 0.87)
    """The focal lengths to try on a frame that does not fit. A flat port gives the first."""
    rectified_zoom: float = 0.92
    """One more to try, without distortion."""
    rival_s: float = 0.19
    """The least time between two tries."""
    resolved: float = 0.002
    """A focal length that has been measured to this share is not swept."""
    sweep_zooms: tuple[float, ...] = tuple(1.025**n for n in (1, -1, 2, -2, 3, -3, 4, -4))
    """The focal lengths to sweep, in order. Each finds far points within half a step of it."""
    sweep_s: tuple[float, float] = (0.25, 16.0)
    """The time between two sweeps doubles from the first to the second while they find nothing."""
    least_found: int = 8
    """How many points of the surroundings the best of those must find."""


class GyroFitConfig(Thresholds):
    """Fitting the gyro's turns to the camera's."""

    delay_step_s: float = 0.01
    """Of the grid of delays..."""
    near_delays_s: tuple[float, float, int] = (0.00025, 1.4, 14)
    """...which is denser about the delay in use: the first offset, their ratio, and how many."""
    small_delay_s: float = 0.005
    """Above this, a wrong delay is as likely to be 5 to 15 ms off as 150 to 450."""
    mirrored_share: float = 0.1
    """Of the doubt in the mount, for left-handed axes."""
    free_scale_share: float = 0.2
    """Of the doubt in the gyro's scale, for one that is no known unit..."""
    free_scales: tuple[float, float] = (0.2, 5.0)
    """...and its bounds. A gyro may be set to the wrong range."""
    noise_degrees: int = 4
    """Of freedom: how firmly the spans' own variances are believed."""
    clear_turning: float = 9.0
    """Times the noise's variance. Less turning tells nothing."""
    clear_miss: float = 6.0
    """The same for what a fit leaves unexplained."""
    outlier_ratio: float = 25.0
    """A span is an outlier at this many times the median squared residual."""
    min_spans_for_outliers: int = 5


class CadenceConfig(Thresholds):
    """Telling stamps that leave the camera's beat."""

    beats: int = 15
    min_beats: int = 3
    slip_sigmas: float = 8.0
    """Of the stamps' usual jitter."""
    min_slip_s: float = 0.0005
    max_dropped: int = 5
    """After a gap of so many frames, the beat tells nothing."""


class ImuConfig(Thresholds):
    fit: GyroFitConfig = GyroFitConfig()
    cadence: CadenceConfig = CadenceConfig()
    window_s: float = 6.0
    """How far back the camera's turns are compared with the gyro's."""
    shortest_window_s: float = 1.5
    """How much of that is kept even if the gyro has only just started."""
    span_s: float = 0.25
    """How long each of those turns is, once there are enough."""
    effective_spans: int = 12
    """How many independent turns the window counts for at most."""
    earliest_s: float = -0.25
    """The search runs from an IMU whose stamps are this much later than the images'..."""
    latest_s: float = 1.0
    """...to images whose stamps are this much later than the IMU's."""
    doubt: float = 0.03
    """The chance that the given delay is off. Likewise for the mount, and for the gyro's unit."""
    doubt_after_change: float = 0.5
    """The same once something has changed, or has been found wrong."""
    rejected: float = 0.02
    """What is in use is given up when its chance falls below this."""
    improved: float = 0.3
    """The same for what was measured before, which a better measurement replaces."""
    rejected_early: float = 1e-4
    """The chance must be below this while there is less motion than `proving_s`. Each delay meets
    other samples of the gyro's noise, so over a short stretch one may fit far better by luck."""
    delay_sigma: float = 0.2
    """By how many seconds a wrong delay is off."""
    unresolved: float = 0.5
    """A given delay that fits is still doubted by this share of what the gyro can resolve."""
    mount_sigma: float = 0.5
    """By how many radians a wrong mount is off."""
    bias_sigma: float = 0.03
    """The gyro's, in rad/s."""
    turn_noise: float = 0.005
    """Of each turn, which a sound gyro misses by for its scale and its axes."""
    confirmed: tuple[float, float] = (0.003, 0.02)
    """A delay in seconds and a mount in radians that are known this well are checked less often."""
    check_s: tuple[float, float] = (0.2, 1.0)
    """The time between two checks, before and after that."""
    usable: tuple[float, float] = (0.03, 0.1)
    """Once found wrong, they must be known this well before the IMU is used again."""
    missed: tuple[float, float] = (0.1, 0.3)
    """Shares of the turning. An account must miss less than the first. If the best misses more
    than the second, the camera and the gyro disagree."""
    proving_s: float = 3.5
    """How much motion it takes to end a disagreement, or to believe a far-fetched account."""
    least_rate: float = 0.01
    """A miss of this many rad/s does not count."""
    largest_tilt: float = 0.9
    """A mount that is off by up to this many radians is taken for a camera that was tilted."""
    max_span_ratio: float = 2.5
    """To `span_s`. A longer span holds a gap."""
    min_spans: int = 4
    """Fewer tell nothing."""
    enough_spans: int = 8
    """Spans are shortened while there would be fewer."""
    rest_s: float = 1.0
    """A vehicle that does not turn for this long is at rest."""
    held_s: float = 0.04
    """How far past the gyro's samples a span may reach."""
    changed_spans: tuple[int, int] = (3, 4)
    """If so many of the last so many spans are outliers, something has changed."""
    rewind_s: float = 1.0
    """A longer step back in time begins a new dive."""
    smoothing_delay_s: float = 0.008
    """Coasting follows corners only while the delay is known this well."""
    after_conflict_s: float = 0.3
    """After a conflict, the gyro needs this long to show a frozen or late picture."""
    max_error_growth: float = 2.5
    """An error grows to this many times the least that was shown, and no further."""
    better_share: float = 0.6
    """A new value must leave this share of the old one's error at most."""
    widening: float = 1.5
    """Of a measured value's error. The gyro's noise makes the fit seem surer than it is."""
    overruling_odds: float = 3.0
    """Evidence this strong outweighs what earlier windows showed."""
    settled: tuple[float, float] = (0.005, 0.03)
    """A delay in seconds and a mount in radians that are known this well count as settled..."""
    settled_share: float = 0.15
    """...and so are those that are known to this share of their correction."""


class AccelUnitConfig(Thresholds):
    tolerance: float = 0.25
    """As a share of gravity."""
    memory_samples: int = 50
    """A knock must not change the unit."""
    max_reading: float = 3.0
    """Times the usual one. A sample counts for no more."""


class FreezeConfig(Thresholds):
    """Telling a frozen picture. Pixels are the median flow of the map's points."""

    still_px: float = 0.1
    """Two encodings of one picture lie this close."""
    min_shared_points: int = 8
    moving_px: float = 0.3
    """In one step."""
    max_step_s: float = 0.35
    slowing_ratio: float = 1.6
    """A step that is this many times the next is slowing."""
    dead_stop_share: float = 0.2
    """A step that is this share of the one before is a dead stop..."""
    dead_stop_share_slowing: float = 0.08
    """...or this share, if the vehicle was slowing."""
    rest_s: float = 1.0
    """A gyro that is quiet for this long shows that the stop was real."""
    gyro_window_s: float = 2.0
    min_gyro_steps: int = 8
    turn_sigmas: float = 5.0
    same_view: float = 0.05
    """In radians and as a share of the range. Other matches from this near are excused..."""
    max_rematches: int = 2
    """...so many times at most."""


class SelfCalibrationConfig(Thresholds):
    lens: LensConfig = LensConfig()
    search: SearchConfig = SearchConfig()
    imu: ImuConfig = ImuConfig()
    accel_unit: AccelUnitConfig = AccelUnitConfig()
    freeze: FreezeConfig = FreezeConfig()

"""The priors and thresholds of self-calibration."""

from dataclasses import dataclass

WIDEST_FOCAL = 0.25
_FOCAL = (WIDEST_FOCAL, 0, 0, 0, 0, 0, 0, 0)  # A port, a zoom or a crop about the middle.
_CROP = (WIDEST_FOCAL, 0, 0.06, 0.04, 0, 0, 0, 0)
_RECTIFIED = (0.06, 0.02, 0.006, 0.006, 0, 0, 0, 0)
_WATER = (WIDEST_FOCAL, 0.003, 0.006, 0.006, 0.2, 0.1, 0.001, 0.001)  # The same sensor and glass.
_ALL = (WIDEST_FOCAL, 0.02, 0.03, 0.02, 0.2, 0.1, 0.003, 0.003)  # Another lens altogether.


@dataclass(frozen=True)
class Way:
    """A way in which a lens may be off."""

    pattern: tuple[float, ...] = _ALL
    """Sigmas for the first eight numbers of geometry.lens."""
    size: float = 1.0
    tolerant: bool = False
    """Whether the map errs as well, by the tolerance."""

    @property
    def sigmas(self) -> list[float]:
        return [self.size * sigma for sigma in self.pattern]


@dataclass(frozen=True, kw_only=True)
class LensConfig:
    sound: tuple[Way, ...] = (Way(size=0), Way(size=0, tolerant=True))
    """Within each of these three lists, the ways are equally likely."""
    faults: tuple[Way, ...] = (
        Way(_FOCAL),
        Way(_FOCAL, tolerant=True),
        Way(_FOCAL, 0.03),
        Way(_CROP, 0.3),
        Way(_WATER, tolerant=True),
        Way(_ALL),
        Way(_ALL, 0.1),
    )
    rectified: tuple[Way, ...] = (Way(_RECTIFIED), Way(_RECTIFIED, tolerant=True))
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
    frame_worth: float = 120.0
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
    step: float = 5e-4
    """How far, likewise, the estimate may be from the lens in use. The pose is corrected for it."""


@dataclass(frozen=True, kw_only=True)
class SearchConfig:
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


@dataclass(frozen=True, kw_only=True)
class ImuConfig:
    window_s: float = 6.0
    """How far back the camera's turns are compared with the gyro's."""
    shortest_window_s: float = 1.5
    """How much of that is kept even if the gyro has only just started."""
    span_s: float = 0.25
    """How long each of those turns is, once there are enough."""
    worth: int = 12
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

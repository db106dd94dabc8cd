"""The thresholds of localisation. Pixels are those of the map's working resolution."""

from ros2_posenet.config.thresholds import Thresholds


class PnpConfig(Thresholds):
    """The pose from 2D-3D correspondences. Chi-squares are of residuals in their own sigmas."""

    min_points: int = 8
    ransac_iterations: int = 150
    ransac_confidence: float = 0.999
    min_inlier_share: float = 0.3
    """RANSAC fails unless this share of the points agree."""
    max_iterations: int = 6
    """Of Gauss-Newton."""
    converged_chi2: float = 0.3
    """A step that gains less than this many times the residuals' variance is the last."""
    cauchy_chi2: float = 6.0
    """A point counts half at this many times the residuals' variance."""
    min_variance: float = 0.1
    """The residuals' variance is never taken as less."""
    inlier_chi2: float = 12.0
    """An inlier lies within this many times the residuals' variance..."""
    inlier_variances: tuple[float, float] = (0.5, 4.0)
    """...which is kept within these bounds for that test."""
    unambiguous_rad: float = 5e-4
    """A rotation that is known this well rests on perspective, and has no mirror pose."""
    same_pose_deg: float = 4.0
    """A mirror pose that ends this near is the same pose."""
    decisive_chi2: float = 25.0
    """By how much one of the two poses must fit better."""


class LandmarkConfig(Thresholds):
    """From the network's landmarks to a first pose."""

    min_probability: float = 0.15
    enough_landmarks: int = 24
    fallback_probability: float = 0.04
    """The threshold where fewer than enough pass the first. The map checks the pose anyway."""
    ransac_tolerance_px: float = 4.0
    """In pixels of the network's view."""


class PatchAlignmentConfig(Thresholds):
    """Choosing the map's patches for a view, and finding them in the image."""

    max_log_zoom: float = 0.55
    """The logarithm of how much larger or smaller a patch may look than when it was stored."""
    turn_cost: float = 8.0
    """Patches are ranked by a cost. This is that of a squared radian of change in the view..."""
    zoom_cost: float = 4.0
    """...this that of a squared logarithm of the zoom..."""
    noise_cost: float = 3.0
    """...and this that of a pixel of the point's noise in mapping."""
    spacings_px: tuple[int, ...] = (9, 4)
    """One patch is taken from each cell of the first size that gives enough."""
    enough_patches: int = 30
    max_step_px: float = 1.5
    """Of one iteration of Lucas-Kanade."""
    settled_px: float = 0.1
    unsettled_share: float = 0.1
    """The iterations end once a smaller share of the steps are above `settled_px`."""
    max_last_step_px: float = 0.3
    max_shift_px: float = 4.0
    min_correlation: float = 0.75
    """Zero-mean and normalised (ZNCC), with linear shading removed."""
    correlated_pixels: float = 8.0
    """What a patch fails to explain is smooth, so it counts for this many pixels at a time."""
    map_noise_share: float = 0.5
    """Of the point's variance in mapping, which is added to that of each match."""
    min_sigma_px: float = 0.02
    min_search_correlation: float = 0.7
    """In a wide search, the best peak must reach this..."""
    peak_margin: float = 0.04
    """...and beat by this much every other..."""
    peak_radius_px: int = 4
    """...that is further from it than this."""
    search_sigma_px: float = 0.5
    search_tolerance_px: float = 3.0
    """RANSAC's, on the peaks of a wide search."""


class PatchRefinerConfig(Thresholds):
    """When the patches bear a pose out. Those outside the map's region are its surroundings."""

    max_patches: int = 180
    coarse_patches: int = 90
    """How many are aligned first, from a start that may be some pixels off."""
    coarse_iterations: int = 4
    final_iterations: int = 3
    max_turn_deg: float = 40.0
    """Between a patch's own line of sight and today's."""
    searches: tuple[tuple[int, int], ...] = ((40, 7), (80, 20), (120, 40))
    """The patches and the radius in pixels of each wider search."""
    search_below_share: float = 0.5
    """The searches go on until more than this share match."""
    min_matches: int = 12
    """Within the region."""
    min_share: float = 0.3
    """Of those that were sought there."""
    few_matches: int = 30
    """With this many, the covariance is doubled. Few patches tend to err alike."""
    surroundings_cost: float = 1.5
    """Is added to the cost by which their patches are ranked."""
    reserved_surroundings: int = 30
    """They always get this many places, as a flat panel tells little of the focal length."""
    min_surroundings: int = 10
    """They pin the rotation down, so a few chance matches would twist it. Fewer are left out..."""
    min_surroundings_share: float = 0.15
    """...and so is a smaller share of those that were sought."""
    unused_sigma_px: float = 0.5
    """That of a match which was left out, when the lens is fitted to it."""


class EdgeRefinerConfig(Thresholds):
    """When the edges of a mesh bear a pose out."""

    max_viewpoint_distance: float = 0.5
    """From the nearest mapped viewpoint, as a share of the range."""
    radii_px: tuple[int, ...] = (7, 4, 3, 2)
    """Each round searches this far across the edges."""
    tracking_radii_px: tuple[int, ...] = (3, 2)
    """The same from a start that is close."""
    min_gradient: float = 2.5
    """In grey levels a pixel."""
    nearness_bias: float = 2.0
    """An edge at the end of the search must be this much stronger, on top of as strong."""
    sigma_px: float = 0.3
    check_radius_px: int = 4
    agreement_px: float = 0.7
    min_matches: int = 30
    min_share: float = 0.52
    """By chance 0.17 of the points agree, and on a panel much like the right one up to 0.5."""
    central_share: float = 1 / 3
    """This share of the points, those nearest the region's centre, must pass by themselves too."""
    sure_share: float = 0.65
    """A weaker match is tried again from four tilts."""
    tilt_deg: float = 3.5
    rival_share: float = 0.93
    """A pose with this share of the best one's matches goes into the covariance."""


class TrackerConfig(Thresholds):
    """Following the valve without the network."""

    confirm_s: float = 0.25
    """The network checks the pose after this time."""
    max_unconfirmed_s: float = 0.35
    min_share_ratio: float = 0.8
    """Of the share that matched when the network last agreed."""
    same_pose_m: float = 0.005
    same_pose_deg: float = 1.0
    max_extrapolation: float = 3.0
    """In steps like the last."""


class MotionConfig(Thresholds):
    """The valve's motion in the camera, from the last fixes. Pairs are m/s and rad/s an axis."""

    max_step_s: float = 0.35
    """Fixes that are further apart tell nothing of the motion at either."""
    usual_speed: tuple[float, float] = (0.08, 0.1)
    """Of a vehicle at work."""
    unfelt_speed: tuple[float, float] = (0.08, 0.03)
    """What a gyro leaves open: the travel, and its own bias."""
    usual_acceleration: float = 3.0
    """Times the usual speed, in a second."""
    max_turn_rate: float = 4.0
    """In rad/s. Images that lie further apart are unrelated."""
    leap_sigmas: float = 5.0
    """A fix that is this far from where the valve was heading has leapt."""
    leap_memory: int = 20
    """Over how many frames that sigma is learned."""
    min_leap_frames: int = 5


class LocalizationConfig(Thresholds):
    max_zoom: float = 1.2
    """An image is resized if its resolution differs from the map's by more than this factor."""
    max_enlargement: float = 2.5
    weakest_fix: float = 2.0
    """Times the error limits. Such a fix is not published, but is worth fusing."""
    pnp: PnpConfig = PnpConfig()
    landmarks: LandmarkConfig = LandmarkConfig()
    alignment: PatchAlignmentConfig = PatchAlignmentConfig()
    patches: PatchRefinerConfig = PatchRefinerConfig()
    edges: EdgeRefinerConfig = EdgeRefinerConfig()
    tracker: TrackerConfig = TrackerConfig()
    motion: MotionConfig = MotionConfig()


DEFAULT_LOCALIZATION = LocalizationConfig()

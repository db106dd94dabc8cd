"""The thresholds of mapping. Pixels are those of the working resolution.

"The range" is the median distance from the cameras to the centre of the map's region. Pairs of
sigmas are metres, then radians.
"""

from ros2_posenet.config.thresholds import Thresholds


class KltConfig(Thresholds):
    """Finding corners, and following them."""

    min_quality: float = 0.003
    """Of the strongest corner's strength."""
    block_px: int = 5
    candidates_per_corner: int = 8
    columns: int = 12
    """A corner's strength counts against that of its cell, in a grid with this many columns."""
    max_iterations: int = 12
    converged_px: float = 0.02
    max_round_trip_px: float = 0.5
    """How far from its start a corner may end when it is tracked back."""
    min_correlation: float = 0.85
    """With the corner's first patch (ZNCC)."""


class ViewpointConfig(Thresholds):
    """The distance between two views, of which a radian around the region's centre is one."""

    zoom_weight: float = 0.7
    """That of a step of one in the logarithm of the distance to the centre."""
    heading_weight: float = 0.4
    """That of a radian by which the camera turns."""
    min_range_share: float = 0.5
    """A nearer camera counts as being at this share of the range."""


class SeedConfig(Thresholds):
    """The first map. Each seed is a frame whose corners are tracked and triangulated."""

    count: int = 64
    corners: int = 320
    """How many are tracked from each seed..."""
    kept_corners: int = 90
    """...and how many of those are kept."""
    far_rank_factor: int = 4
    """A corner far behind the region's centre ranks this many times lower."""
    max_pause_s: float = 0.5
    max_leap: float = 0.2
    """Tracking ends at a longer pause, or a larger change of viewpoint."""
    min_step: float = 0.012
    """Frames with a smaller change of viewpoint are skipped..."""
    max_stride: int = 20
    """...but not more than this many."""
    max_reach_frames: int = 300
    max_tracked_frames: int = 14
    enough_parallax_rad: float = 0.2
    """Tracking ends at each of these three, in both directions of time."""
    min_tracked_frames: int = 2
    stills: int = 8
    """A seed with fewer frames to track through is a still. It is matched into this many others."""
    still_levels: tuple[int, ...] = (1, 3)
    """Coarse pyramid levels catch parallax, but where the background changes they lead astray."""
    min_still_depth_m: float = 0.1
    min_parallax_deg: float = 1.5
    min_depth_m: float = 0.05
    min_observations: int = 3
    residual_quartiles: float = 2.5
    """A corner's residual may be this many times the lower quartile of the seed's..."""
    residual_limits_px: tuple[float, float] = (0.8, 6.0)
    """...with that limit kept within these bounds."""
    first_noise_px: float = 0.15
    """A point's noise until its own observations tell."""


class MatchingConfig(Thresholds):
    """Finding the map's patches in a keyframe."""

    max_patches: int = 900
    likest_share: float = 1.0
    """Of those, which are the likest. The rest are from all other views, and tie those together."""
    iterations: int = 6
    enough_share: float = 0.6
    """Until more than this share match, the pose is taken to be off, and is searched for."""
    search_radii_px: tuple[int, ...] = (8, 24)
    search_patches: int = 60
    max_correction_deg: float = 6.0
    """A search may turn the pose by no more."""


class ReconstructionConfig(Thresholds):
    """The rounds of matching, bundle adjustment and culling. Medians are of reprojection errors."""

    keyframes: int = 200
    turns_deg: tuple[float, ...] = (14.0, 24.0, 32.0)
    """How far from its first view a patch is sought, round by round."""
    adjustment_steps: int = 3
    min_points: int = 24
    little_travel_deg: float = 9.0
    """With fewer points, a camera that moved less is blamed, and otherwise the texture."""
    min_parallax_deg: float = 3.0
    inlier_medians: float = 5.0
    min_inliers: int = 3
    min_inlier_share: float = 0.4
    """Of the keyframes in which the point was sought."""
    clip_medians: float = 8.0
    """No error adds more than this to its point's noise."""
    noise_prior_weight: float = 6.0
    """Three of a point's residuals went into placing it. So many squared medians stand in."""
    max_noise_medians: float = 3.5
    max_error_px: float = 3.0
    """Of the observations that are handed on."""


class AdjustmentConfig(Thresholds):
    """Bundle adjustment. mapping/bundle_adjustment.py derives it."""

    first_prior_sigmas: tuple[float, float] = (3e-3, 4e-3)
    """Of the given poses, until their residuals tell."""
    min_prior_sigmas: tuple[float, float] = (3e-4, 3e-4)
    prior_widening: float = 1.08
    """The adjusted poses lean towards their priors, so the residuals understate the noise."""
    min_frame_observations: int = 10
    """A frame with fewer tells nothing of its prior's noise."""
    prior_cauchy_chi2: float = 30.0
    """A prior counts half at this chi-square."""
    pixel_sigma_medians: float = 2.0
    """An observation's sigma, in median errors. It is wide, as those of one patch err alike."""
    min_median_px: float = 0.05
    min_depth_m: float = 0.02
    point_damping: float = 1e-2
    """Is added to the diagonal of each point's information..."""
    relative_point_damping: float = 1e-8
    """...and so is this share of its trace."""
    converged_step: float = 3e-4
    """Without given poses, the steps end once the median pose moves less, in metres and radians."""


class NormalsConfig(Thresholds):
    """The plane through each point's neighbours. Lengths are in pixels of the point's patch."""

    neighbours: int = 20
    cell_px: float = 5.0
    """Points within a cell of this size count as one."""
    tolerances_px: tuple[float, ...] = (8.0, 3.0, 1.0, 1.0)
    """The scale of the robust weights, round by round."""
    min_mean_weight: float = 0.4
    min_width_px: float = 2.0
    """Neighbours along a line define no plane."""
    min_facing: float = 0.3
    """The cosine between the normal and the line of sight."""


class AlignmentConfig(Thresholds):
    """The similarity that places the map by the given poses."""

    frames: int = 1500
    iterations: int = 5
    cauchy_chi2: float = 30.0
    """A pose counts half at this chi-square."""
    max_blocks: int = 20
    """Of time, for the jackknife."""
    min_block_frames: int = 4
    confidence: float = 0.975
    """Fewer blocks tell a variance badly. It is widened by Student's t at this level."""
    widening: float = 1.5
    """The template's own noise is in every label alike, so no residual shows it."""


class LandmarkChoiceConfig(Thresholds):
    """The points that the network learns to find."""

    count: int = 96
    whole_scene_count: int = 192
    """Each view shows only a part of a whole scene, so that needs more."""
    min_centred_share: float = 0.3
    """If fewer views show the region's centre, the whole scene is the subject."""
    centred_margin: float = 0.2
    """The centre counts as shown within this share of the width outside the image."""
    reach: float = 0.6
    """Otherwise landmarks lie within this share of the range from the centre, if enough do."""
    views: int = 200
    border_px: int = 8
    enough_in_view: int = 16
    sparse_view_weight: float = 31.0
    """A view that has fewer counts this many times."""
    min_spacing: float = 0.008
    max_spacing: float = 0.15
    """Between these shares of the range, a point gains by being far from the other landmarks."""
    noise_floor_px: float = 0.1
    """Is added to a point's noise, by which its merit is divided."""


class RegionConfig(Thresholds):
    margin: float = 1.2
    """The region reaches this many times as far as the farthest landmark."""
    wheel_neighbourhood: float = 10.0
    """In radii of the wheel."""
    min_fixed_per_wheel_point: float = 3.0
    """The wheel stays on the map unless its neighbourhood has this many times its points."""


class MeshConfig(Thresholds):
    """The edges of a mesh."""

    viewpoints: int = 400
    crease_deg: float = 35.0
    sampled_points: int = 3000
    kept_points: int = 360
    min_points: int = 60
    """These three are for each viewpoint."""
    spacing_px: float = 6.0
    max_off_centre_deg: float = 50.0
    clearance: float = 0.002
    """The test for occlusion starts this share of the distance in front of a point."""
    corner_candidates: int = 3000
    corner_radius: float = 0.015
    """An edge's bend is measured within this share of the range."""
    straight_merit: float = 1e-3
    start_sigmas: tuple[float, float] = (1e-3, 5e-3)
    """Started at the truth, refinement would stay there more often than it finds it."""
    explained_share: float = 0.9
    """Of the errors' variance, which is taken as random. The rest is systematic."""


class UncertaintyConfig(Thresholds):
    """Fitting the covariance."""

    frames: int = 400
    min_matches: int = 15
    """Frames with a pose, here and in the alignment."""
    min_held_out: int = 30
    """With fewer held-out frames, those of the map are used."""
    cell: float = 0.06
    """The map is halved in a chequer pattern, with cells of this share of the range."""
    min_halves_scale: float = 0.8
    shared_error: float = 1.25
    """Both halves were placed by the same keyframes, so this much error escapes them."""
    explained_share: float = 0.5
    """Of the variance of a PoseNet's errors, which is taken as random."""
    lag_s: float = 1.5
    """An error that is still there after this time is systematic."""
    samples_per_lag: int = 4
    """How many independent samples of the labels' noise that time holds."""
    clip_sigmas: float = 3.0
    significance: float = 2.5
    """A systematic error counts from this many times what chance would give."""


class MergingConfig(Thresholds):
    """What a map takes over from an older one."""

    frames: int = 400
    min_shared_frames: int = 40
    """Both maps must match so many."""
    agreement_sigmas: float = 5.0
    """Maps that are further apart were placed by different measurements of the valve."""
    covered_share: float = 0.2
    """An old patch goes if a new one was seen from within this share of its distance."""


class SurveysConfig(Thresholds):
    """When sets from different surveys may go into one map."""

    bridge_points: int = 20
    min_bridges: int = 3
    """So many keyframes must each show that many points from another survey's frames."""
    agreement_sigmas: float = 3.0
    label_error: tuple[float, float] = (0.002, 0.2)
    """What two sets' labels differ by without any survey, in metres and degrees."""


class MappingConfig(Thresholds):
    klt: KltConfig = KltConfig()
    viewpoints: ViewpointConfig = ViewpointConfig()
    seeds: SeedConfig = SeedConfig()
    matching: MatchingConfig = MatchingConfig()
    reconstruction: ReconstructionConfig = ReconstructionConfig()
    adjustment: AdjustmentConfig = AdjustmentConfig()
    normals: NormalsConfig = NormalsConfig()
    alignment: AlignmentConfig = AlignmentConfig()
    landmarks: LandmarkChoiceConfig = LandmarkChoiceConfig()
    region: RegionConfig = RegionConfig()
    mesh: MeshConfig = MeshConfig()
    uncertainty: UncertaintyConfig = UncertaintyConfig()
    merging: MergingConfig = MergingConfig()
    surveys: SurveysConfig = SurveysConfig()


DEFAULT_MAPPING = MappingConfig()

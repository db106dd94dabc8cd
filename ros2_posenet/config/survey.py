"""The thresholds of the survey. Pixels are those of the working resolution.

"The range" is the median distance from the cameras to what was surveyed.
"""

from ros2_posenet.config.thresholds import Thresholds


class PlausibleConfig(Thresholds):
    """Beyond these, lengths are in another unit than metres."""

    max_span_m: float = 40.0
    """Of the points."""
    ranges_m: tuple[float, float] = (0.03, 15.0)
    tag_sizes_m: tuple[float, float] = (0.01, 1.5)
    mesh_sizes_m: tuple[float, float] = (0.03, 10.0)


class PointFitConfig(Thresholds):
    """The fit to clicks and measurements. labelling/survey/fit.py derives it."""

    sigma_px: float = 1.0
    """Of a click, unless the survey states it."""
    min_parallax_deg: float = 2.0
    """A point with less counts only through its xyz."""
    max_steps: int = 20
    converged_chi2: float = 1e-4
    widening_rounds: int = 3
    min_redundancy: float = 0.5
    """Residuals with fewer degrees of freedom tell nothing of their noise."""


class BlunderConfig(Thresholds):
    """When a survey contradicts itself. It is judged by tolerances, which exceed its sigmas."""

    false_alarm: float = 0.001
    """How often a test may refuse a survey whose noise is as large as the tolerances."""
    tolerance_sigmas: float = 2.0
    min_tolerance_m: float = 0.002
    min_tolerance_px: float = 2.0
    distortion: float = 0.005
    """The map may be bent by this share of the points' RMS distance from their centre."""
    min_redundancy: float = 0.01
    """An observation with less is checked by no other."""
    quiet_margin: float = 4.0
    least_variance: float = 0.3
    """Where all else agrees well, one observation's variance is that margin times the others', but
    at least this share of the tolerance's."""
    mirror_chi2: float = 9.0
    """One handedness is clearly the better if its chi-square is lower by this."""
    behind_share: float = 0.9
    """A plane's points are mirrored if this share of the cameras is on its +x side..."""
    behind_deg: float = 45.0
    """...and its normal is within this angle of x."""
    suspects: int = 6
    """So many of the worst points are tried as the cause of a misfit."""
    rival_chi2: float = 4.0
    """Causes that explain it within this chi-square of the best are all named."""


class SpreadConfig(Thresholds):
    """When points fix too little."""

    line_share: float = 0.01
    """Points are in a line if their width is under this share of their length..."""
    narrow_share: float = 0.1
    line_deg: float = 2.0
    """...or under the second share, with the turn about that line looser than this."""
    max_error_deg: float = 10.0
    max_scale_sigma: float = 0.05
    """A placement that is looser than either is refused."""
    clicks_share: float = 0.6
    """If the clicks cause this share of its variance, parallax is blamed."""
    min_direction: float = 0.3
    """The sine between the panel's normal and what tells right or down."""
    flat_share: float = 0.02
    """The panel's points get a note if one is further from their plane, by their length."""
    usual_cosine: float = 0.5
    """A note tells of a camera whose axis is, on average, so much against the valve frame's."""


class PlaneConfig(Thresholds):
    """Finding a plane among the map's points."""

    tolerance: float = 0.004
    """As a share of the range."""
    min_points: int = 30
    trials: int = 300
    refits: int = 4
    inlier_sigmas: float = 2.5
    least_share: float = 0.1
    """The tolerance shrinks to those sigmas of the points' scatter, but not below this share."""


class SquaringConfig(Thresholds):
    """Taking a flat panel's normal for x."""

    reach: float = 0.4
    """The panel is sought as far out as the survey's points, or this share of the range."""
    min_share: float = 0.4
    """Of the mapped points there, which must lie in the plane."""
    max_tilt_deg: float = 6.0
    """A plane that is further from square is another surface."""
    sigma_deg: float = 0.1
    """How well a panel's normal is that of its drawing."""
    independent_points: int = 10
    gate_chi2: float = 11.8
    """Passes 99.7% of panels that are square."""
    rough_widening: float = 1.5
    rough_gate_chi2: float = 30.0
    """A survey whose residuals exceed its sigmas by that factor has this gate, or is refused."""
    doubt: float = 0.25
    """This share of the correction's square stays in the covariance."""


class CentreConfig(Thresholds):
    """Choosing what was filmed: the origin, the survey's centre, or where the camera looked."""

    frames: int = 100
    surface_share: float = 0.15
    """The origin must be within this share of the range from a mapped point."""
    reach: float = 0.6
    """Points further from the survey's centre, as a share of the range, are background."""
    slack_deg: float = 8.0
    """The first of the three is taken that is at most this much further off axis than the best."""


class TagConfig(Thresholds):
    """Finding a printed tag."""

    scanned_frames: tuple[int, ...] = (60, 600)
    """Evenly spread frames are searched, in these rounds..."""
    enough_frames: int = 30
    """...until so many show it. As many are then sought around those, and no more are used."""
    min_frames: int = 4
    min_side_px: float = 16.0
    cell_px: int = 8
    """The picture is resampled to this many pixels for each of the tag's cells, to align it."""
    margin_cells: float = 0.5
    """So much of the white border takes part."""
    blur_px: float = 0.8
    """The sigma of the picture's own blur, which the pattern is given too."""
    alignment_steps: int = 20
    converged_correlation: float = 1e-5
    min_correlation: float = 0.7
    sigma_px: float = 0.4
    """Of a corner. It is wide, as neighbouring frames err alike."""
    bias_px: float = 0.15
    """By how much glare and blur change the side, in all frames alike."""
    max_error_px: float = 2.5
    min_inlier_share: float = 0.7
    """Of the frames that show it. With fewer the tag has moved."""
    shape_sigma: float = 0.001
    shape_tolerance: float = 0.01
    """How far a corner is from that of a flat square, as shares of the side."""
    max_roll_deg: float = 60.0
    """A tag that is given no rotation must be this nearly upright in the video."""
    paper_sizes: float = 2.0


class MeshSearchConfig(Thresholds):
    """Finding a mesh without clicks. A face's side is the root of its area."""

    planes: int = 4
    min_facing: float = 0.6
    min_facing_share: float = 0.3
    """A plane of the map is searched if this share of the views face it, by that cosine."""
    picture_px: int = 400
    picture_ranges: float = 2.0
    """The side of the plane's picture, in its own pixels and in ranges."""
    half_gradient: float = 4.0
    """An edge of so many grey levels a pixel counts half."""
    min_views: int = 4
    """What fewer show counts less."""
    faces: int = 2
    rays: int = 4000
    square_cosine: float = 0.995
    level_share: float = 0.002
    """A face's triangles are normal to x, and level within this share of the mesh's size."""
    template_sides: float = 3.0
    """The face's edges are those seen from so far in front."""
    relief: float = 0.1
    reach: float = 1.3
    """They fade with their height above it, and end at a distance from its centre, in sides."""
    face_px: int = 48
    transform_px: int = 192
    blur_px: float = 0.8
    face_ranges: tuple[float, float] = (0.15, 2.5)
    sizes: int = 72
    """So many sides between those bounds are tried."""
    max_roll_deg: float = 20.0
    rolls: int = 11
    guesses: int = 8
    distinct: float = 0.08
    """Guesses differ by at least this share of the side."""


class MeshFitConfig(Thresholds):
    """Fitting a mesh to edges and to mapped points."""

    edge_points: int = 400
    spacing_px: float = 6.0
    """Both are for each view."""
    surface_points: int = 3000
    coarse_radii_px: tuple[int, ...] = (16, 12, 9, 7, 5)
    fine_radii_px: tuple[int, ...] = (4, 3, 2, 2)
    """Each round searches so far across the edges. What is hidden is found anew in between."""
    surface_radii: float = 2.0
    """A mapped point belongs to the surface within so many radii, along its ray."""
    cauchy_radii: float = 0.25
    min_gradient: float = 2.0
    """In grey levels a pixel."""
    nearness_bias: float = 2.0
    iterations: int = 5
    max_step: float = 0.15
    """In radians, and as a share of the scale."""
    least_information: float = 1e-7
    """No step is taken in a direction that has less than this share of the best one's."""
    sigma_px: float = 0.5
    independent: tuple[int, int] = (40, 20)
    """So many edge points count, and so many mapped points."""
    check_radius_px: int = 4
    agreement_px: float = 1.0


class MeshChoiceConfig(Thresholds):
    """Where a mesh's fits start, and which one is believed."""

    views: int = 16
    averted_share: float = 0.2
    """Without clicks, this share of the frames is left out: those that look most aside."""
    rough_sigma_m: float = 0.005
    rough_sigma_px: float = 3.0
    rough_spread: SpreadConfig = SpreadConfig(max_error_deg=15.0, max_scale_sigma=0.15)
    starts: int = 6
    clicks_chi2: float = 100.0
    """With clicks, a fit that is further from them is dropped."""
    chance_share: float = 0.25
    min_share: float = 0.5
    """Of the edge points, which agree by chance and which must agree."""
    part_share: float = 0.25
    min_relief_share: float = 0.35
    """The innermost such share must pass too; and of those most in relief, the second share."""
    min_edge_points: int = 200
    min_surface_points: int = 10
    distinct: float = 0.03
    rival_share: float = 0.6
    """A fit that is further from the best, by its size, and has this share of its evidence."""
    max_error_deg: float = 1.5
    max_error_share: float = 0.02
    """Of the scale, and of the place against the size of what matched."""
    least_information: float = 1e-6
    built_points: int = 4
    """The build is off by the survey's sigma_m, at so many independent spots."""


class SurveyConfig(Thresholds):
    plausible: PlausibleConfig = PlausibleConfig()
    fit: PointFitConfig = PointFitConfig()
    blunders: BlunderConfig = BlunderConfig()
    spread: SpreadConfig = SpreadConfig()
    planes: PlaneConfig = PlaneConfig()
    squaring: SquaringConfig = SquaringConfig()
    centre: CentreConfig = CentreConfig()
    tag: TagConfig = TagConfig()
    mesh_search: MeshSearchConfig = MeshSearchConfig()
    mesh_fit: MeshFitConfig = MeshFitConfig()
    mesh_choice: MeshChoiceConfig = MeshChoiceConfig()


DEFAULT_SURVEY = SurveyConfig()

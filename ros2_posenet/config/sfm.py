"""The thresholds of structure from motion.

Pixels are those of the working resolution. Lengths are in the map's unit, the median depth.
"""

from ros2_posenet.config.labelling import LensCheckConfig
from ros2_posenet.config.localization import LocalizationConfig, PatchRefinerConfig
from ros2_posenet.config.mapping import (
    AdjustmentConfig,
    KltConfig,
    MappingConfig,
    MatchingConfig,
    ReconstructionConfig,
)
from ros2_posenet.config.thresholds import Thresholds


class OverlayConfig(Thresholds):
    """Finding what is fixed in the picture: burnt-in text, the vehicle's own frame, dirt."""

    sampled_frames: int = 40
    compared_frames: int = 16
    """Those of the samples that differ most."""
    min_gradient: float = 24.0
    """An edge is fixed if its Sobel gradient is this strong, and of one sign..."""
    min_share: float = 0.85
    """...in this share of them."""
    margin_px: int = 9
    max_share: float = 0.25
    """Of the picture. If more is fixed and nothing can be followed, the camera stood still."""


class TrackingConfig(Thresholds):
    """Following corners through the video, and choosing keyframes. Shares are of the width."""

    max_frames_s: float = 180.0
    """A longer video is tracked in stretches that add up to this..."""
    stretch_s: float = 20.0
    """...and last this long each."""
    max_keyframes: int = 700
    """Tracking ends there. Later frames are only located on the map."""
    shading_px: int = 41
    """A picture is divided by its mean over this width, which takes out lamps and exposure..."""
    shading_floor: int = 12
    """...plus this many grey levels, so that noise in the dark stays small."""
    corners: int = 260
    spacing_px: int = 9
    levels: int = 2
    """Of the pyramid. More would slip on a grating or a row of bolts..."""
    far_levels: int = 4
    """...and are tried only when the next frame cannot be reached otherwise."""
    step_flow: float = 0.02
    """Frames are skipped so that corners move about this far in a step..."""
    max_step_s: float = 0.2
    """...which takes no longer than this."""
    min_tracks: int = 12
    min_skip_survival: float = 0.85
    """Of the tracks. A step that keeps fewer is tried shorter."""
    min_step_survival: float = 0.6
    """If the next frame keeps fewer, they are sought further off."""
    min_link_survival: float = 0.25
    """Fewer may be chance matches, so all the tracks end there."""
    min_step_correlation: float = 0.8
    few_tracks: int = 20
    """A keyframe is due when fewer tracks are left..."""
    keyframe_survival: float = 0.5
    keyframe_wait_s: float = 0.3
    """...or after this time, less than that share of the last one's..."""
    keyframe_shift: float = 0.15
    """...or they have moved this far..."""
    keyframe_deformation: float = 0.02
    """...or this far against each other..."""
    deformation_quantile: float = 0.8
    """...at this quantile, since the panel may hold only a few of them."""
    least_keyframes: int = 40
    """A short video gets this many anyway, since a lens needs them..."""
    least_interval_frames: int = 3
    """...if they can be this far apart."""
    stills_share: float = 0.6
    """If more of the frames become keyframes, they are stills and not a video."""


class WideBaselineConfig(Thresholds):
    """Matching frames that are not neighbours. SIFT gives a warp, and KLT then finds corners."""

    width_px: int = 480
    features: int = 400
    contrast: float = 0.02
    ratio: float = 0.85
    """Lowe's."""
    min_matches: int = 5
    homography_matches: int = 20
    """With fewer, the warp is a similarity."""
    tolerance_px: float = 10.0
    max_zoom: float = 2.5
    levels: tuple[int, ...] = (1, 3)
    """Coarse pyramid levels catch parallax, but where the background changes they lead astray."""
    min_correlation: float = 0.75
    columns: int = 20
    min_cells: int = 7
    min_cell_share: float = 0.3
    """Of a grid with so many columns, the cells in which two frames must agree to be linked."""
    voting_features: int = 150
    """Of each frame, when the likest frames are sought."""
    video_references: int = 30
    """They are sought among this many keyframes, or among all stills."""
    candidates: int = 3


class InitialisationConfig(Thresholds):
    """The first few keyframes, solved from each of several guesses."""

    reach: int = 12
    """How many keyframes apart the first two may be."""
    min_shared_tracks: int = 16
    enough_tracks: int = 100
    enough_parallax_px: float = 12.0
    """A pair gains nothing by more of either."""
    min_parallax_px: float = 1.5
    """The median that no turn of the camera explains, whatever its lens."""
    pairs_tried: int = 12
    """How many of the best pairs are tested for that."""
    focal_lengths: tuple[float, ...] = (0.6, 1.0, 2.0)
    """The guesses for an unknown lens, in widths."""
    keyframes: int = 10
    rounds: int = 2
    """Of registering those, triangulating and adjusting."""
    tolerance_px: float = 2.0
    capped_error_px: float = 2.0
    """No observation counts for more against a guess."""
    min_keyframes: int = 3
    attempts: int = 3
    """Other starts are tried..."""
    enough_share: float = 0.6
    """...until this share of the keyframes is registered."""


class ForegroundConfig(Thresholds):
    rank: int = 20
    """A camera's range is its distance to the nearest so many points."""
    reach: float = 2.2
    """The foreground lies within this many median ranges of some camera."""


class IncrementalConfig(Thresholds):
    """Registering keyframes, triangulating and adjusting, in turn."""

    min_points: int = 10
    """Of the foreground, that agree on a keyframe's pose."""
    foreground: ForegroundConfig = ForegroundConfig()
    max_error_deg: float = 1.0
    """A keyframe whose pose is less sure is not registered."""
    batch_share: float = 0.6
    """Keyframes are registered together if they see this share of the points that the best does."""
    tolerance_px: float = 4.0
    min_parallax_deg: float = 1.5
    max_residual_px: float = 2.5
    """Of a point that is triangulated or kept."""
    growth: float = 1.3
    """All is adjusted whenever the keyframes have grown by this factor..."""
    steps: int = 6
    """...in up to this many steps."""
    damping: float = 0.05
    """The sigma that holds each pose to where it was before a step."""
    guessed_lens_sigmas: tuple[float, float, float] = (0.5, 0.3, 0.1)
    given_lens_sigmas: tuple[float, float, float] = (0.05, 0.05, 0.02)
    """The priors of the focal length's logarithm, k1 and k2."""
    loop_stride: int = 2
    """Every so many keyframes are matched with an earlier one..."""
    max_loop_distance: float = 0.45
    """...from within this distance of its viewpoint..."""
    max_loop_shared: int = 10
    """...with which it shares no more tracks than this."""
    adjustment: AdjustmentConfig = AdjustmentConfig(min_median_px=0.4)
    """Tracks drift, and a loop starts with some pixels of error."""


class PanelConfig(Thresholds):
    """When the panel is taken to move against its surroundings, which are then left out."""

    margin: float = 1.15
    """The panel reaches this many times as far as its clicks."""
    min_tracks: int = 16
    """On the panel, in a keyframe..."""
    min_keyframe_share: float = 0.8
    """...and in this share of the keyframes."""
    min_track_length: int = 5
    capped_error_px: float = 5.0
    quantile: float = 0.9
    """Of the keyframes, by their mean error. The panel may move in only a part of the video."""
    min_error_px: float = 0.5
    """The panel's mean error must be this large with the surroundings..."""
    min_gain: float = 2.0
    """...and this many times what it is without them."""


class SharpeningConfig(Thresholds):
    """Patch alignment and bundle adjustment, as in mapping, with the lens free."""

    keyframes: int = 100
    seeds: int = 50
    still_keyframes: int = 320
    still_seeds: int = 200
    """Stills lie further apart, so more of them are needed."""
    points_per_seed: int = 80
    twist_points: int = 120
    """How many are followed out of a keyframe, to tell its motion."""
    steps: int = 8
    """Of each adjustment, at most."""
    damping: float = 0.05
    min_frame_observations: int = 12
    given_lens_doubt: float = 3.0
    """The fit's sigmas are widened by this before it may overrule a given calibration.

    On real videos, its focal length has been about so many sigmas off.
    """
    unsettled_lens: LensCheckConfig = LensCheckConfig(max_turn_deg=5.0, max_warp=0.08)
    """An estimate that is itself in doubt replaces only a calibration that is grossly wrong."""
    mapping: MappingConfig = MappingConfig(
        matching=MatchingConfig(
            max_patches=400, likest_share=0.25, enough_share=0.4, search_radii_px=(8,)
        ),
        reconstruction=ReconstructionConfig(turns_deg=(24.0, 32.0, 32.0), min_parallax_deg=2.0),
    )


class LocatingConfig(Thresholds):
    """Finding every frame on the map."""

    max_misses: int = 3
    """In a row, before a frame's neighbours are given up as a start."""
    retry_s: float = 0.4
    """Frames without a located neighbour are then sought anew, this far apart..."""
    max_retries: int = 300
    """...or further, to keep to this many."""
    min_share: float = 0.5
    """Of the patches, for a start that is taken without a search, or that descriptors gave."""
    max_error: float = 0.01
    max_error_deg: float = 0.6
    """A frame whose pose is less sure than either gets no label."""


class PiecesConfig(Thresholds):
    """When a video counts as broken into unrelated pieces."""

    min_share: float = 0.6
    """Of the frames in which corners could be followed, which must be located..."""
    enough_s: float = 30.0
    """...unless this much is."""
    min_frames: int = 12


class CoverageConfig(Thresholds):
    """The views that the report asks for. Angles are from the panel's normal."""

    side_deg: float = 20.0
    height_deg: float = 10.0
    near_m: float = 0.5
    far_m: float = 1.0
    min_frames: int = 10


class SfmConfig(Thresholds):
    klt: KltConfig = KltConfig()
    overlay: OverlayConfig = OverlayConfig()
    tracking: TrackingConfig = TrackingConfig()
    wide_baseline: WideBaselineConfig = WideBaselineConfig()
    initialisation: InitialisationConfig = InitialisationConfig()
    incremental: IncrementalConfig = IncrementalConfig()
    panel: PanelConfig = PanelConfig()
    sharpening: SharpeningConfig = SharpeningConfig()
    locating: LocatingConfig = LocatingConfig()
    pieces: PiecesConfig = PiecesConfig()
    coverage: CoverageConfig = CoverageConfig()
    localization: LocalizationConfig = LocalizationConfig(
        patches=PatchRefinerConfig(searches=((40, 7), (80, 16)))
    )
    """Starts are good here, and a wider search could slip on a pattern that repeats."""


DEFAULT_SFM = SfmConfig()

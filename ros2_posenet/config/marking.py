"""The thresholds and limits of mark_panel."""

from ros2_posenet.config.thresholds import Thresholds


class MarkingConfig(Thresholds):
    jpeg_quality: int = 95
    """Of the frames that the browser is sent."""
    max_request_bytes: int = 4 << 20
    """Four times what a rig file may hold."""
    request_timeout_s: float = 30.0
    axis_share: float = 0.2
    """The length of the drawn axes, as a share of the image's width at the origin's range."""
    epipolar_depths: tuple[float, float] = (0.05, 50.0)
    """The stretch of a click's ray that is drawn in other frames, in usual ranges."""
    epipolar_steps: int = 120
    misclick_px: float = 3.0
    """At the working resolution. A point whose clicks disagree by more is shown as faulty."""
    click_sigma_px: float = 0.5
    """Of a click on a model's origin, at the working resolution."""
    max_origin_error_m: float = 0.01
    """Clicks that leave the origin more doubtful, as an RMS, are refused."""
    max_shift_m: float = 2.0
    """A longer move of a model's origin is taken for a slip of the unit."""
    sampled_frames: int = 48
    """A model locates this many ahead, to show where the valve is in view."""


MARKING = MarkingConfig()

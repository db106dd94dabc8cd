"""How videos and folders of images are read."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class InputConfig:
    jpeg_quality: int = 92
    """Of the pictures that a set does not hold byte for byte."""
    frame_rate_hz: float = 15.0
    """Of a folder of images, where neither their names nor the rig file tell it."""
    max_video_period_s: float = 0.5
    """Pictures that are usually further apart are stills."""
    max_reorder: int = 32
    """A codec sends a picture at most so many places from its turn."""
    max_shortfall_s: float = 1.0
    """A video that ends more than this before its header says has been cut short."""
    min_images: int = 10
    """Fewer images beside a video are snapshots, and their folder stands for its videos."""
    stamp_years: tuple[int, int] = (2002, 2100)
    """A number in a name is a stamp only if it falls between these."""
    paired_share: float = 0.5
    """Two series of images that have this share of their numbers in common are two cameras."""


INPUTS = InputConfig()

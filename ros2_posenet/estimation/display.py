"""Shows an estimate on its frame, for the node's debug image and for videos."""

import numpy as np

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.covariance import expected_error
from ros2_posenet.localization.localizer import Localizer
from ros2_posenet.localization.results import Estimate, Fix
from ros2_posenet.reporting.drawing import overlay
from ros2_posenet.sensors.images import Frame
from ros2_posenet.util.arrays import Array, norm
from ros2_posenet.util.errors import ConfigError, ImageError


def draw(localizer: Localizer, estimate: Estimate, frame: Frame, camera: Camera) -> Array:
    """Return the frame with the valve's axes, the matched points and the state."""
    try:
        image, camera = localizer.decode(frame, camera)
    except ImageError, ConfigError:  # The caption has the reason.
        camera = localizer.card.camera.working()
        image = np.zeros((camera.height, camera.width, 3), np.uint8)
    pose = None
    words = [estimate.state, estimate.reason]
    if isinstance(fix := estimate.fused, Fix):
        pose = fix.camera_from_valve
        metres, degrees = expected_error(fix.covariance)
        words.insert(1, f'{norm(pose.xyz):.3f} m +- {1e3 * metres:.2f} mm, {degrees:.2f} deg')
    dots = estimate.vision.pixels if isinstance(estimate.vision, Fix) else None
    return overlay(image, camera, pose, '; '.join(filter(None, words)), dots)

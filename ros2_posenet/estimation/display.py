"""Shows an estimate on its frame, for the node's debug image and for videos."""

import numpy as np

from ros2_posenet.core.arrays import Array, norm
from ros2_posenet.core.camera import Camera
from ros2_posenet.core.drawing import overlay
from ros2_posenet.core.errors import ConfigError, ImageError
from ros2_posenet.core.images import Frame
from ros2_posenet.estimation.results import Estimate, Fix, expected_error
from ros2_posenet.estimation.vision import Vision


def draw(vision: Vision, estimate: Estimate, frame: Frame, camera: Camera) -> Array:
    """Return the frame with the valve's axes, the matched points and the state."""
    try:
        image, camera = vision.decode(frame, camera)
    except ImageError, ConfigError:  # The caption has the reason.
        camera = vision.card.camera.working()
        image = np.zeros((camera.height, camera.width, 3), np.uint8)
    pose, words = None, [estimate.state, estimate.reason]
    if isinstance(fix := estimate.fused, Fix):
        pose, (metres, degrees) = fix.camera_from_valve, expected_error(fix.covariance)
        words.insert(1, f'{norm(pose.xyz):.3f} m +- {1e3 * metres:.2f} mm, {degrees:.2f} deg')
    dots = estimate.vision.pixels if isinstance(estimate.vision, Fix) else None
    return overlay(image, camera, pose, '; '.join(filter(None, words)), dots)

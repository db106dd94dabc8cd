"""What differs between the vision networks, outside the networks themselves."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.model.view import landmark_view, posenet_view

Architecture = Literal['landmarks', 'googlenet', 'resnet']


@dataclass(frozen=True)
class Family:
    output: str
    """The name of the ONNX graph's output."""
    view: Callable[[Camera], Camera]
    """Gives the pinhole that the network looks through, for the camera of the training set."""
    regresses_pose: bool
    """Whether the network gives a pose without the map. It has then learned its view's lens."""


LANDMARK_DETECTOR = Family('landmarks', landmark_view, regresses_pose=False)
POSE_REGRESSOR = Family('forward_camera_from_valve', posenet_view, regresses_pose=True)
FAMILIES: dict[Architecture, Family] = {
    'landmarks': LANDMARK_DETECTOR,
    'googlenet': POSE_REGRESSOR,
    'resnet': POSE_REGRESSOR,
}

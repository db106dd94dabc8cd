"""Which calibration holds for a stream of images. The node and estimate_bag both ask here."""

from dataclasses import dataclass

from ros2_posenet.geometry.camera import Camera, is_rectified
from ros2_posenet.model.valve_model import ModelCard
from ros2_posenet.sensors.rig import Rig, fixed_intrinsics

NO_LENS = (
    'the stored calibration does not suit these images, since only one of the two is rectified; '
    'give their CameraInfo'
)


@dataclass(frozen=True)
class Lens:
    camera: Camera
    source: str  # rig, camera_info or model.


def _stored(
    camera: Camera | None, its_topic: str | None, topic: str | None, source: str
) -> Lens | None:
    """Rectifying removes the distortion and changes the focal length, so no lens suits both."""
    if camera is None:
        return None
    unchanged = not (any(camera.distortion) or is_rectified(its_topic))
    same_kind = is_rectified(its_topic) == is_rectified(topic)
    return Lens(camera, source) if same_kind or unchanged else None


class LensChoice:
    """The rig file's own calibration, then CameraInfo, then the model's."""

    def __init__(self, card: ModelCard, rig: Rig | None, topic: str | None) -> None:
        """`topic` is that of the images, if any. `rig` is the user's file, not the model's."""
        self.given = rig and _stored(fixed_intrinsics(rig.camera), rig.camera.topic, topic, 'rig')
        self.of_model = _stored(card.camera, card.rig.camera.topic, topic, 'model')

    def choose(self, from_info: Camera | None) -> Lens | None:
        return self.given or (from_info and Lens(from_info, 'camera_info')) or self.of_model

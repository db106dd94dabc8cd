"""The pose from one frame alone."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import cv2

from ros2_posenet.config.limits import Limits
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import FORWARD_FROM_OPTICAL, Pose
from ros2_posenet.localization.edge_refiner import EdgeRefiner
from ros2_posenet.localization.landmarks import solve_landmarks
from ros2_posenet.localization.patch_refiner import PatchRefiner
from ros2_posenet.localization.results import TOO_UNCERTAIN, Fix, Rejected
from ros2_posenet.model.edge_map import EdgeMap
from ros2_posenet.model.patch_map import PatchMap
from ros2_posenet.model.valve_model import MAP, Model
from ros2_posenet.model.view import Viewer
from ros2_posenet.sensors.images import Frame
from ros2_posenet.util.arrays import Array

_ZOOM = 1.2  # Patches match across this much difference in resolution, at any range.
_WEAKEST = 2.0  # Times the error limits. Such a fix is not published, but is worth fusing.


def make_refiner(valve_map: PatchMap | EdgeMap, landmarks: Array) -> PatchRefiner | EdgeRefiner:
    if isinstance(valve_map, EdgeMap):
        return EdgeRefiner(valve_map)
    return PatchRefiner(valve_map, landmarks)


class Localizer:
    """No result depends on another frame, so threads may share it.

    `network` runs the model's vision graph on a (1, height, width, 3) BGR view.
    A rolling shutter needs the frame's twist, as geometry.shutter defines it.
    """

    def __init__(
        self, model: Model, network: Callable[[Array], list[Array]], limits: Limits | None = None
    ) -> None:
        self.card = model.card
        self._network = network
        self._limits = limits or Limits()
        self._map_focal = self.card.camera.working().focal
        self._viewer = lru_cache(8)(lambda camera: Viewer(camera, self.card.view))
        self._reduced = lru_cache(8)(Camera.reduced)
        self._resized = lru_cache(8)(Camera.resized)
        self.has_map = MAP in model.files  # Only a PoseNet of model version 1 has none.
        if self.has_map:
            self._landmarks, valve_map = model.read_map()
            self._refiner = make_refiner(valve_map, self._landmarks)

    def decode(self, frame: Frame, camera: Camera, grey: bool = False) -> tuple[Array, Camera]:
        """Return the image at about the map's resolution, and the camera that fits it."""
        sized = self._resized(camera, *frame.size)
        reduce = next((n for n in (8, 4, 2) if sized.focal / n > self._map_focal / _ZOOM), 1)
        bgr = frame.decode(reduce, grey)
        small = self._reduced(sized, reduce)
        zoom = small.focal / self._map_focal
        if 1 / _ZOOM < zoom < _ZOOM:
            return bgr, small
        width, height = (max(round(side / max(zoom, 0.4)), 1) for side in bgr.shape[1::-1])
        bgr = cv2.resize(
            bgr, (width, height), None, 0, 0, cv2.INTER_AREA if zoom > 2 else cv2.INTER_LINEAR
        )
        return bgr, self._reduced(small, small.width / width, small.height / height)

    def locate(self, bgr: Array, camera: Camera, twist: Array | None = None) -> Fix | Rejected:
        found = self.propose(bgr, camera)
        if isinstance(found, Rejected) or not self.has_map:
            return found
        return self.refine(bgr, camera, found.camera_from_valve, twist)

    def propose(self, bgr: Array, camera: Camera) -> Fix | Rejected:
        """Return the network's own answer, unchecked."""
        output = self._network(self._viewer(camera)(bgr)[None])[0][0]
        if self.card.architecture == 'landmarks':
            return solve_landmarks(output, self._landmarks, self.card.view)
        poses = FORWARD_FROM_OPTICAL.inverse() @ Pose.from_row(output)
        if not poses.valid.all():
            return Rejected('the network gave no pose')
        scatter = poses[1:].minus(poses[0])
        return self._calibrated(Fix(poses[0], scatter.T @ scatter / len(scatter)))

    def follow(
        self,
        frame: Frame,
        camera: Camera,
        expected: Pose,
        chosen: Array | None,
        twist: Array | None,
    ) -> tuple[Fix | Rejected, Camera]:
        """Refine a predicted pose without the network. Also return the camera for `choose`."""
        image, small = self.decode(frame, camera, grey=not self._refiner.colour)
        return self._checked(self._refiner.refine(image, small, expected, chosen, twist)), small

    def choose(self, camera: Camera, pose: Pose) -> Array:
        """Do ahead of time what does not need the image. It serves a prediction that is close."""
        return self._refiner.choose(camera, pose)

    def refine(
        self, bgr: Array, camera: Camera, start: Pose, twist: Array | None = None
    ) -> Fix | Rejected:
        return self._checked(self._refiner.refine(bgr, camera, start, twist=twist))

    def refine_nearby(
        self, frame: Frame, camera: Camera, start: Pose, twist: Array | None
    ) -> Fix | Rejected:
        """Like `refine`, from a start that is within a pixel or two."""
        image, small = self.decode(frame, camera, grey=not self._refiner.colour)
        chosen = self.choose(small, start)
        return self._checked(self._refiner.refine(image, small, start, chosen, twist))

    def _checked(self, fix: Fix | Rejected) -> Fix | Rejected:
        if isinstance(fix, Rejected):
            return fix
        fix = self._calibrated(fix)
        return fix if self._limits.allow(fix.covariance, _WEAKEST) else TOO_UNCERTAIN

    def _calibrated(self, fix: Fix) -> Fix:
        systematic_covariance = self.card.uncertainty.systematic_covariance(fix.camera_from_valve)
        covariance = self.card.uncertainty.random_covariance(fix.covariance) + systematic_covariance
        return replace(fix, covariance=covariance, systematic_covariance=systematic_covariance)

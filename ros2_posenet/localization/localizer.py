"""The pose from one frame alone: a network proposes it, and the map checks and sharpens it."""

from collections.abc import Callable
from functools import lru_cache

import cv2

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.limits import Limits
from ros2_posenet.localization.proposers import LandmarkProposer, PoseNetProposer, Proposer
from ros2_posenet.localization.refiner import make_refiner
from ros2_posenet.localization.results import TOO_UNCERTAIN, Fix, Rejected
from ros2_posenet.model.valve_model import MAP, Model
from ros2_posenet.model.view import Viewer
from ros2_posenet.sensors.images import Frame
from ros2_posenet.util.arrays import Array

_JPEG_REDUCTIONS = (8, 4, 2)  # The decoder gives these at no cost.
_CACHED_CAMERAS = 8


class Localizer:
    """No result depends on another frame, so threads may share it.

    `network` runs the model's vision graph on a (1, height, width, 3) BGR view.
    A rolling shutter needs the frame's twist, as geometry.shutter defines it.
    """

    def __init__(
        self, model: Model, network: Callable[[Array], list[Array]], limits: Limits | None = None
    ) -> None:
        self.card = card = model.card
        self._config = card.config.localization
        self._network = network
        self._limits = limits or Limits()
        self._map_focal = card.camera.working().focal
        self._viewer = lru_cache(_CACHED_CAMERAS)(lambda camera: Viewer(camera, card.view))
        self._reduced = lru_cache(_CACHED_CAMERAS)(Camera.reduced)
        self._resized = lru_cache(_CACHED_CAMERAS)(Camera.resized)
        self.has_map = MAP in model.files  # Only a PoseNet may have none.
        if self.has_map:
            valve_map = model.read_map()
            self._refiner = make_refiner(valve_map, self._config)
        self._proposer: Proposer = (
            PoseNetProposer(card.uncertainty, card.network_from_valve.pose)
            if card.family.regresses_pose
            else LandmarkProposer(valve_map.landmarks, card.view, self._config)
        )

    def decode(self, frame: Frame, camera: Camera, grey: bool = False) -> tuple[Array, Camera]:
        """Return the image at about the map's resolution, and the camera that fits it."""
        max_zoom = self._config.max_zoom
        camera = self._resized(camera, *frame.size)
        least_focal = self._map_focal / max_zoom
        reduction = next((n for n in _JPEG_REDUCTIONS if camera.focal / n > least_focal), 1)
        image = frame.decode(reduction, grey)
        camera = self._reduced(camera, reduction)
        zoom = camera.focal / self._map_focal
        if 1 / max_zoom < zoom < max_zoom:
            return image, camera
        shrink = max(zoom, 1 / self._config.max_enlargement)
        width, height = (max(round(side / shrink), 1) for side in image.shape[1::-1])
        interpolation = cv2.INTER_AREA if zoom > 2 else cv2.INTER_LINEAR
        image = cv2.resize(image, (width, height), interpolation=interpolation)
        return image, self._reduced(camera, camera.width / width, camera.height / height)

    def decode_for_refining(self, frame: Frame, camera: Camera) -> tuple[Array, Camera]:
        """Like `decode`, but in grey where the map needs no more, which is faster."""
        return self.decode(frame, camera, grey=not self._refiner.needs_colour)

    def locate(self, bgr: Array, camera: Camera, twist: Array | None = None) -> Fix | Rejected:
        proposed = self.propose(bgr, camera)
        if isinstance(proposed, Rejected) or not self.has_map:
            return proposed
        return self.refine(bgr, camera, proposed.camera_from_valve, twist)

    def propose(self, bgr: Array, camera: Camera) -> Fix | Rejected:
        """Return the network's own answer, unchecked."""
        view = self._viewer(camera)(bgr)
        return self._proposer.propose(self._network(view[None])[0][0])

    def select(self, camera: Camera, pose: Pose) -> Array:
        """See Refiner.select."""
        return self._refiner.select(camera, pose)

    def refine(
        self,
        image: Array,
        camera: Camera,
        start: Pose,
        twist: Array | None = None,
        selection: Array | None = None,
    ) -> Fix | Rejected:
        """Like Refiner.refine, with the model's calibrated covariance."""
        fix = self._refiner.refine(image, camera, start, selection, twist)
        if isinstance(fix, Rejected):
            return fix
        fix = fix.calibrated(self.card.uncertainty)
        usable = self._limits.allow(fix.covariance, self._config.weakest_fix)
        return fix if usable else TOO_UNCERTAIN

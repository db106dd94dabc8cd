"""The interface of whatever checks and sharpens a pose against a map."""

from typing import Protocol

from ros2_posenet.config.localization import DEFAULT_LOCALIZATION, LocalizationConfig
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.edge_refiner import EdgeRefiner
from ros2_posenet.localization.patch_refiner import PatchRefiner
from ros2_posenet.localization.results import Fix, Rejected
from ros2_posenet.model.edge_map import EdgeMap
from ros2_posenet.model.valve_map import ValveMap
from ros2_posenet.util.arrays import Array


class Refiner(Protocol):
    needs_colour: bool

    def select(self, camera: Camera, pose: Pose) -> Array:
        """Return what to seek from about this pose. It needs no image, so it can run ahead."""

    def refine(
        self,
        image: Array,
        camera: Camera,
        start: Pose,
        selection: Array | None = None,
        twist: Array | None = None,
    ) -> Fix | Rejected:
        """Reject a pose that the map does not bear out. The covariance is the solver's own.

        With a `selection`, skip the coarse search; `start` must then be within 2 px.
        """


def make_refiner(valve_map: ValveMap, config: LocalizationConfig = DEFAULT_LOCALIZATION) -> Refiner:
    if isinstance(valve_map.features, EdgeMap):
        return EdgeRefiner(valve_map.features, valve_map.region, config)
    in_region = valve_map.region.contains(valve_map.features.points)
    return PatchRefiner(valve_map.features, in_region, config)

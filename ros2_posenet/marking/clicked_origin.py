"""Triangulates a model's true origin from clicks in frames that the model locates."""

from dataclasses import dataclass, replace

import numpy as np

from ros2_posenet.config.marking import MARKING
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.labelling.sfm.scene import Scene
from ros2_posenet.labelling.survey.clicks import ClickedPoint, Clicks, Pixels, triangulate_point
from ros2_posenet.marking import sightings
from ros2_posenet.marking.marks import Sighting
from ros2_posenet.marking.model_views import ModelViews, View
from ros2_posenet.util.arrays import Array, norm
from ros2_posenet.util.errors import ConfigError

_TOO_FEW = 'Click the origin in two frames that have a pose, or remove the click.'


@dataclass(frozen=True, eq=False)
class ClickedOrigin:
    """A scene of just the frames that matter, whose map frame is the valve's."""

    frames: list[int]  # The footage's numbers of the scene's frames.
    scene: Scene
    pixels: Pixels
    point: ClickedPoint | None

    @staticmethod
    def of(located: ModelViews, clicks: Pixels, shown: int | None = None) -> ClickedOrigin:
        """The frame that is shown comes first. Recordings may differ in lens, so all take its."""
        wanted = dict.fromkeys(clicks if shown is None else [shown, *clicks])
        views = {frame: view for frame in wanted if isinstance(view := located.view(frame), View)}
        if not views:
            raise ConfigError(_TOO_FEW)
        camera = next(iter(views.values())).camera
        pixels = {
            place: camera.project(view.camera.unproject(np.array([clicks[frame]])))[0]
            for place, (frame, view) in enumerate(views.items())
            if frame in clicks
        }
        poses = Pose.stack([view.camera_from_valve for view in views.values()])
        scene = Scene(camera, poses, np.zeros((len(views), 6)), np.empty((0, 3)))
        return ClickedOrigin(list(views), scene, pixels, triangulate_point(scene, pixels))

    def sighting(self) -> Sighting:
        """Return what to draw on the first frame."""
        range_m = float(norm(self.scene.camera_from_map.xyz[0]))
        seen = sightings.sighting(self.scene, self.pixels, self.point, 0, range_m)
        return replace(seen, errors_px={self.frames[n]: px for n, px in seen.errors_px.items()})

    def triangulated(self) -> tuple[Array, float]:
        """Return the point and its sigma along each axis, or raise a ConfigError."""
        if not (point := self.point):
            raise ConfigError(_TOO_FEW)
        if fault := sightings.misclick(self.scene, point):
            raise ConfigError(fault.text)
        _, jacobian = Clicks.of(self.scene, [self.pixels]).reproject(point.position[None])
        stated_px = MARKING.click_sigma_px * self.scene.camera.working_reduction
        sigma_px = max(stated_px, sightings.rms_px(point))
        with np.errstate(divide='ignore'):
            error_m = sigma_px * norm(1 / np.linalg.svdvals(jacobian.reshape(-1, 3)))
        if error_m > MARKING.max_origin_error_m:
            raise ConfigError(
                f'Clicks from only {point.parallax_deg:.1f}° apart leave the origin too doubtful. '
                'Click it from further to the side, or from nearer.'
            )
        return point.position, float(error_m / np.sqrt(3))

"""What to draw on a frame of a scene: clicked points, their epipolar lines, and a frame's axes."""

import numpy as np

from ros2_posenet.config.marking import MARKING
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.labelling.sfm.scene import Scene
from ros2_posenet.labelling.survey.clicks import ClickedPoint, Clicks, Pixels, project_points
from ros2_posenet.marking.marks import Line, Remark, Sighting
from ros2_posenet.util.arrays import Array, norm

_AXIS_STEPS = np.linspace(0, 1, 5)[:, None]  # A lens bends straight lines.


def sighting(
    scene: Scene, pixels: Pixels, point: ClickedPoint | None, frame: int, range_m: float = 1.0
) -> Sighting:
    """`point` is what the pixels triangulate to. `range_m` is the usual one, in the map's unit."""
    if point is None:
        return Sighting(epipolar=_epipolar_line(scene, pixels, frame, range_m))
    pixel = next(iter(_drawable(scene, point.position[None], frame)), None)
    return Sighting(pixel, None, rms_px(point), point.errors_px)


def rms_px(point: ClickedPoint) -> float:
    return float(np.sqrt(np.mean(np.square(list(point.errors_px.values())))))


def misclick(scene: Scene, point: ClickedPoint) -> Remark | None:
    worst = max(point.errors_px.values())
    if worst <= MARKING.misclick_px * scene.camera.working_reduction:
        return None
    by = f'by up to {worst:.1f} px' if np.isfinite(worst) else 'and meet behind the camera'
    return Remark(f'The clicks disagree {by}. Check that each is on the same spot.', 'bad')


def axes(scene: Scene, map_from_axes: Pose, frame: int) -> list[Line]:
    """Return the lines of x, y and z, at about the same size on the screen at any range."""
    range_m = norm(scene.camera_from_map[frame].apply(map_from_axes.xyz))
    length = MARKING.axis_share * range_m * scene.camera.width / scene.camera.focal
    x, y, z = (
        _drawable(scene, map_from_axes.apply(length * _AXIS_STEPS * axis), frame)
        for axis in np.eye(3)
    )
    lines = [Line(x, 'x', 'x in'), Line(y, 'y', 'y right'), Line(z, 'z', 'z down')]
    return [line for line in lines if len(line.pixels) > 1]


def _epipolar_line(
    scene: Scene, pixels: Pixels, frame: int, range_m: float
) -> list[list[float]] | None:
    clicks = Clicks.of(scene, [pixels])
    if len(clicks) != 1 or frame in pixels:
        return None
    depths = range_m * np.geomspace(*MARKING.epipolar_depths, MARKING.epipolar_steps)
    return _drawable(scene, clicks.origins + depths[:, None] * clicks.directions, frame) or None


def _drawable(scene: Scene, points: Array, frame: int) -> list[list[float]]:
    """Return the pixels of the points that lie in the image, or within its width of it."""
    pixels = project_points(scene, points, frame)
    return pixels[scene.camera.contains(pixels, -scene.camera.width)].round(3).tolist()

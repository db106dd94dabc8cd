"""Made-up reconstructions and surveys, whose true placement is known."""

from dataclasses import replace

import numpy as np

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose, exp_rotation, log_rotation
from ros2_posenet.labelling.sfm.scene import Scene
from ros2_posenet.mapping.alignment import Similarity
from ros2_posenet.sensors.survey import Survey
from ros2_posenet.util.arrays import unit

CAMERA = Camera(640, 480, 500, 500, 322, 236, distortion=(-0.1, 0.02, 0, 0))
VALVE_FROM_MAP = Similarity(
    0.8, Pose(exp_rotation(np.array([0.9, -1.4, 0.5])), np.array([-0.7, 0.2, 0.1]))
)
CORNERS = np.array(
    [[0.035, -0.26, -0.18], [0.035, 0.28, -0.17], [0.035, 0.27, 0.2], [0.035, -0.22, 0.16]]
)
FRAMES = 60


def looking_at_origin(places):
    """Return camera_from_valve for upright cameras."""
    forward = unit(-places)
    right = unit(np.cross((0, 0, 1), forward))
    return Pose(np.dstack([right, np.cross(forward, right), forward]), places).inverse()


_ALONG = np.linspace(-1, 1, FRAMES)
TRUTH = looking_at_origin(np.c_[0.1 * _ALONG**2 - 0.8, 0.45 * _ALONG, 0.2 * np.sin(4 * _ALONG)])


def scene_of(truth=TRUTH, points=CORNERS, camera=CAMERA):
    map_from_valve = VALVE_FROM_MAP.inverse()
    at_rest = np.zeros((len(truth), 6))
    return Scene(
        camera, map_from_valve.of_cameras(truth), at_rest, map_from_valve.of_points(points)
    )


SCENE = scene_of()


def panel_points(tilt_deg=0.0):
    """Return a map of a flat panel with fittings, and of a wall behind it."""
    rng = np.random.default_rng(1)
    points = rng.uniform((0, -0.3, -0.2), (0, 0.3, 0.2), (500, 3))
    points[:, 0] = rng.normal(0.035 + np.radians(tilt_deg) * points[:, 1], 0.0004)
    points[:100, 0] -= rng.uniform(0, 0.05, 100)
    return np.r_[points, rng.uniform((1.8, -2, -1), (1.8, 2, 1), (600, 3))]


def clicked(xyz=CORNERS, frames=(5, 54), noise=(0, 0), seed=0, truth=TRUTH):
    """Return the points of a rig file, called a, b, c and so on. Noise is in metres and pixels."""
    rng = np.random.default_rng(seed)
    return [
        {
            'name': chr(ord('a') + number),
            'xyz': rng.normal(point, noise[0]).tolist(),
            'pixels': {
                frame: rng.normal(CAMERA.project(truth[frame].apply(point)), noise[1]).tolist()
                for frame in frames
            },
        }
        for number, point in enumerate(xyz)
    ]


def survey_of(points=(), **keys):
    return Survey.model_validate({'points': points, **keys})


def without_frames(scene, lost):
    keep = ~np.isin(np.arange(len(scene.camera_from_map)), lost)
    return replace(scene, camera_from_map=scene.camera_from_map.only(keep))


def error_of(placement, truth=VALVE_FROM_MAP):
    """Return the shift, turn and scaling that take the placed map to the true one."""
    error = truth @ placement.valve_from_map.inverse()
    return np.r_[error.pose.xyz, log_rotation(error.pose.rotation), error.scale - 1]


def chi2_of(placement, truth=VALVE_FROM_MAP):
    error = error_of(placement, truth)
    return error @ np.linalg.solve(placement.covariance, error)

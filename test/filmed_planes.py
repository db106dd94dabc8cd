"""Short videos of textured planes, which cost a millisecond a frame."""

import cv2
import numpy as np

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose, exp_rotation
from ros2_posenet.labelling.sfm.scene import ImageSequence
from ros2_posenet.sensors.rig import Rig

CAMERA = Camera(256, 192, 230, 230, 127.5, 95.5)
HZ = 15
TEXELS = 400


def texture(seed):
    rng = np.random.default_rng(seed)
    blurred = cv2.GaussianBlur(rng.standard_normal((TEXELS, TEXELS)), (0, 0), 2.5)
    return (128 + 80 * np.tanh(blurred / blurred.std())).astype(np.uint8)


def draw(image, picture, camera_from_plane, side_m):
    """Paint a square picture that lies around the origin of its frame's x-y plane."""
    plane_from_texel = np.array([[1, 0, -TEXELS / 2], [0, 1, -TEXELS / 2], [0, 0, TEXELS / side_m]])
    warp = CAMERA.matrix @ np.c_[camera_from_plane.rotation[:, :2], camera_from_plane.xyz]
    size = CAMERA.width, CAMERA.height
    return cv2.warpPerspective(
        picture, warp @ plane_from_texel, size, image, borderMode=cv2.BORDER_TRANSPARENT
    )


def orbit(frames):
    """Return camera_from_panel of a camera that swings around the panel, about a metre off."""
    phase = np.linspace(0, 2 * np.pi, frames)
    turns = np.c_[0.2 * np.sin(2 * phase), 0.4 * np.sin(phase), 0.1 * np.cos(phase)]
    xyz = np.c_[0.06 * np.cos(phase), 0.04 * np.sin(phase), 1 + 0.15 * np.cos(phase)]
    return Pose(exp_rotation(turns), xyz)


def film(poses, seed=0, side_m=1.6):
    picture = texture(seed)
    blank = np.full((CAMERA.height, CAMERA.width), 60, np.uint8)
    return [draw(blank.copy(), picture, poses[n], side_m) for n in range(len(poses))]


def water(frames, seed=0):
    """Noise, and specks of snow that each drift their own way."""
    rng = np.random.default_rng(seed)
    starts = rng.uniform(0, CAMERA.width, (40, 2))
    velocities = rng.normal(0, 3, (40, 2))
    images = []
    for frame in range(frames):
        image = rng.normal(60, 2, (CAMERA.height, CAMERA.width)).astype(np.uint8)
        for speck in (starts + frame * velocities) % CAMERA.width:
            cv2.circle(image, speck.astype(int), 1, 160, -1, cv2.LINE_AA)
        images.append(image)
    return images


def sequence(images, **others):
    count = len(images)
    size = CAMERA.width, CAMERA.height
    time_s = np.arange(count) / HZ
    given = {'camera': None} | others
    return ImageSequence(
        'dive.mp4', images.__getitem__, time_s, np.ones(count, bool), size, **given
    )


# The panel's own x, y and z are right, down and into it.
PANEL_FROM_VALVE = Pose(np.array([[0.0, 1, 0], [0, 0, 1], [1, 0, 0]]), np.array([0.05, 0, 0]))
PLACES = np.array([[0, -0.3, -0.2], [0, 0.2, -0.2], [0, 0.2, 0.2], [0, -0.3, 0.2]])
LABELS = orbit(40) @ PANEL_FROM_VALVE


def colour_film():
    """The video that LABELS belongs to."""
    return [cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR) for grey in film(orbit(len(LABELS)))]


def surveyed_rig(places=PLACES):
    points = [
        {
            'name': f'<b>${number}',
            'xyz': place.tolist(),
            'pixels': {
                n: CAMERA.project(LABELS[n].apply(PLACES[number])).tolist() for n in (9, 30)
            },
        }
        for number, place in enumerate(places)
    ]
    return Rig.model_validate({'survey': {'points': points}})

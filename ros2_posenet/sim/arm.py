"""A gripper that reaches for the valve, and so hides part of the view."""

import cv2
import numpy as np

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.util.arrays import Array, unit

_SHOULDER = np.array([0.08, 0.08, 0.1])  # In the optical frame.
_LENGTH_M = 0.35
_RADIUS_M = 0.02
_PERIOD_S = 9.0


def draw_arm(image: Array, camera: Camera, valve_xyz: Array, time_s: float) -> None:
    """Draw it as rods of shaded discs, the farthest first."""
    phase = 2 * np.pi * time_s / _PERIOD_S
    line = valve_xyz - _SHOULDER
    length = min(_LENGTH_M, float(np.linalg.norm(line)) - 0.08) * (0.75 + 0.25 * np.sin(phase))
    wrist = _SHOULDER + unit(line) * length
    rods = [(_SHOULDER, wrist, _RADIUS_M)]
    for side in (-1, 1):
        knuckle = wrist + 0.03 * unit(line) + (side * (0.03 + 0.01 * np.cos(3 * phase)), 0, 0)
        rods += [(wrist, knuckle, 0.007), (knuckle, knuckle + 0.04 * unit(line), 0.005)]
    for start, end, radius in reversed(rods):
        centres = np.linspace(end, start, 40)
        pixels = np.nan_to_num(camera.project(centres), nan=-1e4).clip(-1e4, 1e4)
        for (u, v), depth in zip(pixels.tolist(), centres[:, 2].tolist(), strict=True):
            size = radius * camera.focal / max(depth, 0.02)
            for share, tone in ((1.0, 35), (0.7, 60), (0.3, 105)):
                at = round(u), round(v - (1 - share) * size / 2)
                cv2.circle(image, at, round(share * size), (tone,) * 3, -1, cv2.LINE_AA)

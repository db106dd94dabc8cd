"""Chooses the map points that the network learns to find."""

from __future__ import annotations

import numpy as np

from ros2_posenet.core.arrays import Array, norm
from ros2_posenet.mapping.build import Survey
from ros2_posenet.mapping.views import Views

COUNT = 96


def choose_landmarks(survey: Survey, views: Views) -> Array:
    """Return well-spread, often-seen points, near the valve as far as that covers every view."""
    points, range_m = survey.patch_map.points, views.typical_range_m
    shown = np.array(
        [
            views.cameras[key].contains(views.cameras[key].project(pose.apply(points)), 8)
            for key in survey.keyframes
            for pose in [views.camera_from_valve[key]]
        ],
        np.float32,
    )
    sightings = np.bincount(survey.seen.point, minlength=len(points))
    merit = np.sqrt(sightings) / (survey.patch_map.noise_px + 0.1)
    distance = norm(points)
    reach = max(0.6 * range_m, float(np.sort(distance)[min(len(points) // 5, 3 * COUNT)]))
    merit *= np.where(distance < reach, 1, 1e-3)
    spacing, covered = np.full(len(points), 0.15 * range_m), np.zeros(len(shown))
    chosen: list[int] = []
    while len(chosen) < COUNT:
        # A view with few landmarks outweighs the wish to stay near the valve.
        need = np.where(covered < 16, 1e4 / (1 + covered), 0) * (len(chosen) >= COUNT // 3)
        score = merit**0.5 * spacing * ((1 + need) @ shown) * (spacing > 0.008 * range_m)
        if score.max() <= 0:
            break
        chosen.append(best := int(score.argmax()))
        spacing = np.minimum(spacing, norm(points - points[best]))
        covered += shown[:, best]
    return points[chosen]

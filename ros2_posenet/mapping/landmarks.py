"""Chooses the map points that the network learns to find."""

import numpy as np

from ros2_posenet.mapping.views import Views, farthest_first
from ros2_posenet.util.arrays import Array, evenly_spaced, norm

COUNT = 96
_ENOUGH = 16


def choose_landmarks(points: Array, merit: Array, views: Views) -> Array:
    """Return well-spread, often-seen points of high merit, near the valve."""
    range_m = views.typical_range_m
    shown = np.array(
        [
            views.cameras[key].contains(views.cameras[key].project(pose.apply(points)), 8)
            for key in farthest_first(views.viewpoints(), 200)
            for pose in [views.camera_from_valve[key]]
        ],
        np.float32,
    )
    vouching = _vouching(points, views)
    # Each view shows only a part of a whole scene, so that needs more.
    merit, count = (merit, 2 * COUNT) if vouching is None else (merit * vouching, COUNT)
    spacing = np.full(len(points), 0.15 * range_m)
    covered = np.zeros(len(shown))
    chosen: list[int] = []
    while len(chosen) < count:
        need = 1 + 30 * (covered < _ENOUGH)  # Views that have few landmarks come first.
        score = merit**0.5 * spacing * (need @ shown) * (spacing > 0.008 * range_m)
        if score.max() <= 0:
            break
        chosen.append(best := int(score.argmax()))
        spacing = np.minimum(spacing, norm(points - points[best]))
        covered += shown[:, best]
    return points[chosen]


def _vouching(points: Array, views: Views) -> Array | None:
    """Mark the points that may stand for the valve; None if the whole scene does.

    The rig may be carried across the tank, and a pose from the walls would then be wrong. So only
    what is near the valve counts, unless the camera was not filming the valve frame's origin.
    """
    origins = views.camera_from_valve.xyz
    filmed = [
        views.cameras[n].contains(
            views.cameras[n].project(origins[n]), -0.2 * views.cameras[n].width
        )
        for n in evenly_spaced(len(views), 200)
    ]
    if np.mean(filmed) < 0.3:
        return None
    distance = norm(points)
    enough = np.sort(distance)[min(COUNT, len(points) - 1)]
    return distance <= max(0.6 * views.typical_range_m, enough)

"""Tries other lenses on a frame, where the one in use is too far off to be corrected.

Patches are found within two pixels or so. Under a lens that is further off, none may match. Or only
the panel does, which is flat and so tells little of the lens, and its surroundings are missed.
"""

import math
from contextlib import suppress

import numpy as np

from ros2_posenet.config.self_calibration import WIDEST_FOCAL, SearchConfig
from ros2_posenet.geometry import lens
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.localizer import Localizer
from ros2_posenet.localization.motion import Motion, Twist
from ros2_posenet.localization.results import MISFITS, Fix, Rejected
from ros2_posenet.self_calibration.lens_evidence import weigh
from ros2_posenet.self_calibration.lens_filter import LensFilter
from ros2_posenet.sensors.images import Frame
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.errors import ConfigError
from ros2_posenet.util.stamps import is_due


def _zoomed(camera: Camera, zoom: float) -> Camera:
    vector = lens.to_vector(camera)
    vector[lens.FOCAL] += math.log(zoom)
    return lens.from_vector(vector, camera)


class LensSearch:
    def __init__(
        self, localizer: Localizer, lenses: LensFilter, motion: Motion, config: SearchConfig
    ) -> None:
        self._localizer = localizer
        self._lenses = lenses
        self._motion = motion
        self._config = config
        self._tries = 0
        self._sweep_s = self._config.sweep_s[0]
        self._tried_ns: int | None = None
        self._swept_ns: int | None = None

    def improve(
        self, stamp_ns: int, frame: Frame, measured: Fix | Rejected, twist: Array | None
    ) -> Fix | Rejected:
        """Return `measured`, or a better result through another lens, which is then in use."""
        with suppress(ConfigError):  # No rival of this lens is a lens.
            if measured in MISFITS and is_due(stamp_ns, self._tried_ns, self._config.rival_s):
                self._tried_ns = stamp_ns
                measured = self._try_rival(frame, twist) or measured
            if isinstance(measured, Fix) and self._worth_a_sweep(stamp_ns, measured):
                self._swept_ns = stamp_ns
                measured = self._sweep(frame, measured, twist) or measured
        return measured

    def _try_rival(self, frame: Frame, twist: Array | None) -> Fix | None:
        given = self._lenses.given
        rivals = [*self._lenses.stored[::-1], *self._lenses.rectified]
        rivals += [
            _zoomed(each, self._config.rectified_zoom) for each in self._lenses.rectified[:1]
        ]
        rivals += [_zoomed(given, zoom) for zoom in self._config.rival_zooms]
        rivals = [rival for rival in rivals if rival != self._lenses.in_use]
        rival = rivals[self._tries % len(rivals)]
        self._tries += 1
        found = self._localizer.locate(*self._localizer.decode(frame, rival), twist)
        return found if isinstance(found, Fix) and self._lenses.offer(rival, found) else None

    def _worth_a_sweep(self, stamp_ns: int, fix: Fix) -> bool:
        unsure = self._lenses.focal_resolution > self._config.resolved
        return (
            _found(fix) is not None and unsure and is_due(stamp_ns, self._swept_ns, self._sweep_s)
        )

    def _sweep(self, frame: Frame, fix: Fix, twist: Array | None) -> Fix | None:
        """A longer lens puts the panel further off, and shows its surroundings elsewhere."""
        config = self._config
        in_use = self._lenses.in_use
        self._sweep_s = min(2 * self._sweep_s, config.sweep_s[1])
        best = fix
        camera = in_use
        # Each zoom starts from its neighbour's pose, which spares the wide search.
        neighbours = dict.fromkeys((False, True), (fix, in_use))
        for zoom in config.sweep_zooms:
            rival = _zoomed(in_use, zoom)
            if found := self._through(rival, frame, *neighbours[zoom > 1], twist):
                neighbours[zoom > 1] = found, rival
            if found and _found(found) is None:
                best = found
                camera = rival
                break
            if found and (_found(found) or 0) > (_found(best) or 0):
                best = found
                camera = rival
        if (_found(best) or 0) >= config.least_found:
            rival = _fitted(best, camera, self._motion.prior(best.camera_from_valve))
            if found := self._through(rival, frame, best, camera, twist):
                best = found
                camera = rival
        if _found(best) is not None or not self._lenses.offer(camera, best):
            return None
        self._sweep_s = config.sweep_s[0]
        return best

    def _through(
        self, rival: Camera, frame: Frame, fix: Fix, camera: Camera, twist: Array | None
    ) -> Fix | None:
        """Find again through a rival what was found through `camera`."""
        pose = fix.camera_from_valve
        zoom = rival.focal / camera.focal
        start = Pose(pose.rotation, pose.xyz * np.array([1, 1, zoom]))
        image, working_camera = self._localizer.decode_for_refining(frame, rival)
        selection = self._localizer.select(working_camera, start)
        found = self._localizer.refine(image, working_camera, start, twist, selection)
        return found if isinstance(found, Fix) else None


def _found(fix: Fix) -> int | None:
    """Return how many far points were found but not used; None if they were used, or are none."""
    surroundings = fix.correspondences and fix.correspondences.surroundings
    return surroundings.found if surroundings else None


def _fitted(fix: Fix, camera: Camera, twist: Twist) -> Camera:
    """Return the lens under which the panel and its surroundings fit together best.

    The centre is held, or it would explain a panel that was merely pushed aside.
    """
    assert fix.correspondences
    assert fix.correspondences.surroundings
    measured = fix.correspondences.surroundings.with_panel
    pose = fix.camera_from_valve
    evidence = weigh(measured, pose, twist, 0, math.inf)
    free = [lens.FOCAL, lens.K1]
    information = evidence.information[np.ix_(free, free)] + np.eye(2) / WIDEST_FOCAL**2
    vector = lens.to_vector(camera)
    vector[free] += np.linalg.solve(information, evidence.gradient[free])
    return lens.from_vector(vector, camera)

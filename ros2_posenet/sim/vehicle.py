"""A piloted BlueROV2-like vehicle. One smooth path yields the truth, the IMU and the images."""

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation
from scipy.special import erf

from ros2_posenet.geometry.pose import FORWARD_FROM_OPTICAL, Pose
from ros2_posenet.sim.settings import DiveSettings
from ros2_posenet.util.arrays import Array

# The vehicle frame is a marker at the top, port, aft corner: x forward, y right, z down.
VEHICLE_FROM_CAMERA = Pose(FORWARD_FROM_OPTICAL.rotation, np.array([0.35, 0.12, 0.1]))
VEHICLE_FROM_IMU = Pose.from_row([0.2, 0.11, 0.09, 1, 0, 0, 0])
_AWAY_DEG = 100.0
_TURN_S = 3.0
_WATCH_S = 6.0


class _Wander:
    """Three smooth random signals, each spread evenly over (-1, 1)."""

    def __init__(self, seed: list[int], seconds: float, knot_s: float) -> None:
        knots = np.arange(-8, seconds / knot_s + 8) * knot_s
        draws = np.random.default_rng(seed).standard_normal((len(knots), 3))
        self._spline = make_interp_spline(knots, lfilter([0.87], [1, -0.5], draws, 0), 5)

    def __call__(self, time_s: Array) -> Array:
        return erf(self._spline(time_s) / np.sqrt(2))


class Path3D:
    """The pilot roams in front of the valve and keeps it roughly in view; the water jostles."""

    def __init__(self, settings: DiveSettings) -> None:
        self._ranges_m = settings.ranges_m
        self._away_s = settings.look_away_s
        self._roam, self._aim, self._sway, self._rock = (
            _Wander([settings.seed, 3, stream], settings.seconds, knot_s)
            for stream, knot_s in enumerate((5.0, 2.5, 1.2, 0.7))
        )

    def valve_from_camera(self, time_s: Array) -> Pose:
        reach, bearing, height = self._roam(time_s).T
        nearest_m, farthest_m = self._ranges_m
        range_m = nearest_m * (farthest_m / nearest_m) ** ((reach + 1) / 2)
        highest = np.radians(20) * min(2 / farthest_m, 1)  # Stays clear of the floor.
        bearing = np.radians(42) * bearing
        height = highest * height
        level = np.cos(height)
        towards = np.c_[level * np.cos(bearing), level * np.sin(bearing), -np.sin(height)]
        angles = np.radians((7, 7, 17) * self._aim(time_s) + 1.2 * self._rock(time_s))
        angles += np.c_[0 * height, 0.5 * height, bearing + self._turned_away(time_s)]
        heading = Rotation.from_euler('xyz', angles).as_matrix()
        position = 0.006 * self._sway(time_s) - range_m[:, None] * towards
        return Pose(heading, position) @ FORWARD_FROM_OPTICAL

    def _turned_away(self, time_s: Array) -> Array | float:
        """Return the yaw away from the valve: to the right, then the next time to the left."""
        if not self._away_s:
            return 0.0
        number, since = np.divmod(time_s, _WATCH_S + self._away_s + _TURN_S)
        out, back = (((since - _WATCH_S - at) / _TURN_S).clip(0, 1) for at in (0, self._away_s))
        out, back = (s**3 * (10 + s * (6 * s - 15)) for s in (out, back))
        return np.radians(_AWAY_DEG) * (out - back) * (1 - 2 * (number % 2))

    def valve_from_vehicle(self, time_s: Array) -> Pose:
        return self.valve_from_camera(time_s) @ VEHICLE_FROM_CAMERA.inverse()

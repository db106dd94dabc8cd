"""The valve as RViz shows it."""

import numpy as np
from builtin_interfaces.msg import Duration
from geometry_msgs.msg import Point, Vector3
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from ros2_posenet.geometry.covariance import expected_error
from ros2_posenet.localization.results import Fix
from ros2_posenet.ros import messages

_SEEN = ColorRGBA(r=0.1, g=0.8, b=0.2, a=1.0)
_COASTING = ColorRGBA(r=1.0, g=0.6, b=0.0, a=1.0)
_LIFETIME = Duration(nanosec=500_000_000)  # A lost valve vanishes.
_BALL_SIGMAS = 3
_RING_RADIUS_M = 0.025
_RING_LINE_M = 0.005
_RING_SEGMENTS = 24
_RING = [
    Point(y=_RING_RADIUS_M * np.cos(angle), z=_RING_RADIUS_M * np.sin(angle))
    for angle in np.linspace(0, 2 * np.pi, _RING_SEGMENTS + 1)
]


def valve(header: Header, fix: Fix, coasting: bool) -> MarkerArray:
    """Return a ring for the wheel, and a ball for the expected error."""
    shared = {
        'header': header,
        'pose': messages.pose(fix.camera_from_valve),
        'lifetime': _LIFETIME,
        'color': _COASTING if coasting else _SEEN,
    }
    line = Vector3(x=_RING_LINE_M)
    ring = Marker(ns='wheel', type=Marker.LINE_STRIP, points=_RING, scale=line, **shared)
    error_m, _ = expected_error(fix.covariance)
    diameter_m = 2 * _BALL_SIGMAS * error_m
    size = Vector3(x=diameter_m, y=diameter_m, z=diameter_m)
    ball = Marker(ns='error', type=Marker.SPHERE, scale=size, **shared)
    return MarkerArray(markers=[ring, ball])

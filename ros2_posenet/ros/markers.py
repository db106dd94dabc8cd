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
_RING = [Point(y=0.025 * np.cos(a), z=0.025 * np.sin(a)) for a in np.linspace(0, 2 * np.pi, 25)]


def valve(head: Header, fix: Fix, coasting: bool) -> MarkerArray:
    """Return a 5 cm ring, and a ball of three times the expected error around it."""
    pose = messages.pose(fix.camera_from_valve)
    colour = _COASTING if coasting else _SEEN
    shared = {'header': head, 'pose': pose, 'lifetime': _LIFETIME, 'color': colour}
    across = 6 * expected_error(fix.covariance)[0]
    ring = Marker(
        ns='wheel', type=Marker.LINE_STRIP, points=_RING, scale=Vector3(x=0.005), **shared
    )
    size = Vector3(x=across, y=across, z=across)
    return MarkerArray(markers=[ring, Marker(ns='error', type=Marker.SPHERE, scale=size, **shared)])

"""What users would pick if they could fix a marker to the valve. sift.py has the other peer."""

import cv2
import numpy as np

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose, exp_rotation
from ros2_posenet.sensors.images import to_grey
from ros2_posenet.sim.scene import MARKER_DICTIONARY, MARKER_ID, MARKER_M
from ros2_posenet.util.arrays import Array


class Marker:
    """The marker is at the valve's very origin, and its size and place are known exactly."""

    REFINEMENTS = ('SUBPIX', 'CONTOUR', 'APRILTAG')
    _CORNERS = MARKER_M / 2 * np.array([[-1, 1, 0], [1, 1, 0], [1, -1, 0], [-1, -1, 0]])
    _MARKER_FROM_VALVE = Pose(np.array([[0.0, 1, 0], [0, 0, -1], [-1, 0, 0]]), np.zeros(3))

    def __init__(self, refinement: str) -> None:
        parameters = cv2.aruco.DetectorParameters()
        parameters.cornerRefinementMethod = getattr(cv2.aruco, f'CORNER_REFINE_{refinement}')
        self._shift = -0.5 * (refinement == 'APRILTAG')  # It counts from a pixel's corner.
        dictionary = cv2.aruco.getPredefinedDictionary(MARKER_DICTIONARY)
        self._detector = cv2.aruco.ArucoDetector(dictionary, parameters)

    def locate(self, bgr: Array, camera: Camera) -> Pose:
        corners, ids, _ = self._detector.detectMarkers(to_grey(bgr))
        if ids is None or MARKER_ID not in ids:
            return Pose.missing()
        pixels = corners[ids.ravel().tolist().index(MARKER_ID)].reshape(4, 2) + self._shift
        problem = self._CORNERS, camera.unproject(pixels)[:, :2].copy(), np.eye(3), None
        _, rotation, translation = cv2.solvePnP(*problem, flags=cv2.SOLVEPNP_IPPE_SQUARE)
        rotation, translation = cv2.solvePnPRefineLM(*problem, rotation, translation)
        camera_from_marker = Pose(exp_rotation(rotation.ravel()), translation.ravel())
        return camera_from_marker @ self._MARKER_FROM_VALVE

"""What users would pick instead: SIFT with PnP on a triangulated map, and an ArUco marker."""

from dataclasses import dataclass

import cv2
import numpy as np
import poselib
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.observations import Observations
from ros2_posenet.geometry.pose import Pose, exp_rotation
from ros2_posenet.geometry.triangulation import triangulate
from ros2_posenet.mapping.bundle_adjustment import Bundle, adjust
from ros2_posenet.mapping.views import Views, farthest_first
from ros2_posenet.sensors.images import to_grey
from ros2_posenet.sim.scene import MARKER_DICTIONARY, MARKER_ID, MARKER_M
from ros2_posenet.util.arrays import Array, norm, sum_by
from ros2_posenet.util.threads import thread_map

_KEYFRAMES = 200
_PAIRS = 6
_FEATURES = 1000
_LEAST_INLIERS = 12
_UNIT_POSELIB = poselib.Camera('SIMPLE_PINHOLE', [1.0, 0.0, 0.0], 1, 1)
_TREES = {'algorithm': 1, 'trees': 4}


def sift(grey: Array, camera: Camera) -> tuple[Array, Array]:
    """Return rays and RootSIFT descriptors. The low threshold and the stretch serve murky water."""
    low, high = np.quantile(grey[::4, ::4], [0.002, 0.998])
    gain = 255 / max(high - low, 40)
    stretched = cv2.addWeighted(grey, gain, grey, 0, -gain * low)
    detector = cv2.SIFT_create(_FEATURES, contrastThreshold=0.02, enable_precise_upscale=True)
    keys, descriptors = detector.detectAndCompute(stretched, None)
    if not keys:
        return np.empty((0, 3)), np.empty((0, 128), np.float32)
    rooted = np.sqrt(descriptors / (descriptors.sum(1, keepdims=True) + 1e-6))
    return camera.unproject(cv2.KeyPoint_convert(keys)), rooted


def match(first: Array, second: Array) -> tuple[Array, Array]:
    """Return the indices of descriptors that are each other's nearest, and pass the ratio test."""
    if min(len(first), len(second)) < 2:
        return np.empty(0, int), np.empty(0, int)
    distance = 2 - 2 * first @ second.T
    best = distance.argmin(1)
    two = np.partition(distance, 1, 1)[:, :2]
    mutual = distance.argmin(0)[best] == np.arange(len(first))
    index = np.flatnonzero(mutual & (two[:, 0] < 0.8**2 * two[:, 1]))
    return index, best[index]


def epipolar_error(first: Array, second: Array, second_from_first: Pose) -> Array:
    """Return how far each second ray lies from the plane in which the first puts it."""
    normal = np.cross(second_from_first.xyz, second_from_first.rotate(first))
    return np.abs((normal * second).sum(1)) / (norm(normal[:, :2]) + 1e-12)


@dataclass(frozen=True, eq=False)
class SiftMap:
    """Built as hloc would from known poses, then bundle-adjusted against the labels as ours is."""

    points: Array
    index: cv2.flann_Index

    @staticmethod
    def build(views: Views) -> SiftMap:
        keys = farthest_first(views.viewpoints(), _KEYFRAMES)
        poses = views.camera_from_valve[keys]
        focal = views.cameras[0].focal
        features = list(thread_map(lambda n: sift(views.grey(n), views.cameras[n]), keys.tolist()))
        rays, descriptors = (np.concatenate(column) for column in zip(*features, strict=True))
        frame = np.repeat(np.arange(len(keys)), [len(rays) for rays, _ in features])
        point = _tracks(features, poses, views.viewpoints()[keys], 4 / focal)
        once = np.unique(np.c_[point, frame], axis=0, return_index=True)[1]
        keep = once[np.bincount(point[once])[point[once]] >= 3]
        labels = poses.inverse()
        ideal = Camera(2, 2, focal, focal, 1, 1)
        for limit_px in (6, 2, 1.5):
            number = np.unique(point[keep], return_inverse=True)[1]
            points, parallax, _ = triangulate(
                number, rays[keep], poses[frame[keep]], int(number.max()) + 1
            )
            seen = Observations(frame[keep], number, ideal.project(rays[keep]))
            bundle = Bundle(poses.inverse(), points, np.empty(0), np.repeat([3e-3, 4e-3], 3))
            bundle = adjust(bundle, seen, lambda _: (ideal, labels), steps=2)
            poses = bundle.valve_from_camera.inverse()
            good = (bundle.errors_px(ideal, seen) < limit_px) & (parallax[number] > np.radians(3))
            good &= np.bincount(number, good)[number] >= 3
            keep = keep[good]
            number = number[good]
        kept, number = np.unique(number, return_inverse=True)
        mean = sum_by(number, descriptors[keep], len(kept))
        mean = (mean / norm(mean)[:, None]).astype(np.float32)
        return SiftMap(bundle.points[kept], cv2.flann_Index(mean, _TREES))

    def locate(self, bgr: Array, camera: Camera) -> Pose:
        rays, descriptors = sift(to_grey(bgr), camera)
        if len(rays) < _LEAST_INLIERS:
            return Pose.missing()
        nearest, distance = self.index.knnSearch(descriptors, 2, params={'checks': 64})
        points = self.points[nearest]
        # A runner-up at the same place is the same feature, mapped twice.
        good = (distance[:, 0] < 0.9**2 * distance[:, 1]) | (
            norm(points[:, 0] - points[:, 1]) < 0.005
        )
        ransac = {
            'max_reproj_error': 2 / camera.focal,
            'max_iterations': 2000,
            'min_iterations': 100,
        }
        robust = {'loss_type': 'CAUCHY', 'loss_scale': 0.5 / camera.focal}
        pose, info = poselib.estimate_absolute_pose(
            rays[good, :2], points[good, 0], _UNIT_POSELIB, ransac, robust
        )
        return Pose(pose.R, pose.t) if info['num_inliers'] >= _LEAST_INLIERS else Pose.missing()


def _tracks(
    features: list[tuple[Array, Array]], poses: Pose, viewpoints: Array, limit: float
) -> Array:
    """Return a track number for each feature of each keyframe, end to end."""
    starts = np.cumsum([0, *(len(rays) for rays, _ in features)])
    links = [np.empty((2, 0), int)]
    nearest = norm(viewpoints[:, None] - viewpoints).argsort(1)[:, 1 : 1 + _PAIRS]
    for a, b in {(min(a, b), max(a, b)) for a, row in enumerate(nearest.tolist()) for b in row}:
        i, j = match(features[a][1], features[b][1])
        error = epipolar_error(features[a][0][i], features[b][0][j], poses[b] @ poses[a].inverse())
        links.append(np.array([starts[a] + i, starts[b] + j])[:, error < limit])
    ends = np.concatenate(links, 1)
    graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), (starts[-1],) * 2)
    return connected_components(graph, directed=False)[1]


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
        _, turn, shift = cv2.solvePnP(*problem, flags=cv2.SOLVEPNP_IPPE_SQUARE)
        turn, shift = cv2.solvePnPRefineLM(*problem, turn, shift)
        return Pose(exp_rotation(turn.ravel()), shift.ravel()) @ self._MARKER_FROM_VALVE

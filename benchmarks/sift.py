"""What users would pick instead: RootSIFT and PnP on a triangulated map.

It gets what our own mapping and localisation get: the same frames and labels, the same bundle
adjustment, the same final alignment to the labels, and the region that may vouch for a pose.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import poselib
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ros2_posenet.config.mapping import DEFAULT_MAPPING
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.observations import Observations
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.triangulation import triangulate
from ros2_posenet.mapping.alignment import fit_similarity
from ros2_posenet.mapping.bundle_adjustment import Bundle, adjust
from ros2_posenet.mapping.views import Views, farthest_first
from ros2_posenet.model.valve_map import Region
from ros2_posenet.util.arrays import Array, evenly_spaced, norm, sum_by
from ros2_posenet.util.threads import thread_map

# Detection. The low threshold and the stretch of contrast serve murky water.
_FEATURES = 1000
_CONTRAST_THRESHOLD = 0.02
_STRETCHED_QUANTILES = (0.002, 0.998)
_MIN_GREY_RANGE = 40

# Mapping.
_KEYFRAMES = DEFAULT_MAPPING.reconstruction.keyframes
_ALIGNED_FRAMES = DEFAULT_MAPPING.alignment.frames
_ADJUSTMENT_STEPS = DEFAULT_MAPPING.reconstruction.adjustment_steps
_NEIGHBOURS = 6
_PAIR_RATIO = 0.8
_MAX_EPIPOLAR_PX = 4
_MAX_REPROJECTION_PX = (6, 2, 1.5)  # Round by round.
_MIN_TRACK_LENGTH = 3
_MIN_PARALLAX_DEG = 3

# Localisation.
_KD_TREES = {'algorithm': 1, 'trees': 4}
_KD_SEARCH = {'checks': 64}
_MAP_RATIO = 0.9
_SAME_POINT_M = 0.005
_INLIER_PX = 2
_FIRST_SURROUNDINGS_PX = 6
_CAUCHY_PX = 0.5
_ITERATIONS = {'min_iterations': 100, 'max_iterations': 2000}
_MIN_INLIERS = 12
_MIN_SURROUNDINGS = 10
_NORMALISED_CAMERA = poselib.Camera('SIMPLE_PINHOLE', [1.0, 0.0, 0.0], 1, 1)


@dataclass(frozen=True, eq=False)
class Features:
    rays: Array
    descriptors: Array

    def __len__(self) -> int:
        return len(self.rays)


def detect(grey: Array, camera: Camera) -> Features:
    low, high = np.quantile(grey[::4, ::4], _STRETCHED_QUANTILES)
    gain = 255 / max(high - low, _MIN_GREY_RANGE)
    stretched = cv2.addWeighted(grey, gain, grey, 0, -gain * low)
    detector = cv2.SIFT_create(
        _FEATURES, contrastThreshold=_CONTRAST_THRESHOLD, enable_precise_upscale=True
    )
    keypoints, descriptors = detector.detectAndCompute(stretched, None)
    if not keypoints:
        return Features(np.empty((0, 3)), np.empty((0, 128), np.float32))
    rooted = np.sqrt(descriptors / (descriptors.sum(1, keepdims=True) + 1e-6))
    return Features(camera.unproject(cv2.KeyPoint_convert(keypoints)), rooted)


def match(first: Features, second: Features) -> tuple[Array, Array]:
    """Return the indices of features that are each other's nearest, and pass the ratio test."""
    if min(len(first), len(second)) < 2:
        return np.empty(0, int), np.empty(0, int)
    squared = 2 - 2 * first.descriptors @ second.descriptors.T
    best = squared.argmin(1)
    two = np.partition(squared, 1, 1)[:, :2]
    mutual = squared.argmin(0)[best] == np.arange(len(first))
    index = np.flatnonzero(mutual & (two[:, 0] < _PAIR_RATIO**2 * two[:, 1]))
    return index, best[index]


def epipolar_error(first: Array, second: Array, second_from_first: Pose) -> Array:
    """Return how far each second ray lies from the plane in which the first puts it."""
    normal = np.cross(second_from_first.xyz, second_from_first.rotate(first))
    return np.abs((normal * second).sum(1)) / (norm(normal[:, :2]) + 1e-12)


@dataclass(frozen=True, eq=False)
class SiftMap:
    points: Array
    index: cv2.flann_Index
    region: Region

    @staticmethod
    def build(views: Views, region: Region, surroundings: bool = True) -> SiftMap:
        """Triangulate from the labels as hloc would, adjust, and align to the labels.

        Without `surroundings`, only the region is mapped.
        """

        def features_of(frame: int) -> Features:
            return detect(views.grey(frame), views.cameras[frame])

        keyframes = farthest_first(views.viewpoints(), _KEYFRAMES)
        features = list(thread_map(features_of, keyframes.tolist()))
        mapped = None if surroundings else region
        points, descriptors = _reconstruct(views, keyframes, features, mapped)
        rough = SiftMap(points, cv2.flann_Index(descriptors, _KD_TREES), region)

        known = dict(zip(keyframes.tolist(), features, strict=True))

        def locate(frame: int) -> Pose:
            return rough.locate(known.get(frame) or features_of(frame), views.cameras[frame])

        frames = evenly_spaced(len(views), _ALIGNED_FRAMES)
        found = Pose.stack(list(thread_map(locate, frames.tolist())))
        return replace(
            rough, points=fit_similarity(found, views.camera_from_valve[frames]).of_points(points)
        )

    def locate(self, features: Features, camera: Camera) -> Pose:
        """Find the pose from the region. The surroundings sharpen it if enough of them agree."""
        if len(features) < _MIN_INLIERS:
            return Pose.missing()
        rays, points = self._correspondences(features)
        inside = self.region.contains(points)
        ransac = _ITERATIONS | {'max_reproj_error': _INLIER_PX / camera.focal}
        loss = {'loss_type': 'CAUCHY', 'loss_scale': _CAUCHY_PX / camera.focal}
        pose, info = poselib.estimate_absolute_pose(
            rays[inside], points[inside], _NORMALISED_CAMERA, ransac, loss
        )
        if info['num_inliers'] < _MIN_INLIERS:
            return Pose.missing()
        # A small region leaves the rotation loose, so far points may at first lie well off.
        for limit_px in (_FIRST_SURROUNDINGS_PX, _INLIER_PX):
            in_camera = Pose(pose.R, pose.t).apply(points)
            residual = in_camera[:, :2] / in_camera[:, 2:] - rays
            agree = camera.focal * norm(residual) < limit_px
            if (agree & ~inside).sum() < _MIN_SURROUNDINGS:
                break
            pose = poselib.refine_absolute_pose(
                rays[agree], points[agree], pose, _NORMALISED_CAMERA, loss
            )[0]
        return Pose(pose.R, pose.t)

    def _correspondences(self, features: Features) -> tuple[Array, Array]:
        """Return normalised image points, and the map point of each."""
        nearest, squared = self.index.knnSearch(features.descriptors, 2, params=_KD_SEARCH)
        best = self.points[nearest[:, 0]]
        runner_up = self.points[nearest[:, 1]]
        distinct = squared[:, 0] < _MAP_RATIO**2 * squared[:, 1]
        mapped_twice = norm(best - runner_up) < _SAME_POINT_M
        good = distinct | mapped_twice
        return features.rays[good, :2], best[good]


def _reconstruct(
    views: Views, keyframes: Array, features: list[Features], only: Region | None
) -> tuple[Array, Array]:
    """Return the adjusted points, and the mean descriptor of each."""
    poses = views.camera_from_valve[keyframes]
    labels = poses.inverse()
    focal = views.cameras[0].focal
    pinhole = Camera(2, 2, focal, focal, 1, 1)
    rays = np.concatenate([each.rays for each in features])
    descriptors = np.concatenate([each.descriptors for each in features])
    frame = np.repeat(np.arange(len(features)), [len(each) for each in features])
    track = _tracks(features, poses, views.viewpoints()[keyframes], _MAX_EPIPOLAR_PX / focal)

    # `kept` numbers the features that are observations: one a frame, of a long enough track.
    kept = np.unique(np.c_[track, frame], axis=0, return_index=True)[1]
    kept = kept[np.bincount(track[kept])[track[kept]] >= _MIN_TRACK_LENGTH]
    for limit_px in _MAX_REPROJECTION_PX:
        tracks, point = np.unique(track[kept], return_inverse=True)
        points, parallax, _ = triangulate(point, rays[kept], poses[frame[kept]], len(tracks))
        observations = Observations(frame[kept], point, pinhole.project(rays[kept]))
        wanted = only.contains(points)[point] if only else np.ones(len(kept), bool)
        prior_sigma = np.repeat(DEFAULT_MAPPING.adjustment.first_prior_sigmas, 3)
        bundle = Bundle(poses.inverse(), points, np.empty(0), prior_sigma)
        bundle = adjust(
            bundle, observations[wanted], lambda _: (pinhole, labels), _ADJUSTMENT_STEPS
        )
        poses = bundle.valve_from_camera.inverse()
        good = wanted & (bundle.errors_px(pinhole, observations) < limit_px)
        good &= parallax[point] > np.radians(_MIN_PARALLAX_DEG)
        good &= np.bincount(point, good)[point] >= _MIN_TRACK_LENGTH
        kept = kept[good]
        point = point[good]
    survivors, point = np.unique(point, return_inverse=True)
    total = sum_by(point, descriptors[kept], len(survivors))
    return bundle.points[survivors], (total / norm(total)[:, None]).astype(np.float32)


def _tracks(features: list[Features], poses: Pose, viewpoints: Array, limit: float) -> Array:
    """Return a track number for each feature of each keyframe, end to end."""
    starts = np.cumsum([0, *map(len, features)])
    nearest = norm(viewpoints[:, None] - viewpoints).argsort(1)[:, 1 : 1 + _NEIGHBOURS]
    pairs = {(min(a, b), max(a, b)) for a, row in enumerate(nearest.tolist()) for b in row}
    links = [np.empty((2, 0), int)]
    for a, b in pairs:
        i, j = match(features[a], features[b])
        b_from_a = poses[b] @ poses[a].inverse()
        error = epipolar_error(features[a].rays[i], features[b].rays[j], b_from_a)
        links.append(np.array([starts[a] + i, starts[b] + j])[:, error < limit])
    ends = np.concatenate(links, 1)
    graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), (starts[-1],) * 2)
    return connected_components(graph, directed=False)[1]

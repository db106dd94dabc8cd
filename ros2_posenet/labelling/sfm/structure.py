"""A reconstruction of tracks as it grows, and the three steps by which it does."""

from dataclasses import dataclass

import numpy as np

from ros2_posenet.config.sfm import IncrementalConfig
from ros2_posenet.geometry import lens
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.covariance import expected_error
from ros2_posenet.geometry.observations import Observations
from ros2_posenet.geometry.pnp import ransac_pnp, refine_pnp, resolve_planar_ambiguity
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.triangulation import triangulate
from ros2_posenet.labelling.sfm.foreground import in_foreground
from ros2_posenet.mapping.bundle_adjustment import Bundle, adjust_freely
from ros2_posenet.util.arrays import Array, norm, sum_by

_FREE_LENS = [lens.FOCAL, lens.K1, lens.K2]
_HEADING_WEIGHT = 0.5
_ZOOM_WEIGHT = 0.5
_MAX_LENS_SIGMAS = 12  # Keeps a fit that runs away a valid camera.


def resect(
    camera: Camera, points: Array, pixels: Array, config: IncrementalConfig
) -> tuple[Pose, Array] | None:
    """Return camera_from_map and its inliers, if enough of the points agree on one alone.

    A sliver of a flat panel also fits its mirror pose, from which a whole false map would grow.
    """
    rays = camera.unproject(pixels)
    sigma = np.full(len(points), 1 / camera.focal)
    if (fit := ransac_pnp(points, rays, sigma, config.tolerance_px / camera.focal)) is None:
        return None
    if (kept := fit.inliers).sum() < config.min_points:
        return None
    fit = refine_pnp(fit.camera_from_valve, points[kept], rays[kept], sigma[kept])
    fit, decisive = resolve_planar_ambiguity(fit, points[kept], rays[kept], sigma[kept])
    if not decisive or expected_error(fit.covariance)[1] > config.max_error_deg:
        return None
    pose = fit.camera_from_valve
    inliers = norm(camera.project(pose.apply(points)) - pixels) < config.tolerance_px
    return (pose, inliers) if inliers.sum() >= config.min_points else None


@dataclass(frozen=True, eq=False)
class LensPrior:
    """A lens at the working resolution, and how far its focal length, k1 and k2 may be off."""

    camera: Camera
    sigmas: tuple[float, float, float]

    def at(self, x: Array) -> Camera:
        """`x` is in sigmas."""
        vector = lens.to_vector(self.camera)
        vector[_FREE_LENS] += x.clip(-_MAX_LENS_SIGMAS, _MAX_LENS_SIGMAS) * self.sigmas
        return lens.from_vector(vector, self.camera)


class Structure:
    """Keyframes and tracks, of which those without a pose or a point are NaN."""

    def __init__(
        self,
        observations: Observations,
        keyframes: int,
        tracks: int,
        prior: LensPrior,
        config: IncrementalConfig,
    ) -> None:
        self.observations = observations
        self.camera = prior.camera
        self.camera_from_map = Pose.from_row(np.full((keyframes, 7), np.nan))
        self.points = np.full((tracks, 3), np.nan)
        self._foreground = np.zeros(tracks, bool)
        self._prior = prior
        self._lens = np.zeros(len(_FREE_LENS))
        self._config = config

    @property
    def registered(self) -> Array:
        return self.camera_from_map.valid

    @property
    def triangulated(self) -> Array:
        return np.isfinite(self.points[:, 0])

    def place(self, keyframes: Array | int, camera_from_map: Pose) -> None:
        self.camera_from_map.rotation[keyframes] = camera_from_map.rotation
        self.camera_from_map.xyz[keyframes] = camera_from_map.xyz

    def seen_in(self, keyframe: int) -> Observations:
        """Return a keyframe's observations of triangulated points."""
        own = self.observations[self.observations.frame == keyframe]
        return own[self.triangulated[own.point]]

    def add(self, more: Observations) -> None:
        """A point is observed at most once in a keyframe, and its first observation stands."""
        both = Observations.join([self.observations, more])
        key = both.frame * len(self.points) + both.point
        self.observations = both[np.unique(key, return_index=True)[1]]

    def errors_px(self, observations: Observations) -> Array:
        """Return the reprojection errors, which are infinite without a pose or a point."""
        in_camera = self.camera_from_map[observations.frame].apply(self.points[observations.point])
        errors = norm(self.camera.project(in_camera) - observations.pixel)
        return np.where(np.isnan(errors), np.inf, errors)

    def point_counts(self) -> Array:
        """Return how many triangulated points each keyframe sees."""
        frames = self.observations.frame[self.triangulated[self.observations.point]]
        return np.bincount(frames, minlength=len(self.registered))

    def resect(self, seen: Observations) -> tuple[Pose, Array] | None:
        """Return the pose and the inliers of one keyframe, if the foreground bears it out."""
        near = self._foreground[seen.point]
        if near.sum() < self._config.min_points:
            return None
        found = resect(self.camera, self.points[seen.point], seen.pixel, self._config)
        return found if found and near[found[1]].sum() >= self._config.min_points else None

    def register(self, keyframe: int) -> bool:
        seen = self.seen_in(keyframe)
        found = self.resect(seen)
        if found:
            self.place(keyframe, found[0])
        return found is not None

    def triangulate(self, seen_in: Array | None = None) -> None:
        """Place the tracks that have no point yet: all, or those of some keyframes."""
        config = self._config
        wanted = ~self.triangulated
        observations = self.observations
        if seen_in is not None:
            theirs = observations.point[np.isin(observations.frame, seen_in)]
            wanted &= np.bincount(theirs, minlength=len(wanted)) > 0
        observations = observations[self.registered[observations.frame]].of_points(wanted)
        if not len(observations):
            return
        rays = self.camera.unproject(observations.pixel)
        poses = self.camera_from_map[observations.frame]
        points, parallax, residual = triangulate(observations.point, rays, poses, wanted.sum())
        good = parallax > np.radians(config.min_parallax_deg)
        good &= residual * self.camera.focal < config.max_residual_px
        self.points[np.flatnonzero(wanted)[good]] = points[good]
        centres = self.camera_from_map[self.registered].inverse().xyz
        self._foreground = in_foreground(self.points, centres, config.foreground)

    def _placed(self) -> Observations:
        observations = self.observations
        return observations[
            self.registered[observations.frame] & self.triangulated[observations.point]
        ]

    def _distances(self, observations: Observations) -> Array:
        poses = self.camera_from_map[observations.frame]
        return norm(poses.apply(self.points[observations.point]))

    def rescale(self) -> None:
        """Make the median distance from a camera to its points the unit."""
        if len(placed := self._placed()):
            distance = np.median(self._distances(placed))
            self.camera_from_map.xyz[:] /= distance
            self.points /= distance

    def viewpoints(self) -> Array:
        """Return coordinates in which distance is roughly the change of view, in radians."""
        placed = self._placed()
        count = len(self.registered)
        seen = np.maximum(np.bincount(placed.frame, minlength=count), 1)
        log_range = sum_by(placed.frame, np.log(self._distances(placed)), count) / seen
        map_from_camera = self.camera_from_map.inverse()
        heading = map_from_camera.rotation[:, :, 2]
        return np.c_[map_from_camera.xyz, _HEADING_WEIGHT * heading, _ZOOM_WEIGHT * log_range]

    def adjust(self) -> None:
        """Adjust poses, points and lens. Then drop what does not fit, and restore the unit."""
        config = self._config
        registered = self.registered
        triangulated = self.triangulated
        observations = self.observations.of_frames(registered).of_points(triangulated)
        if not len(observations):
            return
        poses = self.camera_from_map[registered].inverse()
        damping = np.full(6, config.damping)
        bundle = Bundle(poses, self.points[triangulated], self._lens, damping)
        bundle = adjust_freely(
            bundle, observations, self._prior.at, config.steps, config.adjustment
        )
        self._lens = bundle.shared
        self.camera = self._prior.at(self._lens)
        self.place(registered, bundle.valve_from_camera.inverse())
        self.points[triangulated] = bundle.points
        self.rescale()

        fits = bundle.errors_px(self.camera, observations) < config.max_residual_px
        inliers = sum_by(observations.point, fits.astype(float), len(bundle.points))
        outliers = sum_by(observations.point, (~fits).astype(float), len(bundle.points))
        self.points[np.flatnonzero(triangulated)[(inliers < 2) | (outliers > inliers)]] = np.nan
        support = np.bincount(observations.frame[fits], minlength=len(poses))
        self.place(np.flatnonzero(registered)[support < config.min_points], Pose.missing())

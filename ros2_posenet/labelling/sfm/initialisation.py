"""The first keyframes of a reconstruction.

Two views of a flat panel allow two motions, and with an unknown lens many more. So each guess is
carried to several keyframes and adjusted there, and the one that fits best is kept.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.optimize import least_squares

from ros2_posenet.config.sfm import InitialisationConfig, SfmConfig
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.observations import Observations
from ros2_posenet.geometry.pose import Pose, exp_rotation, log_rotation, nearest_rotation
from ros2_posenet.labelling.sfm.scene import ImageSequence
from ros2_posenet.labelling.sfm.structure import LensPrior, Structure
from ros2_posenet.labelling.sfm.tracks import Tracks
from ros2_posenet.util.arrays import Array, evenly_spaced, norm, unit

_ROTATION_EVALUATIONS = 25
# Of the focal length's logarithm and of k1, in the test for a pan.
_LENS_SIGMAS = np.array([0.5, 0.3])


@dataclass(frozen=True, eq=False)
class Pair:
    """Two keyframes, and the pixels of the tracks that they share."""

    first: int
    second: int
    first_pixels: Array
    second_pixels: Array


def rank_pairs(tracks: Tracks, camera: Camera, config: InitialisationConfig) -> list[Pair]:
    """Return the pairs that share enough tracks. Those with many, and much parallax, lead."""
    frames = tracks.by_keyframe()
    bearings = [unit(camera.unproject(frame.pixel)) for frame in frames]
    scored = []
    for first, before in enumerate(frames):
        for second, after in enumerate(frames[first + 1 :][: config.reach], first + 1):
            _, rows, columns = np.intersect1d(before.point, after.point, True, True)
            if len(rows) < config.min_shared_tracks:
                break
            source = bearings[first][rows]
            target = bearings[second][columns]
            residual = source @ _rotation(source, target).T - target
            parallax_px = min(camera.focal * np.median(norm(residual)), config.enough_parallax_px)
            score = parallax_px * min(len(rows), config.enough_tracks) + len(rows)
            scored.append((score, Pair(first, second, before.pixel[rows], after.pixel[columns])))
    return [pair for _, pair in sorted(scored, key=lambda each: -each[0])]


def _rotation(source: Array, target: Array) -> Array:
    return nearest_rotation(target.T @ source)


def parallax_px(pair: Pair, camera: Camera) -> float:
    """Return the median motion that is left by the best turn of the camera, with any lens."""
    first = camera.unproject(pair.first_pixels)[:, :2]
    second = camera.unproject(pair.second_pixels)[:, :2]

    def stretch(plane: Array, k1: float) -> Array:
        return np.exp(-k1 * norm(plane)[:, None] ** 2)

    def residuals(x: Array) -> Array:
        zoom = np.exp(x[3])
        rays = np.c_[first * stretch(first, x[4]), np.full(len(first), zoom)]
        turned = rays @ exp_rotation(x[:3]).T
        predicted = zoom * turned[:, :2] / turned[:, 2:] / stretch(second, x[4])
        return np.r_[camera.focal * (predicted - second).ravel(), x[3:] / _LENS_SIGMAS]

    bearings = (unit(np.c_[plane, np.ones(len(plane))]) for plane in (first, second))
    start = np.r_[log_rotation(_rotation(*bearings)), 0, 0]
    fit = least_squares(residuals, start, loss='soft_l1', max_nfev=_ROTATION_EVALUATIONS)
    return float(np.median(norm(fit.fun[: -len(_LENS_SIGMAS)].reshape(-1, 2))))


def lens_priors(sequence: ImageSequence, config: SfmConfig) -> list[LensPrior]:
    camera = sequence.first_camera.working()
    if sequence.fixed_lens:
        return [LensPrior(camera, (0, 0, 0))]
    if sequence.camera:
        return [LensPrior(camera, config.incremental.given_lens_sigmas)]
    longer_side = max(camera.width, camera.height)
    zooms = (focal * longer_side / camera.fx for focal in config.initialisation.focal_lengths)
    sigmas = config.incremental.guessed_lens_sigmas
    return [LensPrior(replace(camera, fx=z * camera.fx, fy=z * camera.fy), sigmas) for z in zooms]


def initialise(
    tracks: Tracks, pair: Pair, priors: Sequence[LensPrior], config: SfmConfig
) -> Structure | None:
    """Return the best of the guesses, with all the tracks in it."""
    near = _around(tracks, pair, config.initialisation)
    trials = [
        _trial(tracks, near, pair, prior, motion, config)
        for prior in priors
        for motion in _motions(pair, prior.camera, config.initialisation)
    ]

    def cost(trial: Structure) -> float:
        capped = np.minimum(trial.errors_px(near), config.initialisation.capped_error_px)
        return float(np.sum(capped**2))

    best = min(trials, key=cost, default=None)
    if best is None or best.registered.sum() < 2:
        return None
    best.observations = tracks.observations
    return best


def _around(tracks: Tracks, pair: Pair, config: InitialisationConfig) -> Observations:
    """Return the observations of the pair's first tracks, in keyframes spread over their life."""
    observations = tracks.observations
    in_pair = observations.point[np.isin(observations.frame, (pair.first, pair.second))]
    observations = observations[
        np.bincount(in_pair, minlength=tracks.count)[observations.point] > 1
    ]
    frames = np.flatnonzero(np.bincount(observations.frame) >= config.min_shared_tracks)
    frames = np.r_[frames[evenly_spaced(len(frames), config.keyframes)], pair.first, pair.second]
    return observations[np.isin(observations.frame, frames)]


def _motions(pair: Pair, camera: Camera, config: InitialisationConfig) -> Iterator[Pose]:
    """Yield second_from_first by the essential matrix, and both ways by the homography."""
    first = camera.unproject(pair.first_pixels)
    second = camera.unproject(pair.second_pixels)
    planes = np.ascontiguousarray(first[:, :2]), np.ascontiguousarray(second[:, :2])
    tolerance = config.tolerance_px / camera.focal
    essential, _ = cv2.findEssentialMat(*planes, np.eye(3), cv2.RANSAC, threshold=tolerance)
    if essential is not None:
        _, rotation, direction, _ = cv2.recoverPose(essential[:3], *planes, np.eye(3))
        yield Pose(rotation, direction.ravel())
    homography, _ = cv2.findHomography(*planes, cv2.RANSAC, tolerance)
    if homography is not None:
        _, *solutions = cv2.decomposeHomographyMat(homography, np.eye(3))
        for rotation, shift, normal in zip(*solutions, strict=True):
            if np.median(first @ normal) > 0:  # The plane is in front of the camera.
                yield Pose(rotation, shift.ravel())


def _trial(
    tracks: Tracks,
    near: Observations,
    pair: Pair,
    prior: LensPrior,
    motion: Pose,
    config: SfmConfig,
) -> Structure:
    trial = Structure(near, len(tracks.keyframes), tracks.count, prior, config.incremental)
    trial.place(pair.first, Pose.identity())
    trial.place(pair.second, motion)
    trial.triangulate()
    trial.rescale()
    for _ in range(config.initialisation.rounds):
        for keyframe in np.unique(near.frame[~trial.registered[near.frame]]).tolist():
            trial.register(keyframe)
        trial.triangulate()
        trial.adjust()
    return trial

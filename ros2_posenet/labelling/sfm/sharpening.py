"""Replaces drifting tracks by patches, and adjusts the keyframes, the points and the lens to them.

Each patch is aligned directly into every keyframe that sees it, as in mapping. The lens is free
here, and a rolling shutter's readout time with it.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from ros2_posenet.config.sfm import SfmConfig
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.observations import Observations
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.triangulation import triangulate
from ros2_posenet.labelling.findings import Fit
from ros2_posenet.labelling.lens_check import LensCheck
from ros2_posenet.labelling.sfm.errors import too_little_texture
from ros2_posenet.labelling.sfm.lens import check_lens, concluded, lens_model
from ros2_posenet.labelling.sfm.scene import ImageSequence
from ros2_posenet.labelling.sfm.structure import Structure
from ros2_posenet.labelling.sfm.tracks import Tracks
from ros2_posenet.mapping.build import judge_points
from ros2_posenet.mapping.bundle_adjustment import Bundle, adjust_freely
from ros2_posenet.mapping.matching import match_keyframes
from ros2_posenet.mapping.normals import fit_normals
from ros2_posenet.mapping.seeds import on_rays
from ros2_posenet.mapping.views import Views, farthest_first
from ros2_posenet.model.patch_map import SIDE, PatchMap, cut_patches
from ros2_posenet.util.arrays import Array


@dataclass(frozen=True, eq=False)
class _Patches:
    """What stays the same of each point while the poses and the lens change."""

    in_seed: Observations  # One for each point, in their order, at whole pixels.
    pictures: Array
    noise_px: Array

    def only(self, keep: Array) -> _Patches:
        return _Patches(self.in_seed.of_points(keep), self.pictures[keep], self.noise_px[keep])


class Sharpener:
    def __init__(
        self, sequence: ImageSequence, tracks: Tracks, structure: Structure, config: SfmConfig
    ) -> None:
        self._sequence = sequence
        self._config = counts = config.sharpening
        self._mapping = config.sharpening.mapping
        self._localization = config.localization
        self._model, x = lens_model(sequence, structure.camera)
        most = counts.still_keyframes if tracks.stills else counts.keyframes
        seeds = counts.still_seeds if tracks.stills else counts.seeds
        registered = np.flatnonzero(structure.registered)
        # Numbers in the structure. Each is the most unlike those before it.
        self.keyframes = registered[farthest_first(structure.viewpoints()[registered], most)]
        self.frames = tracks.keyframes[self.keyframes]
        self._greys = [sequence.grey(frame) for frame in self.frames.tolist()]
        self._patches, points = self._cut(structure, self.keyframes[:seeds])
        poses = structure.camera_from_map[self.keyframes].inverse()
        self._bundle = Bundle(poses, points, x, np.full(6, counts.damping))
        self._observations = self._patches.in_seed

    def _cut(self, structure: Structure, seeds: Array) -> tuple[_Patches, Array]:
        """Cut a patch at the whole pixel nearest to each track, and put its point on that ray."""
        observations = structure.observations
        errors_px = structure.errors_px(observations)
        fits = errors_px < self._mapping.reconstruction.max_error_px
        support = np.bincount(observations.point[fits], minlength=len(structure.points))
        usable = fits & structure.camera.contains(observations.pixel, SIDE)
        times_cut = np.zeros(len(structure.points), int)
        in_seed, pictures, points = [], [], []
        for number, seed in enumerate(seeds.tolist()):
            seen = observations[usable & (observations.frame == seed)]
            merit = support[seen.point] / (1 + times_cut[seen.point])
            seen = seen[np.argsort(-merit, kind='stable')[: self._config.points_per_seed]]
            numbers = times_cut.sum() + np.arange(len(seen))
            times_cut[seen.point] += 1
            pixels = seen.pixel.round()
            pose = structure.camera_from_map[seed]
            depth = pose.apply(structure.points[seen.point])[:, 2:]
            points.append(pose.inverse().apply(structure.camera.unproject(pixels) * depth))
            pictures.append(cut_patches(self._greys[number], pixels))
            in_seed.append(Observations.in_frame(number, numbers, pixels))
        noise_px = np.full(times_cut.sum(), self._mapping.seeds.first_noise_px)
        patches = _Patches(Observations.join(in_seed), np.concatenate(pictures), noise_px)
        return patches, np.concatenate(points)

    @property
    def camera(self) -> Camera:
        """The lens, at the size as filmed."""
        return self._model.camera(self._bundle.shared)

    @property
    def camera_from_map(self) -> Pose:
        return self._bundle.valve_from_camera.inverse()

    @property
    def supported(self) -> Array:
        """Tell which keyframes see enough of the map."""
        counts = np.bincount(self._observations.frame, minlength=len(self.frames))
        return counts >= self._config.min_frame_observations

    def points_in(self, keyframe: int) -> Array:
        return self._bundle.points[self._observations.point[self._observations.frame == keyframe]]

    def set_twists(self, twists: Array) -> None:
        self._bundle = replace(self._bundle, twists=twists)

    def _views(self) -> Views:
        cameras = [self.camera.working()] * len(self.frames)
        time_s = self._sequence.time_s[self.frames]
        return Views(
            self._greys.__getitem__, cameras, self.camera_from_map, time_s, self._bundle.twists
        )

    def patch_map(self) -> PatchMap:
        views = self._views()
        in_seed = self._patches.in_seed
        depth = self._bundle.in_camera(views.cameras[0], in_seed)[:, 2]
        parts = []
        for seed in np.unique(in_seed.frame).tolist():
            own = in_seed.frame == seed
            patches = self._patches.pictures[own], in_seed.pixel[own], depth[own]
            parts.append(on_rays(views, seed, *patches, self._mapping.seeds))
        patch_map = replace(
            PatchMap.join(parts), points=self._bundle.points, noise_px=self._patches.noise_px
        )
        return replace(patch_map, normals=fit_normals(patch_map, self._mapping.normals))

    def match_and_adjust(self, turn_deg: float, free_lens: bool) -> None:
        """Seek the patches within `turn_deg` of their first view, adjust, and drop the unfit."""
        found = match_keyframes(
            self._views(),
            self.camera_from_map,
            self.patch_map(),
            turn_deg,
            self._mapping.matching,
            self._localization,
        )
        in_seed = self._patches.in_seed
        elsewhere = found.observations.frame != in_seed.frame[found.observations.point]
        self._observations = Observations.join([in_seed, found.observations[elsewhere]])
        self._bundle = replace(self._bundle, valve_from_camera=found.camera_from_valve.inverse())
        self._adjust(free_lens)
        self._cull(found.times_sought)

    def _adjust(self, free_lens: bool) -> None:
        x = self._bundle.shared
        camera = self.camera.working()

        def lens(shared: Array) -> Camera:
            return self._model.camera(shared).working() if free_lens else camera

        bundle = replace(self._bundle, shared=x if free_lens else np.empty(0))
        bundle = adjust_freely(
            bundle, self._observations, lens, self._config.steps, self._mapping.adjustment
        )
        self._bundle = bundle if free_lens else replace(bundle, shared=x)

    def _cull(self, times_sought: Array) -> None:
        rules = self._mapping.reconstruction
        observations = self._observations
        camera = self.camera.working()
        errors_px = self._bundle.errors_px(camera, observations)
        noise_px, keep = judge_points(observations.point, errors_px, times_sought, self._mapping)
        rays = camera.unproject(observations.pixel)
        poses = self.camera_from_map[observations.frame]
        parallax = triangulate(observations.point, rays, poses, len(keep))[1]
        keep &= parallax > np.radians(rules.min_parallax_deg)
        keep &= self._bundle.in_camera(camera, self._patches.in_seed)[:, 2] > 0
        keep &= self._in_largest_part(
            observations[keep[observations.point] & (errors_px < rules.max_error_px)]
        )
        if keep.sum() < rules.min_points:
            raise too_little_texture(self._sequence.name)
        self._patches = replace(self._patches, noise_px=noise_px).only(keep)
        self._bundle = replace(self._bundle, points=self._bundle.points[keep])
        self._observations = observations[errors_px < rules.max_error_px].of_points(keep)

    def _in_largest_part(self, observations: Observations) -> Array:
        """Mark the points of the most keyframes that hang together. Others could lie anywhere."""
        shape = len(self.frames), len(self._bundle.points)
        sees = csr_array(
            (np.ones(len(observations)), (observations.frame, observations.point)), shape
        )
        linked = sees @ sees.T >= self._config.min_frame_observations
        part = connected_components(linked, directed=False)[1]
        return (part == np.bincount(part).argmax())[self._patches.in_seed.frame]

    def settle_lens(self) -> LensCheck:
        """Decide on the lens, and adjust to that."""
        assert self._bundle.shared_covariance is not None
        fit = Fit(self._bundle.shared, self._bundle.shared_covariance)
        check = check_lens(self._model, fit, self._observations.pixel, self._config)
        self._bundle = replace(self._bundle, shared=concluded(check))
        self._adjust(free_lens=False)
        return check

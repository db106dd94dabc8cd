"""Fits the camera's delay, mount, lens and readout time to the recording, with no chessboard.

Frame pairs give a rough fit without a map. A map built on that gives observations that do not
drift, and bundle adjustment on those gives the fit that counts.
"""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ros2_posenet.config.labelling import CalibrationConfig
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.robust import median_sigma
from ros2_posenet.geometry.twists import twists_of
from ros2_posenet.labelling.camera_model import DELAY, MOUNT_POSITION, MOUNT_ROTATION
from ros2_posenet.labelling.camera_path import CameraPath
from ros2_posenet.labelling.findings import Finding, Fit, ParameterBlock
from ros2_posenet.labelling.lens_check import LensCheck
from ros2_posenet.labelling.map_fit import fit_to_map
from ros2_posenet.labelling.mount_change import MountChange, find_mount_change
from ros2_posenet.labelling.pair_fit import fit_to_pairs, shows_motion
from ros2_posenet.labelling.pairs import FramePairs, GreyFrames
from ros2_posenet.mapping.build import MappingError, build_map
from ros2_posenet.mapping.views import Views
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.util.arrays import Array


@dataclass(frozen=True, eq=False)
class CalibrationInterval:
    """A time during which the camera stayed as it was mounted."""

    start_ns: int  # On the images' clock.
    end_ns: int
    rig: Rig
    camera: Camera
    findings: list[Finding]
    mapped: bool
    lens: LensCheck | None = None

    @property
    def bias(self) -> tuple[float, float]:
        """Return the sigmas, in metres and radians, of the mount's corrected parts."""
        position_mm = self._corrected_sigma(MOUNT_POSITION)
        rotation_deg = self._corrected_sigma(MOUNT_ROTATION)
        return position_mm / 1e3, float(np.radians(rotation_deg))

    def _corrected_sigma(self, block: ParameterBlock) -> float:
        for finding in self.findings:
            if finding.name == block.name and finding.change.any():
                return float(finding.sigma[finding.change != 0].mean())
        return 0.0


@dataclass(frozen=True, eq=False)
class CameraCalibrator:
    path: CameraPath
    frames: GreyFrames
    pairs: FramePairs
    config: CalibrationConfig

    def calibrate(self, start_ns: int, end_ns: int) -> list[CalibrationInterval]:
        """Return the intervals in order. Between two of them the camera moved on its mount."""
        model = self.path.model
        pairs = self.pairs[_within(self.pairs.time_ns, start_ns, end_ns).all(1)]
        frames = self.frames.only(_within(self.frames.time_ns, start_ns, end_ns))
        fit = Fit.prior(model.size)
        change = None
        mapped = False
        if shows_motion(pairs, self.config.pair_fit):
            fit, change = fit_to_pairs(self.path, pairs, self.config)
            if model.fit_mount and not change:
                with suppress(MappingError):  # No parallax: the pairs alone must serve.
                    map_fit, change = self._fit_to_maps(fit, frames)
                    # Labels that drift blur the map's delay, but not that of the pairs.
                    fit = map_fit.updated_with(fit, DELAY)
                    mapped = True
        if change:
            return self.calibrate(start_ns, change.start_ns) + self.calibrate(change.end_ns, end_ns)
        lens = self._check_lens(fit, mapped)
        x, findings = lens.conclude()
        rig = model.calibrated_rig(x)
        return [CalibrationInterval(start_ns, end_ns, rig, model.camera(x), findings, mapped, lens)]

    def _check_lens(self, fit: Fit, mapped: bool) -> LensCheck:
        pixels = self.pairs.pixels.reshape(-1, 2)
        return LensCheck(self.path.model, fit, mapped, pixels, self.config.lens)

    def _fit_to_maps(self, rough: Fit, frames: GreyFrames) -> tuple[Fit, MountChange | None]:
        """Patches warp wrongly under a wrong lens, so map again if the fit has changed it."""
        lens = self._check_lens(rough, mapped=False)
        start = lens.start
        if lens.replaced:
            trial, _ = self._fit_to_map(start, frames, self.config.map.trial_share)
            start = trial.x
        fit, change = self._fit_to_map(start, frames)
        next_start = self._check_lens(fit, mapped=True).start
        lens_change_px = self.path.camera(start).disagreement_px(self.path.camera(next_start))
        if not change and lens_change_px > self.config.map.same_lens_px:
            with suppress(MappingError):  # Then the first map serves.
                return self._fit_to_map(next_start, frames)
        return fit, change

    def _fit_to_map(
        self, start: Array, frames: GreyFrames, size_share: float = 1.0
    ) -> tuple[Fit, MountChange | None]:
        path = self.path
        frames = frames.only(path.covers(start, frames.time_ns, self.config.delay_margin_s))
        if len(frames) < self.config.map.min_frames:
            raise MappingError('Too few frames.')
        time_ns = frames.time_ns
        time_s = (time_ns - time_ns[0]) / 1e9
        valve_from_world = path.valve_from_world(start, time_ns)
        labels = (valve_from_world @ path.world_from_camera(start, time_ns)).inverse()
        cameras = [path.camera(start)] * len(frames)
        views = Views(frames.picture, cameras, labels, time_s, twists_of(labels, time_s))
        reconstruction = build_map(views, *self._map_size(time_s[-1], size_share))
        keyframes = reconstruction.keyframes

        def camera_and_labels(x: Array) -> tuple[Camera, Pose]:
            world_from_camera = path.world_from_camera(x, time_ns[keyframes])
            return path.camera(x), valve_from_world[keyframes] @ world_from_camera

        result = fit_to_map(views, reconstruction, camera_and_labels, start)
        _, labelled = camera_and_labels(result.fit.x)
        change = self._find_mount_change(
            time_ns[keyframes[result.observing]],
            result.valve_from_camera,
            labelled[result.observing],
        )
        return result.fit, change

    def _map_size(self, seconds: float, share: float) -> tuple[int, int]:
        """Return the numbers of seeds and of keyframes."""
        config = self.config.map
        seeds = share * np.clip(config.seeds_per_s * seconds, *config.seed_limits)
        keyframes = share * np.clip(config.keyframes_per_s * seconds, *config.keyframe_limits)
        return max(round(seeds), config.min_seeds), max(round(keyframes), config.min_keyframes)

    def _find_mount_change(
        self, time_ns: Array, adjusted: Pose, labelled: Pose
    ) -> MountChange | None:
        """Compare the keyframes' valve_from_camera by bundle adjustment and by motion capture."""
        config = self.config.map
        in_valve = adjusted.minus(labelled)[:, 3:]
        residuals_deg = np.degrees(adjusted.inverse().rotate(in_valve))
        # From differences, which a change of the mount hardly enters.
        sigma_deg = max(float(median_sigma(np.diff(residuals_deg, axis=0))), config.min_sigma_deg)
        hessians = np.broadcast_to(np.eye(3) / sigma_deg**2, (len(time_ns), 3, 3))
        gradients = residuals_deg / sigma_deg**2
        min_deg = max(config.min_mount_change_deg, config.min_mount_change_sigmas * sigma_deg)
        return find_mount_change(time_ns, hessians, gradients, min_deg, self.config.mount_change)


def _within(time_ns: Array, start_ns: int, end_ns: int) -> Array:
    return (time_ns >= start_ns) & (time_ns <= end_ns)

"""Fits the camera's delay, mount, lens and readout time to the recording, with no chessboard.

Short hops give a rough fit without a map. A map built on that gives observations that do not drift,
and bundle adjustment on those gives the fit that counts.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.spatial.transform import Rotation

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.twists import twists_of
from ros2_posenet.labelling.camera_model import DELAY, READOUT, SHIFT, TURN, CameraModel
from ros2_posenet.labelling.camera_moves import Move, find_move
from ros2_posenet.labelling.clock_search import best_delay
from ros2_posenet.labelling.findings import Finding, Fit
from ros2_posenet.labelling.lens_check import LensCheck
from ros2_posenet.labelling.map_fit import fit_to_map
from ros2_posenet.labelling.pairs import Pairs, misfit, unexplained
from ros2_posenet.labelling.sources import MotionCapture
from ros2_posenet.labelling.template import template_at
from ros2_posenet.mapping.build import MappingError, build_map
from ros2_posenet.mapping.views import Views
from ros2_posenet.sensors.rig import Rig, euler_deg
from ros2_posenet.util.arrays import Array, evenly_spaced, norm
from ros2_posenet.util.errors import ConfigError

_LEAST_PAIRS = 10
_LEAST_FLOW_PX = 1.0
_CONTRADICTED = 0.4  # Share of the image motion left unexplained.
_SMALL_MAP = 0.3  # Of the usual seeds and keyframes.
_SAME_LENS_PX = 3.0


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
        """Return the sigmas, in metres and radians, of the mount's fitted parts."""
        fitted = {
            f.name: float(f.sigma[f.change != 0].mean()) for f in self.findings if f.change.any()
        }
        return fitted.get(SHIFT.name, 0) / 1e3, float(np.radians(fitted.get(TURN.name, 0)))


@dataclass(frozen=True, eq=False)
class CameraCalibrator:
    model: CameraModel
    mocap: MotionCapture
    pairs: Pairs
    grey: Callable[[int], Array]
    frames: Array  # Those that can be decoded, in order of time.
    time_ns: Array

    def calibrate(self, start_ns: int, end_ns: int) -> list[CalibrationInterval]:
        """Return the pieces in order. Between two of them the camera was moving."""
        model = self.model
        pairs = self.pairs[
            (self.pairs.time_ns[:, 0] >= start_ns) & (self.pairs.time_ns[:, 1] <= end_ns)
        ]
        fit = self._unfitted()
        move = None
        mapped = False
        if (pairs.flow_px > _LEAST_FLOW_PX).sum() >= _LEAST_PAIRS:
            fit, move = self._fit_pairs(pairs)
            if model.fit_mount and not move:
                with suppress(MappingError):  # No parallax: the hops alone must serve.
                    to_map, move = self._fit_maps(fit, start_ns, end_ns)
                    # Labels that drift blur the map's delay, but not that of short hops.
                    fit = to_map.joined(fit, DELAY)
                    mapped = True
        if move:
            return self.calibrate(start_ns, move.start_ns) + self.calibrate(move.end_ns, end_ns)
        check = self._check(fit, mapped)
        x, findings = check.conclude()
        rig = model.calibrated_rig(x)
        return [
            CalibrationInterval(start_ns, end_ns, rig, model.camera(x), findings, mapped, check)
        ]

    def _check(self, fit: Fit, mapped: bool) -> LensCheck:
        return LensCheck(self.model, fit, mapped, self.pairs.pixels.reshape(-1, 2))

    def _unfitted(self) -> Fit:
        x = self.model.zero()
        return Fit(x, np.eye(len(x)))

    def _fit_maps(self, rough: Fit, start_ns: int, end_ns: int) -> tuple[Fit, Move | None]:
        """Patches warp wrongly under a wrong lens, so map again if the fit has changed it."""
        check = self._check(rough, mapped=False)
        x = check.start
        if check.replaced:
            x = self._fit_map(x, start_ns, end_ns, _SMALL_MAP)[0].x
        fit, move = self._fit_map(x, start_ns, end_ns)
        before = self._camera(x)
        x = self._check(fit, mapped=True).start
        if not move and before.disagreement_px(self._camera(x)) > _SAME_LENS_PX:
            with suppress(MappingError):  # Then the first map serves.
                return self._fit_map(x, start_ns, end_ns)
        return fit, move

    def _camera(self, x: Array) -> Camera:
        return self.model.camera(x).working()

    def _world_from_camera(self, x: Array, time_ns: Array) -> Pose:
        """Bridges gaps, so that a small change of the delay never loses a frame."""
        sound = self.mocap.vehicle.sound
        capture_ns = (time_ns.ravel() - self.model.delay_ns(x)).clip(*sound.stamp_ns[[0, -1]])
        return sound.interpolate(capture_ns, np.inf) @ self.model.mount(x)

    def _posed(self, x: Array, time_ns: Array) -> Array:
        """Tell which images have a sound pose, also if the delay is a little off."""
        capture_ns = time_ns.ravel() - self.model.delay_ns(x)
        around = (capture_ns[:, None] + (-40_000_000, 0, 40_000_000)).ravel()
        valid = self.mocap.vehicle.at(around).valid & template_at(self.mocap.stands, around).valid
        return np.asarray(valid.reshape(len(time_ns), len(around) // max(len(time_ns), 1)).all(1))

    def _fit_pairs(self, pairs: Pairs) -> tuple[Fit, Move | None]:
        model = self.model
        x = self.model.zero()
        given_ns = model.delay_ns(x)
        lag_ns, _ = best_delay(
            pairs, self._camera(x), self.mocap.vehicle, model.given_mount, given_ns
        )
        x[0] = (lag_ns - given_ns) / 1e6 / DELAY.prior
        pairs = pairs[self._posed(x, pairs.time_ns)]
        if (pairs.flow_px > _LEAST_FLOW_PX).sum() < _LEAST_PAIRS:
            return self._unfitted(), None
        rays_of = lru_cache(1)(pairs.rays)

        def residual(x: Array) -> Array:
            camera = self._camera(x)
            return np.nan_to_num(
                misfit(rays_of(camera), self._world_from_camera(x, pairs.time_ns)) * camera.focal
            )

        # A free depth for each corner hides the mount's position and the readout time.
        free = np.flatnonzero(~self._unfitted().columns([SHIFT, READOUT]))
        covariance = np.eye(len(x))
        for _ in range(20):
            now = residual(x)
            sigma = max(1.5 * float(np.median(norm(now))), 0.05)
            # A hop's corners share one error of the motion capture, so together they count as two.
            root = np.sqrt(2 / now.shape[1] / (sigma**2 + norm(now) ** 2 / 4))[..., None]
            slopes = [
                (residual(x + 2e-3 * axis) - now) * root / 2e-3 for axis in np.eye(len(x))[free]
            ]
            slope = np.stack(slopes, -1).reshape(len(pairs), -1, len(free))
            normal = slope.transpose(0, 2, 1) @ slope
            gradient = -np.einsum('nri,nr->ni', slope, (now * root).reshape(len(pairs), -1))
            inverse = covariance[np.ix_(free, free)] = np.linalg.inv(
                normal.sum(0) + np.eye(len(free))
            )
            step = inverse @ (gradient.sum(0) - x[free])
            x[free] += step.clip(-1, 1)
            if (np.abs(step) < 0.2 * np.sqrt(inverse.diagonal())).all():
                break
        if not model.fit_mount:
            return Fit(x, covariance), None
        turn = TURN.columns
        move = find_move(
            pairs.time_ns[:, 0],
            normal[:, turn, turn] / TURN.prior**2,
            gradient[:, turn] / TURN.prior,
            1.5,
        )
        if not move:
            self._require_agreement(x, pairs)
        return Fit(x, covariance), move

    def _require_agreement(self, x: Array, pairs: Pairs) -> None:
        pairs = pairs[evenly_spaced(len(pairs), 200)]
        rays = pairs.rays(self._camera(x))
        poses = self._world_from_camera(x, pairs.time_ns)
        score = unexplained(rays, poses)
        if score < _CONTRADICTED / 3 or np.median(pairs.flow_px) < 2 * _LEAST_FLOW_PX:
            return
        # The usual mistake is a mount whose axes are swapped. The fitted lens is then nonsense.
        rays = pairs.rays(self.model.given_camera.working())
        given = self.model.given_mount
        others = [
            Pose(given.rotation @ turn, given.xyz)
            for turn in Rotation.create_group('O').as_matrix()
        ]
        vehicle = poses @ self.model.mount(x).inverse()
        scores = [unexplained(rays, vehicle @ other) for other in others]
        if min(scores) < min(score, 0.6 * unexplained(rays, poses)):
            roll, pitch, yaw = euler_deg(others[int(np.argmin(scores))])
            raise ConfigError(
                'The images contradict the rotation of vehicle_from_camera, which is that of the '
                'optical frame: x right, y down, z forward. They fit about '
                f'rpy_deg: [{roll:.0f}, {pitch:.0f}, {yaw:.0f}]. Correct the rig file.'
            )
        if score > _CONTRADICTED:
            raise ConfigError(
                'The images do not move as the motion capture says. Check mocap.vehicle, '
                'vehicle_from_camera and the calibration; or, to trust them, add --no-calibrate.'
            )

    def _fit_map(
        self, x: Array, start_ns: int, end_ns: int, size: float = 1.0
    ) -> tuple[Fit, Move | None]:
        usable = (
            (self.time_ns >= start_ns) & (self.time_ns <= end_ns) & self._posed(x, self.time_ns)
        )
        frames = self.frames[usable]
        time_ns = self.time_ns[usable]
        if len(frames) < 20:
            raise MappingError('Too few frames.')
        template = template_at(self.mocap.stands, time_ns - self.model.delay_ns(x))
        valve_from_world = (template @ self.model.rig.template_from_valve.pose).inverse()
        labels = (valve_from_world @ self._world_from_camera(x, time_ns)).inverse()
        time_s = (time_ns - time_ns[0]) / 1e9
        views = Views(
            lambda n: self.grey(frames[n]),
            [self._camera(x)] * len(frames),
            labels,
            time_s,
            twists_of(labels, time_s),
        )
        seconds = views.time_s[-1]
        seeds, keyframes = np.clip([seconds / 4, 2.5 * seconds], (10, 60), (24, 260)) * size
        survey = build_map(views, max(round(seeds), 6), max(round(keyframes), 40))
        keys = survey.keyframes

        def rig(x: Array) -> tuple[Camera, Pose]:
            return self._camera(x), valve_from_world[keys] @ self._world_from_camera(
                x, time_ns[keys]
            )

        result = fit_to_map(views, survey, rig, x)
        poses = result.valve_from_camera
        sighted = result.sighted
        turns = poses.minus(rig(result.fit.x)[1][sighted])[:, 3:]
        miss = np.degrees(poses.inverse().rotate(turns))
        weight = 1 / max(1.5 * np.median(np.abs(np.diff(miss, axis=0))), 0.01) ** 2
        normal = np.broadcast_to(weight * np.eye(3), (len(miss), 3, 3))
        least_deg = max(0.2, 8 * weight**-0.5)
        move = find_move(time_ns[keys[sighted]], normal, weight * miss, least_deg)
        return result.fit, move
